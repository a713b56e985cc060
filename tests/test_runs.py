"""Sweeps in this process: what is stored, reused, superseded and failed."""

import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from plugins import FAULTY, JITTER, MESSY, POOLED, calls, read_csv

from mbolab.bench import InputError, load_task
from mbolab.tune import debug_run, load_results, preview_sweep, run_sweep
from mbolab.tune.store import exclusive


def sweep(methods, plugin, tasks="branin", seeds=1, **keys):
    return {"tasks": tasks, "methods": methods, "seeds": seeds, "plugins": plugin, "budget": 8, **keys}


def run(definition, out="results", **options):
    return run_sweep(definition, out, in_process=True, **options)


def stored(results, method):
    return [results.run(run_id) for run_id in results.runs.query("method == @method")["run_id"]]


def test_a_run_keeps_its_designs_scores_metrics_log_and_model(write):
    results = run(sweep("faulty", write("f.py", FAULTY)))
    Path("f.py").unlink()
    shutil.move("results", "moved")
    (found,), task = stored(load_results("moved"), "faulty"), load_task("branin")
    assert np.array_equal(found.scores, task.score(found.designs))
    assert results.runs.loc[0, ["best", "median", "distinct"]].tolist() == [
        found.scores.max(),
        np.median(found.scores),
        8,
    ]
    assert found.metrics.to_dict("records") == [{"stage": "fit", "step": 1, "loss": 0.5}]
    assert found.log == "printed in fit\nwritten from C\nprinted in propose\nwritten from C\n"
    assert np.array_equal(found.model(), task.problem().top(1))
    assert found.environment["numpy"] == np.__version__


def test_only_what_is_missing_is_run(write):
    plugin = write("f.py", FAULTY)

    def new_calls(faults, seeds, **options):
        before = len(calls("fit")), len(calls("propose"))
        run(sweep([{"name": "faulty", "grid": {"fault": faults}}], plugin, seeds=seeds), **options)
        return len(calls("fit")) - before[0], len(calls("propose")) - before[1]

    assert new_calls(["a", "b"], 2) == (2, 4)
    tables = [Path("results", name).read_bytes() for name in ("runs.csv", "leaderboard.csv")]
    assert new_calls(["a", "b"], 2) == (0, 0)
    assert tables == [Path("results", name).read_bytes() for name in ("runs.csv", "leaderboard.csv")]
    assert new_calls(["b", "a"], 3) == (1, 2)
    assert new_calls(["c"], 3) == (0, 3)
    assert len(read_csv("results/runs.csv")) == 6
    assert new_calls(["a", "d"], 3, out="other", store="results/store") == (0, 3)
    assert new_calls(["b"], 3, out="other") == (0, 0)
    first, second, _ = Path("results/store/models").iterdir()
    first.unlink()
    second.write_bytes(second.read_bytes()[:-9])
    assert new_calls(["e"], 3) == (2, 3)


@pytest.mark.parametrize(
    "statement",
    [
        "from helper import SHIFT",
        "from .helper import SHIFT",
        "from methods.helper import SHIFT",
        "from kit.outer import SHIFT",
    ],
)
def test_an_edit_to_an_imported_file_makes_new_runs(statement, write):
    plugin = write(
        "methods/j.py", JITTER.replace("return problem.space", f"{statement}\n        return SHIFT + 0 * problem.space")
    )
    write("methods/kit/outer.py", "from helper import SHIFT")
    runs = []
    for shift in (1, 2):
        write("methods/helper.py", f"SHIFT = {shift}")
        assert preview_sweep(sweep("jitter", plugin))["reason"].tolist() == [
            (shift - 1) * "the method's code changed",
            "",
        ]
        runs += stored(results := run(sweep("jitter", plugin)), "jitter")
    assert [found.designs[0, 0] for found in runs] == [1, 2]
    assert results.run(runs[0].run_id).designs[0, 0] == 1  # superseded, and still stored


def test_an_edit_during_a_sweep_does_not_reach_it(write):
    helper = write("late.py", "SHIFT = 1")
    plugin = write(
        "j.py", JITTER.replace("return problem.space", "import late\n        return late.SHIFT + 0 * problem.space")
    )
    results = run(sweep("jitter", plugin), progress=lambda _: helper.write_text("SHIFT = 2"))
    assert stored(results, "jitter")[0].designs[0, 0] == 1


