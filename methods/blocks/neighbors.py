"""Exact neighbour lists, built only for the rows that are asked about and only as long as they need to be."""

import numpy as np
from numpy.typing import NDArray

from mbolab.bench import Array, Space

Index = NDArray[np.intp]

_BLOCK = 500_000  # distances held at once
_MIN_ROWS = 32
_SAMPLED = 12  # how many of a list's rows are expected in the sample that sets its radius


class NeighborLists:
    """For a row, every row within some radius of it among the first `cover` rows, by distance and then by index.

    A list never ends inside a group of equally distant rows, so it holds all that breaking ties at random needs.
    """

    def __init__(self, space: Space, x: Array) -> None:
        self.space, self.x = space, x
        self.hamming = space.kind == "categorical"
        points = space.embed(x)
        # Whole numbers stay exact in single precision. Others lose least when measured from the middle.
        points = np.sign(points) if self.hamming else points - points.mean(axis=0)
        self.norms = np.einsum("ij,ij->i", points, points)
        self.unit = 1.0 if self.hamming else float(self.norms.max()) or 1.0
        # With two more columns, one matrix product gives squared distances.
        self.points = np.empty((len(x), points.shape[1] + 2), dtype=np.float32)
        self.points[:, :-2], self.points[:, -2], self.points[:, -1] = points / self.unit**0.5, self.norms / self.unit, 1
        self._columns = np.ascontiguousarray(self.points.T)
        self._scratch = np.empty(max(_BLOCK, _MIN_ROWS * len(x)), dtype=np.float32)
        self.cover, self.wanted = np.zeros(len(x), dtype=np.intp), np.zeros(len(x), dtype=np.intp)
        self.start, self.length = np.zeros(len(x), dtype=np.intp), np.zeros(len(x), dtype=np.intp)
        self._rows, self._groups, self._used = np.empty(0, dtype=np.int32), np.empty(0, dtype=np.int32), 0

    def is_complete(self, rows: Index) -> NDArray[np.bool_]:
        return self.length[rows] == self.cover[rows]

    def gather(self, rows: Index) -> tuple[NDArray[np.int32], NDArray[np.int32], Index]:
        """The lists of `rows` end to end: each neighbour, a number that rises with its distance, and their lengths."""
        lengths = self.length[rows]
        where = np.repeat(self.start[rows] - lengths.cumsum() + lengths, lengths)
        where += np.arange(len(where))
        return self._rows.take(where), self._groups.take(where), lengths

    def build(self, rows: Index, covers: Index, wanted: Index) -> None:
        """Make new lists of about `wanted` neighbours, among at least the first `covers` rows. Rows may repeat."""
        order = np.lexsort((covers, rows))
        last = order[np.r_[rows[order][1:] != rows[order][:-1], True]]  # each row once, with its widest cover
        np.maximum.at(self.wanted, rows, wanted)
        rows, covers = rows[last], covers[last]
        for size in np.unique(self.wanted[rows]):
            alike = np.flatnonzero(self.wanted[rows] == size)
            alike = alike[np.argsort(-covers[alike], kind="stable")]
            while len(alike):
                cover = int(covers[alike[0]])
                count = min(max(_MIN_ROWS, _BLOCK // cover), int((covers[alike] >= 0.8 * cover).sum()))
                self._build_block(rows[alike[:count]], cover, int(size))
                alike = alike[count:]

    def _build_block(self, rows: Index, cover: int, wanted: int) -> None:
        own = self.points[rows]
        squared = self._scratch[: len(rows) * cover].reshape(-1, cover)
        np.matmul(np.column_stack([-2 * own[:, :-2], own[:, -1], own[:, -2]]), self._columns[:, :cover], out=squared)
        if cover <= 2 * wanted:
            radius = np.full(len(rows), np.inf)
        else:
            stride = max(1, wanted // _SAMPLED)
            radius = (
                np.partition(squared[:, ::stride], wanted // stride, axis=1)[:, wanted // stride].clip(0).astype(float)
            )
        reach = radius
        if not self.hamming:  # widen by the most that rounding can hide, and measure what is found exactly
            size = (2 * np.sqrt(self.norms[rows] / self.unit) + np.sqrt(radius)) ** 2
            reach = radius + self.points.shape[1] * 2e-7 * size + 1e-30
        found = np.flatnonzero(squared <= reach.astype(np.float32)[:, None])
        owner, neighbor = np.divmod(found, cover)
        if self.hamming:
            groups = squared.ravel()[found].astype(np.int64)
            keys = np.sort((owner * (2 * self.space.dim + 1) + groups << 32) + neighbor)
            neighbor, groups = keys & 0xFFFFFFFF, (keys >> 32) % (2 * self.space.dim + 1)
        else:
            exact = self._distances(rows[owner], neighbor)
            inside = np.flatnonzero(exact <= np.sqrt(radius * self.unit)[owner])
            inside = inside[np.lexsort((exact[inside], owner[inside]))]
            owner, neighbor, exact = owner[inside], neighbor[inside], exact[inside]
            groups = np.cumsum(np.diff(exact, prepend=0) != 0)
        self._store(rows, cover, np.bincount(owner, minlength=len(rows)), neighbor, groups)

    def _distances(self, first: Index, second: Index) -> Array:
        step = max(1, 14_000 // self.space.dim)  # small enough for the processor's cache
        parts = [
            self.space.distance(*(self.x.take(rows[start : start + step], axis=0) for rows in (first, second)))
            for start in range(0, len(first), step)
        ]
        return np.concatenate(parts) if parts else np.empty(0)

    def _store(self, rows: Index, cover: int, lengths: Index, neighbors: Index, groups: Index) -> None:
        end = self._used + len(neighbors)
        if end > len(self._rows):
            self._rows, self._groups = (_grown(old[: self._used], 2 * end) for old in (self._rows, self._groups))
        self._rows[self._used : end], self._groups[self._used : end] = neighbors, groups
        self.cover[rows], self.length[rows], self.start[rows] = cover, lengths, self._used + lengths.cumsum() - lengths
        self._used = end


def _grown(values: NDArray[np.int32], size: int) -> NDArray[np.int32]:
    larger = np.empty(size, dtype=np.int32)
    larger[: len(values)] = values
    return larger
