import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from boards import board, runs, save

from mbolab.bench import InputError, names
from mbolab.cli import show
from mbolab.tune import compare, load_scoreboard

NOISE = np.random.default_rng(0).normal(size=(6, 8))
SUPERCONDUCTOR = names.RANGES["superconductor"]


def one_cell(a, b, **options):
    (cell,) = compare(a, b, **options).cells.itertuples()
    return cell


def test_verdicts_rank_moves_and_what_one_side_has(capsys):
    a = board(runs("up", NOISE[0]), runs("down", NOISE[1] + 9), runs("same", NOISE[2] + 5), runs("old", NOISE[3] + 99))
    up = NOISE[4] + 9
    b = board(
        runs("up", up, marks="oracle-tuned"), runs("down", NOISE[5]), runs("same", NOISE[2] + 5), runs("up", up, "u")
    )
    result = compare(a, b)
    cells = result.cells.set_index("label")
    assert cells["verdict"].to_dict() == {"up": "better", "down": "worse", "same": "indistinguishable"}
    assert cells.loc["up", "difference"] == pytest.approx(up.mean() - NOISE[0].mean())
    assert cells.loc["up", "p"] == pytest.approx(scipy.stats.ttest_rel(up, NOISE[0]).pvalue)
    assert cells["p_holm"].min() == pytest.approx(3 * cells["p"].min())
    assert list(cells.loc[["up", "same"], "improvement"]) == [1, 0.5]
    assert result.ranks.set_index("label")["move"].to_dict() == {"up": 2, "same": 0, "down": -2}
    assert result.unmatched[["label", "task", "verdict"]].to_numpy().tolist() == [
        ["old", "t", "only in A"],
        ["up", "u", "only in B"],
    ]
    show.comparison(result, "best")
    text = capsys.readouterr().out
    for part in ("up [oracle-tuned]", "+2.00", "Only in A, entries: old", "Only in B, tasks: u", "standard deviation"):
        assert part in text


def test_other_seeds_get_welchs_test_and_the_median_can_be_compared():
    a, b = board(runs("m", NOISE[0], medians=NOISE[1])), board(runs("m", NOISE[2], medians=NOISE[3], first_seed=8))
    cell = one_cell(a, b, by="median")
    assert (cell.test, cell.p) == (
        "Welch",
        pytest.approx(scipy.stats.ttest_ind(NOISE[1], NOISE[3], equal_var=False).pvalue),
    )


@pytest.mark.parametrize(
    ("change", "note", "verdict"),
    [
        ({"budget": 64}, "different budget: 128 in A, 64 in B", "not comparable"),
        ({"task_version": "2", "task_digest": "f" * 16}, "different task version: 1 in A, 2 in B", "not comparable"),
        ({"preset": "paper"}, "different preset: quick in A, paper in B", "worse"),
        ({"code_digest": "f" * 16}, "different method code", "worse"),
        ({"settings_digest": "f" * 16}, "different settings", "worse"),
        ({"data_digest": "f" * 16}, "different data", "worse"),
    ],
)
def test_differences_are_pointed_out(change, note, verdict):
    result = compare(board(runs("m", NOISE[0])), board(runs("m", NOISE[1] - 9, **change)))
    assert result.cells[["notes", "verdict"]].to_numpy().tolist() == [[note, verdict]]
    assert len(result.ranks) == (verdict == "worse")


def test_a_side_with_two_budgets_is_matched_on_the_budget():
    result = compare(board(runs("m", [1, 2]), runs("m", [5, 6], budget=64)), board(runs("m", [5, 6], budget=64)))
    assert (list(result.cells["difference"]), list(result.unmatched["mean_a"])) == ([0], [1.5])


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ([1, 2, 3], [90, 91, "failed"], "worse"),
        ([1, 2, 3], ["failed"] * 3, "worse"),
        (["failed"] * 3, [1, 2, 3], "better"),
        ([1, 2, "failed"], [90, 91, "failed"], "untested"),
        ([1, 2, 3], ["pending"] * 3, "untested"),
        ([1], [90], "untested"),
    ],
)
def test_a_failure_is_a_regression_and_one_seed_is_no_test(a, b, verdict):
    cell = one_cell(board(runs("m", a)), board(runs("m", b)))
    assert (cell.verdict, np.isnan(cell.p), bool(cell.notes)) == (verdict, True, True)


