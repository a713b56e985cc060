"""Bringing your own method or task: `new`, `check`, broken files, classes from a script, and the guide."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from plugins import JITTER, POOLED, read_csv

from mbolab.bench import InputError, Method
from mbolab.methods import list_methods
from mbolab.tune import assert_contract, check_plugin, debug_run, new_plugin, preview_sweep, run_sweep

RETURN = "return problem.space.clip(starts + context.rng.normal(0, settings.scale, starts.shape))"


def test_a_new_plugin_passes_the_check_and_is_never_written_over(cli, tmp_path):
    cli("new", "my-idea")
    assert 20 <= len((tmp_path / "my-idea.py").read_text().splitlines()) <= 30
    assert "failed" not in cli("check", "my-idea.py").stdout
    assert "already exists" in cli("new", "my-idea", status=2).stderr


@pytest.mark.parametrize("name", ["../up", "a b", "1st", "gtg", "numpy", "class", 'x"y', ""])
def test_a_name_that_cannot_work_is_refused(name, tmp_path):
    with pytest.raises(InputError):
        new_plugin(name, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_new_package_installs_and_passes_its_own_test(cli, tmp_path):
    new_plugin("my-idea", tmp_path, package=True)
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*install, "--target", "site", "./my-idea"], cwd=tmp_path, check=True, capture_output=True)
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-m", "pytest", "-q", "my-idea"], cwd=tmp_path, env=env, check=True)
    assert "my-idea" in cli("run", "--task", "chain", "--method", "my-idea", "--in-process", env=env).stdout


@pytest.mark.parametrize(
    ("body", "check", "advice"),
    [
        ("return starts[1:]", "shape and count", "Return (budget, space.dim)"),
        ("return problem.top(16)", "shape and count", "here (1, "),
        ("return None", "shape and count", "shape ()"),
        ("return starts + 1000", "valid designs", "problem.space.clip"),
        ("return starts * np.nan", "valid designs", "not finite"),
        ("return problem.space.sample(np.random.default_rng(), budget)", "same seed", "context.rng"),
        ("return problem.space.sample(np.random.default_rng(7), budget)", "other seeds", "set no seed of your own"),
        ("problem.y[0] = 0", "shape and count", "change a copy"),
        ("problem.space.high[0] -= 1e-6; return starts", "inputs unchanged", "It changed problem.space"),
        ("model[:] = model[::-1].copy(); return starts", "model unchanged", "copy.deepcopy"),
        ("return undefined", "shape and count", "NameError: name 'undefined'"),
    ],
)
def test_each_breach_is_found_and_explained(write, body, check, advice):
    failed = check_plugin(write("p.py", JITTER.replace(RETURN, body))).query("status == 'failed'")
    assert set(failed["check"]) == {check}
    assert advice in failed["advice"].iloc[0]


def test_the_command_and_the_assertion_fail_on_a_breach(write, cli):
    write("p.py", JITTER.replace("return problem.x[", "return iter(x for x in ()), problem.x["))
    assert "FAILED jitter, picklable model (continuous, " in cli("check", "p.py", status=1).stdout
    with pytest.raises(AssertionError, match="cannot be stored"):
        assert_contract("p.py")


def test_declined_spaces_are_skipped_and_a_method_may_be_deterministic(write):
    extra = """
    deterministic = True

    def decline(self, problem, fit_settings, propose_settings):
        return None if problem.space.kind == "categorical" else "letters only"
"""
    found = check_plugin(write("p.py", JITTER.replace(RETURN, "return problem.top(budget)") + extra))
    assert found.groupby("status")["space"].unique().map(list).to_dict() == {
        "ok": ["categorical", ""],
        "skipped": ["continuous", "mixed", "unbounded"],
    }


@pytest.mark.parametrize("target", ["screen", "gtg", ROOT / "examples/jitter.py"], ids=["screen", "gtg", "jitter"])
def test_working_methods_keep_the_contract(target):
    assert_contract(target)


def test_tasks_and_multi_task_methods_are_checked_too(write):
    assert set(check_plugin(write("good.py", POOLED))["status"]) == {"ok"}
    failed = check_plugin(write("bad.py", POOLED.replace("default_rng(0)", "default_rng()"))).query("status != 'ok'")
    assert failed[["plugin", "check"]].to_numpy().tolist() == [["bowl", "same seed"], ["slope", "same seed"]]


@pytest.mark.parametrize("text", ["import no_such_package", "def f(:", "raise SystemExit"])
def test_a_file_that_fails_to_import_is_listed_and_breaks_nothing_else(write, cli, caplog, text):
    plugins = [write("broken.py", f"\n{text}"), write("jitter.py", JITTER)]
    listed = list_methods(plugins).set_index("name")
    assert listed.loc["jitter", "unavailable"] == ""
    assert re.match(r'Traceback.*\n  File ".*broken.py", line 2', listed.loc["broken.py", "traceback"])
    sweep = {"tasks": "branin", "methods": "jitter", "seeds": 1, "plugins": plugins}
    assert set(run_sweep(sweep, in_process=True).runs["status"]) == {"ok"}
    assert "goes on without" in caplog.text
    with pytest.raises(InputError, match=r"broken\.py cannot be imported"):
        preview_sweep(sweep | {"methods": "whatever-was-in-it"})
    assert check_plugin("broken.py")["status"].tolist() == ["failed"]
    if "no_such" in text:
        assert "Traceback" in cli("methods", "--plugin", "broken.py").stdout


SCRIPT = """
import sys