def test_a_dry_run_says_why_runs_are_stale(write):
    plugins = [write("j.py", JITTER), write("p.py", POOLED)]
    run(sweep("jitter", plugins, "bowl"))

    def reason(methods="jitter", tasks="bowl", **keys):
        return tuple(preview_sweep(sweep(methods, plugins, tasks, **keys)).loc[0, ["state", "reason", "needs_fit"]])

    assert reason() == ("stored", "", False)
    assert reason(seeds=[5]) == ("new", "", True)
    assert reason(budget=9) == ("stale", "the budget changed", False)
    assert reason([{"name": "jitter", "set": {"top": 2}}]) == ("stale", "the settings changed", True)
    assert reason(tasks=[{"name": "bowl", "rows": 7}])[1] == "the task's code or options and the data changed"


def test_a_file_setting_is_named_by_its_contents(write):
    write(
        "a/j.py", "from pathlib import Path\n" + JITTER.replace("top: int = 16", "top: int = 16\n        weights: Path")
    )
    ids = []
    for name, content in [("w1", "same"), ("w2", "same"), ("w2", "other")]:
        write(f"a/{name}", content)
        path = write("a/s.yaml", f"tasks: branin\nplugins: j.py\nmethods: [{{name: jitter, set: {{weights: {name}}}}}]")
        ids.append(preview_sweep(path)["run_id"][0])
    assert ids[0] == ids[1] != ids[2]


def test_designs_do_not_depend_on_what_ran_before_or_on_a_stored_fit(write):
    plugin = write("m.py", MESSY)

    def last_designs(shifts, out):
        return stored(run(sweep([{"name": "messy", "grid": {"shift": shifts}}], plugin), out), "messy")[-1].designs

    alone = last_designs([[1]], "alone")
    assert np.array_equal(alone, last_designs([[3], [2], [1]], "shared"))
    assert not np.array_equal(alone, last_designs([[2]], "cached"))
    assert np.array_equal(alone, last_designs([[1]], "cached"))


def test_a_stored_model_opens_with_the_code_that_made_it(write):
    plugin = write("m.py", MESSY)
    (old,) = stored(run(sweep("messy", plugin)), "messy")
    plugin.write_text(MESSY.replace("Model", "Renamed"))
    (new,) = stored(run(sweep("messy", plugin)), "messy")
    assert [type(found.model()).__name__ for found in (old, new)] == ["Model", "Renamed"]


def test_a_multi_task_fit_gets_the_sweeps_tasks_in_the_runs_variant(write):
    results = run(sweep("pooled", write("p.py", POOLED), "slope, bowl", variants="full, sparse-0.5, zero-shot"))
    runs = results.runs.query("method == 'pooled'")
    assert runs["status"].tolist() == 4 * ["ok"] + 2 * ["skipped"]
    found = [results.run(run_id) for run_id in runs["run_id"][:4]]
    assert [each.model() for each in found] == 2 * [{"bowl": 40, "slope": 40}] + 2 * [{"bowl": 20, "slope": 20}]
    assert len({each.info["fit_id"] for each in found}) == 2
    grown = preview_sweep(sweep("pooled", "p.py", "slope, bowl, branin"))
    assert grown["reason"][0] == "the training tasks changed"


def test_train_on_and_zero_shot(write):
    methods = [{"name": "pooled", "train_on": ["branin", {"name": "slope", "rows": 500}]}, "screen"]
    results = run(sweep(methods[:1], write("p.py", POOLED), "bowl, slope", variants="sparse-0.5, zero-shot"))
    runs = results.runs.set_index(["method", "task", "variant"]).sort_index()

    def seen(task, variant):
        found = results.run(runs.loc[("pooled", task, variant), "run_id"])
        return found.model(), found.log

    assert seen("bowl", "zero-shot") == ({"branin": 4500, "slope": 500}, "rows 0\n")
    assert seen("bowl", "sparse-0.5") == ({"branin": 4500, "slope": 500}, "rows 20\n")
    assert seen("slope", "sparse-0.5") == ({"branin": 2250, "slope": 20}, "rows 20\n")  # never the rows that it hides
    assert runs.loc[("pooled", "slope", "zero-shot"), "status"] == "skipped"
    assert set(runs.loc["random", "status"]) == {"ok"}
    assert preview_sweep(sweep("screen", [], variants="zero-shot"))["state"].tolist() == ["skipped", "new"]


