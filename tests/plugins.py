"""Plugin files for the tests to write, and ways to read what a sweep left."""

import csv
from pathlib import Path

JITTER = (Path(__file__).parent.parent / "examples" / "jitter.py").read_text()

#: Two cheap tasks, and a multi-task method that prints what it was given.
POOLED = """
import numpy as np

from mbolab.bench import Categorical, Integer, Method, Real, Settings, Space, Task


class Bowl(Task):
    name = "bowl"
    space = Space([Real(-1, 1), Integer(0, 9), Categorical("abc")])

    class Options(Settings):
        rows: int = 40

    def load(self):
        x = self.space.sample(np.random.default_rng(0), self.options.rows)
        return x, self.score(x)

    def oracle(self, x, rng):
        return -(x**2).sum(axis=1)


class Slope(Bowl):
    name = "slope"
    space = Space([Real(0, 1)] * 2)

    def oracle(self, x, rng):
        return x.sum(axis=1) + rng.normal(0, 0.01, len(x))


class Pooled(Method):
    name = "pooled"

    def fit_many(self, problems, settings, context):
        return {problem.name: len(problem.y) for problem in problems}

    def propose(self, problem, model, settings, budget, context):
        print("rows", len(problem.y))
        return problem.space.sample(context.rng, budget)
"""

#: Misbehaves as its settings say, and notes each stage that it begins in `calls`.
FAULTY = """
import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from mbolab.bench import Method, Settings


def act(stage, fault):
    with open(Path(os.environ.get("CALLS", "calls")), "a") as calls:
        calls.write(f"{stage} {fault} {os.getpid()}\\n")
    print("printed in", stage)
    os.write(2, b"written from C\\n")
    if fault == "raise":
        raise KeyError("=on purpose")
    if fault == "exit":
        sys.exit(3)
    if fault == "hang":
        time.sleep(1000)
    if fault == "segfault":
        ctypes.string_at(0)
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "poison":
        raise RuntimeError("CUDA error: device-side assert triggered")
    if fault.startswith("slow"):
        time.sleep(0.3)
    if fault == "once" and not Path("mended").exists():
        raise RuntimeError("not yet")


class Faulty(Method):
    name = "faulty"

    class FitSettings(Settings):
        in_fit: str = ""

    class ProposeSettings(Settings):
        fault: str = ""

    def fit(self, problem, settings, context):
        act("fit", settings.in_fit)
        context.log(1, 1, loss=0.5)
        return (row for row in problem.x) if settings.in_fit == "unpicklable" else problem.top(1)

    def propose(self, problem, model, settings, budget, context):
        act("propose", settings.fault)
        x = problem.space.sample(context.rng, budget)
        wrong = {"nan": x * np.nan, "short": x[1:], "flat": x.ravel(), "outside": x + 1e9, "none": None}
        return wrong.get(settings.fault, x)
"""

#: Draws from every generator, and leaves as much behind as it can.
MESSY = """
import random

import numpy as np

from mbolab.bench import Method, Settings


class Model:
    def __init__(self, centre):
        self.centre = centre


class Messy(Method):
    name = "messy"

    class ProposeSettings(Settings):
        shift: list[float] = [0.0]

    def fit(self, problem, settings, context):
        import torch

        self.fitted_here = True
        return Model(problem.x.mean(axis=0) + torch.rand(1).item() + context.rng.random())

    def propose(self, problem, model, settings, budget, context):
        import torch

        noise = torch.randn(budget, 1).numpy() + np.random.rand() + random.random() + context.rng.random()
        model.centre += settings.shift.pop() + hasattr(self, "fitted_here") + problem.x[0]
        problem.x.flags.writeable = True
        problem.x[:] *= 2
        problem.space.high -= 1
        torch.set_default_dtype(torch.float64)
        return problem.space.clip(model.centre + noise)
"""


def read_csv(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def calls(stage=""):
    lines = Path("calls").read_text().splitlines() if Path("calls").exists() else []
    return [line for line in lines if line.startswith(stage)]
