import numpy as np
import pytest
import scipy.stats
from plain_gtg import plain_walk
from problems import VARIABLES, make_problem

from mbolab.bench import Categorical, Real, Space, load_task
from mbolab.methods.blocks import trajectories
from mbolab.methods.blocks.trajectories import neighbor_trajectories, sort_sample_trajectories, top_trajectories, walk


def assert_brute_force(space, x, y, rng, neighbors, epsilon, count=12, horizon=24, checked=12):
    starts, draws = rng.integers(len(y), size=count), rng.random((count, horizon - 1, 2))
    paths = walk(space, x, y, starts, draws, neighbors, epsilon)
    for path, start, draw in list(zip(paths, starts, draws, strict=True))[:checked]:
        assert path.tolist() == plain_walk(space, x, y, start, draw, neighbors, epsilon).tolist()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", VARIABLES)
def test_walks_equal_brute_force(kind, seed):
    rng = np.random.default_rng(seed)
    problem = make_problem(kind, [2, 7, 150, 3000][seed % 4], seed)
    x = problem.x.round(1) if seed % 2 else problem.x  # rounding makes ties and repeated rows
    y = rng.random(len(x)).round(2) if seed % 3 else problem.y
    assert_brute_force(problem.space, x, y, rng, rng.choice([1, 5, 50]), rng.choice([0, 0.05, 0.5]))


def test_walks_are_exact_with_large_offsets_and_outliers():
    rng = np.random.default_rng(0)
    x = 1e7 + rng.random((2000, 4)) * [1e4, 1, 1, 1e-3]
    x[:5] *= 100
    assert_brute_force(Space([Real()] * 4), x, rng.random(2000), rng, 10, 0.3)


def test_walks_in_several_groups_equal_brute_force(monkeypatch):
    monkeypatch.setattr(trajectories, "_VISITED_BYTES", 1)
    problem = make_problem("categorical", 1000)
    assert_brute_force(problem.space, problem.x, problem.y, np.random.default_rng(0), 3, 1.0, 40, 64, 40)


def test_walks_on_tfbind8_equal_brute_force(real_data):
    problem = load_task("tfbind8").problem()
    assert_brute_force(problem.space, problem.x, problem.y, np.random.default_rng(0), 50, 0.05, 100, 64, 3)


def test_distance_ties_break_at_random_and_not_by_score():
    x = np.arange(21.0)[:, None]  # every pair of rows is at distance 1
    draws = np.random.default_rng(0).random((4000, 1, 2))
    paths = walk(Space([Categorical(21)]), x, x[:, 0], np.zeros(4000, dtype=int), draws, 3, 0.0)
    assert scipy.stats.chisquare(np.bincount(paths[:, 1])[1:]).pvalue > 0.01


@pytest.mark.parametrize("start", ["low", "rest"])
def test_walks_start_by_their_rule_and_never_fall_by_more_than_epsilon(start):
    problem, rng = make_problem("continuous", 2000), np.random.default_rng(0)
    rows = neighbor_trajectories(
        problem.space, problem.x, problem.y, 50, 32, rng, neighbors=10, epsilon=0.3, start=start
    )
    y = problem.y[rows]
    assert np.all((y[:, 0] <= np.percentile(problem.y, 20)) == (start == "low"))
    assert np.all(y >= np.maximum.accumulate(y, axis=1) - 0.3)
    assert y[:, -1].mean() > y[:, 0].mean()


def test_sort_sample_rises_and_favours_high_scores():
    y = np.random.default_rng(0).random(5000)
    scores = y[sort_sample_trajectories(y, 30, 64, np.random.default_rng(0))]
    assert scores.shape == (30, 64)
    assert np.all(np.diff(scores) >= 0)
    assert scores.mean() > 0.85


def test_top_p_draws_from_the_top_in_no_order():
    y = np.arange(1000.0)
    scores = y[top_trajectories(y, 100, 64, np.random.default_rng(0))]
    assert np.array_equal(np.unique(scores), np.arange(800, 1000))
    assert (np.diff(scores) > 0).mean() == pytest.approx(0.5, abs=0.02)
