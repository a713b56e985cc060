"""Scout's parts against closed forms and libraries, and what the whole does on problems with known answers."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from problems import VARIABLES, Fitted, make_problem
from scipy.stats import logistic
from sklearn.gaussian_process.kernels import Matern

from mbolab.bench import Categorical, Context, Integer, Problem, Real, Space
from mbolab.bench.space import as_keys
from mbolab.methods.scout.forest import Forest, filled_share, is_truncated
from mbolab.methods.scout.ordinal import OrdinalNetworks, log_between
from mbolab.methods.scout.panel import stack
from mbolab.methods.scout.process import Process, matern
from mbolab.methods.scout.search import anneal, portfolio
from mbolab.methods.scout.waves import UNIT, find_waves

SHORT = {"chains": 64, "rounds": 100}


def box(seed, n, d):
    return np.random.default_rng(seed).uniform(-1, 1, (n, d)).astype(np.float32)


def worse_part(space, score, n, share):
    x = space.sample(np.random.default_rng(0), n)
    x = x[score(x) <= np.quantile(score(x), share)]
    return Problem("toy", "", space, x, score(x))


def test_an_interval_has_scipys_logistic_probability():
    low = np.random.default_rng(0).normal(0, 5, 100)
    high = low + np.geomspace(0.01, 20, 100)
    found = log_between(torch.tensor(low), torch.tensor(high)).exp()
    assert found.numpy() == pytest.approx(logistic.cdf(high) - logistic.cdf(low), rel=1e-6)


@torch.no_grad()
def test_both_likelihoods_sum_to_one():
    torch.manual_seed(0)
    model, designs = OrdinalNetworks(1, 5, torch.zeros(1, 0), 0, (4,), 1), torch.randn(1, 7)
    model.gaps.normal_()
    ratings, levels = designs.repeat_interleave(5, dim=1), torch.arange(5).repeat(7)
    assert (-model.surprise(ratings, levels)).exp().view(7, 5).sum(dim=1).numpy() == pytest.approx(1, abs=1e-4)
    joint = (-model.surprise(torch.cat([ratings, designs], dim=1), levels)).exp()  # as a ratio to uniform designs
    assert float(joint.sum()) / 7 == pytest.approx(1, abs=1e-4)


def test_the_kernel_is_scikit_learns():
    a, b = box(0, 30, 3).astype(float), box(1, 40, 3).astype(float)
    assert matern(torch.tensor(a), torch.tensor(b)).numpy() == pytest.approx(Matern(nu=2.5)(a, b))


def test_a_process_finds_the_variable_that_matters_and_rates_a_row_as_if_it_were_left_out():
    x = box(0, 60, 3)
    y = np.sin(3 * x[:, 1]) + np.random.default_rng(1).normal(0, 0.1, 60)
    process = Process(x, y, np.arange(3), 50, Context())
    assert process.lengths.argmin() == 1
    root = process._root(torch.tensor(x).double())
    covariance = (root @ root.T).numpy()
    for row in range(5):
        rest = np.arange(60) != row
        expected = covariance[row, rest] @ np.linalg.solve(covariance[rest][:, rest], y[rest] - process.mean)
        assert process.rate_unseen(x)[row] == pytest.approx(process.mean + expected, abs=1e-6)


def test_a_wave_across_three_variables_is_found_and_none_in_noise():
    x, noise = torch.tensor(box(0, 3000, 5)), torch.tensor(np.random.default_rng(1).normal(size=3000)).float()
    wave = UNIT * torch.tensor([9.0, 0, -3, 0, 1])
    found = find_waves(x, noise + 0.6 * torch.cos(x @ wave + 1), 6)
    assert found.shape == (5, 1)
    assert torch.allclose(found[:, 0] * found[0, 0].sign(), wave, atol=1e-4)
    assert find_waves(x, noise, 6).shape == (5, 0)


@pytest.mark.parametrize("share", [0.1, 0.5, 1])
def test_the_filled_share_is_the_volume_that_the_rows_take(share):
    rows = box(0, 2000, 3)
    rows[:, 0] *= share
    assert filled_share(rows, box(1, 2000, 3), 32, np.random.default_rng(0)) == pytest.approx(share, abs=0.06)


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(0, 0.6, True), (0.25, 0.75, True), (0, 1, False), (0.4, 1, True)]
)
def test_only_a_table_without_its_best_or_worst_rows_is_truncated(low, high, expected):
    x = box(0, 2000, 4)
    y = x.sum(axis=1)
    kept = (y >= np.quantile(y, low)) & (y <= np.quantile(y, high))
    forest = Forest(x[kept], y[kept], 32, np.random.default_rng(0))
    assert is_truncated(forest, x[kept], box(1, 2000, 4)) is expected


def test_stacking_drops_a_model_that_guesses():
    y, guess, noise = np.random.default_rng(0).normal(size=(3, 2000))
    weights, error = stack(np.array([guess, np.exp(y + noise)]), y)
    assert weights.tolist() == [0, 1]
    assert error == pytest.approx(np.sqrt(1 - (6 / np.pi * np.arcsin(0.5**0.5 / 2)) ** 2), abs=0.03)


def test_chains_at_one_temperature_follow_the_boltzmann_distribution():
    rng = np.random.default_rng(0)
    met = anneal(
        lambda x: -(x[:, 0] ** 2), lambda x: x + rng.normal(size=x.shape), np.ones((2000, 1)), np.full(60, 0.5), rng
    )
    assert (met.mean(), met.var()) == pytest.approx((0, 0.25), abs=0.02)


def test_a_portfolio_passes_over_near_copies():
    points, ratings = np.array([[0.0], [0.01], [0.02], [5], [-5]]), np.array([1, 0.99, 0.98, 0.9, 0])
    assert portfolio(points, ratings, 3, 0) == [0, 1, 2]
    assert portfolio(points, ratings, 3, 0.2) == [0, 3, 1]


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize("kind", VARIABLES)
def test_designs_are_distinct_and_new(kind, rows):
    problem = make_problem(kind, rows)
    if kind == "unbounded" and rows == 1:
        problem = replace(problem, space=Space(VARIABLES[kind], make_problem(kind).x))
    keys = as_keys(Fitted("scout", problem, preset="smoke").propose(128))
    assert len(np.unique(keys)) == 128
    assert not np.isin(keys, as_keys(problem.x)).any()


def test_a_small_space_gives_all_its_new_designs_before_any_row_or_repeat():
    space, every = Space([Categorical(3), Integer(0, 3)]), np.array(list(itertools.product(range(3), range(4))), float)
    fitted = Fitted("scout", Problem("toy", "", space, every[:9], -np.arange(9.0)), preset="smoke")
    assert sorted(fitted.propose(3).tolist()) == every[9:].tolist()
    assert sorted(fitted.propose(20)[:12].tolist()) == every.tolist()
    assert sorted(fitted.propose(20)[:3].tolist()) == every[9:].tolist()


def test_all_designs_are_good_in_a_large_space_of_letters_with_one_peak():
    worth = np.random.default_rng(1).normal(size=(12, 4))

    def score(x):
        return worth[np.arange(12), x.astype(int)].sum(axis=1)

    problem = worse_part(Space([Categorical(4)] * 12), score, 600, 1)
    assert score(Fitted("scout", problem, chains=64).propose(128)).min() > problem.y.max()


def test_it_finds_the_hidden_peak_of_a_mixed_space():
    def score(x):
        return -4 * (x[:, 0] - 0.2 - 0.2 * x[:, 2]) ** 2 - ((x[:, 1] - 7) / 6) ** 2 - 0.3 * (x[:, 2] != 1)

    problem = worse_part(Space([Real(0, 1), Integer(0, 12), Categorical(3)]), score, 600, 0.7)
    scores = score(Fitted("scout", problem, **SHORT).propose(32))
    assert problem.y.max() < -0.3
    assert scores.max() > -0.02
    assert np.median(scores) > -0.1


def test_missing_rows_tell_what_the_scores_cannot():
    """Letter 0 in the first place is worth so much that no row has it."""
    worth = np.random.default_rng(1).normal(0, 0.2, (6, 4))
    worth[0, 0] = 5

    def score(x):
        return worth[np.arange(6), x.astype(int)].sum(axis=1)

    problem = worse_part(Space([Categorical(4)] * 6), score, 1500, 0.4)
    assert (problem.x[:, 0] != 0).all()
    fitted = Fitted("scout", problem, experts=("networks",), **SHORT)
    assert fitted.model.truncated
    assert (fitted.propose(32)[:, 0] == 0).mean() > 0.8


def test_it_stays_near_rows_that_fill_a_thin_part_of_the_box():
    rng, space = np.random.default_rng(0), Space([Real(-3, 3)] * 6)
    x = rng.uniform(-1, 1, (200, 1)) + rng.normal(0, 0.03, (200, 6))
    designs = Fitted("scout", Problem("toy", "", space, x, x[:, 0] - 0.5 * x[:, 1]), **SHORT).propose(16)
    assert np.linalg.norm(designs[:, None] - x, axis=2).min(axis=1).max() < 0.45 * np.sqrt(x.var(axis=0).sum())
    assert np.median(designs[:, 0] - 0.5 * designs[:, 1]) > (x[:, 0] - 0.5 * x[:, 1]).max()


def test_neither_the_tasks_name_nor_the_unit_of_its_scores_matters():
    problem = make_problem("mixed")
    other = replace(problem, name="gtopx2", y=4 * problem.y)
    assert np.array_equal(*(Fitted("scout", each, preset="smoke").propose() for each in (problem, other)))
