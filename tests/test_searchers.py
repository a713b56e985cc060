"""The shared searchers, on functions whose best designs are known."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from problems import DEVICES, VARIABLES, make_problem, score

from mbolab.bench import Categorical, Context, Problem, Real, Space
from mbolab.methods.blocks.searchers.bayesian import expected_improvement_search
from mbolab.methods.blocks.searchers.overlap import overlap_kernel
from mbolab.methods.blocks.searchers.search import Archive, search, search_space
from mbolab.methods.blocks.searchers.settings import SMOKE_SEARCH, SearchSettings, unsearchable

SHORT = {"population": 16, "generations": 12, "bo_starts": 20, "bo_rounds": 3, "bo_batch": 3, "bo_iterations": 10}
SHORT |= {"ucb_starts": 30, "ucb_population": 8, "ucb_generations": 4}
PAIRS = [
    (kind, searcher)
    for kind, searcher in itertools.product(VARIABLES, ["ea", "bo", "cma-es"])
    if not unsearchable(Space(VARIABLES[kind]), searcher)
]


def run(rate, problem, searcher, budget=4, seed=0, device="cpu", **values):
    torch.manual_seed(seed)
    return search(rate, problem, searcher, SearchSettings(**values), budget, Context(seed, device))


def poor_half(kind):
    problem = make_problem(kind, 200)
    poor = problem.y < np.median(problem.y)
    return replace(problem, x=problem.x[poor], y=problem.y[poor])


def test_u4_the_ea_returns_the_best_designs_that_it_found():
    space, tried = Space([Real(-1, 1)] * 10), []
    x = space.sample(np.random.default_rng(0), 500)

    def sphere(designs):
        tried.extend(values := -(designs**2).sum(axis=1))
        return values

    problem = Problem("sphere", "", space, x, -(x**2).sum(axis=1))
    values = -(run(sphere, problem, "ea", 32, population=32, generations=30) ** 2).sum(axis=1)
    assert values.tolist() == sorted(tried, reverse=True)[:32]
    assert values.min() > problem.y.max() / 4


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("kind", "searcher"), PAIRS)
def test_climbs_a_slope_with_distinct_legal_designs(kind, searcher, device):
    problem = poor_half(kind)
    designs = problem.space.check(run(lambda x: score(problem.space, x), problem, searcher, device=device, **SHORT))
    values = score(problem.space, designs)
    assert len(np.unique(designs, axis=0)) == 4
    assert np.all(np.diff(values) <= 0)
    assert values[0] - 0.5 > score(problem.space, problem.x).max() < values[-1]
    assert np.array_equal(designs, problem.space.clip(designs))


@pytest.mark.parametrize(("kind", "searcher"), [pair for pair in PAIRS if pair[0] in ("mixed", "categorical")])
def test_depends_on_the_seed_and_not_on_the_scale_of_the_true_scores(kind, searcher):
    problem = poor_half(kind)
    first, again, other = (
        run(lambda x: score(problem.space, x), each, searcher, 8, seed, **SMOKE_SEARCH)
        for each, seed in [(problem, 1), (replace(problem, y=1024 * problem.y), 1), (problem, 2)]
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("searcher", ["ea", "bo", "cma-es"])
@pytest.mark.parametrize("rows", [0, 1])
def test_fills_the_budget_without_rows_or_a_signal(searcher, rows):
    problem = make_problem("mixed", rows)
    designs = run(lambda x: np.zeros(len(x)), problem, searcher, 40, **SMOKE_SEARCH)
    assert len(np.unique(problem.space.check(designs), axis=0)) == 40


@pytest.mark.parametrize("searcher", ["ea", "bo"])
@pytest.mark.parametrize("starts", [4, 100])
def test_a_space_smaller_than_the_budget_is_returned_whole(searcher, starts):
    problem = Problem("tiny", "", Space([Categorical(2), Categorical(3)]), np.zeros((1, 2)), np.zeros(1))
    settings = SMOKE_SEARCH | {"population": starts, "ucb_starts": starts}
    designs = run(lambda x: x @ [3, 1], problem, searcher, 8, **settings)
    assert (designs @ [3, 1]).tolist() == [5, 4, 3, 2, 1, 0, 5, 4]


def test_widening_doubles_only_what_has_no_limit():
    space = search_space(Space([Real(), Real(0), Real(-1, 1)], np.array([[2.0, 1, 0], [4, 9, 0]])), 2)
    assert (space.low.tolist(), space.high.tolist()) == ([1, 0, -1], [5, 13.5, 1])


def test_a_design_is_rated_once_and_a_broken_model_is_an_error():
    rng = np.random.default_rng(0)
    archive = Archive(lambda x: rng.random(len(x)))
    first = archive(np.array([[0.0, 1], [2, 3], [-0.0, 1]]))
    assert first[0] == first[2] == archive(np.array([[0.0, 1]]))[0]
    assert archive.designs().tolist() == [[0, 1], [2, 3]]
    with pytest.raises(FloatingPointError):
        Archive(lambda x: np.full(len(x), np.nan))(np.zeros((1, 2)))


def test_the_overlap_kernel_falls_exponentially_with_the_hamming_distance():
    problem = make_problem("categorical", 12)
    points = torch.tensor(problem.space.embed(problem.x))
    found = overlap_kernel(problem.space.dim).double().base_kernel(points).to_dense().detach().numpy()
    assert found == pytest.approx(np.exp(-(problem.x[:, None] != problem.x).mean(axis=2)), abs=1e-5)


def test_expected_improvement_finds_a_peak_and_adds_a_batch_each_round():
    def peak(points):
        return -((points[:, :2] - [0.3, 2]) ** 2).sum(axis=1)

    torch.manual_seed(0)
    low, high = np.array([-1.0, 0, 7]), np.array([1.0, 3, 7])
    x = np.random.default_rng(0).uniform(low, high, (12, 3))
    options = {"rounds": 3, "batch": 2, "noise_variance": 1e-4, "restarts": 2, "iterations": 20, "fit_iterations": 20}
    points, labels = expected_improvement_search(peak, x, peak(x), (low, high), Context(0), **options)
    assert points.shape == (18, 3)
    assert np.all((low <= points) & (points <= high))
    assert np.array_equal(labels, peak(points))
    assert labels.max() > labels[:12].max() / 4
