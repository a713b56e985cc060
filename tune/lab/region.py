"""Where new designs may lie: a table's space, less the columns that are held fixed, within the user's bounds."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mbolab.bench import Array, Categorical, InputError, Integer, Real, Space
from mbolab.bench.columns import Column
from mbolab.bench.dataset import Dataset
from mbolab.bench.errors import match


class Region:
    def __init__(self, data: Dataset, fix: Mapping[str, object], bounds: Mapping[str, tuple[float, float]]) -> None:
        self.data, columns = data, {column.name: column for column in data.columns}
        variables, self.fixed = list(data.space.variables), np.full(data.space.dim, np.nan)
        self.decimals = np.concatenate([[column.decimals] * len(column.variables) for column in data.columns])
        for name, value in fix.items():
            if (name := match("column", name, [*columns, *data.constants])) in columns:
                self.fixed[data.spans[name]] = _encode(columns[name], value)
            elif str(value).strip() != data.constants[name]:
                raise InputError(
                    f"{name} is always {data.constants[name]} in the table, so nothing is known of {value}."
                )
        for name, ends in bounds.items():
            index = data.spans[name := match("variable", name, columns)].start
            if not np.isnan(self.fixed[index]):
                raise InputError(f"{name} is both fixed and given bounds. Keep one.")
            variables[index] = _bounded(variables[index], *ends)
            if isinstance(variables[index], Real):  # enough digits for a hundred steps between the bounds
                self.decimals[index] = max(self.decimals[index], 2 - math.floor(math.log10(ends[1] - ends[0])))
        self.free = np.isnan(self.fixed)
        if not self.free.any():
            raise InputError("Every variable is fixed, so there is nothing to propose.")
        self.space = Space(variable for variable, free in zip(variables, self.free, strict=True) if free)

    def project(self, x: Array) -> Array:
        """The free variables of whole designs, moved inside the bounds."""
        return self.space.clip(x[:, self.free])

    def complete(self, x: Array, rounded: bool = False) -> Array:
        """Whole designs, if `rounded` with no more digits than the table has."""
        if rounded:
            columns = zip(x.T, self.decimals[self.free].tolist(), strict=True)
            x = self.space.clip(np.column_stack([[round(v, d) for v in column.tolist()] for column, d in columns]))
        whole = np.tile(self.fixed, (len(x), 1))
        whole[:, self.free] = x
        return whole


def _encode(column: Column, value: object) -> Array:
    if isinstance(first := column.variables[0], Categorical):
        assert isinstance(first.choices, tuple)
        text = match(f"value of {column.name}", value, first.choices) if column.kind == "categorical" else str(value)
        encoded = column.encode_texts([text])[0]
        if np.isnan(encoded).any():
            raise InputError(f"{column.name} cannot be {value}: its length or a letter is not in the table.")
        return encoded
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (column.kind == "integer" and number % 1):
        raise InputError(f"{column.name} is {column.kind} and cannot be {value}. State another kind for it if need be.")
    return np.array([number])


def _bounded(variable: Real | Integer | Categorical, low: float, high: float) -> Real | Integer:
    if isinstance(variable, Categorical):
        raise InputError(f"{variable.name} is not a number, so it takes no bounds. It can be fixed.")
    if not (math.isfinite(high - low) and low < high):
        raise InputError(f"The bounds of {variable.name} must be finite and rise, and they are {low} and {high}.")
    if isinstance(variable, Real):
        return replace(variable, low=low, high=high)
    if math.ceil(low) > math.floor(high):
        raise InputError(f"{variable.name} is a whole number, and there is none from {low} to {high}.")
    return replace(variable, low=math.ceil(low), high=math.floor(high))
