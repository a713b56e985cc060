"""The jobs that are waiting: which goes next, with which others, and how long they will all take."""

import math
import statistics
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from mbolab.tune.jobs import Job

#: Short jobs share one trial up to this long, so that a trial's own cost, some 15 ms, hardly counts.
PACK_SECONDS = 5.0
MIN_PACK_SECONDS = 0.25
#: Until there are this many kinds, different fit settings are timed apart.
MAX_FINE_KINDS = 200


@dataclass
class _Mean:
    total: float = 0
    count: int = 0

    @property
    def value(self) -> float:
        return self.total / max(self.count, 1)


@dataclass
class _Kind:
    """Jobs that are expected to take about as long as each other."""

    waiting: deque[Job] = field(default_factory=deque)
    fits: int = 0  #: that are waiting
    runs: int = 0
    started: int = 0
    fit: _Mean = field(default_factory=_Mean)
    run: _Mean = field(default_factory=_Mean)
    guess: float | None = None  #: the seconds of one job, from the progress that it has reported so far

    def seconds(self, fits: int, runs: int) -> float | None:
        if self.run.count and (self.fit.count or not fits):
            return fits * self.fit.value + runs * self.run.value
        return None if self.guess is None else (fits or runs) * self.guess

    def urgency(self) -> tuple[float, ...]:
        """GPU jobs first, then the longest. Until a kind has been timed it counts as long, and one job of it leads."""
        job, timed = self.waiting[-1], self.run.count and (self.fit.count or not self.fits)
        seconds = self.seconds(bool(self.fits), len(job.proposals)) if timed else math.inf
        return bool(job.request.gpu), not self.started, seconds or 0, job.policy.seconds, -self.started


class Backlog:
    def __init__(self) -> None:
        self.kinds: dict[tuple[object, ...], _Kind] = {}
        self.arrivals = 0

    def __bool__(self) -> bool:
        return any(kind.waiting for kind in self.kinds.values())

    def _kind(self, job: Job) -> _Kind:
        coarse = (job.policy.source, job.request, job.problems[0].task.digest)
        fine = (*coarse, job.setup.digest)
        key = fine if fine in self.kinds or len(self.kinds) < MAX_FINE_KINDS else coarse
        return self.kinds.get(key) or self.kinds.setdefault(key, _Kind())

    def put(self, job: Job, first: bool = False) -> None:
        kind, self.arrivals = self._kind(job), self.arrivals + 1
        kind.waiting.insert(0 if first else len(kind.waiting), job)
        kind.fits += job.needs_fit
        kind.runs += len(job.proposals)

    def take(self, slots: int, allowed: Callable[[Job], bool]) -> tuple[list[Job], float]:
        """The next pack and the seconds that it is meant to take, which shrink as the sweep nears its end.

        A pack is one job, several short ones of one kind, or a part of the runs of a model that is already fitted.
        """
        kinds = sorted((kind for kind in self.kinds.values() if kind.waiting), key=_Kind.urgency, reverse=True)
        if (kind := next((kind for kind in kinds if allowed(kind.waiting[0])), None)) is None:
            return [], 0
        planned = left = min(PACK_SECONDS, max(MIN_PACK_SECONDS, (self.seconds() or 0) / (2 * slots)))
        pack: list[Job] = []
        while kind.waiting and left > 0:
            job = kind.waiting[0]
            count = max(1, int(left / kind.run.value)) if kind.run.value else 1
            if job.fitted and count < len(job.proposals):
                job, rest = replace(job, proposals=job.proposals[:count]), job.proposals[count:]
            else:
                rest = []
            left -= self.expected(job) or math.inf
            if pack and left <= 0:
                break
            kind.waiting.popleft()
            if rest:
                kind.waiting.appendleft(replace(job, proposals=rest))
            pack.append(job)
            kind.fits -= job.needs_fit
            kind.runs -= len(job.proposals)
        kind.started += 1
        return pack, planned

    def observe(self, job: Job, seconds: float, fit: bool) -> None:
        kind = self._kind(job)
        mean = kind.fit if fit else kind.run
        mean.total, mean.count = mean.total + seconds, mean.count + 1

    def guess(self, job: Job, seconds: float) -> None:
        self._kind(job).guess = seconds

    def expected(self, job: Job) -> float | None:
        return self._kind(job).seconds(job.needs_fit, len(job.proposals))

    def seconds(self) -> float | None:
        """The work that is waiting. An untimed kind counts as its method's average job, or as the median method's.

        Long jobs start first and say little of the rest, so this is None while most jobs are of untimed methods.
        """
        timed: dict[object, list[float]] = {}
        for (method, *_), kind in self.kinds.items():
            if (seconds := kind.seconds(bool(kind.fit.count), 1)) is not None:
                timed.setdefault(method, []).append(seconds)
        waiting = sum(len(kind.waiting) for kind in self.kinds.values())
        untimed = sum(len(kind.waiting) for (method, *_), kind in self.kinds.items() if method not in timed)
        if not timed or untimed > waiting / 2:
            return None
        means = {method: statistics.fmean(each) for method, each in timed.items()}
        usual = statistics.median(means.values())
        return sum(
            kind.seconds(kind.fits, kind.runs) or means.get(method, usual) * len(kind.waiting)
            for (method, *_), kind in self.kinds.items()
        )
