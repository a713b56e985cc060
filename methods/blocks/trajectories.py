"""Synthetic trajectories through offline data. Each rule returns row numbers, of shape (count, horizon)."""

from typing import Literal

import numpy as np

from mbolab.bench import Array, Space
from mbolab.methods.blocks.labels import bin_mass
from mbolab.methods.blocks.neighbors import Index, NeighborLists

_VISITED_BYTES = 64_000_000  # walks advance together, as many as have room for a flag on each row


def neighbor_trajectories(
    space: Space,
    x: Array,
    y: Array,
    count: int,
    horizon: int,
    rng: np.random.Generator,
    *,
    neighbors: int,
    epsilon: float,
    start: Literal["low", "rest"] = "low",
    percentile: float = 20,
) -> Index:
    """GTG's local search (Yun et al. 2024, algorithm 1).

    A walk starts at or below a percentile of y (`low`, the paper's rule) or at or above it (`rest`, its code's).
    """
    threshold = np.percentile(y, percentile)
    starts = rng.choice(np.flatnonzero(y <= threshold if start == "low" else y >= threshold), count)
    return walk(space, x, y, starts, rng.random((count, horizon - 1, 2)), neighbors, epsilon)


def sort_sample_trajectories(y: Array, count: int, horizon: int, rng: np.random.Generator, bins: int = 64) -> Index:
    """BONET's rule (Krishnamoorthy et al. 2023): more rows from the better bins of y, sorted. y is scaled to [0, 1]."""
    bin_of = np.clip(y * bins, 0, bins - 1).astype(int)
    used, sizes = np.unique(bin_of, return_counts=True)
    temperature = max(float(np.percentile(y, 10)), 1 / bins)
    mass = bin_mass(sizes, used / bins, 0.03, temperature)
    quota = np.floor(horizon * mass / mass.sum()).astype(int)
    quota[-1] += horizon - quota.sum()
    rows = np.hstack([rng.choice(np.flatnonzero(bin_of == b), (count, n)) for b, n in zip(used, quota, strict=True)])
    return np.take_along_axis(rows, np.argsort(y[rows], axis=1, kind="stable"), axis=1)


def top_trajectories(y: Array, count: int, horizon: int, rng: np.random.Generator, percentile: float = 20) -> Index:
    """PGS's rule (Chemingui et al. 2024): rows from the top `percentile` per cent, in random order."""
    return rng.choice(np.flatnonzero(y >= np.percentile(y, 100 - percentile)), (count, horizon))


def quantile_trajectories(y: Array, count: int, horizon: int, rng: np.random.Generator) -> Index:
    """MATCH-OPT's rule (Hoang et al. 2024): a row from each of `horizon` equal shares of the data, in rising order."""
    edges = np.arange(horizon + 1) * len(y) // horizon
    return np.argsort(y, kind="stable")[
        rng.integers(edges[:-1], np.maximum(edges[1:], edges[:-1] + 1), (count, horizon))
    ]


def walk(space: Space, x: Array, y: Array, starts: Index, draws: Array, neighbors: int, epsilon: float) -> Index:
    """Walk from each start, with two uniform `draws` for each step.

    Rows scoring at least the walk's best less `epsilon` are eligible. They are ranked by distance, with visited rows
    last. The first draw picks one of the first `neighbors` ranks, and the second one of the rows that tie with it.
    With only one eligible row, the step goes to the best of the nearest `neighbors` rows of all, ties included.
    """
    order = np.argsort(-y, kind="stable")  # the eligible rows are now always the first so many
    place = np.argsort(order)
    eligible = np.searchsorted(-y[order], -(y[order] - epsilon), side="right")  # for a walk whose best is this row
    lists = NeighborLists(space, x[order])
    step = max(16, _VISITED_BYTES // len(y))
    parts = [
        _walk_together(lists, eligible, place[starts[first : first + step]], draws[first : first + step], neighbors)
        for first in range(0, len(starts), step)
    ]
    return order[np.vstack(parts)]


def _walk_together(lists: NeighborLists, eligible: Index, starts: Index, draws: Array, neighbors: int) -> Index:
    n, walks = len(eligible), np.arange(len(starts))
    path, best = [starts], starts
    visited = np.zeros((len(starts), n), dtype=bool)
    for pick_rank, pick_tie in draws.transpose(1, 2, 0):
        here = path[-1]
        visited[walks, here] = True
        stuck = eligible[best] == 1
        limit = np.where(stuck, n, eligible[best])
        choices = np.minimum(neighbors, limit)
        rank = np.where(stuck, choices - 1, (pick_rank * choices).astype(int))
        # A new list also covers what most of the other walks would need on coming to this row.
        cover = np.maximum(limit, np.minimum(eligible[here], int(np.percentile(limit, 90))))
        there, waiting = np.empty_like(here), walks
        lacking, wanted = walks[lists.cover[here] < limit], np.full(len(walks), 2 * neighbors + 24)
        while len(waiting):
            if len(lacking):
                lists.build(here[lacking], cover[lacking], wanted[lacking])
            chosen = _choose(lists, visited, waiting, here, limit, rank, pick_tie, stuck)
            there[waiting] = chosen
            lacking = waiting = waiting[chosen < 0]
            wanted = 2 * lists.wanted[here]
        path.append(there)
        best = np.minimum(best, there)
    return np.column_stack(path)


def _choose(
    lists: NeighborLists,
    visited: np.ndarray,
    walks: Index,
    here: Index,
    limit: Index,
    rank: Index,
    tie: Array,
    stuck: np.ndarray,
) -> Index:
    """Each walk's next row, or -1 where its list is too short to tell."""
    rows, groups, lengths = lists.gather(here[walks])
    owner = np.repeat(np.arange(len(walks)), lengths)
    seen = visited.ravel().take(np.repeat(walks * visited.shape[1], lengths) + rows)
    complete = lists.is_complete(here[walks])
    # Visited rows rank after all the others, so only a complete list can place them.
    dropped = seen & np.repeat(~complete, lengths) if complete.any() else seen
    kept = np.flatnonzero((rows < np.repeat(limit[walks].astype(np.int32), lengths)) & ~dropped)
    keys, rows = (owner.take(kept) << 33) + groups.take(kept), rows.take(kept)
    if complete.any():
        keys += seen.take(kept).astype(np.int64) << 32
        order = np.argsort(keys, kind="stable")
        keys, rows = keys[order], rows[order]
    bounds = np.searchsorted(keys, np.arange(len(walks) + 1) << 33)
    enough = np.flatnonzero(np.diff(bounds) > rank[walks])
    key = keys[bounds[enough] + rank[walks[enough]]]
    first, end = np.searchsorted(keys, key), np.searchsorted(keys, key, side="right")
    chosen = np.full(len(walks), -1)
    chosen[enough] = rows[first + (tie[walks[enough]] * (end - first)).astype(int)]
    if (greedy := stuck[walks[enough]]).any():
        spans = np.column_stack([bounds[enough], end])[greedy].ravel()
        chosen[enough[greedy]] = np.minimum.reduceat(np.append(rows, 0), spans)[::2]
    return chosen
