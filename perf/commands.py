"""Time `propose`, `check`, `merge` and a finished sweep, as commands and as Python calls.

python perf/commands.py
"""

import os
import tempfile

import numpy as np
import pandas as pd
from tables import command, seconds

from mbolab.tune import check_plugin, merge_results, new_plugin, propose, run_sweep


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


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    print(f"--help: {seconds(command, '--help')} s")
    new_plugin("mine")
    show("check", ["check", "mine.py"], check_plugin, "mine.py")
    for seeds in (8, 5000):
        sweep = {"tasks": "branin", "methods": "random", "seeds": seeds}
        run_sweep(sweep, out := f"r{seeds}", in_process=True)
        again = ["run", "--task", "branin", "--method", "random", "--seeds", seeds, "--out", out]
        show(f"a finished sweep of {seeds} runs", again, run_sweep, sweep, out)
        show(f"merge, {seeds} runs", ["merge", out, "--out", f"{out}a"], merge_results, [out], f"{out}b")
    propose(table(50), "y", method="random")  # so that the Python times leave out imports
    for rows in (500, 100_000):
        show(f"propose, {rows} rows", ["propose", path := table(rows), "--target", "y"], propose, path, "y")
