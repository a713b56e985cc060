"""How well a search on the offline data agrees with the oracle.

python perf/search.py [--tasks branin,chain] [--out DIR]

Each method has a grid of settings. Every point is scored by the offline rule on one tuning seed, and by the oracle on
two reported seeds.
"""

import argparse
import json

import pandas as pd

from mbolab.tune import run_sweep

SPACES = {
    "grad-ascent": {"step_size": [0.0003, 0.003, 0.03, 0.3], "ascent_steps": [20, 200], "max_steps": [60, 600]},
    "cma-es": {"sigma": [0.03, 0.3, 3], "generations": [2, 20], "max_steps": [30, 300]},
    "screen": {"pool": [200, 2000, 20000], "steps": [30, 300], "learning_rate": [0.0003, 0.01]},
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--tasks", default="branin,chain,tfbind8,superconductor,gtopx2")
parser.add_argument("--out", default="results/search-agreement")
options = parser.parse_args()

methods = [{"name": name, "grid": space} for name, space in SPACES.items()]
methods += [
    {"name": name, "label": "searched", "search": {"space": space, "trials": 100, "seeds": 1}}
    for name, space in SPACES.items()
]
results = run_sweep({"tasks": options.tasks, "methods": methods, "seeds": 2}, options.out, in_process=True)
runs, rows = results.runs, []
for (method, task), trials in results.search.groupby(["method", "task"]):
    points = pd.DataFrame([json.loads(text) for text in trials["settings"]]).assign(
        offline=trials["score"].to_numpy(), chosen=trials["chosen"].to_numpy()
    )
    grid = runs[(runs["method"] == method) & (runs["task"] == task) & ~runs["label"].str.startswith("searched")]
    true = grid.groupby("label", sort=False)[["best", "median"]].mean().reset_index(drop=True)  # in the same order
    row = {"method": method, "task": task}
    for by in ("median", "best"):
        row[f"Spearman, {by}"] = points["offline"].corr(true[by], "spearman")
        row[f"share beaten, {by}"] = (true[by].rank()[points["chosen"]].item() - 1) / (len(true) - 1)
    rows.append(row)
table = pd.DataFrame(rows)
print(table.round(2).to_string(index=False))
for key in ("task", "method"):
    print(table.groupby(key).mean(numeric_only=True).round(2).to_string())
print(table.mean(numeric_only=True).round(2).to_string())
