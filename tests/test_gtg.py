"""GTG is the paper's pipeline: the diffusion model acts, and each part has its switch."""

import numpy as np
import pytest
import torch
from conftest import ROOT
from problems import DEVICES, Fitted, make_problem, score

from mbolab.bench import Categorical, Context, Problem, Space, load_task
from mbolab.bench.settings import spell
from mbolab.methods import method_catalog
from mbolab.methods.blocks import training
from mbolab.methods.gtg.construction import gp_function
from mbolab.methods.gtg.settings import SMOKE, GtgFitSettings
from mbolab.methods.gtg.unet import TemporalUnet
from mbolab.tune import load_sweep, preview_sweep, run_sweep
from mbolab.tune.sweep_file import read_yaml

SMALL = {"H": 16, "C": 4, "N": 500, "widths": (16, 16), "steps": 400, "proxy_steps": 300, "samples": 64}


@pytest.fixture(scope="module", params=DEVICES)
def trained(request):
    """Trajectories that wander widely, so that their returns differ."""
    problem = make_problem("continuous", 2000)
    return Fitted("gtg", problem, device=request.param, ε=0.3, return_gain=10, **SMALL)


def quality(fitted, **settings):
    return np.median(score(fitted.problem.space, fitted.propose(512, **{"filtering": False} | settings)))


def test_unfiltered_samples_beat_uniform_ones_and_a_higher_alpha_raises_them(trained):
    low, middle, high = (quality(trained, α=alpha) for alpha in (0.4, 0.65, 0.9))
    assert low + 0.1 < middle < high - 0.1
    assert high > 1.5 + 0.5  # uniform designs have a median of 1.5


def test_guidance_can_be_switched_off_or_replaced_by_inpainting(trained):
    for off in ({"guidance": "none"}, {"ω": 0}):
        assert np.array_equal(*(trained.propose(α=alpha, **off) for alpha in (0.2, 0.9)))
    assert quality(trained, guidance="inpaint", γ=0.9) > quality(trained, guidance="inpaint", γ=0.3) + 0.1


def test_alpha_and_gamma_multiply_and_a_known_optimum_is_scaled_like_the_data(trained):
    y = trained.problem.y
    gamma = (trained.problem.optimum - y.min()) / (y.max() - y.min())
    expected = trained.propose(α=0.5, γ=gamma, filtering=False)
    for same in ({"α": 0.5, "target": "optimum"}, {"α": 1, "γ": gamma / 2}):
        assert trained.propose(**same, filtering=False) == pytest.approx(expected, abs=1e-2)


def test_filtering_keeps_the_proxys_best_with_no_repeats(trained):
    designs = trained.propose(64)
    assert np.all(np.diff(trained.model.proxy.rate(designs)) <= 1e-5)
    assert len(np.unique(designs, axis=0)) == 64
    assert np.median(score(trained.problem.space, designs)) > quality(trained)


@pytest.mark.parametrize(("sampler", "steps"), [("ddpm", 200), ("ddpm", 7), ("ddim", 3)])
def test_the_context_is_the_end_of_a_constructed_trajectory(trained, sampler, steps):
    model, problem = trained.model, trained.problem
    settings = trained.method.ProposeSettings(C=4, sampler=sampler, sampling_steps=steps)
    sampled = model.sample(problem, settings, 8, Context(0, trained.device))
    ends = problem.x[model.trajectories[:, -4:]]
    assert all(np.abs(ends - each[:4]).max(axis=(1, 2)).min() < 1e-3 for each in sampled)
    assert np.median(score(problem.space, sampled[:, 4:])) > 1.5


def test_a_shift_and_scale_of_the_scores_changes_nothing():
    problem = make_problem("continuous")
    moved = Problem("toy", "", problem.space, problem.x, 4 * problem.y - 1000)
    assert Fitted("gtg", moved, **SMOKE).propose() == pytest.approx(Fitted("gtg", problem, **SMOKE).propose(), abs=1e-2)


def test_no_budget_goes_to_repeats_while_the_space_has_other_designs():
    space = Space([Categorical(3)] * 3)
    x = space.sample(np.random.default_rng(0), 6)
    fitted = Fitted("gtg", Problem("toy", "", space, x, x.sum(axis=1)), **SMOKE)
    assert [len(np.unique(fitted.propose(budget), axis=0)) for budget in (20, 40)] == [20, 27]


