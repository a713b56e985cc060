"""A result folder: the current sweep's plan, the tables derived from the store, and single runs."""

import json
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

from mbolab.bench import Array, InputError
from mbolab.bench.code import install
from mbolab.tune.database import FORMAT, check_format
from mbolab.tune.entries import to_json
from mbolab.tune.plan import Plan
from mbolab.tune.search import Row
from mbolab.tune.store import Store, write_atomically

if TYPE_CHECKING:
    import pandas as pd

PLAN_FILE = "mbolab-plan.json"
RUN_COLUMNS = [
    *("run_id", "task", "variant", "method", "label", "settings", "seed", "status", "best", "median", "distinct"),
    *("fit_seconds", "propose_seconds", "budget", "preset", "task_version", "error"),
    *("marks", "diversity", "novelty", "data_best", "best_norm", "median_norm", "device"),
]
_NO_OUTCOME = dict.fromkeys(("best", "median", "diversity", "novelty"))
_HEADERS = {
    "runs.csv": ("run_id", "task_version"),
    "leaderboard.csv": ("mean_rank", "task_version"),
    "search.csv": ("run_ids", "select"),
}


@dataclass(frozen=True)
class Run:
    """One stored run. A failed one has no designs or scores."""

    run_id: str
    info: dict[str, Any]  #: method, task, variant, seed, status, error, best, median and so on
    designs: Array | None
    scores: Array | None
    metrics: "pd.DataFrame"  #: what the method logged: stage (fit or propose), step, and a column for each metric
    log: str  #: what the fit and the proposal printed, then the traceback if one failed
    environment: dict[str, str]
    store: Path

    def model(self) -> Any:
        """The fitted model. Like any pickle it can run code, so load only results that you trust."""
        if self.info["fit_id"] is None:
            return None
        with closing(Store(self.store)) as store:
            if (pickled := store.model(self.info["fit_id"])) is None:
                advice = "Models leave the cache when it is full, unless their entry has `keep_models: true`"
                raise InputError(f"The model of run {self.run_id} is not in {self.store}. {advice}.")
            install({name: s for name, s in store.sources(self.info["code_digest"]).items() if s.local})
        return cloudpickle.loads(pickled)


class Results:
    """The sweep that was last launched into a folder, as far as it had got when this was first read."""

    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self.folder, self.manifest = folder, manifest
        self.store = folder / manifest["store"]

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """Each planned run with its outcome, as plain dicts."""
        with closing(Store(self.store)) as store:
            outcomes = store.outcomes()
        rows = []
        for values in self.manifest["rows"]:
            row: dict[str, Any] = dict(zip(self.manifest["columns"], values, strict=True)) | _NO_OUTCOME
            if row["skip"]:
                row |= {"status": "skipped", "error": row["skip"]}
            elif row["blocked"]:
                row |= {"status": "failed", "error": row["blocked"]}
            else:
                row |= outcomes.get(row["run_id"]) or {"status": "pending", "error": ""}
            low, high = row["score_range"] or (None, None)
            for name in ("best", "median", "data_best"):
                row[f"{name}_norm"] = None if low is None or row[name] is None else (row[name] - low) / (high - low)
            rows.append(row)
        return rows

    @cached_property
    def runs(self) -> "pd.DataFrame":
        """The columns of `runs.csv`. Unlike the file, this also has the runs that are still `pending`."""
        import pandas as pd

        numbers = [name for name in RUN_COLUMNS if name in _NO_OUTCOME or name.endswith(("_best", "_norm", "_seconds"))]
        return pd.DataFrame(self.rows, columns=RUN_COLUMNS).astype(
            dict.fromkeys(numbers, float) | {"distinct": "Int64"}
        )

    @cached_property
    def leaderboard(self) -> "pd.DataFrame":
        from mbolab.bench.leaderboard import leaderboard

        return leaderboard(self.rows)

    @cached_property
    def search(self) -> "pd.DataFrame":
        """Every trial of the sweep's searches, with its score and whether it was chosen."""
        import pandas as pd

        return pd.DataFrame(self.manifest["trials"])

    def ranked(self, by: str = "best", ties: str = "average") -> "pd.DataFrame":
        """The leaderboard, ranked by `best` or `median`. With `ties="min"`, ties share their best rank."""
        from mbolab.bench.leaderboard import rerank

        return self.leaderboard if (by, ties) == ("best", "average") else rerank(self.leaderboard, by, ties)

    def pairwise(self, by: str = "best") -> "pd.DataFrame":
        """Each entry against each other on each task: the probability of improvement, and a corrected test."""
        from mbolab.bench.ranking import pairwise

        return pairwise(self.leaderboard, by)

    def improvement(self, by: str = "best") -> "pd.DataFrame":
        """The probability that a run of one entry beats a run of another, averaged over each variant's tasks."""
        from mbolab.bench.ranking import improvement

        return improvement(self.pairwise(by))

    def budget_curves(self) -> "pd.DataFrame":
        """What a smaller budget `k` would have scored: the best of each run's first k designs."""
        from mbolab.bench.curves import budget_curves

        return budget_curves(self.leaderboard, self.scores(self.leaderboard))

    def scores(self, cells: "pd.DataFrame") -> list[Array]:
        """For each of these rows of the leaderboard, the raw scores (finished seeds, budget) of its designs."""
        from mbolab.bench.ranking import CONTEST

        keys = [*CONTEST, "label"]
        runs: dict[tuple[Any, ...], list[str]] = {key: [] for key in cells[keys].itertuples(index=False, name=None)}
        for row, key in zip(self.rows, map(itemgetter(*keys), self.rows), strict=True):
            if row["status"] == "ok" and key in runs:
                runs[key].append(row["run_id"])
        with closing(Store(self.store)) as store:
            stored = store.scores(run_id for run_ids in runs.values() for run_id in run_ids)
        return [np.array([stored[run_id] for run_id in run_ids]) for run_ids in runs.values()]

    def status(self) -> "pd.DataFrame":
        """How many runs of each entry are ok, failed, skipped and pending."""
        counts = self.leaderboard.rename(columns={"seeds": "ok"}).groupby("label", sort=False)
        return counts[["ok", "failed", "skipped", "pending"]].sum().reset_index()

    def find(self, run_id: str) -> dict[str, Any]:
        """The current sweep's run whose id starts with `run_id`."""
        found = {row["run_id"]: row for row in reversed(self.rows) if row["run_id"].startswith(run_id.strip().lower())}
        if len(found) != 1:
            count = f"{len(found)} runs" if found else "no run"
            raise InputError(f"The sweep in {self.folder} has {count} whose id starts with {run_id!r}. See runs.csv.")
        return next(iter(found.values()))

    def run(self, run_id: str) -> Run:
        """One stored run, by its id or the start of it. A superseded run needs its whole id."""
        import pandas as pd

        with closing(Store(self.store)) as store:
            if (found := store.run(run_id)) is None:
                row = self.find(run_id)
                if (found := store.run(run_id := row["run_id"])) is None:
                    raise InputError(f"Run {run_id} has no record: it is {row['status']}.")
        fit, propose = found["fit"], found["propose"]
        points = [{"stage": stage} | point for stage in ("fit", "propose") for point in found[stage].metrics]
        metrics = pd.DataFrame(points) if points else pd.DataFrame(columns=["stage", "step"])
        log = fit.log + propose.log
        log += "" if propose.traceback in log else propose.traceback
        environment = propose.environment or fit.environment
        return Run(run_id, found["info"], found["designs"], found["scores"], metrics, log, environment, self.store)

    def write_tables(self) -> None:
        from mbolab.bench.tables import to_csv

        write_atomically(self.folder / "runs.csv", to_csv(self.runs[self.runs["status"] != "pending"]))
        write_atomically(self.folder / "leaderboard.csv", to_csv(self.leaderboard))
        if len(self.search):
            write_atomically(self.folder / "search.csv", to_csv(self.search))
        else:
            (self.folder / "search.csv").unlink(missing_ok=True)


