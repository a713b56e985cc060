"""The function that each Tune trial runs."""

import faulthandler
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import ray
from ray import tune

from mbolab.tune.backlog import PACK_SECONDS
from mbolab.tune.cluster.session import Session
from mbolab.tune.execute import Worker
from mbolab.tune.isolation import Output
from mbolab.tune.jobs import Job, Request


@dataclass(repr=False)
class Parcel:
    """A trial's jobs. Tune copies a trial's config and returns it with every report, so both ends empty this."""

    jobs: list[Job]
    request: Request
    session: Session

    def __deepcopy__(self, memo: object) -> "Parcel":
        return self


@dataclass(frozen=True)
class Started:
    """A trial's first report: where to find its output if it dies."""

    node: str
    output: Path


def report(event: object) -> None:
    # This returns once the driver has stored the event. So a worker that dies was always in the next stage.
    tune.report({"event": event})


@cache
def _worker(folder: Path | None) -> Worker:
    """One for each process, so that a reused actor keeps its tasks' data."""
    descriptor, path = tempfile.mkstemp(".log", "mbolab-", folder)
    os.close(descriptor)
    output = Output(Path(path))
    faulthandler.enable(output.file, all_threads=False)

    @contextmanager
    def deadline(seconds: float) -> Iterator[None]:
        # Ending the process is the only way to stop a loop in C, and Tune has no time limit of its own.
        faulthandler.dump_traceback_later(seconds, exit=True, file=output.file)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()

    return Worker(report, output, deadline)


def run_pack(config: dict[str, Any]) -> None:
    parcel: Parcel = config["parcel"]
    jobs, parcel.jobs, session = parcel.jobs, [], parcel.session
    if session.home and session.cwd:
        os.environ["HOME"] = session.home
        os.chdir(session.cwd)
    worker = _worker(session.scratch if session.cwd else None)
    assert worker.output is not None
    report(Started(ray.get_runtime_context().get_node_id(), worker.output.path))
    started = time.monotonic()
    for job in jobs:
        worker.run(job)
        if time.monotonic() - started > 2 * PACK_SECONDS:
            return  # these jobs are slower than they were packed for, so the driver shares out the rest
