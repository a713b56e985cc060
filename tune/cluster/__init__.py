"""Running jobs on Ray Tune. No other part of mbolab imports Ray."""

from collections.abc import Callable

from mbolab.tune.cluster.session import connect
from mbolab.tune.placement import Machines
from mbolab.tune.plan import Plan
from mbolab.tune.recorder import Recorder


def run_on_ray(plan: Plan, begin: Callable[[Machines], Recorder], address: str | None) -> None:
    with connect(address) as session:
        # Only now: Ray reads its switches as it is imported.
        from mbolab.tune.cluster.nodes import survey
        from mbolab.tune.cluster.shipping import Shipper
        from mbolab.tune.cluster.trials import run_trials

        machines, shipper = survey(session.local), Shipper(plan, remote=not session.local)
        run_trials(begin(machines), session, shipper)
