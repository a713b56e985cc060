"""The contract that every built-in method keeps, each at the size of its `smoke` preset, and the two controls."""

import pickle
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from problems import DEVICES, VARIABLES, Fitted, make_problem, settings_of
from torch.utils._python_dispatch import TorchDispatchMode

from mbolab.bench import load_task
from mbolab.bench.settings import spell
from mbolab.methods import BUILT_IN, method_catalog
from mbolab.methods.blocks.training import Stepper


def smoke(name, problem, seed=0, device="cpu"):
    other = replace(make_problem("categorical", 20), name="other")
    return Fitted(name, problem, seed, device, "smoke", [other])


@pytest.mark.parametrize("name", BUILT_IN)
def test_whatever_trains_has_a_smoke_preset(name):
    method = method_catalog()[name].load()
    assert "smoke" in method.declared("presets", make_problem("mixed")) or not method.trains()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("rows", [2, 300])
@pytest.mark.parametrize("kind", VARIABLES)
@pytest.mark.parametrize("name", BUILT_IN)
def test_gives_the_budget_of_legal_designs(name, kind, rows, device):
    problem = make_problem(kind, rows)
    fitted = smoke(name, problem, device=device)
    pickled = pickle.dumps(fitted.model)
    assert b"cuda" not in pickled
    fitted.model = pickle.loads(pickled)
    designs = problem.space.check(fitted.propose(17))
    assert designs.shape == (17, problem.space.dim)
    if (ratings := fitted.method.predict(problem, fitted.model, designs)) is not None:
        assert np.isfinite(ratings).tolist() == [True] * 17


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.calls.append((operation.overloadpacket.__name__, [getattr(each, "shape", None) for each in arguments]))
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_loss_that_a_gpu_would_replay_does_the_same_work_each_time_without_the_host(name, monkeypatch):
    finish = Stepper.finish

    def check_and_finish(stepper):
        if stepper.phase.replay:
            with Recorder() as first:
                stepper.phase.loss()
            with Recorder() as second:
                stepper.phase.loss()
            assert first.calls == second.calls
            assert not {call[0] for call in first.calls} & {"_local_scalar_dense", "lift_fresh", "nonzero", "_unique2"}
        finish(stepper)

    monkeypatch.setattr(Stepper, "finish", check_and_finish)
    smoke(name, make_problem("mixed")).propose(4)


@pytest.mark.parametrize("name", BUILT_IN)
def test_one_seed_gives_one_answer(name):
    problem = make_problem("continuous")
    first, again, other = (smoke(name, problem, seed) for seed in (1, 1, 2))
    designs = first.propose(seed=1)
    assert np.array_equal(designs, again.propose(seed=1))
    assert np.array_equal(designs, first.propose(seed=1)), "proposing changed the model"
    assert not np.array_equal(designs, other.propose(seed=2))


@pytest.mark.parametrize("name", BUILT_IN)
def test_copes_with_equal_scores_and_a_constant_column(name):
    problem = make_problem("mixed")
    problem = replace(problem, x=np.where(np.arange(5) == 0, 0.25, problem.x), y=np.zeros(len(problem.y)))
    assert len(problem.space.check(smoke(name, problem).propose(5))) == 5


@pytest.mark.parametrize("name", BUILT_IN)
def test_copes_with_one_row_and_a_budget_of_one(name):
    problem = make_problem("continuous", 1)
    assert len(problem.space.check(smoke(name, problem).propose(1))) == 1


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


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_setting_is_explained_and_belongs_to_one_stage(name):
    method = method_catalog()[name].load()
    fit, propose = method.FitSettings.model_fields, method.ProposeSettings.model_fields
    assert not fit.keys() & propose.keys()
    assert [key for key, field in (fit | propose).items() if not field.description] == []


def test_loading_every_method_imports_no_torch():
    program = """
import sys
from mbolab.methods import BUILT_IN, method_catalog
for name in BUILT_IN:
    method_catalog()[name].load()
    assert "torch" not in sys.modules, name
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_methods_page_is_current():
    generator = runpy.run_path(str(Path(__file__).parent.parent / "docs" / "methods.py"))
    assert generator["PAGE"].read_text(encoding="utf-8") == generator["page"](), "run python docs/methods.py"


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
