"""Repeating one run where a debugger can reach it."""

import json
import warnings
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mbolab.bench import InputError, live
from mbolab.bench.plugins import Plugin
from mbolab.tune.entries import grid_points
from mbolab.tune.execute import Worker
from mbolab.tune.in_process import this_machine
from mbolab.tune.jobs import Finished, Job
from mbolab.tune.plan import plan_sweep
from mbolab.tune.results import load_results
from mbolab.tune.store import Store
from mbolab.tune.sweep import load_sweep

if TYPE_CHECKING:
    import pandas as pd


def debug_run(folder: str | Path, run_id: str) -> "pd.DataFrame":
    """Fit and propose one run again in this process, and return its designs with their `score`.

    The plugin's files are read as they are now. Nothing is captured, timed out or stored, and exceptions pass through.
    """
    return repeat(find_job(folder, run_id))


def find_job(folder: str | Path, run_id: str) -> Job:
    results = load_results(folder)
    old = results.find(run_id)
    stored = results.manifest["sweeps"][old["sweep"]]
    sweep = load_sweep(stored["values"], variants=[old["variant"]], seeds=[old["seed"]], folder=Path(stored["folder"]))
    with closing(Store(results.store)) as store:
        for name, digest, libraries in stored["classes"]:
            (source,) = store.sources(digest).values()
            sweep.classes.append(Plugin(name, live.ATTRIBUTE, live.stored_code(digest, source.text, libraries)))
    chosen = {name: [value] for name, value in json.loads(old["chosen"] or "{}").items()}
    sources = [source for source in sweep.methods for _ in grid_points(source)]
    if chosen:  # a search is not repeated: its choice becomes one more point of the grid
        sources[old["entry"]].grid |= chosen
        sources[old["entry"]].search = None
    plan = plan_sweep(sweep)
    new = next(row for row in plan.rows if (row["entry"], row["task"]) == (old["entry"], old["task"]))
    if new["skip"] or not new["run_id"]:
        raise InputError(f"Run {old['run_id']} is skipped: {new['skip'] or 'its search has not ended'}.")
    if new["run_id"] != old["run_id"] and not old["blocked"]:
        warnings.warn("The code or data of this run changed since the sweep. Using the current ones.", stacklevel=2)
    job, proposal = next((job, p) for job in plan.jobs for p in job.proposals if p.run_id == new["run_id"])
    # A run from a cluster must be open to debugging on a laptop.
    machine = this_machine([job])
    request = replace(job.request, cpu=min(job.request.cpu, machine.slots()), gpu_required=False)
    job = replace(job, proposals=[proposal], request=request)
    return replace(job, request=machine.grant(job))


def repeat(job: Job) -> "pd.DataFrame":
    import pandas as pd

    runs: list[Finished] = []
    Worker(lambda event: runs.append(event) if isinstance(event, Finished) else None).run(job)
    (run,) = runs
    return pd.DataFrame(run.designs).add_prefix("x").assign(score=run.scores)
