"""Feeding packs of jobs to Ray Tune, and taking their reports to the recorder."""

import logging
import re
import time
from functools import cache, partial
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.search import Searcher
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mbolab.tune.cluster.groups import safe_groups
from mbolab.tune.cluster.nodes import live_nodes
from mbolab.tune.cluster.session import ClusterError, Session
from mbolab.tune.cluster.shipping import Shipper
from mbolab.tune.cluster.worker import Parcel, Started, Stopping, run_pack
from mbolab.tune.execute import timed_out
from mbolab.tune.isolation import read_tail
from mbolab.tune.jobs import Request
from mbolab.tune.placement import find_node
from mbolab.tune.recorder import Recorder

#: How often one stage may lose its worker before it has failed. A checkpoint starts the count again.
KILLS, NODE_LOSSES = 2, 10
#: Beyond those that one lost node explains, so many trials in a row that die unstarted mean that none can start.
FALSE_STARTS = 5
SURVEY_SECONDS = 5.0
#: With nothing running, how long to wait for a node that an autoscaler adds, or for a lost one's replacement.
STRANDED_SECONDS = 1800.0
#: An autoscaler adds nodes for trials that wait, so at least this many do.
AUTOSCALER_DEMAND = 16
MAX_TRIALS_AT_ONCE = 10_000

_log = logging.getLogger("mbolab")


