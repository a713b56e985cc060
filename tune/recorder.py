"""The driver's side of a sweep: it hands out jobs, stores what comes back and keeps count."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from mbolab.tune.backlog import Backlog
from mbolab.tune.jobs import Checkpoint, Event, Finished, Fitted, Job, Progress
from mbolab.tune.plan import Plan
from mbolab.tune.store import Store

UPDATE_SECONDS = 0.2


@dataclass(frozen=True)
class Status:
    """A sweep's progress. The counts are of the runs that this launch has to do."""

    total: int
    ok: int
    failed: int
    running: list[str]
    seconds_left: float | None


@dataclass
class Pack:
    """The jobs that one worker has been given and has not finished. It does them in order."""

    jobs: list[Job]
    needs_fit: bool = False  #: of the first job
    job_started: float | None = None
    stage_started: float = field(default_factory=time.monotonic)


class Recorder:
    def __init__(
        self, plan: Plan, jobs: Sequence[Job], store: Store, listener: Callable[[Status], None] | None
    ) -> None:
        self.store, self.listener = store, listener
        self.rows = {row["run_id"]: row for row in reversed(plan.rows)}
        self.backlog = Backlog(jobs)
        self.packs: dict[str, Pack] = {}
        self.slots = 1
        self.total, self.ok, self.failed = sum(len(job.proposals) for job in jobs), 0, 0
        self._updated = 0.0
        self.update()

    def assign(self, name: str) -> list[Job]:
        """Take the next pack under `name`. Its jobs come with their stored model or checkpoint, if they have one."""
        jobs = self.backlog.take(self.slots)
        self.packs[name] = Pack(jobs)
        return [self._load(job) for job in jobs]

    def _load(self, job: Job) -> Job:
        if job.fit_id is None:
            return replace(job)
        return replace(job, model=self.store.model(job.fit_id), checkpoint=self.store.checkpoint(job.fit_id))

    def start(self, name: str) -> None:
        """The pack's worker has begun its first job."""
        pack = self.packs[name]
        if pack.jobs:
            fit_id = pack.jobs[0].fit_id
            pack.needs_fit = fit_id is not None and not self.store.has_model(fit_id)
            pack.job_started = pack.stage_started = time.monotonic()
        self.update()

    def handle(self, name: str, event: Event) -> None:
        pack = self.packs[name]
        job, now = pack.jobs[0], time.monotonic()
        seconds = now - pack.stage_started
        if isinstance(event, Progress):
            if event.fraction > 0:
                self.backlog.guess(job, pack.stage_started - (pack.job_started or now) + seconds / event.fraction)
        elif isinstance(event, Checkpoint):
            self.store.save_checkpoint(job.key, event.state)
        else:
            self.backlog.observe(job, seconds, fit=isinstance(event, Fitted))
            pack.stage_started, pack.needs_fit = now, False
            if isinstance(event, Finished):
                self._finish(name, [event])
            else:
                self.store.add_fit(job.key, event)
                if event.error:
                    error = f"In fit: {event.error}"
                    self._finish(
                        name, [Finished(run_id=p.run_id, error=error, traceback=event.traceback) for p in job.proposals]
                    )
        self.update()

    def _finish(self, name: str, runs: list[Finished]) -> None:
        self.store.add_runs((self.rows[run.run_id], run) for run in runs)
        failed = sum(bool(run.error) for run in runs)
        self.ok, self.failed = self.ok + len(runs) - failed, self.failed + failed
        jobs = self.packs[name].jobs
        if rest := jobs[0].proposals[len(runs) :]:
            jobs[0] = replace(jobs[0], proposals=rest)
        else:
            del jobs[0]
            self.start(name)

    def time_limit(self, name: str) -> float | None:
        """The limit on the stage that the pack's worker is in."""
        pack = self.packs[name]
        return pack.jobs[0].timeout if pack.needs_fit else pack.jobs[0].proposals[0].timeout

    def crashed(self, name: str, error: str, log: str) -> None:
        """The pack's worker died, so the stage that it was in has failed."""
        pack = self.packs[name]
        record = Fitted() if pack.needs_fit else Finished(run_id=pack.jobs[0].proposals[0].run_id)
        record.error, record.log, record.seconds = error, log, time.monotonic() - pack.stage_started
        record.traceback = log[max(log.rfind("Timeout ("), log.rfind("Fatal Python error"), 0) :]
        self.handle(name, record)

    def release(self, name: str) -> None:
        """The pack's trial has ended. Whatever it did not reach waits again."""
        for job in self.packs.pop(name).jobs:
            self.backlog.put(job)

    def update(self, force: bool = False) -> None:
        now = time.monotonic()
        if self.listener is None or (now - self._updated < UPDATE_SECONDS and not force):
            return
        self._updated = now
        running, under_way = [], [0.0]
        for pack in self.packs.values():
            left = sum(self.backlog.expected(job) or 0 for job in pack.jobs)
            if pack.jobs and pack.job_started is not None:
                row = self.rows[pack.jobs[0].proposals[0].run_id]
                running.append(f"{row['label']} on {row['task']}")
                left -= now - pack.job_started
            under_way.append(max(left, 0))
        waiting = self.backlog.seconds()
        seconds = None if waiting is None else max((waiting + sum(under_way)) / self.slots, *under_way)
        self.listener(Status(self.total, self.ok, self.failed, running, seconds))
