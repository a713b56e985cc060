import itertools

import numpy as np
import pytest
import scipy.stats
from problems import VARIABLES, make_problem
from scipy.spatial.distance import cdist, pdist

from mbolab.bench import Categorical, InputError, Integer, Real, Space, Task, load_task
from mbolab.bench.scoring import diversity, novelty, summarize
from mbolab.bench.variants import Variant

MIXED = Space([Real(-1, 1), Integer(2, 5), Categorical("xyz")])


def test_samples_are_uniform_with_both_ends_included():
    x = MIXED.check(MIXED.sample(np.random.default_rng(0), 6000))
    assert scipy.stats.kstest(x[:, 0], scipy.stats.uniform(-1, 2).cdf).pvalue > 0.01
    cells, counts = np.unique(x[:, 1:], axis=0, return_counts=True)
    assert cells.tolist() == [list(cell) for cell in itertools.product(range(2, 6), range(3))]
    assert scipy.stats.chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize("kind", VARIABLES)
def test_clip_makes_anything_legal_and_leaves_legal_designs_alone(kind):
    problem = make_problem(kind)
    space, wild = problem.space, np.random.default_rng(0).normal(0, 50, problem.x.shape)
    assert np.all((space.low <= space.check(space.clip(wild))) & (space.clip(wild) <= space.high))
    assert np.array_equal(space.clip(problem.x), problem.x)


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ([np.nan, 2, 0], "not finite"),
        ([1.5, 2, 0], r"outside \[-1, 1\]"),
        ([0, 2.5, 0], "whole"),
        ([0, 2, 3], "variable 2"),
    ],
)
def test_check_names_the_fault(design, message):
    with pytest.raises(ValueError, match=message):
        MIXED.check([[0, 2, 0], design])


@pytest.mark.parametrize(("kind", "metric", "unit"), [("continuous", "euclidean", 1), ("categorical", "hamming", 6)])
def test_diversity_and_novelty_match_scipy(kind, metric, unit):
    problem = make_problem(kind, 3000 if unit == 1 else 300)
    x = problem.space.sample(np.random.default_rng(1), 400)
    assert diversity(problem.space, x) == pytest.approx(unit * pdist(x, metric).mean())
    assert novelty(problem.space, x, problem.x) == pytest.approx(unit * cdist(x, problem.x, metric).min(axis=1).mean())


def test_summary_counts_distinct_designs():
    problem = make_problem("continuous")
    summary = summarize(problem, np.array([[0.0, 1, 0], [-0.0, 1, 0], [1, 1, 0]]), np.array([3.0, 3, 9]))
    assert (summary["best"], summary["median"], summary["distinct"]) == (9, 3, 2)


class Line(Task):
    name = "line"
    space = Space([Real()])

    def load(self):
        return np.arange(100.0)[:, None], np.arange(100.0)

    def oracle(self, x, rng):
        return x[:, 0]


def test_sparse_keeps_an_exact_share_of_true_rows():
    task = Line()
    small, large, other = task.problem("sparse-0.29"), task.problem("sparse-0.5"), task.problem("sparse-0.29", 1)
    assert len(small.y) == len(set(small.y)) == 29  # not floor(0.29 * 100) in binary, which is 28
    assert np.array_equal(small.x[:, 0], small.y)
    assert set(small.y) < set(large.y)
    assert set(small.y) != set(other.y)
    assert np.array_equal(small.y, Line().problem("sparse-0.29").y)


def test_a_box_comes_from_the_visible_rows_only():
    instance = Line().instance("sparse-0.05", 3)
    problem = instance.problem
    assert (problem.space.low[0], problem.space.high[0]) == (problem.x.min(), problem.x.max()) != (0, 99)
    assert instance.data_best == problem.y.max()
    assert Line().score([[1e6]]) == 1e6


@pytest.mark.parametrize("published", [None, (-1000.0, 0.0)])
def test_noise_is_a_share_of_the_range_and_is_never_clipped(published):
    task = load_task("branin")
    task.score_range = published
    clean, noisy = task.instance(), task.instance("noisy-0.2")
    deviation = 0.2 * np.ptp(published or clean.problem.y)
    assert scipy.stats.kstest((noisy.problem.y - clean.problem.y) / deviation, "norm").pvalue > 0.01
    assert noisy.problem.y.max() > 0
    assert noisy.data_best == clean.data_best


def test_a_problem_is_read_only_and_holds_nothing_hidden():
    task = load_task("branin")
    problem = task.problem("sparse-0.1")
    assert (problem.optimum, problem.hidden_range, problem.unlabelled) == (None, None, None)
    assert problem.x.base is None
    assert not problem.x.flags.writeable
    assert not problem.y.flags.writeable
    asked = task.problem("sparse-0.1", privileges=["optimum", "unlabelled"])
    assert (asked.optimum, asked.hidden_range, len(asked.unlabelled)) == (task.optimum, None, 4500)
    assert task.problem("zero-shot").x.shape == (0, 2)


@pytest.mark.parametrize(
    ("typed", "name"),
    [("Full", "full"), ("sparse-.20", "sparse-0.2"), ("NOISY_1e-2", "noisy-0.01"), ("noisy-10", "noisy-10")],
)
def test_variants_have_one_spelling(typed, name):
    assert str(Variant.parse(typed)) == name


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("sprase-0.1", "mean 'sparse'"),
        ("sparse-20", "at most 1"),
        ("sparse", "sparse-0.1"),
        ("noisy--1", "above 0"),
        ("sparse-0,2", "Cannot read"),
        ("zeroshot", "mean 'zero-shot'"),
        ("sparse-0.01", "leaves 1 of 100 rows"),
    ],
)
def test_bad_variants_are_refused(typed, message):
    with pytest.raises(InputError, match=message):
        Line().problem(typed)
