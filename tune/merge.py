"""Joining result folders."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from mbolab.bench import InputError
from mbolab.tune.model_cache import keep_model, kept_models
from mbolab.tune.results import PLAN_FILE, Results, check_folder, choose_store, load_results, write_manifest
from mbolab.tune.search import Row
from mbolab.tune.store import Store, exclusive

_PLACE = ("variant", "budget", "task", "task_version", "label", "seed")
_PROGRESS = ("pending", "skipped", "failed", "ok")
#: Rows that agree on the first columns must agree on the last, or a table would show two things under one name.
_RULES = [
    (("label",), "method", "method"),
    (("label",), "code_digest", "method code"),
    (("label",), "preset", "preset"),
    (("label",), "protocol", "protocol"),
    (("label", "task"), "marks", "marks"),
    (("task", "task_version"), "task_digest", "task code or options"),
    (("task", "task_version", "variant", "seed"), "data_digest", "data"),
]
_ROUNDING = 1e-6  # processors differ this much in an oracle's last digits
MAX_SHOWN = 10


def merge_results(folders: Sequence[str | Path], out: str | Path, *, prefer_first: bool = False) -> Results:
    """Join result folders into `out`, which is new or one of them. A conflict raises InputError, and writes nothing.

    A run that one folder has finished fills the gap that another has. If two have finished it with different scores,
    that is a conflict, unless `prefer_first` is set.
    """
    if not folders:
        raise InputError("Name at least one result folder to merge.")
    target = Path(out).expanduser().resolve()
    paths = list(dict.fromkeys(Path(folder).expanduser().resolve() for folder in folders))
    if (target / PLAN_FILE).exists() and target not in paths:
        raise InputError(f"{out} holds other results. List it among the folders to merge, or name a new folder.")
    check_folder(target)
    store_folder = choose_store(target, None)
    with ExitStack() as stack:
        if target in paths:
            paths.sort(key=lambda path: path != target)  # what it has stored is never replaced
            stack.enter_context(exclusive(target, "sweep"))
        sources = [load_results(path) for path in paths]
        stores = [stack.enter_context(closing(Store(source.store))) for source in sources]
        conflicts = [*_naming_conflicts(sources), *(() if prefer_first else _score_conflicts(sources, stores))]
        if conflicts := list(dict.fromkeys(conflicts)):
            more = [f"... and {len(conflicts) - MAX_SHOWN} more."] if len(conflicts) > MAX_SHOWN else []
            raise InputError(
                "\n  ".join(["These folders conflict, and were not merged:", *conflicts[:MAX_SHOWN], *more])
            )
        sweeps, rows, trials = _joined(sources)
        if target not in paths:
            stack.enter_context(exclusive(target, "sweep"))
        stack.enter_context(exclusive(store_folder, "store"))
        try:
            with closing(Store(store_folder, write=True)) as writer:
                for store in stores:
                    if store.folder.resolve() != store_folder.resolve():
                        writer.absorb(store)
                        for fit_id in kept_models(store):
                            keep_model(writer, fit_id)
            results = write_manifest(target, store_folder, sweeps, rows, trials)
            results.write_tables()
        except (OSError, sqlite3.OperationalError) as error:
            raise InputError(f"Cannot write to {out}: {error}. The folders that were read are unchanged.") from None
    return results


def _naming_conflicts(sources: Sequence[Results]) -> Iterator[str]:
    def clashes(keys: Sequence[str], column: str, what: str, wanted: Any = lambda _: True) -> Iterator[str]:
        earlier: dict[tuple[Any, ...], tuple[Results, set[Any]]] = {}
        for source in sources:
            found: dict[tuple[Any, ...], set[Any]] = {}
            for row in filter(wanted, source.rows):
                found.setdefault(tuple(row[key] for key in keys), set()).add(row[column])
            for key, values in found.items():
                first, known = earlier.setdefault(key, (source, values))
                if not values & known:
                    where = ", ".join(f"{n} {v}" for n, v in zip(keys, key, strict=True) if n != "task_version")
                    yield f"{where}: different {what} in {first.folder} and {source.folder}"

    for rule in _RULES:
        yield from clashes(*rule)
    # A search may choose other settings for each seed. Any other entry has one set on each task.
    yield from clashes(("label", "task"), "settings", "settings", lambda row: row["run_id"] and not row["chosen"])
    yield from clashes(_PLACE, "run_id", "settings or training tasks", lambda row: row["run_id"])


def _score_conflicts(sources: Sequence[Results], stores: Sequence[Store]) -> Iterator[str]:
    ranked = {row["run_id"]: row for source in sources for row in source.rows}
    first: dict[str, tuple[Results, np.ndarray]] = {}
    for source, store in zip(sources, stores, strict=True):
        for run_id, scores in store.scores(ranked).items():
            other, known = first.setdefault(run_id, (source, scores))
            if known is not scores and not np.allclose(known, scores, _ROUNDING, _ROUNDING * np.abs(known).mean()):
                row = ranked[run_id]
                yield (
                    f"run {run_id} ({row['label']} on {row['task']}, seed {row['seed']}): different scores in "
                    f"{other.folder} and {source.folder}; --prefer-first keeps the former"
                )


def _joined(sources: Sequence[Results]) -> tuple[list[Any], list[Row], list[Row]]:
    sweeps: list[Any] = []
    best: dict[tuple[Any, ...], tuple[int, Row]] = {}
    for source in sources:
        sweeps += [sweep for sweep in source.manifest["sweeps"] if sweep not in sweeps]
        numbers = [sweeps.index(sweep) for sweep in source.manifest["sweeps"]]
        for row in source.rows:
            key, progress = tuple(row[name] for name in _PLACE), _PROGRESS.index(row["status"])
            if key not in best or progress > best[key][0]:
                planned = {name: row[name] for name in source.manifest["columns"]}
                best[key] = progress, planned | {"sweep": numbers[row["sweep"]]}
    rows = [row for _, row in best.values()]
    order = [{v: i for i, v in enumerate(dict.fromkeys(r[name] for r in rows))} for name in _PLACE[:-1]]
    rows.sort(key=lambda r: (*(places[r[name]] for name, places in zip(_PLACE, order, strict=False)), r["seed"]))
    trials = {tuple(trial.values()): trial for source in sources for trial in source.manifest["trials"]}
    return sweeps, rows, list(trials.values())
