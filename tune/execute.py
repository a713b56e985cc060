"""One job, from problems to scores. Nothing here knows about Ray."""

import platform
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any

import cloudpickle
import numpy as np

from mbolab.bench import Context
from mbolab.bench.identity import stream
from mbolab.bench.method import fit_model
from mbolab.bench.scoring import summarize
from mbolab.tune.isolation import Output, fresh_state, global_generators, limit_threads, restore_global_generators
from mbolab.tune.jobs import Checkpoint, Event, Finished, Fitted, Job, Progress, Proposal, Stage
from mbolab.tune.supplies import Supplies

MAX_METRIC_POINTS = 10_000
PROGRESS_SECONDS = 1.0


class TimeLimit(BaseException):
    """Not an Exception, so that a method's own `except Exception` cannot swallow it."""


def timed_out(seconds: float) -> str:
    return f"Timed out after {seconds:g} s"


@dataclass
class Worker:
    """Runs jobs, and reports each fit and each run to `emit` as it ends."""

    emit: Callable[[Event], None]
    #: Where printed output goes. Without it nothing is captured and exceptions pass through, for debugging.
    output: Output | None = None
    deadline: Callable[[float], AbstractContextManager[object]] = nullcontext
    supplies: Supplies = field(default_factory=Supplies)

    def run(self, job: Job, pause: Callable[[], bool] = bool) -> bool:
        """Whether the job was done. With several runs left, it is dropped if `pause` says so, for others to share."""
        job.method.code.install()
        model = job.model
        if job.fit_id is None:
            model = cloudpickle.dumps(None)
        elif model is None or not _loads(model):
            fitted = self._fit(job)
            self.emit(fitted)
            if fitted.error:
                return True
            model = fitted.model
        for done, proposal in enumerate(job.proposals):
            if (done or job.needs_fit) and done < len(job.proposals) - 1 and pause():
                return False
            self.emit(self._propose(job, proposal, model))
        return True

    def _fit(self, job: Job) -> Fitted:
        record = Fitted()
        with self._recorded(record):
            problems = [self.supplies.problem(ref, job.setup.privileges) for ref in job.problems]
            method, settings = job.method.load()(), self.supplies.settings(job.setup)
            rng = stream("+".join(problem.name for problem in problems), job.seed, "fit")
            with self._timed(job, record, rng, job.policy.timeout) as context:
                model = fit_model(method, problems, settings, context)
            record.model = cloudpickle.dumps(model)
        return record

    def _propose(self, job: Job, proposal: Proposal, pickled_model: bytes) -> Finished:
        record, ref = Finished(run_id=proposal.run_id), proposal.problem
        with self._recorded(record):
            problem = self.supplies.problem(ref, job.setup.privileges | proposal.setup.privileges)
            method, settings = job.method.load()(), self.supplies.settings(proposal.setup)
            # Always from its pickle: no proposal can alter the next one's model, and a stored fit acts like a new one.
            model = cloudpickle.loads(pickled_model)
            with self._timed(job, record, stream(problem.name, job.seed, "propose"), proposal.timeout) as context:
                proposed = method.propose(problem, model, settings, proposal.budget, context)
            if proposed is None:
                raise ValueError(f"propose returned None, not {proposal.budget} designs.")
            designs = self.supplies.task(ref.task).space.check(proposed)
            if len(designs) != proposal.budget:
                raise ValueError(f"propose returned {len(designs)} designs, and the budget is {proposal.budget}.")
            with limit_threads(max(1, int(job.request.cpu))):
                scores = self.supplies.score(ref, designs.copy())
                record.summary = summarize(self.supplies.original(ref), designs, scores)
            record.designs, record.scores = designs, scores
        return record

    @contextmanager
    def _recorded(self, record: Stage) -> Iterator[None]:
        """Store the stage's output, and its failure in place of raising it."""
        if self.output is None:
            yield
            return
        try:
            with self.output.capture():
                yield
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            name = "" if isinstance(error, TimeLimit) else f"{type(error).__name__}: "
            record.error = " ".join(f"{name}{error}".split())[:500].removesuffix(":")
            record.traceback = traceback.format_exc()
        record.log = self.output.take()

    @contextmanager
    def _timed(self, job: Job, record: Stage, rng: np.random.Generator, timeout: float | None) -> Iterator[Context]:
        threads, device = max(1, int(job.request.cpu)), "cuda" if job.request.gpu and has_cuda() else "cpu"
        with fresh_state(job.method.code, int(rng.integers(2**32)), threads):
            context = _RunContext(rng, device, self.emit, job.checkpoint, keeps=isinstance(record, Fitted))
            record.environment = _environment(device, threads)
            try:
                with self.deadline(timeout) if timeout else nullcontext():
                    yield context
                    if device == "cuda" and (torch := sys.modules.get("torch")):
                        torch.cuda.synchronize()
            finally:
                record.seconds, record.metrics = time.perf_counter() - context.started, context.metrics


class _RunContext(Context):
    def __init__(
        self, rng: np.random.Generator, device: str, emit: Callable[[Event], None], saved: bytes | None, keeps: bool
    ) -> None:
        super().__init__(rng, device)
        self._emit, self._saved, self._keeps = emit, saved if keeps else None, keeps
        self.started = self._reported = time.perf_counter()

    def log(self, step: int, total: int | None = None, **metrics: float) -> None:
        super().log(step, total, **metrics)
        if len(self.metrics) > MAX_METRIC_POINTS:
            del self.metrics[1:-1:2]
        if total and (now := time.perf_counter()) - self._reported > PROGRESS_SECONDS:
            self._reported = now
            self._emit(Progress(min(1.0, float(step / total))))

    def checkpoint(self, state: object) -> None:
        if self._keeps:
            spent, generators = time.perf_counter() - self.started, global_generators(self.device)
            self._saved = cloudpickle.dumps((state, self.metrics, spent, self.rng.bit_generator.state, generators))
            self._emit(Checkpoint(self._saved))

    def restore(self) -> Any:
        if self._saved is None:
            return None
        state, self.metrics, spent, self.rng.bit_generator.state, generators = cloudpickle.loads(self._saved)
        restore_global_generators(generators, self.device)
        self.started = time.perf_counter() - spent
        return state


def _loads(model: bytes) -> bool:
    """Whether a stored model still opens. One saved by other library versions, or on a GPU, may not."""
    with suppress(Exception):
        cloudpickle.loads(model)
        return True
    return False


@cache
def has_cuda() -> bool:
    """What Ray counts as a GPU may be Apple's, or a card that this build of torch cannot use."""
    import torch

    return torch.cuda.is_available()


def _environment(device: str, threads: int) -> dict[str, str]:
    found = {"python": platform.python_version(), "mbolab": installed_version("mbolab"), "numpy": np.__version__}
    if torch := sys.modules.get("torch"):
        found["torch"] = str(torch.__version__)
        device = torch.cuda.get_device_name() if device == "cuda" else device
    return found | {"device": device, "threads": str(threads)}


@cache
def installed_version(package: str) -> str:
    try:
        return version(package)
    except ImportError:
        return "not installed"
