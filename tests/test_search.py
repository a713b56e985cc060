"""Hyperparameter searches: what they see, what they choose, and how they resume."""

import json
from pathlib import Path

import numpy as np
import pytest
from plugins import calls, read_csv

from mbolab.bench import InputError, load_task
from mbolab.bench.holdout import visible_rows
from mbolab.tune import debug_run, load_results, preview_sweep, run_sweep, write_report

#: The data rise up to their edge at 0.5, and the oracle peaks beyond it, at 0.8.
PLUGIN = """
import os

import numpy as np
from pydantic import Field

from mbolab.bench import Method, Real, Settings, Space, Task


def note(text):
    with open("calls", "a") as calls:
        print(text, file=calls)


class Hill(Task):
    name = "hill"
    space = Space([Real(0, 1)])

    def load(self):
        x = np.linspace(0, 0.5, 200)[:, None]
        return x, -np.abs(x[:, 0] - 0.8)

    def oracle(self, x, rng):
        note("oracle")
        return -np.abs(x[:, 0] - 0.8)


class Aim(Method):
    name = "aim"

    class FitSettings(Settings):
        depth: int = Field(1, ge=1)

    class ProposeSettings(Settings):
        at: float = 0.0
        mood: str = "fine"

    def decline(self, problem, fit_settings, propose_settings):
        return "declined" if propose_settings.mood == "shy" else None

    def fit(self, problem, settings, context):
        note(f"fit {len(problem.y)} {problem.x.max():.3f}")

    def propose(self, problem, model, settings, budget, context):
        if os.path.exists("stop") and len(open("calls").readlines()) > 12:
            raise KeyboardInterrupt
        note(f"propose {settings.at}")
        if settings.mood == "cross":
            raise ValueError("on purpose")
        return np.full((budget, 1), settings.at)
"""
AT = {"at": {"low": 0, "high": 1}}


@pytest.fixture
def sweep(write):
    plugin = write("p.py", PLUGIN)

    def sweep(space=AT, entry={}, keys={}, **search):  # noqa: B006
        method = {"name": "aim", "search": {"space": space, "trials": 12, "seeds": 1, **search}, **entry}
        return {"tasks": "hill", "methods": [method], "seeds": 2, "budget": 4, "plugins": plugin, **keys}

    return sweep


def run(definition, out="results"):
    return run_sweep(definition, out, in_process=True)


def chosen(results):
    return [json.loads(text) for text in results.runs.query("method == 'aim'")["settings"]]


def test_the_default_rule_never_asks_the_oracle_and_hides_the_best_rows(sweep):
    results = run(sweep())
    assert len(calls("oracle")) == 4  # the two reported seeds, of the winner and of random
    assert calls("fit") == ["fit 180 0.450", "fit 200 0.500", "fit 200 0.500"]
    trials = results.search
    assert trials.loc[trials["chosen"], "score"].item() == trials["score"].max()
    assert chosen(results) == 2 * [json.loads(trials.loc[trials["chosen"], "settings"].item())]
    assert chosen(results)[0]["at"] > 0.45
    assert set(results.runs["marks"]) == {""}
    assert len(read_csv("results/search.csv")) == 12


def test_the_oracle_rule_uses_other_seeds_and_is_marked_everywhere(sweep, cli):
    results = run(sweep(select="oracle", trials=30, seeds=2))
    assert chosen(results)[0]["at"] == pytest.approx(0.8, abs=0.03)
    tuned = {results.run(run_id).info["seed"] for ids in results.search["run_ids"] for run_id in ids.split()}
    assert tuned == {100, 101}
    assert results.runs.query("method == 'aim'")["seed"].tolist() == [0, 1]
    write_report(results)
    for name in ("runs.csv", "leaderboard.csv", "report.html", "tables/full.md", "tables/full.tex"):
        assert "oracle-tuned" in Path("results", name).read_text()
    assert "oracle-tuned" in cli("compare", "results", "results").stdout