def test_false_alarms_and_power():
    """Before the correction, each cell is a comparison of its own."""
    scores = np.random.default_rng(1).normal(size=(2, 400, 8))
    sides = [board(*(runs(f"m{index}", own) for index, own in enumerate(side))) for side in (*scores, scores[1] - 2)]
    null, shifted = compare(sides[0], sides[1]).cells, compare(sides[0], sides[2]).cells
    assert set(null["verdict"]) == {"indistinguishable"}
    assert scipy.stats.kstest(null["p"], "uniform").pvalue > 0.05
    assert ((shifted["p"] < 0.05) & (shifted["difference"] < 0)).mean() > 0.8


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_leaderboard_survives_a_spreadsheet(tmp_path, kind):
    original = save(tmp_path / "a.csv", runs("=1+1", NOISE[0]), runs("NA", 1000 * NOISE[1]), runs("x", ["failed"] * 8))
    other = board(runs("=1+1", NOISE[2]), runs("NA", NOISE[3]), runs("x", NOISE[4]))
    frame = pd.read_csv(original, keep_default_na=False, na_values=[""]).round(2).astype({"task_version": float})
    frame = frame.assign(code_digest="1.23E+15").rename(columns=str.upper).iloc[::-1, ::-1]
    if kind == "csv":
        (tmp_path / "b.csv").write_text("Results\n\n" + frame.to_csv(sep=";", decimal=",", index=False), "utf-8-sig")
    else:
        frame.to_excel(tmp_path / "b.xlsx", index=False, startrow=2)
    clean, saved = (
        compare(side, other).cells.set_index("label").sort_index() for side in (original, tmp_path / f"b.{kind}")
    )
    pd.testing.assert_frame_equal(clean, saved)
    assert list(saved.index) == ["=1+1", "NA", "x"]


def test_an_edited_mean_outranks_the_seeds_behind_it():
    a = board(runs("m", NOISE[0]))
    result = compare(a, a.assign(best_mean=a["best_mean"] - 9))
    assert result.cells[["verdict", "test"]].to_numpy().tolist() == [["worse", "Welch"]]
    assert "left out" in result.b.notes[0]


TYPED = {
    "down": "Method,Venue,TF Bind 8,D'Kitty,Mean Rank\nD (best),/,0.439,0.884,-\n"
    "GTG (Ours),NeurIPS,0.976 ± 0.020,0.971 ± 0.009,1.6\nCMA-ES,,0.919 ± 0.055,—,8.4 / 15\n",
    "across": "\tgtg\tCMA ES\nTFBind8\t**0.976** +/- 0.020\t0.919±0.055\nDKitty\t0.971 (0.009)\t\nAvg. Rank\t1\t2\n",
    "commas": "Table 1: scores\n\n;TF-Bind-8;D’Kitty\nGTG;0,976 ± 0,020;0,971 ± 0,009\nCMA-ES;0,919 $\\pm$ 0,055;n/a\n",
    "spreads": "method,tfbind8,tfbind8 std,dkitty_mean,dkitty_sd\ngtg,0.976,0.02,0.971,0.009\ncma-es,0.919,0.055,,\n",
    "listed": "Task,Method,Mean,SD\ntfbind8,gtg,.976,.02\ndkitty,gtg,.971,.009\ntfbind8,cma-es,.919,.055\n",
}


