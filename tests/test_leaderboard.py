import json
import random

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from boards import board, runs

from mbolab.bench import InputError, ranking
from mbolab.bench.curves import budget_curves
from mbolab.bench.layout import layouts
from mbolab.bench.leaderboard import leaderboard, rerank
from mbolab.bench.tables import to_csv
from mbolab.cli import show

NOISE = np.random.default_rng(0).normal(size=(6, 8))


def by_label(table, column):
    return dict(zip(table["label"], table[column].astype(object).where(table[column].notna(), None), strict=True))


def test_a_cell_holds_the_documented_columns():
    scores = [1.0, 2.0, 6.0]
    (cell,) = board(runs("a", scores, medians=[0, 0, 3], score_range=(-2, 2), marks="optimum")).to_dict("records")
    documented = "variant method label settings mean_rank task rank seeds failed best_mean best_std median_mean"
    assert list(cell)[:17] == f"{documented} median_std data_best budget preset task_version".split()
    assert (cell["best_mean"], cell["median_mean"], cell["seeds"], cell["marks"]) == (3, 1, 3, "optimum")
    assert cell["best_std"] == pytest.approx(np.std(scores, ddof=1))
    assert (cell["best_low"], cell["best_high"]) == pytest.approx(
        scipy.stats.ttest_1samp(scores, 0).confidence_interval()
    )
    assert (cell["best_norm_mean"], cell["best_norm_std"], cell["data_best_norm"]) == pytest.approx(
        (1.25, cell["best_std"] / 4, 0.5)
    )
    assert json.loads(cell["best_by_seed"]) == {"0": 1, "1": 2, "2": 6}
    assert all(cell[f"{name}_digest"] for name in ("code", "settings", "task", "data"))


def test_one_seed_gives_no_spread_interval_or_verdict():
    table = board(runs("a", [2]), runs("random", [1]))
    assert table[["best_std", "best_low", "mean_rank_low", "best_p_random"]].isna().all(axis=None)
    assert by_label(table, "best_vs_random") == {"a": "untested", "random": ""}
    assert "one seed" in layouts(table)[0].caption


def test_ties_share_the_mean_rank_whichever_seeds_the_scores_fell_on():
    groups = runs("a", [0.1, 0.2, 0.3]), runs("b", [0.3, 0.2, 0.1]), runs("c", [0, 0, 0]), runs("d", [1, 1, 1])
    assert by_label(board(*groups), "rank") == {"d": 1, "a": 2.5, "b": 2.5, "c": 4}
    assert by_label(board(*groups, ties="min"), "rank") == {"d": 1, "a": 2, "b": 2, "c": 4}


@pytest.mark.parametrize(("gap", "column"), [(s, s) for s in ("failed", "pending", "skipped")] + [(None, "missing")])
def test_an_entry_that_misses_a_seed_ranks_last(gap, column):
    table = board(runs("lucky", [9, 9, gap]), runs("a", [1, 2, 3]), runs("random", [0, 1, 0]))
    assert by_label(table, "rank") == {"a": 1, "random": 2, "lucky": 3}
    lucky = table.iloc[-1]
    assert (lucky[column], lucky["best_mean"], lucky["best_vs_random"], lucky["mean_rank_low"]) == (1, 9, "untested", 3)
    cell = layouts(table)[0].lines[-1].cells[0]
    assert (cell.note, cell.place) == (f"1 {column}", 0)


@pytest.mark.parametrize("absent", [["skipped"] * 2, []])
def test_an_entry_that_skips_a_task_has_no_mean_rank(absent):
    table = board(runs("a", [5, 6]), runs("a", absent, "u"), runs("b", [1, 2]), runs("b", [1, 2], "u"))
    assert list(by_label(table, "mean_rank").items()) == [("b", 1.5), ("a", None)]
    assert by_label(table, "mean_rank_low")["a"] is None
    assert str(layouts(table)[0].lines[1].cells[1]) == ("2 skipped" if absent else "not run")


def test_ranks_agree_with_scipy_and_no_failure_improves_one():
    rng = np.random.default_rng(0)
    for _ in range(8):
        scores = rng.integers(4, size=(3, 5, 2))
        rows = [
            row for t, task in enumerate(scores) for e, own in enumerate(task) for row in runs(f"e{e}", own, f"t{t}")
        ]
        ranks = by_label(leaderboard(rows), "mean_rank")
        expected = scipy.stats.rankdata(-scores.mean(axis=2), axis=1).mean(axis=0)
        assert [ranks[f"e{e}"] for e in range(5)] == pytest.approx(expected)
        for index in rng.choice(len(rows), 3):
            rows[index] |= {"status": "failed", "best": None, "median": None}
            before, ranks = ranks, by_label(leaderboard(rows), "mean_rank")
            assert ranks[rows[index]["label"]] >= before[rows[index]["label"]]


