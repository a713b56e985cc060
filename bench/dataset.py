"""A user's table of measurements as designs and scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mbolab.bench.columns import KINDS, Column, infer_kind, read_column
from mbolab.bench.errors import InputError, match
from mbolab.bench.reader import Table
from mbolab.bench.space import Array, Space, as_keys

MIN_DESIGNS = 4
MAX_FEATURES = 200_000_000  # rows times numbers in a row, a category counting one for each choice


@dataclass(frozen=True, eq=False)
class Dataset:
    table: Table
    target: str
    columns: list[Column]
    constants: dict[str, str]
    identifiers: list[str]
    x: Array  #: each measured design once, in the table's order
    y: Array  #: its mean score, negated if lower is better
    rows: np.ndarray  #: the row of the table where it first stands, as a spreadsheet numbers them
    unscored: Array  #: designs that are listed with no score
    notes: list[str]  #: how the table was read

    @property
    def space(self) -> Space:
        return Space(variable for column in self.columns for variable in column.variables)

    @property
    def spans(self) -> dict[str, slice]:
        """Each column's place in a design."""
        ends = np.cumsum([len(column.variables) for column in self.columns]).tolist()
        return {c.name: slice(end - len(c.variables), end) for c, end in zip(self.columns, ends, strict=True)}


def read_dataset(
    table: Table, target: str, minimize: bool = False, ignore: Sequence[str] = (), kinds: Mapping[str, str] = {}
) -> Dataset:
    names = list(map(str, table.cells.columns))
    target, left_out = match("column", target, names), {match("column", name, names) for name in ignore}
    stated = {match("column", name, names): match("kind of column", kind, KINDS) for name, kind in kinds.items()}
    if target in left_out or target in stated:
        raise InputError(f"{target!r} is the target, so it is not part of a design.")
    scores = table.numbers(target) * (-1 if minimize else 1)
    found = {n: stated.get(n) or infer_kind(table, n) for n in names if n != target and n not in left_out}
    columns = [read_column(table, name, kind) for name, kind in found.items() if kind in KINDS]
    aside = {name: kind for name, kind in found.items() if kind not in KINDS}
    notes = [f"{column.name}: {_describe(column)}" for column in columns]
    notes += [f"{name}: {kind}, so not a variable" for name, kind in aside.items()]
    if not columns:
        advice = "State the kind of one that is a variable"
        raise InputError("\n  ".join([f"{table.name} has no column to vary besides {target!r}. {advice}.", *notes]))
    width = sum(v.high + 1 if c.kind in KINDS[2:] else 1 for c in columns for v in c.variables)
    if width * len(scores) > MAX_FEATURES:
        raise InputError(f"{table.name} encodes to {width * len(scores):,.0f} numbers. The limit is {MAX_FEATURES:,}.")

    x, rows = np.hstack([column.encode(table) for column in columns]), table.cells.index.to_numpy()
    whole, scored = np.isfinite(x).all(axis=1), np.isfinite(scores)
    for left, why in ((~scored, f"no {target}"), (scored & ~whole, "a blank among the variables")):
        if left.any():
            shown = ", ".join(map(str, rows[left][:5])) + ", ..." * (int(left.sum()) > 5)
            notes.append(f"Rows left out for {why}: {left.sum():,} (row {shown})")
    used = whole & scored
    _, first, group, counts = np.unique(as_keys(x[used]), return_index=True, return_inverse=True, return_counts=True)
    if len(first) < MIN_DESIGNS:
        raise InputError(
            "\n  ".join([f"{table.name} has {len(first)} measured designs; {MIN_DESIGNS} are needed.", *notes])
        )
    if (counts > 1).any():
        notes.append(f"Replicates averaged: {counts[counts > 1].sum():,} rows of {(counts > 1).sum():,} designs")
    order, means = np.argsort(first), np.bincount(group, scores[used]) / counts
    constants = {n: next(filter(None, table.cells[n].tolist())) for n, kind in aside.items() if kind == "constant"}
    identifiers = [name for name, kind in aside.items() if kind == "identifier"]
    kept = np.flatnonzero(used)[first[order]]
    return Dataset(
        table, target, columns, constants, identifiers, x[kept], means[order], rows[kept], x[whole & ~scored], notes
    )


def _describe(column: Column) -> str:
    first = column.variables[0]
    if column.kind == "sequence":
        return f"sequence of {len(column.variables)} letters"
    if column.kind == "categorical":
        return f"categorical, {first.high + 1} choices"
    return f"{column.kind}, {first.low:.10g} to {first.high:.10g}"
