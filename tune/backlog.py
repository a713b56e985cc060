"""The jobs that are waiting: which goes next, with which others, and how long they will all take."""

import math
import statistics
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from mbolab.tune.jobs import Job

#: Short jobs share one trial up to this long, so that a trial's own cost, some 15 ms, hardly counts.
PACK_SECONDS = 5.0


@dataclass
class _Mean:
    total: float = 0
    count: int = 0

    @property
    def value(self) -> float:
        return self.total / max(self.count, 1)


@dataclass
class _Kind:
    waiting: deque[Job] = field(default_factory=deque)
    fits: int = 0  #: that are waiting
    runs: int = 0
    started: int = 0
    fit: _Mean = field(default_factory=_Mean)
    run: _Mean = field(default_factory=_Mean)
    guess: float | None = None  #: the seconds of one job, from the progress that it has reported so far

    def seconds(self, fits: int, runs: int) -> float | None:
        if self.run.count:
            return fits * self.fit.value + runs * self.run.value
        return None if self.guess is None else (fits or runs) * self.guess

    def urgency(self) -> tuple[float, ...]:
        """First a job of each kind, to time it. A kind that has yet to finish one is slow. Then the longest first."""
        job = self.waiting[0]
        seconds = self.seconds(bool(job.fit_id), len(job.proposals)) if self.run.count else math.inf
        return not self.started, seconds or 0, -self.started, bool(job.request.gpu), bool(job.fit_id)


class Backlog:
    def __init__(self, jobs: Iterable[Job]) -> None:
        self.kinds: dict[object, _Kind] = {}
        for job in jobs:
            self.put(job)

    def __bool__(self) -> bool:
        return any(kind.waiting for kind in self.kinds.values())

    def put(self, job: Job) -> None:
        kind = self.kinds.setdefault(job.kind, _Kind())
        kind.waiting.append(job)
        kind.fits += bool(job.fit_id)
        kind.runs += len(job.proposals)

    def take(self, slots: int) -> list[Job]:
        """The next pack: one job, or several short ones of one kind. Packs shrink as the sweep nears its end."""
        kind = max((kind for kind in self.kinds.values() if kind.waiting), key=_Kind.urgency)
        room = min(PACK_SECONDS, max(0.2, (self.seconds() or 0) / (2 * slots))) if kind.run.count else 0
        pack: list[Job] = []
        while kind.waiting:
            job = kind.waiting[0]
            room -= self.expected(job) or 0
            if pack and room <= 0:
                break
            pack.append(kind.waiting.popleft())
            kind.fits -= bool(job.fit_id)
            kind.runs -= len(job.proposals)
        kind.started += 1
        return pack

    def observe(self, job: Job, seconds: float, fit: bool) -> None:
        kind = self.kinds[job.kind]
        mean = kind.fit if fit else kind.run
        mean.total, mean.count = mean.total + seconds, mean.count + 1

    def guess(self, job: Job, seconds: float) -> None:
        self.kinds[job.kind].guess = seconds

    def expected(self, job: Job) -> float | None:
        return self.kinds[job.kind].seconds(bool(job.fit_id), len(job.proposals))

    def seconds(self) -> float | None:
        """The work that is waiting. A kind that has not been timed counts as the average job; None before any has."""
        each = [seconds for kind in self.kinds.values() if (seconds := kind.seconds(1, 1)) is not None]
        if not each:
            return None
        usual = statistics.fmean(each)
        return sum(kind.seconds(kind.fits, kind.runs) or usual * len(kind.waiting) for kind in self.kinds.values())
