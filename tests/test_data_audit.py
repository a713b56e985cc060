import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr

from mbolab.bench import InputError, Integer, Real, Space, Task
from mbolab.bench.audit import audit_task


class Line(Task):
    """The score is the design, on [0, 1]."""

    name = "line"
    space = Space([Real(0, 1)])
    score_range = (0.0, 2.0)

    def load(self):
        x = np.linspace(0, 0.5, 50)
        return x[:, None], x

    def oracle(self, x, rng):
        return x[:, 0]


def test_chance_matches_the_order_statistics_of_a_uniform_variable():
    audit = audit_task(Line(), draws=1000).set_index("check")
    value = audit["value"]
    assert value["chance: best, mean"] == pytest.approx(128 / 129, abs=1e-3)
    assert value["chance: best, standard deviation"] == pytest.approx((128 / 130) ** 0.5 / 129, rel=0.15)
    assert value[["chance: median, mean", "chance: share above the best label"]].tolist() == pytest.approx(
        [0.5] * 2, abs=0.01
    )
    assert value["normalised: chance best, mean"] == value["chance: best, mean"] / 2
    assert value["share of labels equal to the oracle"] == 1
    assert list(audit.index[audit["finding"] != ""]) == ["chance: best, mean"]


@pytest.mark.parametrize("seed", range(4))
def test_counts_and_correlations_match_plain_ones(seed):
    rng = np.random.default_rng(seed)
    x, hidden = rng.integers(6, size=(60, 2)), rng.integers(6, size=(20, 2))
    y = x.sum(axis=1) - 2 * rng.integers(2, size=60)

    class Noisy(Task):
        name = "noisy"
        space = Space([Integer(0, 5)] * 2)

        def load(self):
            return x, y

        def hidden_rows(self):
            return hidden, np.full(20, 99)

        def oracle(self, x, rng):
            return x.sum(axis=1)

    labels = {}
    for design, label in zip(map(tuple, x), y, strict=True):
        labels.setdefault(design, set()).add(label)
    expected = {
        "distinct designs": len(labels),
        "duplicate rows": 60 - len(labels),
        "designs with conflicting labels": sum(len(values) > 1 for values in labels.values()),
        "visible designs that are also hidden": len(labels.keys() & set(map(tuple, hidden))),
        "share of labels equal to the oracle": np.mean(y == x.sum(axis=1)),
        "Pearson correlation with the oracle": pearsonr(y, x.sum(axis=1)).statistic,
        "Spearman correlation with the oracle": spearmanr(y, x.sum(axis=1)).statistic,
        "share of rows that score above the best label": np.mean(x.sum(axis=1) > y.max()),
        "largest gap to the oracle": 2,
    }
    value = audit_task(Noisy(), draws=1).set_index("check")["value"]
    assert value[list(expected)].to_dict() == pytest.approx(expected)


def test_designs_without_a_score_are_counted():
    task = Line()
    task.oracle = lambda x, rng: np.where(x[:, 0] > 0.25, np.nan, x[:, 0])
    value = audit_task(task, draws=10).set_index("check")["value"]
    assert value["rows without a score"] == 25
    assert value["uniform designs without a score"] == pytest.approx(960, abs=60)


def test_an_oracle_error_or_an_empty_sample_is_a_clear_error():
    task = Line()
    task.oracle = lambda x, rng: 1 / 0
    with pytest.raises(InputError, match="line cannot be audited: ZeroDivisionError"):
        audit_task(task)
    with pytest.raises(InputError, match="at least 2 rows"):
        audit_task(Line(), rows=0)


def test_the_command_prints_figures_and_findings(cli):
    lines = [" ".join(line.split()) for line in cli("data", "audit", "branin", "--draws", 20).stdout.splitlines()]
    assert {"rows 4,500", "duplicate rows 0", "hidden rows 500", "share of labels equal to the oracle 1"} <= set(lines)
    assert lines[-1].startswith("* The best of 128 uniform designs beats the best label")
