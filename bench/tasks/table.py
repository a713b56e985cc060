"""A task made of a user's table, from a sweep file alone."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from mbolab.bench import Array, Categorical, InputError, Integer, Real, Settings, Space, Task
from mbolab.bench.dataset import Dataset, read_dataset
from mbolab.bench.holdout import fit_rater, visible_rows
from mbolab.bench.identity import digest
from mbolab.bench.problem import Problem
from mbolab.bench.reader import read_table


class TableTask(Task):
    """The rows of a table, with the best of them hidden."""

    name = "table"

    class Options(Settings):
        title: str
        """The task's name."""
        table: Path
        """A CSV, TSV, xlsx or Parquet file."""
        sheet: str | None = None
        """Which sheet of a workbook."""
        target: str
        """The column of scores."""
        visible: float = Field(0.5, gt=0, lt=1)
        """The share of designs, from the worst up, that methods see."""
        minimize: bool = False
        """Lower is better, so scores are the column's values negated."""
        ignore: list[str] = []
        """Columns that are no part of a design."""
        kinds: dict[str, str] = {}
        """real, integer, categorical or sequence, for a column that is read as something else."""
        oracle: Literal["lookup", "fitted"] = "lookup"
        """lookup needs every design to be measured. fitted scores by boosted trees of all the rows."""

        @field_validator("ignore", mode="before")
        @classmethod
        def _one_or_many(cls, value: Any) -> Any:
            return [value] if isinstance(value, str) else value

    def __init__(self, options: dict[str, Any] | None = None, folder: Path = Path()) -> None:
        self.name = (options or {}).get("title", self.name)  # type: ignore[misc]
        super().__init__(options, folder)
        self.is_fitted = self.options.oracle == "fitted"
        self.version = "1-fitted" if self.is_fitted else "1"
        self.description = f"A row of a table. The score is its {self.options.target}."

    @property
    def label(self) -> str:
        return f"{self.name} (fitted oracle)" if self.is_fitted else self.name

    @cached_property
    def family(self) -> str:
        return digest(self.options.table, self.options.sheet)

    @cached_property
    def _whole_table(self) -> tuple[Space, Array, Array]:
        o = self.options
        found = read_dataset(
            read_table(f"{o.table}#{o.sheet}" if o.sheet else o.table), o.target, o.minimize, o.ignore, o.kinds
        )
        return (found.space, found.x, found.y) if self.is_fitted else (*self._on_levels(found), found.y)

    def _on_levels(self, found: Dataset) -> tuple[Space, Array]:
        """A look-up knows only the values that were measured, so any but a run of whole numbers become categories."""
        variables, x = list(found.space.variables), found.x.copy()
        for index, variable in enumerate(variables):
            levels, codes = np.unique(x[:, index], return_inverse=True)
            if isinstance(variable, Real) or (
                isinstance(variable, Integer) and len(levels) <= variable.high - variable.low
            ):
                variables[index], x[:, index] = Categorical(tuple(f"{v:.10g}" for v in levels), variable.name), codes
        if len(x) < (size := math.prod(int(v.high - v.low) + 1 for v in variables)):
            allowed = f"{size:,}" if size < 10**15 else "countless"
            gap = f"measures {len(x):,} of the {allowed} designs that its columns allow"
            advice = "Complete it, `ignore` a column, or set `oracle: fitted` to score by a model of the table"
            raise InputError("\n  ".join([f"Task {self.name}: {found.table.name} {gap}. {advice}.", *found.notes]))
        return Space(variables), x

    @property
    def space(self) -> Space:  # type: ignore[override]
        return self._whole_table[0]

    @property
    def hidden_range(self) -> tuple[float, float]:
        return float(self._whole_table[2].min()), float(self._whole_table[2].max())

    @property
    def optimum(self) -> float | None:  # type: ignore[override]
        return None if self.is_fitted else self.hidden_range[1]

    def _split(self, visible: bool) -> tuple[Array, Array]:
        _, x, y = self._whole_table
        rows = visible_rows(y, 1 - self.options.visible) == visible
        order = np.lexsort(x[rows].T)  # so that sorting the table changes no result
        return x[rows][order], y[rows][order]

    def load(self) -> tuple[Array, Array]:
        return self._split(True)

    def hidden_rows(self) -> tuple[Array, Array]:
        return self._split(False)

    @cached_property
    def _scorer(self) -> Any:
        space, x, y = self._whole_table
        if self.is_fitted:
            return fit_rater(Problem(self.name, "", space, x, y))
        scores = np.empty(len(y))
        scores[self._index(x)] = y
        return scores

    def _index(self, x: Array) -> np.ndarray:
        sizes = (self.space.high - self.space.low + 1).astype(np.int64)
        return (x - self.space.low).astype(np.int64) @ (sizes.cumprod() // sizes)

    def oracle(self, x: Array, rng: np.random.Generator) -> Array:
        return self._scorer(x) if self.is_fitted else self._scorer[self._index(x)]