def test_each_seed_of_a_sparse_variant_is_searched_on_its_own_rows(sweep):
    results = run(sweep(keys={"variants": "full, sparse-0.5, zero-shot"}, trials=2))
    searches = results.search.drop_duplicates(["variant", "seeds"])
    assert searches[["variant", "seeds"]].to_numpy().tolist() == [
        ["full", "[0, 1]"],
        ["sparse-0.5", "[0]"],
        ["sparse-0.5", "[1]"],
    ]
    assert results.runs.query("method == 'aim'")["status"].tolist() == 4 * ["ok"] + 2 * ["skipped"]


def test_a_search_resumes_and_grows_without_repeating_a_run(sweep, write):
    whole = run(sweep(trials=18), "whole")
    Path("calls").unlink()
    write("stop", "")
    with pytest.raises(KeyboardInterrupt):
        run(sweep(trials=14))
    assert load_results("results").runs["status"].tolist()[:2] == 2 * ["pending"]
    assert {"waiting", "stored", "new"} == set(preview_sweep(sweep(trials=14))["state"])
    Path("stop").unlink()
    run(sweep(trials=14))
    grown = run(sweep(trials=18))
    assert grown.search.equals(whole.search)
    assert grown.leaderboard.equals(whole.leaderboard)
    assert 18 + 2 <= len(calls("propose")) <= 18 + 4  # the winner of 14 trials ran too
    before = len(calls())
    run(sweep(trials=18))
    assert len(calls()) == before
    run_id = grown.runs["run_id"][0]
    assert np.array_equal(debug_run("results", run_id)["score"], grown.run(run_id).scores)


def test_ranges_take_the_type_of_their_setting(sweep):
    space = {"at": {"low": 1e-4, "high": 1, "log": True}, "depth": {"low": 2, "high": 8, "step": 3}}
    tried = [json.loads(text) for text in run(sweep(space)).search["settings"]]
    assert {values["depth"] for values in tried} <= {2, 5, 8}
    assert all(1e-4 <= values["at"] <= 1 for values in tried)
    assert sum(values["at"] < 0.1 for values in tried[:8]) >= 4


def test_few_choices_are_all_tried_and_a_failed_trial_cannot_win(sweep):
    results = run(sweep({"at": [0.1, 0.4], "mood": ["cross", "shy", "fine"]}))
    assert results.search["status"].tolist() == 2 * ["failed", "skipped", "ok"]
    assert chosen(results)[0] == {"at": 0.4}
    assert set(results.runs["status"]) == {"ok"}


def test_a_search_with_no_success_fails_its_runs(sweep):
    runs = run(sweep(entry={"set": {"mood": "cross"}})).runs
    assert runs["status"].tolist() == ["failed", "failed", "ok", "ok"]
    assert "No trial of the search succeeded: ValueError: on purpose" in runs["error"][0]
    with pytest.raises(ValueError, match="on purpose"):
        debug_run("results", runs["run_id"][0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"att": [1]}}, "Did you mean 'at'"),
        ({"space": {"at": 3}}, "expected a list of choices"),
        ({"space": {"at": {"low": 1, "high": 0}}}, "low must be below high"),
        ({"space": {"at": {"low": 0, "high": 1, "log": True}}}, "starts above 0"),
        ({"space": {"at": {"low": 0, "hihg": 1}}}, "Did you mean 'high'"),
        ({"space": {"depth": {"low": 0, "high": 4}}}, "depth: Input should be greater"),
        ({"space": {"mood": {"low": 0, "high": 4}}}, "mood: Input should be a valid string"),
        ({"entry": {"grid": {"at": [1, 2]}}}, "both searched and given"),
        ({"seeds": [1, 100]}, "seed 1 is both reported"),
        ({"select": "test"}, "'offline' or 'oracle'"),
        ({"trials": 10_000, "seeds": 100}, "the limit is 1,000,000"),
    ],
)
def test_a_bad_search_is_refused_before_any_work(sweep, options, message):
    with pytest.raises(InputError, match=message):
        run(sweep(**options))
    assert not Path("results").exists()


@pytest.mark.parametrize("seed", range(20))
def test_hidden_rows_are_the_best_and_leave_enough(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(rng.integers(1, 50), size=rng.integers(3, 200)).astype(float)
    kept = visible_rows(y)
    assert 2 <= kept.sum() < len(y)
    assert y[kept].max() <= y[~kept].min()


def test_hiding_takes_a_tenth():
    assert visible_rows(load_task("branin").problem().y).sum() == 4050
