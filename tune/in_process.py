"""Running jobs one after another in this process, without Ray."""

import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from mbolab.tune.execute import TimeLimit, Worker, timed_out
from mbolab.tune.isolation import Output
from mbolab.tune.jobs import Job
from mbolab.tune.placement import Machines
from mbolab.tune.plan import Plan
from mbolab.tune.recorder import Recorder

_PACK = "this process"


def this_machine(jobs: Sequence[Job]) -> Machines:
    gpus = 0
    if any(job.request.gpu for job in jobs):
        import torch

        gpus = torch.cuda.device_count()
    return Machines({_PACK: (os.cpu_count() or 1, gpus)})


def run_in_process(plan: Plan, begin: Callable[[Machines], Recorder]) -> None:
    recorder = begin(this_machine(plan.jobs))
    recorder.limit = 1
    with tempfile.TemporaryDirectory(prefix="mbolab-") as scratch, closing(Output(Path(scratch, "output"))) as output:
        worker = Worker(partial(recorder.handle, _PACK), output, alarm)
        while recorder.backlog:
            pack = recorder.assign(_PACK)
            recorder.start(_PACK)
            recorder.update()
            for job in pack:
                worker.run(job)
            recorder.release(_PACK)


@contextmanager
def alarm(seconds: float) -> Iterator[None]:
    """A time limit by signal. It cannot end a call that is stuck inside C, but that stage still fails on return."""

    def expire(*_: object) -> None:
        raise TimeLimit(timed_out(seconds))

    started = time.monotonic()
    if hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread():
        previous = signal.signal(signal.SIGALRM, expire)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
    else:
        yield
    if time.monotonic() - started > seconds:
        expire()
