"""Time each command and its Python call, on a small input and a large one. perf/tables.py has those that make tables.

python perf/commands.py    # it needs TFBind8's and TFBind10's data
"""

import os
import tempfile

import numpy as np
import pandas as pd
from tables import command, seconds

from mbolab import tune
from mbolab.bench import list_tasks
from mbolab.bench.audit import audit_task
from mbolab.bench.fetch import fetch_data
from mbolab.methods import list_methods


def table(rows):
    """Six reals, two integers, two categories and a sequence of 12 bases."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((rows, 6)).round(3)).add_prefix("x")
    frame[["n0", "n1"]] = rng.integers(20, size=(rows, 2))
    frame[["c0", "c1"]] = rng.choice(["red", "green", "blue"], (rows, 2))
    frame["dna"] = list(map("".join, rng.choice(list("ACGT"), (rows, 12))))
    signal = np.sin(4 * frame["x0"]) + frame["n0"] / 10 + (frame["c0"] == "red") + frame["dna"].str.count("G") / 3
    frame.assign(y=(signal + rng.normal(0, 0.2, rows)).round(3)).to_csv(f"{rows}.csv", index=False)
    return f"{rows}.csv"


def show(name, arguments, *call):
    print(f"{name}: command {seconds(command, *arguments)} s, Python {seconds(*call)} s", flush=True)


def sweeps(seeds):
    sweep, options = (
        {"tasks": "branin", "methods": "random", "seeds": seeds},
        ["--task", "branin", "--method", "random"],
    )
    run, out = ["run", *options, "--seeds", seeds, "--out"], f"r{seeds}"
    show(f"dry run, {seeds} runs", [*run, out, "--dry-run"], tune.preview_sweep, sweep, out)
    show(
        f"run in-process, {seeds} runs",
        [*run, out, "--in-process"],
        lambda: tune.run_sweep(sweep, f"{out}p", in_process=True),
    )
    show(f"a finished sweep of {seeds} runs", [*run, out], tune.run_sweep, sweep, out)
    show(f"merge, {seeds} runs", ["merge", out, "--out", f"{out}a"], tune.merge_results, [out], f"{out}b")
    last = tune.load_results(out).runs["run_id"].iloc[-1]
    show(f"debug, one of {seeds} runs", ["debug", out, last], tune.debug_run, out, last)


def models(tasks):
    out, entry = f"m{len(tasks)}", {"name": "uniso-t", "set": {"max_steps": 20}}
    runs = tune.run_sweep({"tasks": tasks, "methods": [entry], "seeds": 1}, out, in_process=True).runs
    run = runs.query("method == 'uniso-t'")["run_id"].iloc[0]
    show(f"diagnose, {len(tasks)} tasks", ["diagnose", out, run], lambda: tune.diagnose(out, run).write(f"{out}d"))
    show(
        f"save-model, {len(tasks)} tasks",
        ["save-model", out, run, "--out", f"{out}a"],
        tune.save_model,
        out,
        run,
        f"{out}b",
    )


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    tune.propose(table(50), "y", settings={"steps": 1, "rounds": 1})  # so that the Python times leave out imports
    print(f"--help: {seconds(command, '--help')} s")
    show("tasks", ["tasks"], list_tasks)
    show("methods", ["methods"], list_methods)
    show("new", ["new", "mine"], tune.new_plugin, "yours")
    show("check, the file that new writes", ["check", "mine.py"], tune.check_plugin, "mine.py")
    show("check, gtg", ["check", "gtg"], tune.check_plugin, "gtg")
    for task in ("tfbind8", "tfbind10"):
        show(f"data fetch, {task}", ["data", "fetch", task], fetch_data, [task])
        show(f"data audit, {task}", ["data", "audit", task], audit_task, task)
    for seeds in (8, 5000):
        sweeps(seeds)
    for tasks in (["branin"], ["branin", "chain", "tfbind8", "gtopx2", "gtopx3", "gtopx4", "gtopx6"]):
        models(tasks)
    for rows in (500, 100_000):
        show(f"propose, {rows} rows", ["propose", path := table(rows), "--target", "y"], tune.propose, path, "y")