import numpy as np
from helper import scaled

from mbolab.bench import Method, Real, Settings, Space, Task
from mbolab.tune import preview_sweep, run_sweep

SHIFT, KINDS = float(sys.argv[1]), {"a", "b", "c"}


class Model:
    def centre(self):
        return scaled(SHIFT) * len(KINDS)


class Mine(Method):
    name = "mine"

    class ProposeSettings(Settings):
        step: float = 0.0

    def fit(self, problem, settings, context):
        return Model()

    def propose(self, problem, model, settings, budget, context):
        return np.full((budget, 1), model.centre() + settings.step)


class Line(Task):
    name = "line"
    space = Space([Real(0, 1000)])

    def load(self):
        return np.ones((2, 1)), np.ones(2)

    def oracle(self, x, rng):
        return x[:, 0]


sweep = {"tasks": [Line], "methods": [{"name": Mine, "set": {"step": 0.5}}], "seeds": 1}
for SHIFT in (SHIFT, SHIFT + 1)[: int(sys.argv[3])]:
    state = preview_sweep(sweep)["state"][0]
    results = run_sweep(sweep, in_process=sys.argv[2] == "here")
    print(state, results.runs["best"][0], Model().centre())
"""


def test_a_class_from_a_script_runs_on_ray_and_is_named_by_all_that_it_uses(write):
    write("helper.py", "def scaled(x):\n    return 2 * x")
    write("script.py", SCRIPT)

    def run(*arguments):
        done = subprocess.run(
            [sys.executable, "-B", "script.py", *arguments], capture_output=True, text=True, timeout=200
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    assert run("1", "ray", "1") == ["new 6.5 6.0"]
    write("script.py", "# moved down a line\n" + SCRIPT)
    assert run("1", "here", "2") == ["stored 6.5 6.0", "stale 12.5 12.0"]
    write("helper.py", "def scaled(x):\n    return 3 * x")
    assert run("1", "here", "1") == ["stale 9.5 9.0"]
    Path("helper.py").unlink()
    assert set(debug_run("results", read_csv("results/runs.csv")[0]["run_id"])["score"]) == {9.5}


def test_two_classes_with_one_name_are_refused(tmp_path):
    def make(value):
        class Twin(Method):
            name = "twin"

            def propose(self, problem, model, settings, budget, context):
                return np.full((budget, 2), value)

        return Twin

    with pytest.raises(InputError, match="Two methods are named 'twin'"):
        preview_sweep({"tasks": "branin", "methods": [make(1), make(2)]}, tmp_path)


def run_page(page, folder):
    """Write each block that starts by naming a file, and run each shell block, in this process's environment."""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    output = ""
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S):
        if named := re.match(r"# (\S+\.(py|yaml))\n", text):
            (folder / named[1]).write_text(text)
        elif language == "sh":
            text = re.sub(
                r"(?m)^(mbolab run .*?)( +#.*)?$", r"\1 --in-process", text.replace("examples/", f"{ROOT}/examples/")
            )
            done = subprocess.run(["sh", "-ec", text], cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            output += done.stdout + done.stderr
    return output


def test_the_guide_leads_to_a_ranked_row_without_repeating_the_baselines(tmp_path):
    output = run_page("first-method.md", tmp_path)
    assert re.findall(r"(\d+)/\1 runs", output) == ["6", "6"]
    board = read_csv(tmp_path / "results/leaderboard.csv")
    assert {row["method"] for row in board} == {"crossover", "screen", "random"}
    assert all(row["mean_rank"] for row in board)


def test_the_example_on_real_measurements_runs_and_improves_on_them(real_data, tmp_path):
    output = run_page("your-data.md", tmp_path)
    assert "the model has skill" in output
    known, proposed = map(float, re.search(r"table ([\d.]+), of the proposals ([\d.]+)", output).groups())
    assert proposed > known + 0.1
