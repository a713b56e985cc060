"""Time the harness itself, beside plain Ray Tune with one trial for each run.

python perf/sweeps.py [overhead] [scale] [busy] [--runs 10000] [--minutes 10]

Every Ray here is mbolab's private one, on loopback.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

from mbolab.bench import Method, Real, Settings, Space, Task
from mbolab.tune import load_sweep, run_sweep
from mbolab.tune.cluster.session import connect
from mbolab.tune.plan import plan_sweep


class Tiny(Task):
    name = "tiny"
    space = Space([Real(0, 1)] * 2)

    def load(self):
        x = self.space.sample(np.random.default_rng(0), 16)
        return x, self.score(x)

    def oracle(self, x, rng):
        return x.sum(axis=1)


class Sleep(Method):
    """Holds its worker without using the processor, so that other work on the machine does not count as busy."""

    name = "sleep"

    class FitSettings(Settings):
        fit: float = 0

    class ProposeSettings(Settings):
        propose: float = 0
        copy_number: int = 0

    def fit(self, problem, settings, context):
        time.sleep(settings.fit * context.rng.uniform(0.5, 1.5))

    def propose(self, problem, model, settings, budget, context):
        time.sleep(settings.propose * context.rng.uniform(0.5, 1.5))
        return problem.space.sample(context.rng, budget)


def ours(task, runs):
    """Milliseconds for each run of `random`, from the first result to the last."""
    marks, began = [], time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        sweep = {"tasks": task, "methods": "random", "seeds": runs, "plugins": __file__}
        run_sweep(sweep, out, progress=lambda status: marks.append((time.perf_counter(), status.ok)))
    first, last = next(mark for mark in marks if mark[1]), next(mark for mark in marks if mark[1] == runs)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    each = 1e3 * (last[0] - first[0]) / (last[1] - first[1])
    return {"ms a run": round(each, 2), "seconds in all": round(time.perf_counter() - began), "GB": round(memory, 2)}


def plain(runs):
    """Tune at its best: workers reused, loggers and snapshots off, a trial that does nothing, and nothing stored."""
    marks = []
    with connect(None) as session:
        from ray import tune
        from ray.tune.progress_reporter import TrialProgressCallback

        class Clock(TrialProgressCallback):
            def on_trial_result(self, **info):
                pass

            def on_trial_complete(self, **info):
                marks.append(time.perf_counter())

        config = tune.TuneConfig(num_samples=runs, reuse_actors=True, max_concurrent_trials=4)
        where = tune.RunConfig(storage_path=str(session.scratch), callbacks=[Clock()], verbose=0)
        tune.Tuner(lambda config: tune.report({"score": 0}), tune_config=config, run_config=where).fit()
    return {"ms a run": round(1e3 * (marks[-1] - marks[0]) / (runs - 1), 2)}


def alone(*call):
    """In a new process, for its own peak of memory."""
    done = subprocess.run([sys.executable, __file__, "--call", json.dumps(call)], stdout=subprocess.PIPE, check=True)
    return done.stdout.decode().splitlines()[-1]


def overhead(options):
    print(f"{options.runs:,} runs on a task of 16 rows:", alone("ours", "tiny", options.runs), flush=True)
    print(f"{options.runs:,} runs on branin:", alone("ours", "branin", options.runs), flush=True)
    print(f"plain Tune, {options.runs // 5:,} trials:", alone("plain", options.runs // 5), flush=True)


def scale(options):
    grid = {"H": [32, 64], "K": [10, 20, 30, 40, 50], "C": list(range(5, 30, 5)), "alpha": [i / 10 for i in range(10)]}
    sweeps = {
        "seeds of random": {"tasks": "branin", "methods": "random", "seeds": 50_000},
        "a grid of GTG": {"tasks": "branin, chain", "methods": [{"name": "gtg", "grid": grid}], "seeds": 50},
    }
    for name, sweep in sweeps.items():
        began = time.perf_counter()
        rows = len(plan_sweep(load_sweep(sweep)).rows)
        print(f"planning {rows:,} runs, {name}: {time.perf_counter() - began:.1f} s", flush=True)
    print("50,000 runs on a task of 16 rows:", alone("ours", "tiny", 50_000), flush=True)


def busy(options):
    """A third of the time each in long fits that five runs share, in runs of 4 s, and in runs of 0.1 s."""
    slots, began, active = os.cpu_count(), time.perf_counter(), []
    methods = [
        {"name": "sleep", "set": {"fit": 0.05, "propose": 0.1}, "grid": {"copy_number": list(range(200))}},
        {"name": "sleep", "set": {"fit": 2, "propose": 2}, "grid": {"fit": [1.5, 1.75, 2, 2.25, 2.5]}},
        {"name": "sleep", "set": {"fit": 15, "propose": 1}, "grid": {"copy_number": list(range(5))}},
    ]
    with tempfile.TemporaryDirectory() as out:
        sweep = {"tasks": "tiny", "methods": methods, "seeds": slots * options.minutes, "plugins": __file__}
        rows = run_sweep(sweep, out, progress=lambda status: status.running and active.append(time.perf_counter())).rows
    wall, fits = time.perf_counter() - began, {row["fit_id"]: row["fit_seconds"] for row in rows}
    work = sum(fits.values()) + sum(row["propose_seconds"] for row in rows)
    print(f"{len(rows):,} runs on {slots} workers")
    for name, span in {"from the first job to the last": active[-1] - active[0], "with start and tables": wall}.items():
        print(f"  {name}: {span:.0f} s, busy {work / slots / span:.1%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (overhead, scale, busy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--call", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        name, *arguments = json.loads(options.call)
        print(json.dumps({"ours": ours, "plain": plain}[name](*arguments)))
    else:
        for name in options.parts:
            parts[name](options)