class _Feed(Searcher):
    """A queue in the shape of a search algorithm."""

    def __init__(self, recorder: Recorder, session: Session, shipper: Shipper) -> None:
        super().__init__()
        self.recorder, self.session, self.shipper = recorder, session, shipper
        self.parcels: dict[str, Parcel] = {}
        self.stalled: int | None = None  #: Tune asks at every step, but nothing fits until a job comes or room is made

    def suggest(self, trial_id: str) -> Any:
        """Jobs are chosen only when there is room for them, so that each free slot gets what is most urgent then."""
        packs, machines = self.recorder.packs, self.recorder.machines
        if not self.recorder.backlog:
            return None if packs else Searcher.FINISHED  # a running pack may hand jobs back, or advance a search
        if self.stalled == self.recorder.backlog.arrivals:
            return None
        taken = [(pack.node, pack.request) for pack in packs.values()]
        node_for = cache(partial(find_node, machines.nodes, taken))

        def has_room(request: Request) -> bool:
            waiting = taken.count(("", request))
            if machines.autoscales and waiting < max(AUTOSCALER_DEMAND, len(packs) // 2):
                return True
            return node_for(request) is not None or not (waiting or machines.can_meet(request))

        if not (jobs := self.recorder.assign(trial_id, has_room)):
            self.stalled = self.recorder.backlog.arrivals
            return None
        pack, crate = packs[trial_id], self.shipper.pack(jobs)
        pack.node = node_for(pack.request) or ""
        self.parcels[trial_id] = Parcel(crate, pack.request, pack.seconds, self.session, self.shipper.versions)
        return {"parcel": self.parcels[trial_id]}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.parcels.pop(trial_id).crate = None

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
        self.warned: set[str] = set()
        self.false_starts = 0
        self.surveyed = self.last_hope = time.monotonic()

    def on_step_begin(self, **info: Any) -> None:
        self.recorder.update()
        if (now := time.monotonic()) - self.surveyed < SURVEY_SECONDS or self.feed.session.local:
            return
        self.surveyed, machines = now, self.recorder.machines
        machines.nodes, self.feed.stalled = live_nodes(), None
        requests = {pack.request for pack in self.recorder.packs.values()}
        if self.started or not requests or any(map(machines.can_meet, requests)):
            self.last_hope = now
            return
        sizes = " or ".join(f"{request.cpu:g} CPU and {request.gpu:g} GPU" for request in requests)
        self._warn(f"There is no node with {sizes}. Waiting up to {STRANDED_SECONDS / 60:g} minutes for one.")
        if now - self.last_hope > STRANDED_SECONDS:
            raise ClusterError(f"No node with {sizes} has come")

    def _warn(self, text: str) -> None:
        if text not in self.warned:
            self.warned.add(text)
            _log.warning(text)

    def on_trial_result(self, trial: Any, result: dict[str, Any], **info: Any) -> None:
        envelope = result.pop("envelope", None)  # or Tune would keep it as the trial's last result
        name, event = trial.trial_id, envelope and envelope.event
        if isinstance(event, Started):
            if not event.same_code:
                raise ClusterError(f"Node {event.name} imports another mbolab than the driver's")
            for warning in event.warnings:
                self._warn(f"Node {event.name} {warning}.")
            self.started[name], self.false_starts = event, 0
            self.feed.parcels[name].crate = self.feed.stalled = None
            self.recorder.packs[name].node = event.node
            self.recorder.start(name)
        elif isinstance(event, Stopping):
            self._release(name)
        elif event is not None:
            self.recorder.handle(name, event)

    def on_trial_complete(self, trial: Any, **info: Any) -> None:
        """Its pack was released by its last report."""

    def on_trial_error(self, trial: Any, **info: Any) -> None:
        if (name := trial.trial_id) not in self.recorder.packs:
            return
        if name not in self.started:
            self.false_starts += 1
            if self.false_starts >= FALSE_STARTS + max(
                (c for c, _ in self.recorder.machines.nodes.values()), default=0
            ):
                raise ClusterError(f"Ray's workers cannot start. The last one said:\n{trial.get_error()}")
        elif self.recorder.packs[name].jobs:
            self._blame(name, self.started[name])
        self._release(name)

    def _release(self, name: str) -> None:
        self.started.pop(name, None)
        self.recorder.release(name)
        self.feed.stalled = None

    def _blame(self, name: str, started: Started) -> None:
        if (log := _last_output(started)) is None:
            self.recorder.crashed(name, f"Its node was lost {NODE_LOSSES} times", attempts=NODE_LOSSES)
        elif re.search(r"Timeout \([\d:.]+\)!\n", log) and (limit := self.recorder.time_limit(name)):
            self.recorder.crashed(name, timed_out(limit), log)
        elif fatal := re.search(r"Fatal Python error: (.*)", log):
            self.recorder.crashed(name, f"The worker died: {fatal[1]}", log)
        else:  # perhaps from outside, and no fault of the run
            self.recorder.crashed(name, "The worker died twice: it was killed, ran out of memory or exited", log, KILLS)

    def __getstate__(self) -> dict[str, Any]:
        return {}


def _last_output(started: Started) -> str | None:
    """What a dead worker printed, or None if its whole node is gone."""
    if started.node == ray.get_runtime_context().get_node_id():
        return read_tail(started.output)
    if started.node not in live_nodes():
        return None
    read = ray.remote(num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(started.node, soft=False))
    try:
        return ray.get(read(read_tail).remote(started.output), timeout=60)
    except ray.exceptions.RayError:
        return None


def run_trials(recorder: Recorder, session: Session, shipper: Shipper) -> None:
    def trainable(config: dict[str, Any]) -> None:  # a new function each time, since with_resources alters it
        run_pack(config)

    def resources(config: dict[str, Any]) -> dict[str, float]:
        return {"CPU": config["parcel"].request.cpu, "GPU": config["parcel"].request.gpu}

    feed = _Feed(recorder, session, shipper)
    tuner = tune.Tuner(
        tune.with_resources(trainable, resources),
        tune_config=tune.TuneConfig(
            search_alg=feed,
            num_samples=-1,
            reuse_actors=True,
            max_concurrent_trials=MAX_TRIALS_AT_ONCE,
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
        with safe_groups(session.local):
            tuner.fit()
    except tune.TuneError as error:
        raise (error.__cause__ or error.__context__ or error) from None  # what the recorder raised, such as a full disk
