"""Digests that name results, and the random streams that make them repeatable."""

import hashlib
import json
from pathlib import Path

import numpy as np

#: Raised whenever a change to the harness itself alters what a run would score.
PROTOCOL = 1


def digest(*parts: object) -> str:
    """Sixteen hex digits for JSON-like values, arrays, and the contents of files or folders."""
    text = json.dumps(parts, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return [value.shape, value.dtype.str, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Path):
        if value.is_dir():
            return {file.relative_to(value).as_posix(): file for file in value.rglob("*") if file.is_file()}
        return file_sha256(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=digest)
    raise TypeError(f"a {type(value).__name__} cannot name a result; use numbers, text, lists, dicts or paths")


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stream(task: str, seed: int, stage: str) -> np.random.Generator:
    """The generator for one stage (data, sparse, noise, fit, propose or oracle) of one task and seed."""
    return np.random.default_rng(int(digest(task, seed, stage), 16))
