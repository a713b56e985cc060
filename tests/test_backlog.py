"""The estimate of the work that is left."""

import pytest

from mbolab.tune import load_sweep
from mbolab.tune.backlog import Backlog
from mbolab.tune.plan import plan_sweep


def test_the_time_left_is_not_judged_by_one_long_method():
    sweep = load_sweep({"tasks": ["branin", "chain"], "methods": ["gtg", "screen", "cma-es", "random"], "seeds": 3})
    backlog, first = Backlog(), {}
    for job in plan_sweep(sweep).jobs:
        backlog.put(job)
        first.setdefault(job.method.name, job)

    def time(method, fit, run):
        backlog.observe(first[method], fit, fit=True)
        backlog.observe(first[method], run, fit=False)

    time("gtg", 99, 1)
    assert backlog.seconds() is None
    time("screen", 3, 1)
    time("cma-es", 1, 1)
    # Each method has six jobs, on a timed task and an untimed one. Random counts as the median method.
    assert backlog.seconds() == pytest.approx(6 * (100 + 4 + 2 + 4))