def test_presets_and_resources_may_be_functions_of_the_problem(write):
    declared = """name = "jitter"
    presets = {"wide": lambda problem: {"top": problem.space.dim}}

    def resources(self, problem):
        return {"gpu": 0.5}
    """
    plugins = [write("j.py", JITTER.replace('name = "jitter"', declared)), write("p.py", POOLED)]
    results = run(sweep("jitter", plugins, "branin, bowl", preset="wide"))
    assert [len(found.model()) for found in stored(results, "jitter")] == [2, 3]


def test_a_failure_is_never_a_score_and_stops_nothing(write):
    expected = {
        "raise": "KeyError: '=on purpose'",
        "exit": "SystemExit: 3",
        "hang": "Timed out after 0.3 s",
        "nan": "not finite",
        "short": "7 designs, and the budget is 8",
        "flat": "shape",
        "outside": "is outside",
        "none": "returned None",
        "fine": "",
    }
    methods = [
        {"name": "faulty", "grid": {"fault": list(expected)}},
        {"name": "faulty", "grid": {"in_fit": ["raise", "unpicklable"], "fault": ["a", "b"]}},
    ]
    results = run(sweep(methods, write("f.py", FAULTY), timeout=0.3))
    errors = [*expected.values(), *2 * ["In fit: KeyError"], *2 * ["In fit: TypeError: cannot pickle"], ""]
    for row, error in zip(read_csv("results/runs.csv"), errors, strict=True):
        assert error in row["error"]
        assert (row["status"], bool(row["best"])) == (("failed", False) if error else ("ok", True))
    for found in stored(results, "faulty")[0], stored(results, "faulty")[9]:
        assert "written from C" in found.log
        assert 'raise KeyError("=on purpose")' in found.log


def test_a_failure_is_repeated_only_on_request_or_by_debug(write):
    definition = sweep([{"name": "faulty", "set": {"fault": "once"}}], write("f.py", FAULTY))
    run_id = run(definition).runs["run_id"][0]
    with pytest.raises(RuntimeError, match="not yet"):
        debug_run("results", run_id[:6])
    write("mended", "")
    repeated = debug_run("results", run_id)
    assert run(definition).runs["status"][0] == "failed"
    results = run(definition, retry_failed=True)
    assert np.array_equal(results.run(run_id).scores, repeated["score"])


RESUMABLE = """
import os
import numpy as np
from mbolab.bench import Method

class Resumable(Method):
    name = "resumable"

    def fit(self, problem, settings, context):
        values = context.restore() or []
        print("from", len(values))
        while len(values) < 6:
            values.append(context.rng.random() + np.random.rand())
            context.log(len(values), value=values[-1])
            context.checkpoint(values)
            if len(values) == 4 and os.path.exists("stop"):
                raise KeyboardInterrupt
        return values

    def propose(self, problem, model, settings, budget, context):
        return np.full((budget, 2), sum(model) / 2)
"""


def test_an_interrupted_fit_stays_pending_and_resumes_from_its_checkpoint(write):
    definition = sweep("resumable", write("r.py", RESUMABLE))
    (whole,) = stored(run(definition, "whole"), "resumable")
    write("stop", "")
    with pytest.raises(KeyboardInterrupt):
        run(definition)
    assert load_results("results").runs["status"][0] == "pending"
    (resumed,) = stored(run(definition), "resumable")
    assert (resumed.log, resumed.model()) == ("from 4\n", whole.model())
    assert resumed.metrics.equals(whole.metrics)
    assert not list(Path("results/store/checkpoints").iterdir())


def test_what_cannot_be_done_safely_is_refused(write):
    definition = sweep("random", [])
    write("mine/runs.csv", "my,own,notes")
    with pytest.raises(InputError, match="not written by mbolab"):
        run(definition, "mine")
    with exclusive(Path("busy"), "store"), pytest.raises(InputError, match="Another sweep"):
        run(definition, store="busy")
    with pytest.raises(InputError, match="no node has that"):
        run(sweep([{"name": "random", "resources": {"gpu": 64}}], []))
    run(definition)
    with sqlite3.connect("results/store/results.sqlite") as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format 99"):
        run(definition)