@pytest.mark.parametrize("name", TYPED)
def test_a_typed_table_reads_as_the_published_one(write, name):
    result = compare("published:gtg", write("t.csv", TYPED[name]))
    cells = result.cells
    assert list(cells["label"] + " " + cells["task"]) == ["CMA-ES TFBind8", "GTG TFBind8", "GTG DKitty"]
    assert (list(cells["difference"]), list(cells["std_b"])) == ([0, 0, 0], [0.055, 0.02, 0.009])
    assert set(cells["verdict"]) == {"untested"}
    assert set(cells["notes"]) == {"no test: the number of seeds in B is unknown"}
    assert set(result.unmatched["verdict"]) == {"only in A"}


def test_two_leaderboards_match_on_exact_labels():
    assert compare(board(runs("gtg", [1, 2])), board(runs("gtg*", [1, 2]))).cells.empty


def test_the_other_side_shows_which_names_are_tasks(write):
    cell = one_cell(write("t.csv", ",mine\nyeast,3\n"), board(runs("mine", [4, 6], "yeast")))
    assert (cell.label, cell.task, cell.difference) == ("mine", "yeast", 2)


@pytest.mark.parametrize(
    ("title", "options", "std"), [("", {}, 0.5), ("", {"spread": "se"}, 2**0.5), ("Standard errors\n", {}, 2**0.5)]
)
def test_a_typed_table_is_tested_once_its_seeds_are_given(write, title, options, std):
    cell = one_cell(write("t.csv", f"{title}method,t\nm,1.00 ± 0.5\n"), board(runs("m", NOISE[0])), seeds=8, **options)
    theirs = scipy.stats.ttest_ind_from_stats(1, std, 8, NOISE[0].mean(), NOISE[0].std(ddof=1), 8, equal_var=False)
    assert cell.p == pytest.approx(theirs.pvalue)


def test_the_rounding_of_a_printed_figure_is_no_difference(write):
    typed = write("t.csv", "method,t\nm,0.812 ± 0.000\n")
    assert one_cell(typed, board(runs("m", [0.8124] * 8)), seeds=8).verdict == "indistinguishable"
    assert one_cell(typed, board(runs("m", [0.8134] * 8)), seeds=8).verdict == "better"


def test_scales_are_reconciled_or_named(write):
    ours = board(runs("gtg", 92.5 + NOISE[0] - NOISE[0].mean(), "superconductor", score_range=SUPERCONDUCTOR))
    cell = one_cell("published:gtg", ours)
    assert (cell.label, cell.scale, cell.mean_b, cell.test) == (
        "gtg",
        "normalised",
        pytest.approx(0.5, abs=1e-5),
        "Welch",
    )
    assert "B was raw" in cell.notes
    assert one_cell(write("t.csv", ",Superconductor\nGTG,0.4\n"), ours).difference == pytest.approx(0.1, abs=1e-5)
    assert one_cell(write("t.csv", ",Superconductor\nGTG,90\n"), ours).difference == pytest.approx(2.5)
    cell = one_cell("published:gtg", board(runs("gtg", NOISE[0], "ant")))
    assert (cell.verdict, np.isnan(cell.difference), "no range" in cell.notes) == ("not comparable", True, True)


def test_a_scale_that_cannot_be_told_is_not_guessed(write):
    text = ",TF Bind 10\nGTG,0.698\n"
    cell = one_cell("published:gtg", write("t.csv", text))
    assert (cell.verdict, "--scale" in cell.notes) == ("not comparable", True)
    assert one_cell("published:gtg", "t.csv", scale="normalized").difference == 0
    assert one_cell("published:gtg", write("t.csv", text + "D(best),0.467\n")).difference == 0
    assert one_cell("published:gtg", write("t.csv", "Un-normalized scores\n" + text)).mean_b == pytest.approx(
        0.641, abs=1e-3
    )


def test_gtgs_mean_ranks_are_reproduced():
    printed = {
        "BO-qEI": 11,
        "CMA-ES": 8.4,
        "REINFORCE": 11.6,
        "Grad Ascent": 7.6,
        "COMs": 8.2,
        "NEMO": 4.8,
        "RoMA": 6.6,
    }
    printed |= {"BDI": 6.4, "ICT": 7, "CbAS": 10.8, "MINs": 8.4, "DDOM": 9.6, "BONET": 10, "PGS": 7.4, "GTG": 1.6}
    table = load_scoreboard("published:gtg")
    assert table.ranks("min").set_index("label")["mean_rank"].to_dict() == pytest.approx(printed)
    ours = board(*(runs(cell.label, [cell.mean], cell.task) for cell in table.cells.itertuples()), ties="min")
    assert dict(zip(ours["label"], ours["mean_rank"], strict=True)) == pytest.approx(printed)


