"""Feeding packs of jobs to Ray Tune, and taking their reports to the recorder."""

import re
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.search import Searcher
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mbolab.tune.cluster.session import Session
from mbolab.tune.cluster.worker import Parcel, Started, run_pack
from mbolab.tune.execute import timed_out
from mbolab.tune.isolation import read_tail
from mbolab.tune.recorder import Recorder

#: So many trials in a row that fail before their first job mean that no worker can start.
MAX_FALSE_STARTS = 5


class _Feed(Searcher):
    """A queue in the shape of a search algorithm."""

    def __init__(self, recorder: Recorder, session: Session) -> None:
        super().__init__()
        self.recorder, self.session = recorder, session
        self.parcels: dict[str, Parcel] = {}

    def suggest(self, trial_id: str) -> Any:
        if not self.recorder.backlog:
            return None if self.recorder.packs else Searcher.FINISHED  # a running pack may hand jobs back
        jobs = self.recorder.assign(trial_id)
        self.parcels[trial_id] = Parcel(jobs, jobs[0].request, self.session)
        return {"parcel": self.parcels[trial_id]}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.parcels.pop(trial_id).jobs = []

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "") -> None:
        """Tune's snapshots are never restored, so there is nothing to save."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Collector(TrialProgressCallback):
    """Takes the place of Tune's own progress callback, which prints a line for each trial whatever the verbosity."""

    def __init__(self, recorder: Recorder, feed: _Feed) -> None:
        super().__init__()
        self.recorder, self.feed = recorder, feed
        self.started: dict[str, Started] = {}
        self.false_starts = 0

    def on_step_begin(self, **info: Any) -> None:
        self.recorder.update()

    def on_trial_result(self, trial: Any, result: dict[str, Any], **info: Any) -> None:
        event = result.pop("event", None)  # or Tune would keep it as the trial's last result
        if isinstance(event, Started):
            self.started[trial.trial_id], self.false_starts = event, 0
            self.feed.parcels[trial.trial_id].jobs = []
            self.recorder.start(trial.trial_id)
        elif event is not None:
            self.recorder.handle(trial.trial_id, event)

    def on_trial_complete(self, trial: Any, **info: Any) -> None:
        self.started.pop(trial.trial_id)
        self.recorder.release(trial.trial_id)

    def on_trial_error(self, trial: Any, **info: Any) -> None:
        name = trial.trial_id
        if (started := self.started.pop(name, None)) is None:
            self.false_starts += 1
            if self.false_starts >= MAX_FALSE_STARTS:
                raise RuntimeError(f"Ray's workers cannot start. The last one said:\n{trial.get_error()}")
        elif self.recorder.packs[name].jobs and (log := self._last_output(started)) is not None:
            self.recorder.crashed(name, self._cause(name, log), log)
        self.recorder.release(name)

    def _last_output(self, started: Started) -> str | None:
        """What a dead worker printed, or None if its whole node is gone, which is no fault of the run."""
        if started.node == ray.get_runtime_context().get_node_id():
            return read_tail(started.output)
        there = NodeAffinitySchedulingStrategy(started.node, soft=False)
        try:
            return ray.get(
                ray.remote(num_cpus=0, scheduling_strategy=there)(read_tail).remote(started.output), timeout=60
            )
        except ray.exceptions.RayError:
            return None

    def _cause(self, name: str, log: str) -> str:
        if re.search(r"Timeout \([\d:.]+\)!\n", log) and (limit := self.recorder.time_limit(name)):
            return timed_out(limit)
        fatal = re.search(r"Fatal Python error: (.*)", log)
        return f"The worker died: {fatal[1] if fatal else 'it was killed, ran out of memory or exited'}"

    def __getstate__(self) -> dict[str, Any]:
        return {}


def run_trials(recorder: Recorder, session: Session) -> None:
    def trainable(config: dict[str, Any]) -> None:  # a new function each time, since with_resources alters it
        run_pack(config)

    def resources(config: dict[str, Any]) -> dict[str, float]:
        return {"CPU": config["parcel"].request.cpu, "GPU": config["parcel"].request.gpu}

    feed = _Feed(recorder, session)
    tuner = tune.Tuner(
        tune.with_resources(trainable, resources),
        tune_config=tune.TuneConfig(
            search_alg=feed,
            num_samples=-1,
            reuse_actors=True,
            max_concurrent_trials=recorder.slots + max(1, recorder.slots // 4),
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(Path(session.scratch, "tune")),
            callbacks=[_Collector(recorder, feed)],
            verbose=0,
        ),
    )
    try:
        tuner.fit()
    except tune.TuneError as error:
        raise (error.__cause__ or error.__context__ or error) from None  # what the recorder raised, such as a full disk
