"""Small problems with known answers, and a short way to run a method on one."""

import numpy as np
import pytest
import torch

from mbolab.bench import Categorical, Context, Integer, Problem, Real, Space
from mbolab.bench.settings import spell
from mbolab.methods import method_catalog

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]

VARIABLES = {
    "continuous": [Real(-1, 1), Real(0, 100), Real(-np.pi, np.pi)],
    "categorical": [Categorical(4)] * 5 + [Categorical(("a", "b", "c"))],
    "mixed": [Real(0, 1), Integer(-3, 7), Categorical(3), Categorical(1), Real(2, 2)],
    "unbounded": [Real(), Real(0), Real(high=5)],
}


def score(space, x):
    """Higher for higher values of every variable."""
    return ((x - space.low) / np.maximum(space.high - space.low, 1e-9)).sum(axis=-1)


def make_problem(kind, rows=300, seed=0):
    rng, space = np.random.default_rng(seed), Space(VARIABLES[kind])
    x = space.sample(rng, rows) if space.has_box else rng.random((rows, space.dim))
    space = Space(space.variables, x)
    return Problem("toy", "", space, x, score(space, x) - 10, -10.0 + space.dim, (-10.0, -10.0 + space.dim), x)


def settings_of(model, values):
    return model.parse({key: value for key, value in values.items() if key in model.model_fields})


class Fitted:
    """A method fitted with `values` on top of a preset. A multi-task method trains on `others` too."""

    def __init__(self, name, problem, seed=0, device="cpu", preset="quick", others=(), **values):
        self.method, self.problem, self.device = method_catalog()[name].load()(), problem, device
        models = self.method.FitSettings, self.method.ProposeSettings
        self.values = spell(self.method.preset(preset, problem), *models) | spell(values, *models)
        torch.manual_seed(seed)
        self.context = Context(seed, device)
        self.settings = settings_of(self.method.FitSettings, self.values)
        if self.method.is_multi_task():
            self.model = self.method.fit_many([problem, *others], self.settings, self.context)
        else:
            self.model = self.method.fit(problem, self.settings, self.context)

    def propose(self, budget=16, seed=0, **values):
        torch.manual_seed(seed)
        settings = settings_of(self.method.ProposeSettings, self.values | spell(values, self.method.ProposeSettings))
        self.context = Context(seed, self.device)
        return self.method.propose(self.problem, self.model, settings, budget, self.context)
