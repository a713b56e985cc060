"""Design spaces: any mix of real, integer and categorical variables."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Real:
    """A real variable. Leave a limit out where the task has none."""

    low: float = -math.inf
    high: float = math.inf
    name: str = ""


@dataclass(frozen=True)
class Integer:
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int
    name: str = ""


@dataclass(frozen=True)
class Categorical:
    """One of `choices` (labels, or just how many there are). A design holds the choice's index."""

    choices: int | str | tuple[str, ...]
    name: str = ""

    @property
    def low(self) -> int:
        return 0

    @property
    def high(self) -> int:
        return (self.choices if isinstance(self.choices, int) else len(self.choices)) - 1


class Space:
    """The variables of a design, in order.

    `low` and `high` are the box that `sample` and `clip` use. They equal the hard limits, except that a missing
    limit is replaced by the extreme of `rows`, the designs that a method may see.
    """

    def __init__(self, variables: Iterable[Real | Integer | Categorical], rows: Array | None = None) -> None:
        self.variables = tuple(variables)
        self.dim = len(self.variables)
        self.is_categorical = np.array([isinstance(v, Categorical) for v in self.variables], dtype=bool)
        self.is_discrete = np.array([not isinstance(v, Real) for v in self.variables], dtype=bool)
        self.hard_low = np.array([v.low for v in self.variables], dtype=float)
        self.hard_high = np.array([v.high for v in self.variables], dtype=float)
        if not self.dim or not np.all(self.hard_low <= self.hard_high):
            raise ValueError("A space needs at least one variable, each with low <= high and at least one choice.")
        self.low, self.high = self.hard_low.copy(), self.hard_high.copy()
        if rows is not None and len(rows) and not self.has_box:
            self.low = np.where(np.isinf(self.low), rows.min(axis=0), self.low)
            self.high = np.where(np.isinf(self.high), rows.max(axis=0), self.high)

    @property
    def has_box(self) -> bool:
        return bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())

    @property
    def kind(self) -> str:
        """`continuous`, `categorical` or `mixed`; any integer variable makes a space mixed."""
        return "categorical" if self.is_categorical.all() else "mixed" if self.is_discrete.any() else "continuous"

    @property
    def size(self) -> float:
        """How many designs there are; infinite with any real variable."""
        return math.prod((self.high - self.low + 1).tolist()) if self.is_discrete.all() else math.inf

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        """`n` designs, uniform over the box."""
        if not self.has_box:
            raise ValueError("This space has no limits to sample between. Use a problem's space, which has a box.")
        x = self.low + rng.random((n, self.dim)) * (self.high - self.low + self.is_discrete)
        return self.clip(np.where(self.is_discrete, np.floor(x), x))

    def clip(self, x: ArrayLike) -> Array:
        """The nearest designs inside the box, with integers and categories rounded."""
        return np.clip(self._round(x), self.low, self.high)

    def legalize(self, x: ArrayLike) -> Array:
        """Like `clip`, but only to the hard limits: a variable that has none may leave the box."""
        return np.clip(self._round(x), self.hard_low, self.hard_high)

    def _round(self, x: ArrayLike) -> Array:
        values = np.asarray(x, dtype=float)
        return np.where(self.is_discrete, np.rint(values), values) + 0.0  # adding zero turns -0.0 into 0.0

    def check(self, x: ArrayLike) -> Array:
        """`x` as an (n, dim) array of legal designs, or a ValueError that names the first fault."""
        designs = np.asarray(x, dtype=float) + 0.0
        if designs.ndim != 2 or designs.shape[1] != self.dim:
            raise ValueError(f"Designs must have shape (n, {self.dim}), not {designs.shape}.")
        faults = {
            "is not finite": ~np.isfinite(designs),
            "is outside [{low:.17g}, {high:.17g}]": (designs < self.hard_low) | (designs > self.hard_high),
            "is not a whole number": self.is_discrete & (designs != np.rint(designs)),
        }
        for text, where in faults.items():
            if where.any():
                row, column = np.argwhere(where)[0]
                fault = text.format(low=self.hard_low[column], high=self.hard_high[column])
                raise ValueError(f"Design {row}, variable {column}: {designs[row, column]} {fault}.")
        return designs

    def distance(self, a: Array, b: Array) -> Array:
        """Distances between matching rows (broadcast): Hamming if categorical, else Euclidean on raw values.

        In a mixed space, each differing category adds 1 to the squared distance.
        """
        gaps = np.subtract(a, b, dtype=float)
        np.square(gaps, out=gaps)
        squared = (np.where(self.is_categorical, gaps > 0, gaps) if self.is_categorical.any() else gaps).sum(axis=-1)
        return squared if self.is_categorical.all() else np.sqrt(squared)

    def embed(self, x: Array) -> Array:
        """Points whose Euclidean distances order pairs of designs as `distance` does."""
        columns = np.flatnonzero(self.is_categorical)
        sizes = self.high[columns].astype(int) + 1
        numbers = self.dim - len(columns)
        points = np.zeros((len(x), numbers + sizes.sum()))
        points[:, :numbers] = x[:, ~self.is_categorical]
        np.put_along_axis(points, x[:, columns].astype(int) + numbers + sizes.cumsum() - sizes, 0.5**0.5, axis=1)
        return points

    def __repr__(self) -> str:
        kinds = [type(v).__name__.lower() for v in self.variables]
        return ", ".join(f"{kinds.count(kind)} {kind}" for kind in dict.fromkeys(kinds))


def as_keys(x: Array) -> np.ndarray:
    """Each design as one value, for NumPy's set operations."""
    rows = np.ascontiguousarray(x + 0.0)
    return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()


def first_occurrences(x: Array) -> NDArray[np.intp]:
    """The index at which each distinct design first occurs, in order."""
    return np.sort(np.unique(as_keys(x), return_index=True)[1])
