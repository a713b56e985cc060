import itertools

import numpy as np
import pytest
import scipy.stats

from mbolab.bench import stats
from mbolab.bench.stats import Samples, difference


def sides(a, b, shared):
    """Two arrays (cells, seeds), on the same seeds or on different ones."""
    if not shared:
        a, b = np.hstack([a, np.nan * b]), np.hstack([np.nan * a, b])
    return Samples.of(a), Samples.of(b)


@pytest.mark.parametrize("seeds", [2, 3, 8, 50])
def test_the_interval_is_students(seeds):
    values = np.random.default_rng(seeds).normal(size=seeds)
    low, high = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert stats.half_width(values.std(ddof=1), seeds) == pytest.approx((high - low) / 2)


def test_one_seed_gives_no_interval_and_no_test():
    assert np.isnan(stats.half_width(1.0, 1))
    test = difference(Samples.of(np.array([[1.0, np.nan, np.nan]])), Samples.of(np.array([[5.0, 6, 7]])))
    assert np.isnan([test.p, *test.interval()]).all()


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("seeds", [2, 5, 8])
def test_tests_agree_with_scipy(shared, seeds):
    a, b = np.random.default_rng(seeds).normal([[[0]], [[1]]], [[[1]], [[3]]], size=(2, 40, seeds))
    test = difference(*sides(a, b, shared))
    theirs = scipy.stats.ttest_rel(b, a, axis=1) if shared else scipy.stats.ttest_ind(b, a, axis=1, equal_var=False)
    assert (test.paired == shared).all()
    np.testing.assert_allclose(test.p, theirs.pvalue)
    np.testing.assert_allclose(test.interval(), theirs.confidence_interval())


def test_samples_of_different_sizes_get_the_freedom_of_the_smaller():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(20, 3)), rng.normal(size=(20, 9))
    t = scipy.stats.ttest_ind(b, a, axis=1, equal_var=False).statistic
    np.testing.assert_allclose(difference(*sides(a, b, False)).p, 2 * scipy.stats.t.sf(abs(t), 2))


@pytest.mark.parametrize(("second", "paired"), [(range(16), True), (range(3, 11), True), (range(6, 14), False)])
def test_a_test_is_paired_when_most_seeds_are_shared(second, paired):
    values = stats.seed_matrix([{seed: seed**0.5 for seed in range(8)}, {seed: seed**0.6 for seed in second}])
    assert difference(Samples.of(values[:1]), Samples.of(values[1:])).paired == [paired]


@pytest.mark.parametrize("shared", [True, False])
def test_scores_with_no_spread(shared):
    def p(first, second, seeds):
        return difference(*sides(np.full((1, seeds), first), np.full((1, seeds), second), shared)).p[0]

    assert p(0.3, 0.1 + 0.2, 8) == p(0.0, 0.0, 2) == 1
    # Of the 2^4 ways to draw two scores twice a side, two give constant sides that differ.
    assert p(0.9, 1.0, 2) == 2 / 16
    assert p(0.9, 1.0, 8) < 1e-4


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("seeds", [2, 3, 4, 5])
def test_false_alarms_on_three_scores_by_enumeration(shared, seeds):
    outcomes = np.array(list(itertools.product([0.9, 0.95, 1.0], repeat=2 * seeds)))
    assert (difference(*sides(outcomes[:, :seeds], outcomes[:, seeds:], shared)).p < 0.05).mean() <= 0.05


def test_holm_is_the_closed_bonferroni_procedure():
    rng = np.random.default_rng(0)
    for _ in range(20):
        p = (rng.random(6) ** 3).round(2)
        families = [list(family) for size in range(1, 7) for family in itertools.combinations(range(6), size)]
        closed = [max(min(1, len(f) * p[f].min()) for f in families if index in f) for index in range(6)]
        np.testing.assert_allclose(stats.holm([np.nan, *p]), [np.nan, *closed])


def test_improvement_is_mann_whitneys_u():
    values = np.random.default_rng(0).integers(5, size=(6, 7)).astype(float)
    u = scipy.stats.mannwhitneyu(values, values[:1, :4], axis=1).statistic
    np.testing.assert_allclose(stats.improvement(values, np.r_[values[0, :4], np.nan]), u / 28)


def test_resampled_ranks_agree_with_enumeration():
    values = np.random.default_rng(1).normal(size=(4, 4))
    values = np.vstack([values, values[0]])
    every = [scipy.stats.rankdata(-values[:, pick].mean(axis=1)) for pick in itertools.product(range(4), repeat=3)]
    ranks = stats.resampled_ranks(values, np.random.default_rng(0))
    np.testing.assert_allclose(ranks.mean(axis=0), np.mean(every, axis=0), atol=0.15)
    assert set(map(tuple, ranks)) == set(map(tuple, every))
