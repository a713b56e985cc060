"""Tasks whose offline data are a part, chosen by score, of a larger table."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from mbolab.bench import Array, Task


class SplitTask(Task):
    """The offline rows keep the table's order, duplicates included."""

    percentiles: ClassVar[tuple[float, float]]  #: rows with scores between these two, both included, are visible

    @abstractmethod
    def all_rows(self) -> tuple[Array, Array]:
        """The designs and scores of the whole table."""

    def is_visible(self, y: Array) -> NDArray[np.bool_]:
        low, high = (np.percentile(y, percentile) for percentile in self.percentiles)
        return (low <= y) & (y <= high)

    @cached_property
    def table(self) -> tuple[Array, Array]:
        return self.all_rows()

    def load(self) -> tuple[Array, Array]:
        x, y = self.table
        visible = self.is_visible(y)
        return x[visible], y[visible]

    def hidden_rows(self) -> tuple[Array, Array]:
        x, y = self.table
        hidden = ~self.is_visible(y)
        return x[hidden], y[hidden]

    @property
    def hidden_range(self) -> tuple[float, float]:
        return self.score_range or (float(self.table[1].min()), float(self.table[1].max()))