def load_results(folder: str | Path) -> Results:
    """Open a folder that `mbolab run` wrote, or is still writing."""
    path = Path(folder, PLAN_FILE)
    try:
        manifest = json.loads(path.read_bytes())
        check_format(manifest["format"], path)
    except InputError:
        raise
    except OSError:
        raise InputError(f"{folder} is not a result folder: it has no {PLAN_FILE}.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Run the sweep again to rewrite it; stored runs are kept.") from None
    results = Results(Path(folder).absolute(), manifest)
    if not results.store.is_dir():
        raise InputError(f"The store of {folder} should be at {results.store}, and is not.")
    return results


def choose_store(folder: Path, store: str | Path | None) -> Path:
    """The store that was asked for, else the one that the folder used last, else its own."""
    if store is not None:
        return Path(store).expanduser().absolute()
    try:
        return load_results(folder).store
    except InputError:
        return folder / "store"


def check_folder(folder: Path) -> None:
    """Refuse to write tables over files of the same name that are not ours."""
    for name, columns in _HEADERS.items():
        if (folder / name).is_file():
            with (folder / name).open("rb") as file:
                header = file.readline(10_000)
            if not all(column.encode() in header for column in columns):
                raise InputError(f"{folder / name} was not written by mbolab. Move it, or choose another folder.")


def write_plan(folder: Path, store: Path, plan: Plan) -> Results:
    sweep = json.loads(to_json({"values": plan.sweep.model_dump(), "folder": plan.sweep.folder}))  # as it is read back
    sweep["classes"] = [[p.name, p.code.digest, sorted(p.code.libraries)] for p in plan.listing.classes if p.is_copy]
    return write_manifest(folder, store, [sweep], plan.rows, [row for s in plan.searches for row in s.table()])


def write_manifest(folder: Path, store: Path, sweeps: list[Any], rows: list[Row], trials: list[Row]) -> Results:
    """A row's `sweep` is its place in `sweeps`, of which a merged folder has several."""
    manifest = {
        "format": FORMAT,
        "store": str(store.relative_to(folder) if store.is_relative_to(folder) else store),
        "sweeps": sweeps,
        "columns": list(rows[0]),
        "rows": [list(row.values()) for row in rows],
        "trials": trials,
    }
    write_atomically(folder / PLAN_FILE, to_json(manifest).encode())
    return Results(folder, manifest)
