"""A lab's table: as a task, and as the ground for new proposals."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from plugins import JITTER, read_csv

from mbolab.bench import InputError, Real, Space, load_task
from mbolab.bench.dataset import read_dataset
from mbolab.bench.reader import parse_csv
from mbolab.tune import preview_sweep, propose, run_sweep
from mbolab.tune.lab.predictor import Predictor, backtest

QUICK = {"steps": 400, "chains": 128, "rounds": 60}


def truth(rows):
    bonus = np.where(rows["solvent"] == "NA", 3 * rows["conc"], 3 - 3 * rows["conc"])
    return bonus + rows["cycles"] / 5 + rows["primer"].str.count("G") / 2


@pytest.fixture(scope="module")
def lab():
    rng, n = np.random.default_rng(0), 240
    rows = pd.DataFrame(
        {
            "sample": [f"S{index:03}" for index in range(n)],
            "conc": rng.random(n).round(2),
            "cycles": rng.integers(5, 15, n),
            "solvent": rng.choice(["NA", "None", "=water"], n),
            "primer": ["".join(letters) for letters in rng.choice(list("ACGT"), (n, 5))],
            "site": "lab 2",
        }
    )
    return rows.assign(**{"yield (%)": (truth(rows) + rng.normal(0, 0.1, n)).round(3)})


def dataset(text, target="y", **options):
    return read_dataset(parse_csv(text.encode(), "t.csv"), target, **options)


def test_proposals_are_new_valid_rows_that_beat_the_table(lab, write, cli):
    messy = pd.concat([lab, lab[:3], lab[3:5].assign(cycles=[6, 7], conc=0.123, **{"yield (%)": np.nan})])
    messy.to_csv(write("lab.csv", ""), index=False)
    options = ["--target", "Yield (%)", "-n", 10, "--set", "steps=300", "--set", "rounds=60"]
    output = cli("propose", "lab.csv", *options, "--out", "next.csv").stdout
    for note in ("sample: identifier", "site: constant", "6 rows of 3 designs", "no yield (%): 2", "has skill"):
        assert note in output
    found = pd.read_csv("next.csv", keep_default_na=False).replace("'=water", "=water")
    design = ["conc", "cycles", "solvent", "primer", "site"]
    added = ["predicted yield (%)", "uncertainty", "nearest row", "nearest sample", "nearest yield (%)"]
    assert list(found) == design + added
    assert len(found) == len(found.drop_duplicates(design)) == 10
    assert found.merge(lab, on=design).empty
    assert found["cycles"].dtype == int
    assert found["cycles"].between(5, 14).all()
    assert truth(found).median() > lab["yield (%)"].quantile(0.97)
    assert (abs(found["predicted yield (%)"] - truth(found)) < 3 * found["uncertainty"]).all()
    nearest = lab.iloc[found["nearest row"] - 2]
    assert nearest["sample"].tolist() == found["nearest sample"].tolist()
    assert "would write over" in cli("propose", "lab.csv", *options, "--out", "lab.csv", status=2).stderr


@pytest.mark.parametrize(("solvent", "low"), [("NA", False), ("None", True)])
def test_a_fixed_column_steers_the_others(lab, solvent, low):
    found = propose(lab, "yield (%)", 8, fix={"solvent": solvent}, bounds={"cycles": (7, 9)}, settings=QUICK).designs
    assert set(found["solvent"]) == {solvent}
    assert found["cycles"].between(7, 9).all()
    assert ((found["conc"] < 0.5) == low).all()


def test_minimizing_and_wider_bounds_and_a_plugin(lab, write):
    found = propose(lab, "yield (%)", 8, minimize=True, ignore=["primer"], bounds={"cycles": (0, 20)}, settings=QUICK)
    assert found.designs["predicted yield (%)"].is_monotonic_increasing
    assert found.designs["predicted yield (%)"].max() < lab["yield (%)"].quantile(0.1)
    assert found.designs["cycles"].min() < 5
    assert "primer" not in found.designs
    assert len(propose(lab, "yield (%)", 5, method="jitter", plugins=[write("j.py", JITTER)]).designs) == 5


def test_each_format_gives_the_same_proposals(lab, tmp_path):
    rows = lab[:40].replace("=water", "water")
    rows.to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    (tmp_path / "b.csv").write_text("Plate 7\n\n" + rows.to_csv(sep=";", decimal=",", index=False))
    rows.to_excel(tmp_path / "c.xlsx", index=False)
    rows.to_parquet(tmp_path / "d.parquet")
    first, *others = (
        propose(path, "yield (%)", 4, method="random").designs.drop(columns="nearest row")
        for path in tmp_path.iterdir()
    )
    assert all(first.equals(other) for other in others)


def test_a_small_space_gives_what_is_left_and_never_a_pending_design():
    rows = pd.DataFrame(list(itertools.product("abc", [1, 2, 3])), columns=["kind", "dose"])
    rows["y"] = [1, 2, 3, 2, 3, 4, np.nan, 0, 0]
    found = propose(rows[:7], "y", 5, settings=QUICK)
    assert sorted(found.designs[["kind", "dose"]].to_numpy().tolist()) == [["c", 2], ["c", 3]]
    assert found.backtest.skill is None
    with pytest.raises(InputError, match="already lists every design"):
        propose(rows, "y", settings=QUICK)


@pytest.mark.parametrize("seed", range(3))
def test_the_backtest_tells_a_signal_from_noise_and_the_uncertainty_covers_the_error(seed):
    rng, space = np.random.default_rng(seed), Space([Real(0, 1)] * 4)
    x, noise = space.sample(rng, 600), rng.normal(size=600)
    assert "NO SKILL" in str(backtest(space, x[:200], noise[:200], rng))
    y = np.sin(3 * x).sum(axis=1) + 0.3 * noise
    assert backtest(space, x[:200], y[:200], rng).skill
    mean, deviation = Predictor(space, x[:200], y[:200], rng).predict(x[200:])
    assert 0.6 < np.mean(abs(mean - y[200:]) < deviation) < 0.85  # 68% of a normal


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("0.5 1 2 NA 4 3", "real"),
        ("20 40 60 20 40 60", "integer"),
        ("None 1 2 None 1 2", "categorical"),
        ("red tan sky red tan sky", "categorical"),
        ("Co CO Ni Co CO Ni", "categorical, 3 choices"),
        ("Water water oil WATER oil water", "categorical, 2 choices"),
        ("007 012 007 100 012 100", "categorical"),
        ("ACGT acgg TTGA CCCA GATC ACGA", "sequence"),
        ("0101 1100 0011 1111 0000 1010", "sequence"),
        (" ".join(f"A{index}" for index in range(10, 22)), "identifier"),
        (" ".join(map(str, range(1, 13))), "identifier"),
        (" ".join(map(str, range(20, 32))), "integer"),
    ],
)
def test_a_columns_kind(values, expected):
    text = "c,other,y\n" + "".join(f"{value},{index / 7},{index}\n" for index, value in enumerate(values.split()))
    assert dataset(text).notes[expected == "identifier"].startswith(f"c: {expected}")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "yeild (%)"}, "Did you mean 'yield"),
        ({"target": "solvent"}, "is not a number"),
        ({"fix": {"solvent": "oil"}}, "Unknown value of solvent"),
        ({"fix": {"cycles": 2.5}}, "cycles is integer"),
        ({"fix": {"primer": "AC"}}, "its length or a letter"),
        ({"fix": {"site": "lab 3"}}, "always lab 2"),
        ({"bounds": {"conc": (1, 0)}}, "finite and rise"),
        ({"bounds": {"solvent": (0, 1)}}, "takes no bounds"),
        ({"kinds": {"conc": "integer"}}, "not a whole number"),
        ({"ignore": ["conc", "cycles", "solvent", "primer"]}, "no column to vary"),
        ({"method": "gtg", "preset": "paper"}, "needs the best possible score"),
        ({"n": 0}, "Ask for 1 to"),
    ],
)
def test_bad_requests_are_refused(lab, options, message):
    with pytest.raises(InputError, match=message):
        propose(lab, **{"target": "yield (%)"} | options)


def test_a_stray_cell_is_named():
    rows = "".join(f"{index}.5,ACGTAC,{index}\n" for index in range(9))
    with pytest.raises(InputError, match=r"row 11, column 'x': '<0\.1' is not a number"):
        dataset(f"x,s,y\n{rows}<0.1,ACGTAC,1\n")
    with pytest.raises(InputError, match="row 12, column 's': 'ACGT' has 4 letters"):
        dataset(f"x,s,y\n{rows}1,ACGTAA,1\n1,ACGT,1\n")


@pytest.fixture
def measured(write):
    rows = [
        (f"{a}{b}{c}", dose, n) for a, b, c in itertools.product("ACGT", repeat=3) for dose in (0.1, 5) for n in (1, 2)
    ]
    table = pd.DataFrame(rows, columns=["seq", "dose", "n"]).assign(score=np.random.default_rng(0).permutation(256))
    table.to_csv(write("data/mine.csv", ""), index=False)
    return table


def test_a_measured_table_is_a_task_that_hides_its_best_rows_and_looks_scores_up(measured, write):
    task = load_task("mine", table="data/mine.csv", target="score", visible=0.25)
    problem = task.problem()
    assert (problem.name, sorted(problem.y), problem.space.size) == ("mine", list(range(64)), 256)
    design = [*map("ACGT".index, "GAT"), 1, 2]
    assert task.score([design]) == measured.query("seq == 'GAT' and dose == 5 and n == 2")["score"].item()
    assert load_task("mine", table="data/mine.csv", target="score", minimize=True).problem().y.max() == -128

    write("data/s.yaml", "{tasks: [{name: mine, table: mine.csv, target: score, visible: 0.5}], methods: random}")
    first = run_sweep("data/s.yaml", in_process=True).leaderboard
    assert first.loc[0, ["task", "data_best", "seeds"]].tolist() == ["mine", 127, 8]
    measured.assign(score=measured["score"].replace(255, 999)).to_csv("data/mine.csv", index=False)
    assert set(preview_sweep("data/s.yaml")["state"]) == {"stale"}  # a hidden score has changed


def test_a_table_with_gaps_needs_a_fitted_oracle_and_is_marked(measured):
    measured[5:].to_csv("data/mine.csv", index=False)
    task = {"name": "mine", "table": "data/mine.csv", "target": "score"}
    with pytest.raises(InputError, match=r"measures 251 of the 256 designs.*oracle: fitted"):
        run_sweep({"tasks": [task], "methods": "random"}, in_process=True)
    assert not Path("results").exists()
    run_sweep({"tasks": [task | {"oracle": "fitted"}], "methods": "random", "seeds": 1}, in_process=True)
    assert [(row["task"], row["status"]) for row in read_csv("results/runs.csv")] == [("mine (fitted oracle)", "ok")]
    with pytest.raises(InputError, match="already a task named branin"):
        load_task("branin", table="data/mine.csv", target="score")
