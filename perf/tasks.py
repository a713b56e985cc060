"""Time each task's first and later loads, each in a new process, with its peak memory and its oracle's speed.

python perf/tasks.py [TASK ...]

The data must be in MBOLAB_DATA. Imports are not timed, but their memory counts. Linux only.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

from mbolab.bench import InputError
from mbolab.bench.tasks import BUILT_IN, load_task

DESIGNS = 128


def measure(name):
    started = time.perf_counter()
    task = load_task(name)
    problem = task.problem()
    seconds = time.perf_counter() - started
    designs = problem.space.sample(np.random.default_rng(0), DESIGNS)
    task.score(designs[:1])
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    started = time.perf_counter()
    task.score(designs)
    return seconds, megabytes, time.perf_counter() - started


def in_new_process(name, cache):
    command, environment = [sys.executable, __file__, "--one", name], os.environ | {"MBOLAB_CACHE": cache}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def main(names):
    print(f"| Task | First load, s | MB | Later load, s | MB | {DESIGNS} uniform designs, s |\n{'|---' * 6}|")
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            if isinstance(first := in_new_process(name, cache), str):
                print(f"{name}: {first}", file=sys.stderr)
                continue
            later = in_new_process(name, cache)
        print(f"| `{name}` | {first[0]:.2f} | {first[1]:.0f} | {later[0]:.2f} | {later[1]:.0f} | {later[2]:.3f} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        try:
            print(json.dumps(measure(sys.argv[2])))
        except InputError as error:
            print(json.dumps(str(error).splitlines()[0]))
    else:
        main(sys.argv[1:] or BUILT_IN)
