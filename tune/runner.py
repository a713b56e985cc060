"""Running a sweep: plan it, subtract what is stored, do the rest and write the tables."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mbolab.bench import InputError
from mbolab.tune.cluster import run_on_ray
from mbolab.tune.in_process import run_in_process, this_machine
from mbolab.tune.placement import Machines
from mbolab.tune.plan import plan_sweep
from mbolab.tune.recorder import Recorder, Status
from mbolab.tune.results import Results, check_folder, choose_store, write_plan
from mbolab.tune.search import Outcomes
from mbolab.tune.store import IDENTITY, Store, exclusive
from mbolab.tune.sweep import SweepSource, load_sweep

if TYPE_CHECKING:
    import pandas as pd

_PARTS = {
    "protocol": "the protocol",
    "code_digest": "the method's code",
    "settings_digest": "the settings",
    "task_digest": "the task's code or options",
    "data_digest": "the data",
    "training_digest": "the training tasks",
    "budget": "the budget",
}


def run_sweep(
    sweep: SweepSource = None,
    out: str | Path = "results",
    *,
    store: str | Path | None = None,
    address: str | None = None,
    in_process: bool = False,
    retry_failed: bool = False,
    progress: Callable[[Status], None] | None = None,
) -> Results:
    """Do the runs of a sweep (a file, a dict or None for the demo) that are not stored yet, and write its tables.

    Bad input raises InputError before any work. Runs that fail raise nothing: see `status` in the result's `runs`.
    """
    if address and in_process:
        raise InputError("A sweep runs either in this process or at an address, not both.")
    plan, folder = plan_sweep(load_sweep(sweep)), Path(out).expanduser().absolute()
    check_folder(folder)
    store_folder = choose_store(folder, store)
    with ExitStack() as stack:
        stack.enter_context(exclusive(folder, "sweep"))
        stack.enter_context(exclusive(store_folder, "store"))
        writer = stack.enter_context(closing(Store(store_folder, write=True)))
        plan.resume(_settled(writer.outcomes(), retry_failed))
        results: Results | None = None

        def save_plan() -> None:
            nonlocal results
            results = write_plan(folder, store_folder, plan)

        def finish() -> None:
            if plan.searches:
                save_plan()
            assert results is not None
            writer.db.commit()
            results.write_tables()

        def begin(machines: Machines) -> Recorder:
            """Until the jobs are known to fit the machines, the folder keeps its last sweep."""
            recorder = Recorder(plan, writer, machines, progress, save_plan)
            save_plan()
            stack.callback(finish)
            plugins = [*(job.method for job in plan.jobs), *plan.listing.classes]
            writer.add_code({plugin.code.digest: plugin.code for plugin in plugins}.values())
            recorder.update(force=True)
            stack.callback(recorder.update, force=True)
            return recorder

        if not plan.jobs:
            begin(this_machine([]))
        elif in_process:
            run_in_process(plan, begin)
        else:
            run_on_ray(plan, begin, address)
    assert results is not None
    return results


def _settled(outcomes: Outcomes, retry_failed: bool) -> Outcomes:
    return {run_id: outcome for run_id, outcome in outcomes.items() if outcome["status"] == "ok" or not retry_failed}


def preview_sweep(
    sweep: SweepSource = None,
    out: str | Path = "results",
    *,
    store: str | Path | None = None,
    retry_failed: bool = False,
) -> "pd.DataFrame":
    """What `run_sweep` would do, without running or writing anything: a row for each run.

    `state` is new, stale, retry, waiting (for a search), stored, failed or skipped, and `reason` says why. The first
    four will run, and `needs_fit` tells whether their model has yet to be trained.
    """
    import pandas as pd

    plan = plan_sweep(load_sweep(sweep))
    with closing(Store(choose_store(Path(out).expanduser().absolute(), store))) as reader:
        outcomes = reader.outcomes()
        plan.resume(_settled(outcomes, retry_failed))
        superseded = defaultdict(list)
        for run_id, old in reader.planned().items():
            if run_id not in plan.runs:
                for place in _places(old):
                    superseded[place].append(old)
        rows = []
        for row in plan.rows + plan.tuning:
            outcome = outcomes.get(row["run_id"])
            if row["skip"]:
                state, reason = "skipped", row["skip"]
            elif row["blocked"]:
                state, reason = "failed", row["blocked"]
            elif not row["run_id"]:
                state, reason = "waiting", "its settings come from a search, whose next trials are shown"
            elif outcome:
                state = "stored" if outcome["status"] == "ok" else "retry" if retry_failed else "failed"
                reason = outcome["error"]
            else:
                reason = _what_changed(row, [old for place in _places(row) for old in superseded.get(place, ())])
                state = "stale" if reason else "new"
            needs_fit = (
                state in ("new", "stale", "retry") and bool(row["fit_id"]) and not reader.has_model(row["fit_id"])
            )
            rows.append(row | {"state": state, "reason": reason, "needs_fit": needs_fit})
    shown = ["run_id", "fit_id", "task", "variant", "method", "label", "settings", "seed"]
    return pd.DataFrame(rows, columns=[*shown, "state", "reason", "needs_fit"])


def _places(row: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """A new run takes the place of a stored one with its label or its settings, on the same problem."""
    return [(row["method"], row["task"], row["variant"], row["seed"], row[key]) for key in ("label", "settings_digest")]


def _what_changed(row: Mapping[str, Any], earlier: Sequence[Mapping[str, Any]]) -> str:
    changes = [[_PARTS[part] for part in IDENTITY if old[part] != row[part]] for old in reversed(earlier)]
    fewest = min(changes, key=len, default=[])
    return f"{' and '.join(fewest)} changed" if fewest else ""