def test_unisos_two_tables_agree_across_scales():
    raw, normalised = (
        load_scoreboard(name).cells.drop_duplicates("task").set_index("task")
        for name in ("published:uniso", "published:UniSO/8")
    )
    converted = (raw["data_best"] - raw["range_low"]) / (raw["range_high"] - raw["range_low"])
    assert converted.dropna().to_dict() == pytest.approx(normalised["data_best"].to_dict(), abs=5e-4)
    result = compare("published:uniso", "published:uniso/8")
    assert (len(result.cells), set(result.cells["verdict"])) == (5, {"untested"})
    assert "Table 2 of Tan et al." in result.a.notes[0]


@pytest.mark.parametrize(("number", "cells", "seeds"), [(6, 3, 3), (15, 15, 3), (16, 78, 8), (17, 78, 8)])
def test_gtgs_other_tables(number, cells, seeds):
    assert list(load_scoreboard(f"published:gtg/{number}").cells["seeds"]) == [seeds] * cells


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method,ant\na,1\nb,0.9 or so\n", "row 3, column 'ant': '0.9 or so' is not a number"),
        ("method,ant\na,1\na,2\n", "row 3: 'a' on 'ant' is listed twice"),
        ("method,ant,dkitty\na,1,2\n,2,3\n", "row 3, column 'method': the name is missing"),
        ("method,ant\na,1 ± -2\n", "cannot be negative"),
        ("ant,dkitty\n0.9,0.8\n", "should name methods or tasks"),
        ("name,colour\na,red\n", "holds no scores"),
        ("run_id,task,label,best\n1,t,a,2\n", "a row for each run"),
        ("variant,method,ant\nsparse-7,a,2\n", "row 2, column 'variant'"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        load_scoreboard(write("t.csv", text))


@pytest.mark.parametrize(
    ("name", "by", "message"),
    [
        ("published:gtq", "best", "Did you mean 'gtg'"),
        ("published:gtg/2", "best", "1, 15"),
        ("published:gtg", "median", "only"),
    ],
)
def test_bad_published_names(name, by, message):
    with pytest.raises(InputError, match=message):
        load_scoreboard(name, by)


def test_the_command(cli, tmp_path):
    before = save(tmp_path / "a.csv", runs("=1+1", NOISE[0] + 9)).read_bytes()
    save(tmp_path / "b.csv", runs("=1+1", NOISE[1]))
    assert "1 worse" in cli("compare", "a.csv", "b.csv", "--fail-on-regression", "--out", "o.csv", status=1).stdout
    written = pd.read_csv(tmp_path / "o.csv")
    assert written[["label", "verdict", "mean_rank_b"]].to_numpy().tolist() == [["'=1+1", "worse", 1]]
    assert "no comparable cell" in cli("compare", "a.csv", "published:gtg", "--fail-on-regression", status=2).stderr
    assert "Traceback" not in cli("compare", "a.csv", "b.csv", "--out", "a.csv", status=2).stderr
    assert (tmp_path / "a.csv").read_bytes() == before


def test_comparing_imports_nothing_heavy(tmp_path):
    path = save(tmp_path / "a.csv", runs("m", NOISE[0]))
    script = f"""
import sys, mbolab.tune
assert not {{"torch", "ray", "pandas", "scipy", "matplotlib"}} & set(sys.modules)
from mbolab.cli import mbolab
assert mbolab(["compare", {str(path)!r}, {str(path)!r}, "--fail-on-regression"], standalone_mode=False) == 0
assert not {{"torch", "ray", "scipy.stats", "matplotlib"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
