"""Constructed and generated trajectories on Branin, like Figures 2, 5 and 11 of the GTG paper, and scores like its 7.

python examples/gtg/trajectories.py [FILE.png] [--out DIR]

The fit is an ordinary run, so a second call takes it from the store.
"""

import argparse

import numpy as np
import torch
from matplotlib.figure import Figure

from mbolab.bench import Context, load_task
from mbolab.methods.blocks.trajectories import sort_sample_trajectories, top_trajectories
from mbolab.methods.gtg.settings import GtgProposeSettings
from mbolab.tune import run_sweep

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", default="gtg-branin.png")
parser.add_argument("--out", default="results/gtg-branin")
parser.add_argument("--preset", default="quick", choices=["quick", "smoke"])
options = parser.parse_args()

sweep = {"tasks": "branin", "methods": "gtg", "seeds": 1, "preset": options.preset}
results = run_sweep(sweep, options.out, in_process=True)
model, task = results.run(results.runs["run_id"][0]).model(), load_task("branin")
problem, context, horizon = task.problem(), Context(0), model.trajectories.shape[1]
y, length = model.scaled(problem.y), horizon // 2
rules = {
    "SORT-SAMPLE (BONET)": (sort_sample_trajectories(y, 500, horizon, context.rng), "tab:blue"),
    "top-p (PGS)": (top_trajectories(y, 500, horizon, context.rng), "tab:green"),
    "neighbours (GTG)": (model.trajectories, "tab:red"),
}
torch.manual_seed(0)
generated = model.sample(problem, GtgProposeSettings(context_length=length), 8, context)

figure = Figure(figsize=(15, 3.9), layout="constrained")
prior, ours, sampled, scores = figure.subplots(1, 4)
grid = np.stack(np.meshgrid(*np.linspace(problem.space.low, problem.space.high, 200).T), axis=-1)
height = -np.log(-task.score(grid.reshape(-1, 2))).reshape(grid.shape[:2])
for axes, title in ((prior, "Earlier rules"), (ours, "GTG's trajectories"), (sampled, "Generated, unfiltered")):
    axes.contourf(grid[..., 0], grid[..., 1], height, 14, cmap="Greys_r", alpha=0.45)
    axes.plot([-np.pi, np.pi, 3 * np.pi], [12.275, 2.275, 2.475], "k*", ms=11, zorder=5)
    axes.set(title=title, xlabel="$x_1$", ylabel="$x_2$")
prior.plot(*problem.x.T, ",", color="0.3")
for (name, (rows, colour)), axes, count in zip(rules.items(), (prior, prior, ours), (1, 1, 8), strict=True):
    lines = axes.plot(*problem.x[rows[:count]].T, ".-", color=colour, lw=0.6, ms=4)
    lines[0].set_label(name)
    scores.hist(y[rows].ravel(), np.linspace(0.5, 1, 51), density=True, histtype="step", color=colour, label=name)
sampled.plot(*generated[:, :length].reshape(-1, 2).T, ".", color="tab:red", ms=4, label="context")
sampled.plot(*generated[:, length:].reshape(-1, 2).T, ".", color="tab:blue", ms=4, label="generated")
scores.hist(y, np.linspace(0.5, 1, 51), density=True, color="0.8", label="offline data", zorder=0)
scores.set(title="Scores in the trajectories", xlabel="scaled score", ylabel="density", yscale="log")
for axes in figure.axes:
    axes.legend(loc="upper left" if axes is scores else "upper right", fontsize=8)
figure.savefig(options.file, dpi=90)
print(f"Wrote {options.file}")
