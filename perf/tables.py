"""Times the leaderboard, `compare`, `report` and the table reader, and simulates the error rates of the statistics.

python perf/tables.py [times | errors] [--keep FOLDER]
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mbolab.bench import stats
from mbolab.bench.reader import read_table
from mbolab.tune import compare, load_results, load_sweep, write_report
from mbolab.tune.jobs import Finished
from mbolab.tune.plan import plan_sweep
from mbolab.tune.results import write_plan
from mbolab.tune.store import Store

LEVELS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.8]
VARIANTS = ["full", *(f"{kind}-{level}" for level in LEVELS for kind in ("sparse", "noisy"))]
#: entries, tasks, variants and seeds
SHAPES = {
    "small": (5, 2, 1, 8),
    "30 methods": (30, 13, 1, 8),
    "many variants": (30, 13, 17, 8),
    "many entries": (481, 13, 1, 8),
    "many seeds": (30, 13, 1, 129),
}


def fill(folder: Path, entries: int, tasks: int, variants: int, seeds: int) -> None:
    """A result folder of drawn scores. No method runs."""
    plan = plan_sweep(load_sweep({"tasks": ["branin"], "methods": ["random"], "seeds": 1}))
    rng, rows, runs = np.random.default_rng(0), [], []
    skill = rng.normal(0, 0.03, (entries, tasks)) + rng.normal(0.05, 0.05, (entries, 1))
    skill[0] = 0
    places = itertools.product(VARIANTS[:variants], range(tasks), range(entries), range(seeds))
    for index, (variant, task, entry, seed) in enumerate(places):
        name, run_id = f"method-{entry}" if entry else "random", f"{index:016x}"
        scores = 10.0 ** (task % 3) * rng.normal(0.4 + skill[entry, task], 0.1, 128)
        place = {"variant": variant, "task": f"task-{task}", "method": name, "label": name, "seed": seed}
        scale = {"score_range": (0, 10.0 ** (task % 3)), "data_best": 0.45 * 10.0 ** (task % 3)}
        rows.append(plan.rows[0] | place | scale | {"run_id": run_id, "entry": entry})
        summary = {"best": scores.max(), "median": float(np.median(scores)), "distinct": 128}
        runs.append(Finished(seconds=0.01 * 1.3 ** (entry % 30), run_id=run_id, scores=scores, summary=summary))
    (folder / "store").mkdir(parents=True)
    with closing(Store(folder / "store", write=True)) as store:
        store.add_runs(zip(rows, runs, strict=True))
    plan.rows = rows
    write_plan(folder, folder / "store", plan).write_tables()


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return round(time.perf_counter() - start, 2)


def command(*arguments: object) -> None:
    subprocess.run([Path(sys.executable).with_name("mbolab"), *map(str, arguments)], check=True, capture_output=True)


def times(root: Path) -> None:
    for name, shape in SHAPES.items():
        folder = root / name.replace(" ", "-")
        if not folder.exists():
            fill(folder, *shape)
        board = folder / "leaderboard.csv"
        found = {
            "runs": int(np.prod(shape)),
            "leaderboard": seconds(lambda folder: load_results(folder).leaderboard, folder),
            "mbolab status": seconds(command, "status", folder),
            "compare": seconds(compare, board, board),
            "mbolab compare": seconds(command, "compare", board, board),
            "write_report": seconds(write_report, folder),
            "mbolab report": seconds(command, "report", folder),
        }
        print(name, json.dumps(found), flush=True)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(100_000, 10)).round(4)).add_prefix("x")
    for name, options in {"points.csv": {}, "commas.csv": {"sep": ";", "decimal": ","}}.items():
        table.to_csv(root / name, index=False, **options)
        print(name, "100,000 x 10:", seconds(read_numbers, root / name), flush=True)


def read_numbers(path: Path) -> list[np.ndarray]:
    table = read_table(path)
    return [table.numbers(column) for column in table.cells]


def errors(trials: int = 20_000) -> None:
    """The share of comparisons in which some cell is called better or worse, with no true difference."""
    rng = np.random.default_rng(0)
    laws: dict[str, Callable[[tuple[int, int]], np.ndarray]] = {
        "normal": lambda size: rng.normal(size=size),
        "best of 128": lambda size: np.log(rng.random(size)),  # regret near an optimum in two dimensions
        "three scores": lambda size: rng.choice([0.9, 0.95, 1.0], size),
    }

    def rejected(law: str, cells: int, first: range, second: range, shift: float = 0) -> np.ndarray:
        sides = np.full((2, trials * cells, max(first.stop, second.stop)), np.nan)
        for side, seeds in zip(sides, (first, second), strict=True):
            side[:, seeds] = laws[law]((len(side), len(seeds)))
        test = stats.difference(stats.Samples.of(sides[0]), stats.Samples.of(sides[1] + shift))
        return np.array([stats.holm(p).min() < stats.ALPHA for p in test.p.reshape(trials, cells)])

    seeds = {
        "8 shared": (range(8), range(8)),
        "3 shared": (range(3), range(3)),
        "8 and 8 others": (range(8), range(8, 16)),
        "8 and 3 others": (range(8), range(8, 11)),
        "8 and 16 others": (range(8), range(8, 24)),
    }
    for law, (name, pair) in itertools.product(laws, seeds.items()):
        alarms = ", ".join(f"{rejected(law, cells, *pair).mean():.1%} of {cells} cells" for cells in (1, 30))
        found = f"; finds 2 deviations in {rejected(law, 1, *pair, 2).mean():.1%}" if law != "three scores" else ""
        print(f"{law}, {name}: false alarms {alarms}{found}", flush=True)
    skill, covered = rng.normal(0, 0.7, (5, 10, 1)), []
    draws = skill + rng.normal(size=(5, 10, 20_000)) / np.sqrt(8)
    truth = (1 + (-draws).argsort(axis=1).argsort(axis=1)).mean(axis=(0, 2))
    for _ in range(300):
        ranks = np.mean([stats.resampled_ranks(task, rng) for task in skill + rng.normal(size=(5, 10, 8))], axis=0)
        low, high = np.quantile(ranks, [0.025, 0.975], axis=0, method="inverted_cdf")
        covered.append((low <= truth) & (truth <= high))
    print(f"10 entries, 5 tasks, 8 seeds: the interval holds the expected mean rank in {np.mean(covered):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", default="times", choices=["times", "errors"])
    parser.add_argument("--keep", type=Path, help="Keep the result folders here, and use them again.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        errors() if arguments.what == "errors" else times(arguments.keep or Path(scratch))
