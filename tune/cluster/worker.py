"""The function that each Tune trial runs."""

import faulthandler
import os
import socket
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

from mbolab.tune.cluster.session import Session
from mbolab.tune.cluster.shipping import Crate, Receiver, versions
from mbolab.tune.cluster.staging import own_digest
from mbolab.tune.execute import Worker, has_cuda
from mbolab.tune.isolation import Output
from mbolab.tune.jobs import Request, Stage


@dataclass(repr=False)
class Parcel:
    """A trial's work. Tune copies a trial's config and returns it with every report, so both ends drop the crate."""

    crate: Crate | None
    request: Request
    seconds: float  #: after this long, what has not begun goes back to the driver
    session: Session
    versions: dict[str, str]  #: the driver's

    def __deepcopy__(self, memo: object) -> "Parcel":
        return self


@dataclass(frozen=True)
class Started:
    """A trial's first report: where to find its output if it dies, and what the driver should know of its node."""

    node: str
    name: str
    output: Path
    warnings: tuple[str, ...]
    same_code: bool


class Stopping:
    """A trial's last report. Tune keeps its worker only if the next trial is waiting by the time that this one ends."""


@dataclass(repr=False)  # Tune formats every report for its debug log, which for arrays and models is slow
class Envelope:
    event: object


def report(event: object) -> None:
    # This returns once the driver has stored the event. So a worker that dies was always in the next stage.
    tune.report({"envelope": Envelope(event)})
    if isinstance(event, Stage) and "CUDA error" in event.error:  # every later call in this process would fail too
        tune.report({"envelope": Envelope(Stopping())})
        os._exit(0)


@cache
def _worker() -> tuple[Worker, Receiver, Output]:
    """One for each process, so that a reused actor keeps its tasks' data."""
    folder = Path(ray._private.worker.global_worker.node.get_session_dir_path(), "mbolab")
    folder.mkdir(exist_ok=True)
    descriptor, path = tempfile.mkstemp(".log", dir=folder)
    os.close(descriptor)
    output, receiver = Output(Path(path)), Receiver(folder)
    faulthandler.enable(output.file, all_threads=False)

    @contextmanager
    def deadline(seconds: float) -> Iterator[None]:
        # Ending the process is the only way to stop a loop in C, and Tune has no time limit of its own.
        faulthandler.dump_traceback_later(seconds, exit=True, file=output.file)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()

    return Worker(report, output, deadline, receiver), receiver, output


def _introduce(parcel: Parcel, output: Output) -> Started:
    node, found = ray.get_runtime_context().get_node_id(), versions(parcel.versions)
    name = f"{socket.gethostname()} ({ray.util.get_node_ip_address()}, {node[:8]})"
    differences = [f"{p} {found[p]} (the driver has {v})" for p, v in parcel.versions.items() if found[p] != v]
    warnings = [f"has other package versions: {', '.join(differences)}"] if differences else []
    if parcel.request.gpu and not has_cuda() and not parcel.session.local:
        warnings.append("has a GPU that its torch cannot use, so its GPU runs are on the CPU")
    same_code = parcel.session.code is None or parcel.session.code == own_digest()
    return Started(node, name, output.path, tuple(warnings), same_code)


def run_pack(config: dict[str, Any]) -> None:
    parcel: Parcel = config["parcel"]
    crate, parcel.crate = parcel.crate, None
    assert crate is not None
    if parcel.session.local:
        os.environ["HOME"] = parcel.session.home
        os.chdir(parcel.session.cwd)
    if not parcel.request.gpu:  # Ray's own switch for this is missing where the caller started Ray
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    worker, receiver, output = _worker()
    jobs = receiver.unpack(crate)
    report(_introduce(parcel, output))
    end = time.monotonic() + parcel.seconds

    def overdue() -> bool:
        return time.monotonic() > end

    for job in jobs:
        if not worker.run(job, overdue) or overdue():
            break
    report(Stopping())
