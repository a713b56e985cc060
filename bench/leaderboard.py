"""From runs to a ranking."""

import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from mbolab.bench.identity import digest

Row = Mapping[str, Any]

COLUMNS = [
    *("variant", "method", "label", "settings", "mean_rank", "task", "rank", "seeds", "failed"),
    *("best_mean", "best_std", "median_mean", "median_std", "data_best", "budget", "preset", "task_version"),
    *("skipped", "pending", "marks", "diversity_mean", "novelty_mean"),
    *("best_norm_mean", "best_norm_std", "median_norm_mean", "median_norm_std", "data_best_norm"),
    *("best_by_seed", "median_by_seed", "task_options", "code_digest", "settings_digest", "task_digest", "data_digest"),
    "protocol",
]


def leaderboard(runs: Iterable[Row]) -> pd.DataFrame:
    """A row for each entry (label), variant and task, best entry first. `runs` are rows of the runs table.

    Entries are ranked by their mean best score. One that misses a seed ranks last in that cell, and one that
    skips a task has no rank there and no mean rank. Ties share the mean of their ranks.
    """
    groups: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    for run in runs:
        groups[run["variant"], run["task"], run["label"]].append(run)
    board = pd.DataFrame([_cell(group) for group in groups.values()], columns=COLUMNS)
    missing = board["failed"] + board["skipped"] + board["pending"]
    merit = board["best_mean"].astype(float).where(missing == 0, -math.inf)
    merit = merit.where(board["seeds"] + board["failed"] + board["pending"] > 0)
    board["rank"] = merit.groupby([board["variant"], board["task"]]).rank(ascending=False)
    ranks = board.groupby(["variant", "label"])["rank"]
    board["mean_rank"] = ranks.transform("mean").where(ranks.transform("count") == ranks.transform("size"))
    order = board.assign(variant=pd.factorize(board["variant"])[0], task=pd.factorize(board["task"])[0])
    return board.loc[order.sort_values(["variant", "mean_rank", "label", "task"]).index].reset_index(drop=True)


def _cell(runs: Sequence[Row]) -> dict[str, Any]:
    runs = sorted(runs, key=lambda run: run["seed"])
    counts = Counter(run["status"] for run in runs)
    scored = [run for run in runs if run["status"] == "ok"]
    cell = {name: runs[0][name] for name in COLUMNS if name in runs[0]}
    cell |= {"seeds": counts["ok"], **{status: counts[status] for status in ("failed", "skipped", "pending")}}
    cell["marks"] = " ".join(sorted({mark for run in runs for mark in run["marks"].split()}))
    for name in ("data_best", "data_best_norm"):
        cell[name] = _mean_and_std(runs, name)[0]
    for name in ("best", "median", "best_norm", "median_norm", "diversity", "novelty"):
        cell[f"{name}_mean"], cell[f"{name}_std"] = _mean_and_std(scored, name)
    for name in ("best", "median"):
        cell[f"{name}_by_seed"] = json.dumps({run["seed"]: run[name] for run in scored})
    for name in ("settings_digest", "data_digest"):
        # One value where the seeds agree, so that sweeps with different seeds can still be told to match.
        values = list(dict.fromkeys(run[name] for run in runs))
        cell[name] = values[0] if len(values) == 1 else digest(values)
    return cell


def _mean_and_std(runs: Sequence[Row], name: str) -> tuple[float, float]:
    """Summed exactly, so that equal scores tie whichever seeds they fell on. One seed has no deviation."""
    values = [run[name] for run in runs if run[name] is not None]
    if not values:
        return math.nan, math.nan
    mean = values[0] if len(set(values)) == 1 else statistics.fmean(values)
    spread = math.dist(values, [mean] * len(values))
    return mean, spread / math.sqrt(len(values) - 1) if len(values) > 1 else math.nan
