"""The contract that every built-in method keeps, and what makes each baseline itself."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from problems import DEVICES, VARIABLES, Fitted, make_problem, score, settings_of

from mbolab.bench import load_task
from mbolab.bench.settings import spell
from mbolab.methods import BUILT_IN, method_catalog
from mbolab.methods.blocks.ascent import ascend

TINY = {
    "steps": 10,
    "max_steps": 10,
    "proxy_steps": 10,
    "pool": 200,
    "generations": 4,
    "ascent_steps": 4,
    "horizon": 8,
    "context_length": 4,
    "trajectories": 16,
    "widths": (8, 8),
    "samples": 8,
    "sampling_steps": 3,
}


def tiny(name):
    method = method_catalog()[name].load()
    return {k: v for k, v in TINY.items() if k in method.FitSettings.model_fields | method.ProposeSettings.model_fields}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("rows", [2, 300])
@pytest.mark.parametrize("kind", VARIABLES)
@pytest.mark.parametrize("name", BUILT_IN)
def test_gives_the_budget_of_legal_designs(name, kind, rows, device):
    problem = make_problem(kind, rows)
    fitted = Fitted(name, problem, device=device, **tiny(name))
    pickled = pickle.dumps(fitted.model)
    assert b"cuda" not in pickled
    fitted.model = pickle.loads(pickled)
    assert problem.space.check(fitted.propose(17)).shape == (17, problem.space.dim)


@pytest.mark.parametrize("name", BUILT_IN)
def test_one_seed_gives_one_answer(name):
    problem = make_problem("continuous")
    first, again, other = (Fitted(name, problem, seed, **tiny(name)).propose(seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("name", BUILT_IN)
def test_copes_with_equal_scores(name):
    problem = make_problem("mixed")
    problem = replace(problem, y=np.zeros(len(problem.y)))
    assert len(problem.space.check(Fitted(name, problem, **tiny(name)).propose(5))) == 5


@pytest.mark.parametrize("kind", VARIABLES)
@pytest.mark.parametrize("name", BUILT_IN)
def test_presets_are_valid_and_quick_asks_for_nothing_hidden(name, kind):
    method, problem = method_catalog()[name].load(), make_problem(kind)
    models = (method.FitSettings, method.ProposeSettings)
    quick, paper = (
        [settings_of(m, spell(method.preset(p, problem), *models)) for m in models] for p in ("quick", "paper")
    )
    assert not any(settings.privileges() for settings in quick)
    assert method().decline(problem, *quick) is None
    assert method().decline(problem, *paper) is None


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["continuous", "categorical", "mixed"])
@pytest.mark.parametrize("name", ["screen", "grad-ascent", "cma-es"])
def test_improves_on_a_plain_slope_with_the_best_first(name, kind, device):
    problem = make_problem(kind, 1000)
    settings = {"screen": {"steps": 150, "pool": 2000}, "grad-ascent": {"max_steps": 150, "step_size": 0.1}}
    fitted = Fitted(name, problem, device=device, **settings.get(name, {"max_steps": 150, "generations": 20}))
    designs = fitted.propose(16)
    assert np.median(score(problem.space, designs)) - 10 >= np.percentile(problem.y, 97)
    assert np.all(np.diff(fitted.method.predict(problem, fitted.model, designs)) <= 1e-4)


def test_screen_learns_only_from_ranks():
    problem = make_problem("continuous")
    warped = replace(problem, y=np.exp(3 * problem.y))
    assert np.array_equal(*(Fitted("screen", each, steps=20, pool=500).propose() for each in (problem, warped)))


def test_random_on_tfbind8_scores_what_chance_should(real_data):
    task = load_task("tfbind8")
    fitted = Fitted("random", task.problem("zero-shot"))
    scores = np.array([task.score(fitted.propose(128, seed)) for seed in range(200)])
    assert scores.max(axis=1).mean() == pytest.approx(0.938, abs=0.01)
    assert np.median(scores) == pytest.approx(0.44, abs=0.005)


def test_ascent_follows_the_gradient_up_to_the_limits():
    limits = np.array([-np.inf, -0.25]), np.array([np.inf, np.inf])
    ends = ascend(lambda x: x @ torch.tensor([2.0, -1.0]), np.zeros((3, 2)), limits, 5, 0.1, "cpu")
    assert ends == pytest.approx(np.tile([1.0, -0.25], (3, 1)))