@pytest.mark.parametrize("change", [{"variant": "sparse-0.1"}, {"budget": 64}])
def test_variants_and_budgets_are_ranked_apart(change):
    table = board(runs("a", [5, 6]), runs("b", [1, 2]), runs("a", [7, 8], **change), runs("b", [9, 9], **change))
    assert list(zip(table["label"], table["mean_rank"], strict=True)) == [("a", 1), ("b", 2), ("b", 1), ("a", 2)]
    assert len({layout.variant for layout in layouts(table)}) == 2


def test_task_versions_are_ranked_apart():
    table = board(runs("a", [5, 6]), runs("b", [1, 2], task_version="2"))
    assert by_label(table, "rank") == {"a": 1, "b": 1}
    assert table["mean_rank"].isna().all()
    assert layouts(table)[0].tasks == ["t v1", "t v2"]


def test_ranking_by_median():
    table = board(runs("wide", [9, 9], medians=[0, 0]), runs("tight", [5, 5], medians=[4, 4]))
    assert list(table["label"]) == ["wide", "tight"]
    assert list(rerank(table, "Median")[["label", "rank", "ranked_by"]].iloc[0]) == ["tight", 1, "median"]
    with pytest.raises(InputError, match="Did you mean 'median'"):
        rerank(table, "medain")


def test_verdicts_against_chance_are_paired_and_corrected():
    chance = 10 * NOISE[0]
    scores = {"up": chance + 5 + NOISE[1], "down": chance - 5 + NOISE[2], "same": chance + NOISE[3] - NOISE[3].mean()}
    table = board(runs("luck", chance, method="random"), *(runs(label, own) for label, own in scores.items()))
    assert by_label(table, "best_vs_random") == {
        "up": "better",
        "down": "worse",
        "same": "indistinguishable",
        "luck": "",
    }
    assert table["best_p_random"].min() == pytest.approx(
        3 * min(scipy.stats.ttest_rel(own, chance).pvalue for own in scores.values())
    )


def test_a_rank_interval_is_wide_only_where_the_order_is_in_doubt():
    table = board(
        runs("top", 50 + NOISE[0]), runs("a", NOISE[1] - NOISE[1].mean()), runs("b", NOISE[2] - NOISE[2].mean())
    )
    assert table[["mean_rank_low", "mean_rank_high"]].to_numpy().tolist() == [[1, 1], [2, 3], [2, 3]]


def test_the_order_of_the_runs_changes_no_byte():
    rows = [row for index, own in enumerate(NOISE) for row in runs(f"e{index}", own)]
    assert to_csv(leaderboard(rows)) == to_csv(leaderboard(random.Random(0).sample(rows, len(rows))))


def test_pairs_of_entries():
    scores = {"a": NOISE[0] + 9, "b": NOISE[1], "c": NOISE[2]}
    groups = [runs(label, own) for label, own in scores.items()]
    table = board(*groups, runs("broken", [99] * 7 + ["failed"]), runs("a", [0, 0], "u"), runs("b", [1, 1], "u"))
    pairs = ranking.pairwise(table)
    first = pairs[pairs["task"] == "t"].set_index(["label", "other"])
    assert first.loc[("b", "c"), "improvement"] == (scores["b"][:, None] > scores["c"]).mean()
    assert first.loc[("c", "b"), "p"] == pytest.approx(scipy.stats.ttest_rel(scores["b"], scores["c"]).pvalue)
    assert first["p_holm"].min() == pytest.approx(3 * first["p"].min())
    assert list(first.loc[[("a", "b"), ("b", "a"), ("broken", "b")], "verdict"]) == ["better", "worse", "untested"]
    assert first.loc[("broken", "b"), "improvement"] == 0
    overall = ranking.improvement(pairs).set_index(["label", "other"]).loc["a", "b"]
    assert list(overall[["improvement", "tasks", "wins", "losses"]]) == [0.5, 2, 1, 0]


def test_budget_curves_take_the_first_designs():
    scores = np.random.default_rng(0).normal(size=(3, 6))
    table = board(runs("a", scores.max(axis=1)), runs("b", [1, 2, "failed"]))
    curves = budget_curves(table, [scores, scores[:2]])
    assert (set(curves["label"]), list(curves["k"])) == ({"a"}, [1, 2, 4, 6])
    assert list(curves["best_mean"]) == pytest.approx([scores[:, :k].max(axis=1).mean() for k in (1, 2, 4, 6)])
    columns = ["best_mean", "best_std", "best_low", "best_high"]
    pd.testing.assert_series_equal(curves[columns].iloc[-1], table[columns].iloc[0], check_names=False)


def test_the_terminal_shows_spread_gaps_and_marks_and_obeys_no_label(capsys):
    label = "[bold]x\x1b[2J"
    show.leaderboard(board(runs(label, [1, 3], marks="optimum oracle-tuned"), runs("b", [2, "failed"])))
    text = capsys.readouterr().out
    for part in ("2.000 ± 1.414", "standard deviation over 2 seeds", "(1 failed)", r"[bold]x\x1b[2J *", "oracle-tuned"):
        assert part in text
    assert "\x1b" not in text
