"""The driver's side of a sweep: it hands out jobs, stores what comes back and keeps count."""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from mbolab.tune.backlog import Backlog
from mbolab.tune.jobs import Checkpoint, Event, Finished, Fitted, Job, Progress, Request
from mbolab.tune.model_cache import ModelCache
from mbolab.tune.placement import Machines
from mbolab.tune.plan import Plan
from mbolab.tune.store import Store
from mbolab.tune.sweep import MAX_RUNS

UPDATE_SECONDS = 0.2

_OUT_OF_GPU_MEMORY = re.compile(r"OutOfMemoryError|CUDA.*out of memory|_STATUS_ALLOC_FAILED", re.IGNORECASE)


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
    request: Request
    source: int
    seconds: float  #: after this long the worker hands back what it has not begun, for others to share
    node: str = ""  #: where it runs, or is expected to
    job_started: float | None = None
    stage_started: float = field(default_factory=time.monotonic)


class Recorder:
    def __init__(
        self,
        plan: Plan,
        store: Store,
        machines: Machines,
        listener: Callable[[Status], None] | None,
        save_plan: Callable[[], object],
    ) -> None:
        self.plan, self.store, self.machines, self.listener, self.save_plan = plan, store, machines, listener, save_plan
        self.backlog, self.cache = Backlog(), ModelCache(store, plan.sweep.model_cache_gb)
        self.packs: dict[str, Pack] = {}
        self.limit = plan.sweep.max_concurrent or MAX_RUNS  #: on packs at once
        self.losses: Counter[str] = Counter()
        self.total = self.ok = self.failed = 0
        self._updated = self._save_at = 0.0
        self._unsaved = False
        self._add(plan.jobs)
        self.cache.trim()

    @property
    def slots(self) -> int:
        return min(self.machines.slots(), self.limit)

    def _add(self, jobs: Sequence[Job]) -> None:
        self.cache.keep(self.plan.kept_fits)
        self.plan.kept_fits.clear()
        for job in jobs:
            job.request, job.fitted = self.machines.grant(job), bool(job.fit_id and self.store.has_model(job.fit_id))
            self.backlog.put(job)
            self.total += len(job.proposals)
            self.cache.needed[job.fit_id or ""] += len(job.proposals)

    def assign(self, name: str, has_room: Callable[[Request], bool] = lambda _: True) -> list[Job]:
        """Take the next pack under `name`, if one may start. Its jobs come with their stored model or checkpoint."""
        if len(self.packs) >= self.limit:
            return []
        active = Counter(pack.source for pack in self.packs.values())

        def allowed(job: Job) -> bool:
            return active[job.policy.source] < (job.policy.max_concurrent or MAX_RUNS) and has_room(job.request)

        jobs, seconds = self.backlog.take(self.slots, allowed)
        if not jobs:
            return []
        loaded = [self._load(job) for job in jobs]
        self.packs[name] = Pack(jobs, jobs[0].request, jobs[0].policy.source, 2 * seconds)
        return loaded

    def _load(self, job: Job) -> Job:
        if job.fit_id is None:
            return job
        model = self.store.model(job.fit_id)
        job.fitted = model is not None
        if model is None:
            return replace(job, checkpoint=self.store.checkpoint(job.fit_id))
        self.cache.used(job.fit_id, len(model))
        return replace(job, model=model)

    def start(self, name: str) -> None:
        """The pack's worker has begun its first job."""
        pack = self.packs[name]
        pack.job_started = pack.stage_started = time.monotonic()

    def handle(self, name: str, event: Event) -> None:
        pack = self.packs[name]
        job, now = pack.jobs[0], time.monotonic()
        seconds = now - pack.stage_started
        if isinstance(event, Progress):
            if event.fraction > 0:
                self.backlog.guess(job, pack.stage_started - (pack.job_started or now) + seconds / event.fraction)
        elif isinstance(event, Checkpoint):
            self.store.save_checkpoint(job.fit_id or "", event.state)
            self.losses.pop(job.stage, None)
        else:
            self.backlog.observe(job, seconds, fit=isinstance(event, Fitted))
            pack.stage_started = now
            self._end_stage(name, job, event)
        self.update()

    def _end_stage(self, name: str, job: Job, event: Fitted | Finished) -> None:
        ended = job.proposals[:1] if isinstance(event, Finished) else job.proposals if event.error else []
        if 0 < job.request.gpu < 1 and _OUT_OF_GPU_MEMORY.search(event.error):
            self.backlog.put(replace(job, request=replace(job.request, gpu=1), proposals=ended))
        elif isinstance(event, Finished):
            self._store(job, [event])
        else:
            assert job.fit_id is not None
            self.store.add_fit(job.fit_id, event)
            if event.error:
                error, traceback = f"In fit: {event.error}", event.traceback
                self._store(job, [Finished(run_id=p.run_id, error=error, traceback=traceback) for p in ended])
            else:
                self.cache.used(job.fit_id, len(event.model))
        jobs = self.packs[name].jobs
        if rest := job.proposals[len(ended) :]:
            jobs[0] = replace(job, proposals=rest, fitted=True)
        else:
            del jobs[0]
            self.start(name)

    def _store(self, job: Job, runs: list[Finished]) -> None:
        self.store.add_runs((self.plan.runs[run.run_id], run) for run in runs)
        failed = sum(bool(run.error) for run in runs)
        self.ok, self.failed = self.ok + len(runs) - failed, self.failed + failed
        if self.plan.searches:
            self._add(self.plan.advance({run.run_id: self.store.outcome(run.run_id) or {} for run in runs}))
            self._unsaved = True
        self.cache.needed[job.fit_id or ""] -= len(runs)
        self.cache.trim()

    def time_limit(self, name: str) -> float | None:
        """The limit on the stage that the pack's worker is in."""
        job = self.packs[name].jobs[0]
        return job.policy.timeout if job.needs_fit else job.proposals[0].timeout

    def crashed(self, name: str, error: str, log: str = "", attempts: int = 1) -> None:
        """The pack's worker died. The stage that it was in has failed, if it has now had that many `attempts`."""
        pack = self.packs[name]
        job = pack.jobs[0]
        self.losses[job.stage] += 1
        if self.losses[job.stage] >= attempts:
            record = Fitted() if job.needs_fit else Finished(run_id=job.stage)
            record.error, record.log, record.seconds = error, log, time.monotonic() - pack.stage_started
            record.traceback = log[max(log.rfind("Timeout ("), log.rfind("Fatal Python error"), 0) :]
            self.handle(name, record)

    def release(self, name: str) -> None:
        """The pack's worker has stopped. Whatever it did not reach waits again, at the front."""
        for job in reversed(self.packs.pop(name).jobs):
            self.backlog.put(job, first=True)

    def update(self, force: bool = False) -> None:
        now = time.monotonic()
        if now - self._updated < UPDATE_SECONDS and not force:
            return
        self._updated = now
        self.store.db.commit(when_due=True)
        if self._unsaved and now > self._save_at and not force:
            self.save_plan()
            self._unsaved, self._save_at = False, now + 1 + 50 * (time.monotonic() - now)
        if self.listener is None or not self.total:
            return
        running, under_way = [], [0.0]
        for pack in self.packs.values():
            left = sum(self.backlog.expected(job) or 0 for job in pack.jobs)
            if pack.jobs and pack.job_started is not None:
                row = self.plan.runs[pack.jobs[0].proposals[0].run_id]
                running.append(f"{row['label']} on {row['task']}")
                left -= now - pack.job_started
            under_way.append(max(left, 0))
        waiting, unplanned = self.backlog.seconds(), sum(search.unplanned for search in self.plan.searches)
        seconds = None if waiting is None else max((waiting + sum(under_way)) / self.slots, *under_way)
        if seconds is not None:
            seconds *= 1 + unplanned / max(1, self.total - self.ok - self.failed)
        self.listener(Status(self.total + unplanned, self.ok, self.failed, running, seconds))
