"""A SQLite file that takes thousands of writes a second, and loses none when its writer is killed.

A commit waits for the disk, which takes milliseconds, and write-ahead logging is unsafe on network file systems. So a
write is first appended to a plain log, and commits take all that has gathered there. Readers see both.
"""

import base64
import json
import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mbolab.bench import InputError

FORMAT = 1
COMMIT_SECONDS = 0.5

#: A table's name, and the values of one row.
Row = Sequence[Any]


def check_format(found: object, path: Path) -> None:
    if found != FORMAT:
        raise InputError(f"{path} has format {found}, and this mbolab reads format {FORMAT}. Upgrade mbolab.")


class Database:
    """`tables` has each table's columns, the first being its key. A file that does not exist reads as empty."""

    def __init__(self, path: Path, tables: Mapping[str, str], write: bool) -> None:
        self.tables, log = tables, path.with_suffix(".recent")
        # First, since whatever has left the log by now was committed before.
        lines = log.read_bytes().splitlines(keepends=True) if log.exists() else []
        try:
            self.db = self._connect(path, write)
            self.db.execute("PRAGMA temp_store = MEMORY")
            for name, columns in tables.items():
                key = columns.split()[0]
                self.db.execute(f"CREATE TEMP TABLE recent_{name} ({columns})")
                self.db.execute(
                    f"""CREATE TEMP VIEW {name} AS
                        SELECT * FROM main.{name} WHERE {key} NOT IN (SELECT {key} FROM recent_{name})
                        UNION ALL SELECT * FROM recent_{name}"""
                )
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path} cannot be opened as a result store: {error}.") from None
        for line in lines:
            with suppress(ValueError):  # the last line is cut short if the disk filled up or the power failed
                self._insert(json.loads(line, object_hook=lambda blob: base64.b64decode(blob["bytes"])))
        self._log = log.open("ab") if write else None
        self._committed, self._dirty = 0.0, write and bool(lines)
        self.commit()

    def _connect(self, path: Path, write: bool) -> sqlite3.Connection:
        db = sqlite3.connect(path if write or path.exists() else ":memory:", timeout=120, isolation_level=None)
        if found := db.execute("PRAGMA user_version").fetchone()[0]:
            check_format(found, path)
        else:
            db = db if write else sqlite3.connect(":memory:", isolation_level=None)
            tables = "".join(f"CREATE TABLE {name} ({columns});" for name, columns in self.tables.items())
            db.executescript(f"BEGIN; {tables} PRAGMA user_version = {FORMAT}; COMMIT;")
        return db

    def select(self, query: str, *values: object) -> list[Any]:
        return self.db.execute(query, values).fetchall()

    def put(self, rows: Sequence[Row]) -> None:
        """Add or replace rows, all or none."""
        assert self._log is not None
        line = json.dumps(rows, default=lambda blob: {"bytes": base64.b64encode(blob).decode()})
        self._log.write(f"{line}\n".encode())
        self._log.flush()
        self._insert(rows)
        self._dirty = True
        self.commit(when_due=True)

    def _insert(self, rows: Sequence[Row]) -> None:
        for table, *values in rows:
            if table in self.tables:
                self.db.execute(f"REPLACE INTO recent_{table} VALUES ({', '.join('?' * len(values))})", values)

    def commit(self, when_due: bool = False) -> None:
        if not self._dirty or (when_due and time.monotonic() - self._committed < COMMIT_SECONDS):
            return
        assert self._log is not None
        with self.db:
            self.db.execute("BEGIN")
            for name in self.tables:
                self.db.execute(f"REPLACE INTO main.{name} SELECT * FROM recent_{name}")
                self.db.execute(f"DELETE FROM recent_{name}")
        self._log.truncate(0)
        self._committed, self._dirty = time.monotonic(), False

    def close(self) -> None:
        try:
            self.commit()
        finally:
            self.db.close()
            if self._log:
                self._log.close()
