"""Time GTG's parts beside plain versions of them.

python perf/gtg.py [trajectories] [step] [sampling] [grid] [--device cuda] [--width 32]
"""

import argparse
import itertools
import tempfile
import time
import tracemalloc

import numpy as np
import torch
from plain_gtg import plain_ddpm, plain_step, plain_walk

from mbolab.bench import Real, Space, load_task
from mbolab.methods.blocks.diffusion import Diffusion
from mbolab.methods.blocks.training import Stepper
from mbolab.methods.blocks.trajectories import walk
from mbolab.methods.gtg.model import diffusion_phase
from mbolab.methods.gtg.settings import GtgFitSettings
from mbolab.methods.gtg.unet import TemporalUnet
from mbolab.tune import run_sweep

CHECKED = 20  # walks that are repeated by brute force


def seconds(action, repeats=1):
    def now():
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()

    start = now()
    for _ in range(repeats):
        action()
    return (now() - start) / repeats


def walk_inputs():
    for name, count, neighbors in (("tfbind8", 1000, 50), ("superconductor", 4000, 20)):
        task = load_task(name)
        problem, (low, high) = task.problem(), task.score_range
        yield name, problem.space, problem.x, (problem.y - low) / (high - low), count, neighbors
    x = np.random.default_rng(0).random((500_000, 20))
    y = -((x - 0.3) ** 2).sum(axis=1)
    yield "500,000 x 20", Space([Real(0, 1)] * 20), x, (y - y.min()) / np.ptp(y), 1000, 20


def time_walks(name, space, x, y, count, neighbors):
    rng = np.random.default_rng(0)
    starts, draws = rng.choice(np.flatnonzero(y >= np.percentile(y, 20)), count), rng.random((count, 63, 2))
    ours, plain = [], []
    fast = seconds(lambda: ours.extend(walk(space, x, y, starts, draws, neighbors, 0.05)))
    pairs = zip(starts[:CHECKED], draws, strict=False)
    slow = seconds(lambda: plain.extend(plain_walk(space, x, y, *pair, neighbors, 0.05) for pair in pairs))
    slow *= count / CHECKED
    tracemalloc.start()
    walk(space, x, y, starts, draws, neighbors, 0.05)
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    equal = sum(map(np.array_equal, ours, plain))
    print(f"trajectories, {name}: {fast:.2f} s, {peak:.2f} GB; plain {slow:.0f} s, {slow / fast:.0f}x")
    print(f"  {equal} of {CHECKED} are equal to brute force")


def trajectories(options):
    for inputs in walk_inputs():
        time_walks(*inputs)


def published_network(options):
    """TFBind8's at width 32, and Superconductor's at 128."""
    channels, width = 25 if options.width == 32 else 87, options.width
    diffusion = Diffusion(TemporalUnet(channels, (width, 4 * width, 8 * width)), 200).to(options.device)
    return diffusion, torch.rand(1000, channels, 64, device=options.device) * 2 - 1


def steppers(options):
    def phase(**values):
        settings = GtgFitSettings(learning_rate=1e-4, train_context=False, average=0.995, **values)
        return diffusion_phase("diffusion", *published_network(options), 10_000, settings)

    stepper, plain = Stepper(phase(batch_size=256, mixed_precision=True)), phase(batch_size=128)
    count = itertools.count()
    optimizer = torch.optim.Adam(plain.model.parameters(), 1e-4)
    return lambda: stepper.step(next(count)), lambda: plain_step(plain.loss, optimizer)


def step(options):
    actions, repeats = steppers(options), 1 if options.device == "cpu" else 20
    fast, slow = np.median([[seconds(action, repeats) for action in actions] for _ in range(8)][1:], axis=0)
    print(f"training step, batch 256: {fast * 1e3:.1f} ms; plain {slow * 1e3:.1f} ms, {slow / fast:.1f}x")


def sampling(options):
    diffusion, data = published_network(options)
    inputs = (data[:128], torch.arange(64, device=options.device) < 32, 0.8, 1.2)
    diffusion.sample(*inputs, 1, "ddim")
    slow = seconds(lambda: plain_ddpm(diffusion, *inputs))
    fast = seconds(lambda: diffusion.sample(*inputs, 20, "ddim"))
    print(f"sampling 128 trajectories: {fast:.2f} s in 20 steps; plain {slow:.1f} s in 200, {slow / fast:.0f}x")


def grid(options):
    def sweep(axes):
        method = {"name": "gtg", "grid": axes, "resources": {"gpu": int(options.device == "cuda")}}
        with tempfile.TemporaryDirectory() as out:
            return seconds(
                lambda: run_sweep({"tasks": "tfbind8", "methods": [method], "seeds": 1}, out, in_process=True)
            )

    many = sweep({"C": [0, 8, 16, 32, 48], "alpha": [0.6, 0.7, 0.8, 0.9, 1.0]})
    one = sweep({})
    print(f"5 x 5 grid over C and alpha: {many:.0f} s; one run {one:.0f} s, {many / one:.2f}x")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (trajectories, step, sampling, grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--width", type=int, default=32, choices=[32, 128])
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)
