"""From runs to a leaderboard."""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import pandas as pd

from mbolab.bench import ranking, stats
from mbolab.bench.errors import match
from mbolab.bench.identity import digest

Row = Mapping[str, Any]

COLUMNS = [
    *("variant", "method", "label", "settings", "mean_rank", "task", "rank", "seeds", "failed"),
    *("best_mean", "best_std", "median_mean", "median_std", "data_best", "budget", "preset", "task_version"),
    *("skipped", "pending", "missing", "marks", "ranked_by", "mean_rank_low", "mean_rank_high"),
    *("best_low", "best_high", "best_vs_random", "best_p_random"),
    *("median_low", "median_high", "median_vs_random", "median_p_random", "diversity_mean", "novelty_mean"),
    *("best_norm_mean", "best_norm_std", "median_norm_mean", "median_norm_std", "data_best_norm"),
    *("range_low", "range_high", "best_by_seed", "median_by_seed"),
    *("task_options", "code_digest", "settings_digest", "task_digest", "data_digest", "protocol"),
]
_COPIED = [*ranking.CONTEST, "method", "label", "settings", "preset"]
_COPIED += ["task_options", "code_digest", "task_digest", "protocol"]
_AVERAGED = ("best", "median", "best_norm", "median_norm", "diversity", "novelty")


def leaderboard(runs: Iterable[Row], by: str = "best", ties: str = "average") -> pd.DataFrame:
    """A row for each entry (label), variant and task, best entry first. `runs` are rows of the runs table.

    Entries are ranked by the mean over seeds of their `best` or `median` score. One that misses a seed ranks last in
    that cell, and one that skips a task has no rank there and no mean rank. Ties share the mean of their ranks.
    Different budgets and task versions are ranked apart.
    """
    groups: dict[tuple[Any, ...], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    contest = itemgetter(*ranking.CONTEST)
    for run in runs:
        groups[contest(run)][run["label"]].append(run)
    cells: list[dict[str, Any]] = []
    for entries in groups.values():
        seeds = len({run["seed"] for group in entries.values() for run in group})
        cells.extend(_cell(group, seeds) for group in entries.values())
    board = pd.DataFrame(cells, columns=COLUMNS)
    for name in ranking.METRICS:
        half = stats.half_width(board[f"{name}_std"], board["seeds"])
        board[f"{name}_low"], board[f"{name}_high"] = board[f"{name}_mean"] - half, board[f"{name}_mean"] + half
        board[f"{name}_vs_random"], board[f"{name}_p_random"] = ranking.against_chance(board, name)
    return rerank(board, by, ties)


def rerank(board: pd.DataFrame, by: str = "best", ties: str = "average") -> pd.DataFrame:
    """The same cells, ranked and ordered by the `best` or the `median` score."""
    by, ties = match("score", by, ranking.METRICS), match("tie rule", ties, ranking.TIES)
    board = board.assign(ranked_by=by)
    board[["rank", "mean_rank"]] = ranking.rank_cells(board, board[f"{by}_mean"], ties)
    board[["mean_rank_low", "mean_rank_high"]] = ranking.rank_intervals(board, by, ties)
    order = board.assign(variant=ranking.group_numbers(board, ranking.TABLE), task=pd.factorize(board["task"])[0])
    return board.loc[order.sort_values(["variant", "mean_rank", "label", "task"]).index].reset_index(drop=True)


def with_headings(cells: pd.DataFrame) -> pd.DataFrame:
    """Where budgets or task versions are mixed, add them to the names of variants and tasks, to keep them apart."""
    if cells["budget"].nunique() > 1:
        cells = cells.assign(variant=cells["variant"] + cells["budget"].map(", budget {:g}".format))
    mixed = cells.groupby("task")["task_version"].transform("nunique") > 1
    return cells.assign(task=cells["task"].mask(mixed, cells["task"] + " v" + cells["task_version"].astype(str)))


def _cell(runs: Sequence[Row], seeds: int) -> dict[str, Any]:
    """`seeds` is how many seeds any entry has on this task."""
    runs = sorted({run["seed"]: run for run in runs}.values(), key=itemgetter("seed"))
    statuses = [run["status"] for run in runs]
    scored = [run for run in runs if run["status"] == "ok"]
    cell = {name: runs[0].get(name) for name in _COPIED}
    cell |= {status: statuses.count(status) for status in ("failed", "skipped", "pending")}
    cell |= {"seeds": len(scored), "missing": seeds - len(runs)}
    cell["marks"] = " ".join(sorted({mark for run in runs for mark in run["marks"].split()}))
    cell["range_low"], cell["range_high"] = runs[0].get("score_range") or (math.nan, math.nan)
    for name in ("data_best", "data_best_norm"):
        cell[name] = _mean_and_std(runs, name)[0]
    for name in _AVERAGED:
        cell[f"{name}_mean"], cell[f"{name}_std"] = _mean_and_std(scored, name)
    for name in ranking.METRICS:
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