def test_quick_keeps_walks_from_being_trapped_among_a_few_lucky_rows():
    method, task = method_catalog()["gtg"].load(), load_task("branin")
    assert method.preset("quick", task.problem())["epsilon"] == 0.01
    problem = task.problem("noisy-0.2")
    fitted = Fitted("gtg", problem, **method.preset("quick", problem) | SMOKE | {"H": 64})
    assert len(np.unique(fitted.model.trajectories[:, 32:])) >= 40


def test_the_published_networks_have_the_authors_sizes():
    with torch.device("meta"):
        sizes = [
            sum(p.numel() for p in TemporalUnet(c, (d, 4 * d, 8 * d)).parameters()) for c, d in ((25, 32), (87, 128))
        ]
    assert sizes == [3_748_057, 59_800_663]


def test_synthetic_functions_have_the_covariance_of_an_rbf_kernel():
    rng, points = np.random.default_rng(0), np.array([[0.0, 0], [1, 0], [0, 3]], dtype=np.float32)
    draws = np.array([gp_function(points, np.array([1.0, 2.0]), rng) for _ in range(3000)])
    squared = (((points[:, None] - points) / [1, 2]) ** 2).sum(axis=2)
    assert np.cov(draws.T) == pytest.approx(np.exp(-squared / 2), abs=0.08)


def test_what_goes_beyond_the_data_is_marked_and_an_impossible_grid_point_is_skipped(tmp_path):
    methods = [
        {"name": "gtg", "label": "plain", "grid": {"C": [4, 8]}},
        {"name": "gtg", "label": "pretrained", "set": {"pretrain_steps": 5, "pretrain_functions": 2}},
        {"name": "gtg", "label": "hidden", "set": {"scale": "hidden", "target": "optimum"}},
    ]
    sweep = {"tasks": "chain", "variants": "sparse-0.1", "seeds": 1, "preset": "smoke", "methods": methods}
    results = run_sweep(sweep, tmp_path, in_process=True)
    assert results.runs[["status", "marks"]].to_numpy().tolist()[:4] == [
        ["ok", ""],
        ["skipped", ""],
        ["ok", "unlabelled"],
        ["ok", "hidden_range optimum"],
    ]
    assert "C = 8 leaves nothing to generate" in results.runs["error"][1]
    assert results.run(results.runs["run_id"][2]).metrics["pretraining_loss"].count() == 5


class Interrupted(Context):
    saved, left = None, 0

    def checkpoint(self, state):
        self.saved, self.left = (state, torch.get_rng_state()), self.left - 1
        if not self.left:
            raise KeyboardInterrupt

    def restore(self):
        if self.saved:
            torch.set_rng_state(self.saved[1])
            return self.saved[0]


def test_a_fit_of_the_papers_kind_resumes_to_the_same_weights(monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    method, problem = method_catalog()["gtg"].load(), load_task("chain").problem("sparse-0.1", 0, ["hidden_range"])
    values = method.preset("paper", problem) | spell(SMOKE, method.FitSettings, method.ProposeSettings)
    values = {k: v for k, v in values.items() if k in GtgFitSettings.model_fields}
    settings = GtgFitSettings(**values | {"batch_size": 4, "proxy_hidden": (8,)})

    def fit(context):
        torch.manual_seed(0)
        context.rng = np.random.default_rng(0)
        return method().fit(problem, settings, context).diffusion.state_dict()

    context = Interrupted()
    context.left = 14
    with pytest.raises(KeyboardInterrupt):
        fit(context)
    torch.testing.assert_close(fit(context), fit(Context()), rtol=0, atol=0)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/gtg/*.yaml")), ids=lambda path: path.name)
def test_the_papers_sweep_files_plan(path, tmp_path):
    assert load_sweep(path).preset == "paper"
    planned = preview_sweep(read_yaml(path) | {"tasks": "chain", "seeds": 1}, tmp_path)
    assert (planned.query("method == 'gtg'")["state"] == "new").any()
