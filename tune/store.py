"""The result store: a SQLite file of runs and fits, with fitted models and checkpoints beside it."""

import io
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from mbolab.bench import InputError
from mbolab.bench.code import Code, Source
from mbolab.tune.database import Database, Row
from mbolab.tune.jobs import Finished, Fitted, Stage

#: What a stored run keeps of its plan, to say later why it is stale: each part of its name, and its place in a sweep.
IDENTITY = ("protocol", "code_digest", "settings_digest", "task_digest", "data_digest", "training_digest", "budget")
PLACE = ("method", "label", "settings", "preset", "task", "task_version", "variant", "seed")

_TABLES = {
    "runs": "run_id TEXT PRIMARY KEY, fit_id TEXT, planned TEXT NOT NULL, outcome TEXT NOT NULL",
    "details": "run_id TEXT PRIMARY KEY, stage TEXT NOT NULL, designs BLOB, scores BLOB",
    "fits": "fit_id TEXT PRIMARY KEY, seconds REAL, model_crc INTEGER, stage TEXT NOT NULL",
    "code": "digest TEXT PRIMARY KEY, sources TEXT NOT NULL",
}


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        os.replace(partial, path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


@contextmanager
def exclusive(folder: Path, name: str) -> Iterator[None]:
    """Hold a folder for one driver. The system frees the lock when that driver ends, however it ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / f".{name}.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another sweep is writing to {folder}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None
    with lock:
        yield


class Store:
    """Any number of readers, and one writer, who holds `exclusive`. A store that does not exist reads as empty."""

    def __init__(self, folder: Path, write: bool = False) -> None:
        self.folder, self.db = folder, Database(folder / "results.sqlite", _TABLES, write)
        if write:
            for name in ("models", "checkpoints"):
                (folder / name).mkdir(exist_ok=True)

    def close(self) -> None:
        self.db.close()

    def outcomes(self) -> dict[str, dict[str, Any]]:
        """Status, error, scores and times by run id."""
        return {run_id: json.loads(text) for run_id, text in self.db.select("SELECT run_id, outcome FROM runs")}

    def outcome(self, run_id: str) -> dict[str, Any] | None:
        return (row := self._row("runs", run_id)) and json.loads(row[3])

    def planned(self) -> dict[str, dict[str, Any]]:
        """Identity and place by run id, oldest first."""
        return {run_id: json.loads(text) for run_id, text in self.db.select("SELECT run_id, planned FROM runs")}

    def scores(self, run_ids: Iterable[str]) -> dict[str, np.ndarray]:
        """The raw scores of those of these runs that have any, in the order of their designs."""
        query = "SELECT scores FROM details WHERE run_id = ? AND scores NOT NULL"
        return {run_id: _to_array(scores) for run_id in run_ids for (scores,) in self.db.select(query, run_id)}

    def fit_seconds(self, fit_id: str) -> float | None:
        return next((row[0] for row in self.db.select("SELECT seconds FROM fits WHERE fit_id = ?", fit_id)), None)

    def add_runs(self, runs: Iterable[tuple[Mapping[str, Any], Finished]]) -> None:
        """Store runs, each with its planned row. A success is never overwritten."""
        rows: list[Row] = []
        for row, run in runs:
            if self._succeeded(run.run_id):
                continue
            outcome = {"status": "failed" if run.error else "ok", "error": run.error, **run.summary}
            outcome["fit_seconds"] = self.fit_seconds(row["fit_id"]) if row["fit_id"] else 0.0
            outcome |= {"propose_seconds": run.seconds, "device": run.environment.get("device")}
            planned = {name: row[name] for name in (*IDENTITY, *PLACE)}
            # In this order, so that an interruption between the two leaves no run without its details.
            rows.append(("details", run.run_id, _stage_json(run), _to_bytes(run.designs), _to_bytes(run.scores)))
            rows.append(("runs", run.run_id, row["fit_id"], json.dumps(planned), json.dumps(outcome)))
        self.db.put(rows)

    def add_fit(self, fit_id: str, fit: Fitted) -> None:
        """Store a fit's record, and its model if it has one."""
        if not fit.error:
            write_atomically(self.model_path(fit_id), fit.model)
        elif self._crc(fit_id) is not None:
            return  # a failed refit must not replace the record that earlier runs refer to
        self.db.put([("fits", fit_id, fit.seconds, None if fit.error else zlib.crc32(fit.model), _stage_json(fit))])
        if not fit.error:
            self._checkpoint_path(fit_id).unlink(missing_ok=True)

    def add_code(self, codes: Iterable[Code]) -> None:
        sources = {code.digest: {name: asdict(source) for name, source in code.sources.items()} for code in codes}
        self.db.put([("code", digest, json.dumps(texts)) for digest, texts in sources.items()])

    def absorb(self, other: "Store") -> None:
        """Copy the runs, fits, models and code that this store lacks, or has only as a failure."""
        for (digest,) in other.db.select("SELECT digest FROM code"):
            self.db.put([("code", *other._row("code", digest))])
        for fit_id, crc in other.db.select("SELECT fit_id, model_crc FROM fits"):
            if self._crc(fit_id) is None:
                self.db.put([("fits", *other._row("fits", fit_id))])
            if other.has_model(fit_id) and not self.has_model(fit_id) and crc == self._crc(fit_id):
                shutil.copy2(other.model_path(fit_id), self.model_path(fit_id))
        for run_id in other.outcomes():
            if not self._succeeded(run_id):
                self.db.put([(table, *other._row(table, run_id)) for table in ("details", "runs")])

    def save_checkpoint(self, fit_id: str, state: bytes) -> None:
        write_atomically(self._checkpoint_path(fit_id), zlib.crc32(state).to_bytes(4) + state)

    def checkpoint(self, fit_id: str) -> bytes | None:
        path = self._checkpoint_path(fit_id)
        content = path.read_bytes() if path.exists() else b""
        return content[4:] if content and zlib.crc32(content[4:]).to_bytes(4) == content[:4] else None

    def model_path(self, fit_id: str) -> Path:
        return self.folder.joinpath("models", f"{fit_id}.pkl")

    def has_model(self, fit_id: str) -> bool:
        return self.model_path(fit_id).exists()

    def model(self, fit_id: str) -> bytes | None:
        """The pickled model, or None if it was never stored, was deleted or is damaged."""
        if not self.has_model(fit_id):
            return None
        content = self.model_path(fit_id).read_bytes()
        return content if zlib.crc32(content) == self._crc(fit_id) else None

    def sources(self, code_digest: str) -> dict[str, Source]:
        return {name: Source(**source) for name, source in json.loads(self._row("code", code_digest)[1]).items()}

    def run(self, run_id: str) -> dict[str, Any] | None:
        """Everything about one run: its plan and outcome, its arrays, and the records of its fit and its proposal."""
        if (row := self._row("runs", run_id)) is None:
            return None
        (_, fit_id, planned, outcome), (_, stage, designs, scores) = row, self._row("details", run_id)
        fit = self._row("fits", fit_id)
        return {
            "info": {"fit_id": fit_id, **json.loads(planned), **json.loads(outcome)},
            "fit": Stage(**json.loads(fit[3])) if fit else Stage(),
            "propose": Stage(**json.loads(stage)),
            "designs": None if designs is None else _to_array(designs),
            "scores": None if scores is None else _to_array(scores),
        }

    def _row(self, table: str, key: str) -> Any:
        return next(iter(self.db.select(f"SELECT * FROM {table} WHERE {_TABLES[table].split()[0]} = ?", key)), None)

    def _succeeded(self, run_id: str) -> bool:
        return (self.outcome(run_id) or {}).get("status") == "ok"

    def _crc(self, fit_id: str) -> int | None:
        return (row := self._row("fits", fit_id)) and row[2]

    def _checkpoint_path(self, fit_id: str) -> Path:
        return self.folder.joinpath("checkpoints", f"{fit_id}.pkl")


def _stage_json(stage: Stage) -> str:
    return json.dumps({name: getattr(stage, name) for name in Stage.__dataclass_fields__})


def _to_bytes(array: np.ndarray | None) -> bytes | None:
    if array is None:
        return None
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _to_array(content: bytes) -> np.ndarray:
    return np.load(io.BytesIO(content))
