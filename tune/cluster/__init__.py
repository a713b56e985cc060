"""Running jobs on Ray Tune. No other part of mbolab imports Ray."""

from collections.abc import Callable, Sequence

from mbolab.tune.cluster.session import connect
from mbolab.tune.jobs import Job
from mbolab.tune.placement import count_slots, place
from mbolab.tune.recorder import Recorder


def run_on_ray(jobs: Sequence[Job], begin: Callable[[Sequence[Job]], Recorder], address: str | None) -> None:
    with connect(address) as session:
        from mbolab.tune.cluster.trials import run_trials  # only now: Ray reads its switches as it is imported

        placed = place(jobs, session.nodes)
        recorder = begin(placed)
        recorder.slots = count_slots(placed, session.nodes)
        run_trials(recorder, session)
