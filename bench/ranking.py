"""Ranks, their intervals, and tests between the entries of a leaderboard."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mbolab.bench import stats
from mbolab.bench.errors import match
from mbolab.bench.identity import stream
from mbolab.bench.space import Array

CHANCE = "random"
METRICS = ("best", "median")
TIES = ("average", "min")

#: Entries share a mean rank only within a table, and a rank only within one of its contests.
TABLE = ["variant", "budget"]
CONTEST = [*TABLE, "task", "task_version"]
#: The columns that count a cell's seeds with no score.
GAPS = ["failed", "pending", "skipped", "missing"]

_PAIR_COLUMNS = ["label", "marks", "other", "other_marks", "difference", "improvement", "p", "p_holm", "verdict"]


def group_numbers(cells: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Groups numbered in order of appearance. An unknown budget or version is a value like any other."""
    return cells.groupby(keys, sort=False, dropna=False).ngroup()


def is_complete(cells: pd.DataFrame) -> pd.Series:
    return cells[GAPS].sum(axis=1) == 0


def rank_cells(cells: pd.DataFrame, means: pd.Series, ties: str = "average") -> pd.DataFrame:
    """`rank` in its contest and `mean_rank` in its table, for each cell.

    A cell that lacks a seed is last. One that was skipped has no rank, and an entry with no rank in some contest of
    its table has no mean rank. Ties share the mean of their ranks, or with `min` the best of them.
    """
    method: Any = match("tie rule", ties, TIES)
    entered = means.notna() | (cells["failed"] + cells["pending"] > 0)
    merit = means.astype(float).where(is_complete(cells), -np.inf).where(entered)
    contest, table = group_numbers(cells, CONTEST), group_numbers(cells, TABLE)
    rank = merit.groupby(contest).rank(ascending=False, method=method)
    own, held = rank.groupby([table, cells["label"]]), contest.groupby(table).transform("nunique")
    return pd.DataFrame({"rank": rank, "mean_rank": own.transform("mean").where(own.transform("count") == held)})


def contests(board: pd.DataFrame, by: str) -> Iterator[tuple[np.ndarray, Array]]:
    """For each contest, the positions of its cells and their scores by seed."""
    scores = [json.loads(text) for text in board[f"{by}_by_seed"].tolist()]
    for rows in board.groupby(group_numbers(board, CONTEST).to_numpy()).indices.values():
        cells = [scores[row] for row in rows]
        seeds = dict.fromkeys(sorted({seed for cell in cells for seed in cell}, key=int), np.nan)
        yield np.asarray(rows), stats.seed_matrix([seeds, *cells])[1:]


def rank_intervals(board: pd.DataFrame, by: str, ties: str) -> Array:
    """The 95% bootstrap interval (cells, 2) of each cell's `mean_rank`. Seeds are resampled; the tasks are fixed."""
    entry = group_numbers(board, [*TABLE, "label"]).to_numpy()
    complete, ranked = is_complete(board).to_numpy(), board["rank"].notna().to_numpy()
    tasks, planned = board["task"].tolist(), board[["seeds", *GAPS]].sum(axis=1).to_numpy()
    if not (planned > 1).any():
        return np.full((len(board), 2), np.nan)
    totals = np.zeros((entry.max() + 1, stats.DRAWS), dtype=np.float32)
    for rows, values in contests(board, by):
        rows, values = rows[ranked[rows]], values[ranked[rows]]
        if not complete[rows].any():
            totals[entry[rows]] += board["rank"].to_numpy()[rows, None]
        elif values.shape[1] < 2:
            totals[entry[rows]] = np.nan
        else:
            totals[entry[rows]] += stats.resampled_ranks(values, stream(tasks[rows[0]], 0, "bootstrap"), ties).T
    bounds = np.quantile(totals, [stats.ALPHA / 2, 1 - stats.ALPHA / 2], axis=1, method="inverted_cdf").T.astype(float)
    known = board["mean_rank"].notna().to_numpy() & (planned > 1)
    return np.where(known[:, None], (bounds / np.bincount(entry)[:, None])[entry], np.nan)


def against_chance(board: pd.DataFrame, by: str) -> tuple[np.ndarray, Array]:
    """Each cell's verdict against `random`, and its p-value, Holm-corrected over the entries of its contest."""
    complete, is_chance = is_complete(board).to_numpy(), (board["method"] == CHANCE).to_numpy()
    estimate, p = np.full((2, len(board)), np.nan)
    for rows, values in contests(board, by):
        controls, others = complete[rows] & is_chance[rows], complete[rows] & ~is_chance[rows]
        if controls.any():
            samples = stats.Samples.of(values)
            test = stats.difference(samples[np.flatnonzero(controls)[:1]], samples[others])
            estimate[rows[others]], p[rows[others]] = test.estimate, stats.holm(test.p)
    return np.where(is_chance, "", stats.verdicts(estimate, p)), p


def pairwise(board: pd.DataFrame, by: str = "best") -> pd.DataFrame:
    """Every ordered pair of entries on each task and variant, with p Holm-corrected over that task's pairs.

    `improvement` is the chance that a run of `label` beats a run of `other`. A cell that lacks a seed is not tested,
    and loses to every complete one.
    """
    by, parts = match("score", by, METRICS), []
    board = board[board["rank"].notna()]
    labels, marks, complete = board["label"].to_numpy(), board["marks"].to_numpy(), is_complete(board).to_numpy()
    for rows, values in contests(board, by):
        whole = complete[rows]
        chances = (1 + whole[:, None].astype(float) - whole) / 2
        for other in np.flatnonzero(whole):
            chances[whole, other] = stats.improvement(values[whole], values[other])
        samples = stats.Samples.of(np.where(whole[:, None], values, np.nan))
        i, j = np.triu_indices(len(rows), 1)
        test = stats.difference(samples[j], samples[i])
        i, j, gap = np.r_[i, j], np.r_[j, i], np.r_[test.estimate, -test.estimate]
        p, corrected = np.tile(test.p, 2), np.tile(stats.holm(test.p), 2)
        names = [column[rows[side]] for side in (i, j) for column in (labels, marks)]
        columns = [*names, gap, chances[i, j], p, corrected, stats.verdicts(gap, corrected)]
        place = {name: board[name].iloc[rows[0]] for name in CONTEST}
        parts.append(pd.DataFrame(place | dict(zip(_PAIR_COLUMNS, columns, strict=True))).iloc[np.lexsort((j, i))])
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=[*CONTEST, *_PAIR_COLUMNS])


def improvement(pairs: pd.DataFrame) -> pd.DataFrame:
    """From `pairwise`: the probability of improvement averaged over the tasks that both entries ran.

    `wins` and `losses` count the tasks on which the corrected test tells them apart.
    """
    scored = pairs.assign(wins=pairs["verdict"] == stats.BETTER, losses=pairs["verdict"] == stats.WORSE)
    groups = scored.groupby([*TABLE, "label", "other"], sort=False)
    return groups.agg(
        marks=("marks", "max"),
        other_marks=("other_marks", "max"),
        improvement=("improvement", "mean"),
        tasks=("task", "size"),
        wins=("wins", "sum"),
        losses=("losses", "sum"),
    ).reset_index()
