"""Designs as vectors of real numbers, and back."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mbolab.bench import Array, Space

MIX = 0.6  # Design-Bench's share of one-hot in a category's probabilities; the rest is uniform


class Codec:
    """Numbers come first, then C - 1 logits for each variable of C categories, as in Design-Bench.

    Features are scaled over `rows`: to mean 0 and deviation 1 (`standard`), or to [-1, 1] (`range`). A number that is
    constant over `rows` is decoded as that constant, since nothing is known about changing it.

    The other encodings scale only the numbers: `raw-logits`, and `one-hot`, which has C features for C categories.
    """

    def __init__(
        self,
        space: Space,
        rows: Array,
        scaling: Literal["standard", "range"] = "standard",
        encoding: Literal["logits", "raw-logits", "one-hot"] = "logits",
    ) -> None:
        self.space, self.one_hot = space, encoding == "one-hot"
        self.numbers = np.flatnonzero(~space.is_categorical)
        self.categories = {int(j): int(space.high[j]) + 1 for j in np.flatnonzero(space.is_categorical)}
        self.widths = [size - (not self.one_hot) for size in self.categories.values()]  #: features of each category
        #: The variable that each feature belongs to.
        self.owners = np.r_[self.numbers, np.repeat(list(self.categories), self.widths)].astype(int)
        self.is_category = space.is_categorical[self.owners]
        raw = self._features(rows)
        low, high = raw.min(axis=0), raw.max(axis=0)
        self.centre, spread = (
            (raw.mean(axis=0), raw.std(axis=0)) if scaling == "standard" else ((low + high) / 2, (high - low) / 2)
        )
        self.frozen = (low == high) & ~self.is_category
        self.centre = np.where(low == high, low, self.centre)
        self.scale = np.where(low == high, 1.0, spread)
        if encoding != "logits":
            self.centre[self.is_category], self.scale[self.is_category] = 0, 1
        self.dim = len(self.centre)

    def _features(self, x: ArrayLike) -> Array:
        designs = np.asarray(x, dtype=float)
        parts = [designs[:, self.numbers]]
        for column, size in self.categories.items():
            chosen = 1.0 * (designs[:, column, None] == np.arange(size))
            parts.append(chosen if self.one_hot else _peak(size) * (chosen[:, 1:] - chosen[:, :1]))
        return np.hstack(parts)

    def encode(self, x: ArrayLike) -> NDArray[np.float32]:
        return ((self._features(x) - self.centre) / self.scale).astype(np.float32)

    def decode(self, features: ArrayLike) -> Array:
        """The nearest legal designs. Each category is the one with the highest logit."""
        raw = np.where(self.frozen, 0, np.asarray(features, dtype=float)) * self.scale + self.centre
        if not np.isfinite(raw).all():
            raise FloatingPointError("the model produced values that are not finite")  # argmax would hide them
        x = np.empty((len(raw), self.space.dim))
        x[:, self.numbers] = raw[:, : (start := len(self.numbers))]
        for (column, size), width in zip(self.categories.items(), self.widths, strict=True):
            x[:, column] = np.pad(raw[:, start : start + width], ((0, 0), (size - width, 0))).argmax(axis=1)
            start += width
        return self.space.legalize(x)

    def limits(self) -> tuple[Array, Array]:
        """The task's hard limits, as features.

        Logits have none in a categorical space, as in Design-Baselines. In a mixed space they keep to the values that
        categories have, or a search would chase them without end and neglect the numbers.
        """
        free = self.space.kind == "categorical"
        peaks = np.repeat([np.inf if free else _peak(size) for size in self.categories.values()], self.widths)
        least, most = (np.zeros(len(peaks)), np.ones(len(peaks))) if self.one_hot else (-peaks, peaks)
        raw = np.r_[self.space.hard_low[self.numbers], least], np.r_[self.space.hard_high[self.numbers], most]
        low, high = (np.where(self.frozen, 0, (limit - self.centre) / self.scale) for limit in raw)
        return low, high


def _peak(size: int) -> float:
    """A logit, log p(c) - log p(0), is 0 or plus or minus this: ln 7 for four categories."""
    return math.log1p(MIX * size / (1 - MIX))
