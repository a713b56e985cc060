"""The result store: a SQLite file of runs and fits, with fitted models and checkpoints beside it."""

import io
import json
import os
import sqlite3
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
from mbolab.tune.jobs import Finished, Fitted, Stage

FORMAT = 1

#: What a stored run keeps of its plan, to say later why it is stale: each part of its name, and its place in a sweep.
IDENTITY = ("protocol", "code_digest", "settings_digest", "task_digest", "data_digest", "training_digest", "budget")
PLACE = ("method", "label", "settings", "preset", "task", "task_version", "variant", "seed")

_SCHEMA = f"""
BEGIN;
CREATE TABLE runs (run_id TEXT PRIMARY KEY, fit_id TEXT, planned TEXT NOT NULL, outcome TEXT NOT NULL);
CREATE TABLE details (run_id TEXT PRIMARY KEY, stage TEXT NOT NULL, designs BLOB, scores BLOB);
CREATE TABLE fits (fit_id TEXT PRIMARY KEY, seconds REAL, model_crc INTEGER, stage TEXT NOT NULL);
CREATE TABLE code (digest TEXT PRIMARY KEY, sources TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def check_format(found: object, path: Path) -> None:
    if found != FORMAT:
        raise InputError(f"{path} has format {found}, and this mbolab reads format {FORMAT}. Upgrade mbolab.")


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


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
        self.folder = folder
        path = folder / "results.sqlite"
        # A rollback journal, unlike write-ahead logging, works on network file systems and in read-only folders.
        self.db = sqlite3.connect(path if write or path.exists() else ":memory:", timeout=120)
        try:
            if (found := self.db.execute("PRAGMA user_version").fetchone()[0]) == 0:
                if not write:
                    self.db = sqlite3.connect(":memory:")
                self.db.executescript(_SCHEMA)
            else:
                check_format(found, path)
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path} cannot be opened as a result store: {error}.") from None
        if write:
            self.db.execute("PRAGMA journal_mode = PERSIST")
            for name in ("models", "checkpoints"):
                (folder / name).mkdir(exist_ok=True)

    def close(self) -> None:
        self.db.close()

    def outcomes(self) -> dict[str, dict[str, Any]]:
        """Status, error, scores and times by run id."""
        rows = self.db.execute("SELECT run_id, outcome FROM runs").fetchall()
        return {run_id: json.loads(outcome) for run_id, outcome in rows}

    def planned(self) -> dict[str, dict[str, Any]]:
        """Identity and place by run id, oldest first."""
        rows = self.db.execute("SELECT run_id, planned FROM runs ORDER BY rowid").fetchall()
        return {run_id: json.loads(planned) for run_id, planned in rows}

    def scores(self, run_ids: Iterable[str]) -> dict[str, np.ndarray]:
        """The raw scores of those of these runs that have any, in the order of their designs."""
        query = (
            "SELECT run_id, scores FROM details WHERE scores NOT NULL AND run_id IN (SELECT value FROM json_each(?))"
        )
        rows = self.db.execute(query, (json.dumps(list(run_ids)),)).fetchall()
        return {run_id: np.load(io.BytesIO(scores)) for run_id, scores in rows}

    def fit_seconds(self, fit_id: str) -> float | None:
        row = self.db.execute("SELECT seconds FROM fits WHERE fit_id = ?", (fit_id,)).fetchone()
        return row and row[0]

    def add_runs(self, runs: Iterable[tuple[Mapping[str, Any], Finished]]) -> None:
        """Store runs durably, each with its planned row. A success is never overwritten."""
        with self.db:
            for row, run in runs:
                old = self.db.execute("SELECT outcome FROM runs WHERE run_id = ?", (run.run_id,)).fetchone()
                if old and json.loads(old[0])["status"] == "ok":
                    continue
                outcome = {"status": "failed" if run.error else "ok", "error": run.error, **run.summary}
                outcome["fit_seconds"] = self.fit_seconds(row["fit_id"]) if row["fit_id"] else 0.0
                outcome |= {"propose_seconds": run.seconds, "device": run.environment.get("device")}
                planned = {name: row[name] for name in (*IDENTITY, *PLACE)}
                self._put("runs", run.run_id, row["fit_id"], json.dumps(planned), json.dumps(outcome))
                self._put("details", run.run_id, _stage_json(run), _to_bytes(run.designs), _to_bytes(run.scores))

    def add_fit(self, fit_id: str, fit: Fitted) -> None:
        """Store a fit's record, and its model if it has one."""
        if not fit.error:
            write_atomically(self._path("models", fit_id), fit.model)
            self._path("checkpoints", fit_id).unlink(missing_ok=True)
        elif self.db.execute("SELECT 1 FROM fits WHERE fit_id = ? AND model_crc NOT NULL", (fit_id,)).fetchone():
            return  # a failed refit must not replace the record that earlier runs refer to
        with self.db:
            self._put("fits", fit_id, fit.seconds, None if fit.error else zlib.crc32(fit.model), _stage_json(fit))

    def add_code(self, codes: Iterable[Code]) -> None:
        with self.db:
            for code in codes:
                self._put("code", code.digest, json.dumps({name: asdict(s) for name, s in code.sources.items()}))

    def save_checkpoint(self, fit_id: str, state: bytes) -> None:
        write_atomically(self._path("checkpoints", fit_id), zlib.crc32(state).to_bytes(4) + state)

    def checkpoint(self, fit_id: str) -> bytes | None:
        path = self._path("checkpoints", fit_id)
        content = path.read_bytes() if path.exists() else b""
        return content[4:] if content and zlib.crc32(content[4:]).to_bytes(4) == content[:4] else None

    def has_model(self, fit_id: str) -> bool:
        return self._path("models", fit_id).exists()

    def model(self, fit_id: str) -> bytes | None:
        """The pickled model, or None if it was never stored, was deleted or is damaged."""
        row = self.db.execute("SELECT model_crc FROM fits WHERE fit_id = ?", (fit_id,)).fetchone()
        if not row or not self.has_model(fit_id):
            return None
        content = self._path("models", fit_id).read_bytes()
        return content if zlib.crc32(content) == row[0] else None

    def sources(self, code_digest: str) -> dict[str, Source]:
        (sources,) = self.db.execute("SELECT sources FROM code WHERE digest = ?", (code_digest,)).fetchone()
        return {name: Source(**source) for name, source in json.loads(sources).items()}

    def run(self, run_id: str) -> dict[str, Any] | None:
        """Everything about one run: its plan and outcome, its arrays, and the records of its fit and its proposal."""
        query = """SELECT fit_id, planned, outcome, details.stage, designs, scores, fits.stage
                   FROM runs JOIN details USING (run_id) LEFT JOIN fits USING (fit_id) WHERE run_id = ?"""
        if (row := self.db.execute(query, (run_id,)).fetchone()) is None:
            return None
        fit_id, planned, outcome, stage, designs, scores, fit_stage = row
        return {
            "info": {"fit_id": fit_id, **json.loads(planned), **json.loads(outcome)},
            "fit": Stage(**json.loads(fit_stage or "{}")),
            "propose": Stage(**json.loads(stage)),
            "designs": None if designs is None else np.load(io.BytesIO(designs)),
            "scores": None if scores is None else np.load(io.BytesIO(scores)),
        }

    def _put(self, table: str, *values: object) -> None:
        self.db.execute(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(values))})", values)

    def _path(self, kind: str, fit_id: str) -> Path:
        return self.folder / kind / f"{fit_id}.pkl"


def _stage_json(stage: Stage) -> str:
    return json.dumps({name: getattr(stage, name) for name in Stage.__dataclass_fields__})


def _to_bytes(array: np.ndarray | None) -> bytes | None:
    if array is None:
        return None
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()
