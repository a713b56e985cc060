"""Repeating one run where a debugger can reach it."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mbolab.bench import InputError
from mbolab.tune.execute import Worker
from mbolab.tune.in_process import this_machine
from mbolab.tune.jobs import Finished, Job
from mbolab.tune.placement import place
from mbolab.tune.plan import plan_sweep
from mbolab.tune.results import load_results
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
    sweep = load_sweep(
        results.manifest["sweep"],
        variants=[old["variant"]],
        seeds=[old["seed"]],
        folder=Path(results.manifest["sweep_folder"]),
    )
    plan = plan_sweep(sweep)
    new = next(row for row in plan.rows if (row["entry"], row["task"]) == (old["entry"], old["task"]))
    if new["skip"]:
        raise InputError(f"Run {old['run_id']} is skipped: {new['skip']}.")
    if new["run_id"] != old["run_id"]:
        warnings.warn("The code or data of this run changed since the sweep. Using the current ones.", stacklevel=2)
    job, proposal = next((job, p) for job in plan.jobs for p in job.proposals if p.run_id == new["run_id"])
    # A run from a cluster must be open to debugging on a laptop.
    request = replace(job.request, cpu=min(job.request.cpu, this_machine([])[0]), gpu_required=False)
    job = replace(job, proposals=[proposal], request=request)
    return place([job], [this_machine([job])])[0]


def repeat(job: Job) -> "pd.DataFrame":
    import pandas as pd

    runs: list[Finished] = []
    Worker(lambda event: runs.append(event) if isinstance(event, Finished) else None).run(job)
    (run,) = runs
    return pd.DataFrame(run.designs).add_prefix("x").assign(score=run.scores)
