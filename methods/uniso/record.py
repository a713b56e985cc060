"""What a model saw, and the header of the file that it is saved in. Planning reads both, so neither needs torch."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mbolab.bench import Array, InputError, Problem
from mbolab.methods.uniso.strings import Metadata

FORMAT = 1
_KEY = "mbolab.uniso"


@dataclass(frozen=True, eq=False)
class Subject:
    """A problem as a model reads it."""

    name: str
    metadata: Metadata
    levels: Array  #: (d, levels), rising: the values of each variable that have a compact token of their own
    rows: NDArray[np.int64]  #: a fingerprint of each distinct row with its score

    @classmethod
    def of(cls, problem: Problem, metadata: Metadata, levels: int) -> "Subject":
        """The levels are quantiles of the distinct values in the rows, and end at the sides of the box."""
        space, shares = problem.space, np.linspace(0, 1, levels)
        columns = [np.unique(column) for column in np.vstack([problem.x, space.low, space.high]).T]
        marks = [np.quantile(column, shares) if len(column) > 1 else column + shares for column in columns]
        return cls(problem.name, metadata, np.array(marks), fingerprints(problem))

    def describes(self, problem: Problem) -> bool:
        return (self.name, len(self.levels)) == (problem.name, problem.space.dim)


def fingerprints(problem: Problem) -> NDArray[np.int64]:
    rows = np.ascontiguousarray(np.column_stack([problem.x, problem.y]) + 0.0, dtype="<f8")
    return np.unique(np.frombuffer(b"".join(hashlib.blake2b(row.data, digest_size=8).digest() for row in rows), "<i8"))


def leak(seen: Sequence[Subject], problem: Problem) -> str | None:
    """Why a model that saw `seen` must not propose for `problem`, or None. A renamed task is known by its rows."""
    visible = fingerprints(problem)
    for subject in seen:
        shown = np.isin(subject.rows, visible, assume_unique=True)
        if (subject.name == problem.name or shown.any()) and not shown.all():
            return f"the saved model was trained on {(~shown).sum():,} rows of {subject.name} that this run hides"
    return None


@dataclass(frozen=True)
class Header:
    """All of a saved model but its weights."""

    method: str
    settings: dict[str, Any]  #: those of its fit
    seen: list[Subject]
    tokenizer: dict[str, Any] | None  #: None for the compact one
    encoder: dict[str, Any]  #: its `transformers` configuration

    def pack(self) -> tuple[dict[str, np.ndarray], dict[str, str]]:
        """Arrays and text for a safetensors file."""
        arrays = {f"seen.{i}.{part}": getattr(s, part) for i, s in enumerate(self.seen) for part in ("levels", "rows")}
        seen = [{"name": subject.name, "metadata": subject.metadata} for subject in self.seen]
        return arrays, {_KEY: json.dumps(vars(self) | {"seen": seen, "format": FORMAT})}


def read_header(path: Path, method: str) -> Header:
    status = path.stat()
    header = _read(path, status.st_mtime_ns, status.st_size)
    if header.method != method:
        raise InputError(f"{path} holds a model of {header.method}, not of {method}")
    return header


@lru_cache(maxsize=4)
def _read(path: Path, *version: int) -> Header:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "np") as file:
            fields = json.loads(file.metadata()[_KEY])
            if (found := fields.pop("format")) == FORMAT:
                seen = [
                    Subject(**each, levels=file.get_tensor(f"seen.{i}.levels"), rows=file.get_tensor(f"seen.{i}.rows"))
                    for i, each in enumerate(fields.pop("seen"))
                ]
                return Header(**fields, seen=seen)
    except (SafetensorError, OSError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a model that `mbolab save-model` wrote") from None
    raise InputError(f"{path} has format {found}, and this version of mbolab reads format {FORMAT}")
