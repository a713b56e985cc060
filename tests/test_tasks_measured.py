"""The tasks with measured data, against the figures of the original files."""

import hashlib

import numpy as np
import pytest
from scipy.stats import spearmanr

from mbolab.bench import InputError, load_task
from mbolab.bench.audit import audit_task
from mbolab.bench.tasks import superconductor
from mbolab.bench.tasks.forest import flatten, predict
from mbolab.bench.tasks.tfbind10 import pack, unpack


def dna(*sequences):
    return [["ACGT".index(base) for base in sequence] for sequence in sequences]


def sha256(values):
    return hashlib.sha256(np.ascontiguousarray(values, "<f4")).hexdigest()


@pytest.fixture(scope="module")
def tfbind10(real_data):
    return load_task("tfbind10")


@pytest.fixture(scope="module")
def materials(real_data):
    return load_task("superconductor")


def test_tfbind8(real_data):
    task = load_task("tfbind8")
    problem = task.problem()
    assert (len(task.table[1]), len(problem.y), len(np.unique(problem.x, axis=0))) == (65792, 32898, 32768)
    assert problem.y.max() == pytest.approx(0.43929616)
    assert (task.table[1].min(), task.table[1].max()) == task.score_range
    assert task.score(dna("AGGTATCA", "TGATACCT", "AAAAAAAA")) == pytest.approx([1, 1, 0.5247495])
    assert np.array_equal(task.score(problem.x), problem.y)


def test_tfbind10_data(tfbind10):
    y, whole = tfbind10.data[1], tfbind10.table[1]
    assert (len(whole), len(y)) == (8_321_066, 4_161_482)
    assert y.max() == pytest.approx(0.005328223)
    assert (whole.min().item(), whole.max().item()) == tfbind10.score_range == pytest.approx((-1.8585268, 2.1287067))


def test_tfbind10_scores_a_sequence_by_its_last_row(tfbind10):
    checks = dna("AAAAAAAAAA", "TTTTTTTTTT", "ACGTACGTAC")
    assert tfbind10.score(checks) == pytest.approx([0.26295865, 0.07411558, 0.032160323])
    scores = tfbind10.score(np.indices((4,) * 10, dtype=np.uint8).reshape(10, -1).T)
    assert sha256(scores) == "c714a67a445e4099be2932e8be57ec3670a2288a91bc0aa771cad75f11130059"
    assert (scores == tfbind10.optimum).sum() == 19


def test_tfbind10_draws_visible_rows_by_seed(tfbind10):
    first, again, other = (
        task.problem(seed=seed) for task, seed in [(tfbind10, 0), (load_task("tfbind10"), 0), (tfbind10, 1)]
    )
    assert len(first.y) == 10_000
    assert np.array_equal(first.x, again.x)
    assert not np.array_equal(first.x, other.x)
    x, y = tfbind10.data
    for design, label in zip(first.x[::2000], first.y[::2000], strict=True):
        assert (x[y == label] == design).all(axis=1).any()
    assert len(load_task("tfbind10", rows=50_000).problem().y) == 50_000


@pytest.mark.parametrize("rows", [1, 4_161_483, 0.5, True, "many"])
def test_tfbind10_refuses_impossible_sizes(rows):
    with pytest.raises(InputError, match="Task tfbind10: rows"):
        load_task("tfbind10", rows=rows)


def test_packing_is_base_four():
    x = np.random.default_rng(0).integers(4, size=(200, 10))
    assert pack(x).tolist() == [int("".join(map(str, row)), 4) for row in x]
    assert np.array_equal(unpack(pack(x)), x)


def test_the_audit_reveals_that_tfbind10_labels_disagree_with_its_oracle(tfbind10):
    audit = audit_task(tfbind10, rows=200_000, draws=500).set_index("check")
    value = audit["value"]
    assert value["share of labels equal to the oracle"] == pytest.approx(0.127, abs=0.003)
    assert value["Pearson correlation with the oracle"] == pytest.approx(0.08, abs=0.01)
    assert value["share of rows that score above the best label"] == pytest.approx(0.357, abs=0.004)
    assert value["normalised: best label"] == pytest.approx(0.46746, abs=1e-5)
    assert value["normalised: chance best, mean"] == pytest.approx(0.642, abs=0.008)
    assert "Labels disagree with the oracle" in " ".join(audit["finding"])


def test_superconductor_data(materials):
    x, y = materials.table
    assert sha256(x) == "ba75ca528da6580a7bbb9b3772bdb8d6274455b7eec58959ca9d3f8e164a3d4d"
    assert sha256(y) == "8a54eec7340338f4671e73a128be8a98c66b10de3ace7ff2ccc82c302544befd"
    problem = materials.problem()
    assert (len(y), len(problem.y), problem.y.max()) == (21263, 17014, 74)
    assert (y.min(), y.max()) == pytest.approx(materials.score_range)
    assert np.array_equal(problem.space.high, problem.x.max(axis=0))


def test_superconductor_has_the_reference_forest_with_the_published_accuracy(materials):
    assert materials.oracle_inputs() == (superconductor.FOREST_DIGEST,)
    x, y = (np.delete(values, superconductor.fitted_rows(21263), axis=0) for values in materials.table)
    assert spearmanr(materials.score(x), y).statistic == pytest.approx(0.9155, abs=0.01)


@pytest.mark.filterwarnings("error")
def test_superconductor_has_no_limits(materials):
    assert np.isfinite(materials.score(np.array([[-5.0], [1e300]]).repeat(86, axis=1))).all()


def test_another_forest_is_named_differently(materials, monkeypatch, tmp_path, caplog):
    reference = materials.instance().digest
    monkeypatch.setenv("MBOLAB_CACHE", str(tmp_path))
    monkeypatch.setattr(superconductor, "FITTED_ROWS", 20)
    assert load_task("superconductor").instance().digest != reference
    assert "grew another forest" in caplog.text


def test_a_flattened_forest_predicts_what_scikit_learn_does():
    rng = np.random.default_rng(0)
    x = rng.integers(5, size=(150, 6)).astype(np.float32)
    fitted = superconductor.fit_forest(x, 20 * x[:, 0] + rng.random(150))
    queries = np.concatenate([rng.normal(2, 3, (200, 6)), x + 0.5, x + 0.5 + 1e-9])  # also right on the thresholds
    assert predict(flatten(fitted), queries) == pytest.approx(fitted.predict(queries), abs=1e-12)
