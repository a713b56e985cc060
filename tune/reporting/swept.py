"""The settings that a sweep varies, and their figures: a curve for one, a heat map for two, a curve each for more."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mbolab.bench import stats
from mbolab.bench.layout import entry_marks, marked, number
from mbolab.bench.ranking import is_complete
from mbolab.tune.entries import grid_points, to_json
from mbolab.tune.reporting import charts
from mbolab.tune.reporting.canvas import BLUE, Canvas, Picture, limits, shorten, text_width
from mbolab.tune.results import Results
from mbolab.tune.sweep import MethodEntry

_MAX_TICKS, _MAX_WRITTEN = 12, 6


@dataclass(frozen=True)
class Grid:
    method: str
    axes: dict[str, list[Any]]  #: the values of each setting that has more than one
    points: dict[str, dict[str, int]]  #: by label, the index of its value on each axis
    title: str


def find_grids(results: Results) -> list[Grid]:
    """The sweep's grids. Entries of one method that differ in the `set` values that they all have count as one too."""
    entries = {(row["sweep"], row["entry"]): row for row in results.rows}
    found: list[tuple[str, dict[str, dict[str, Any]]]] = []
    listed: dict[tuple[str, ...], dict[str, dict[str, Any]]] = defaultdict(dict)
    for source, points in _sources(results):
        if not (rows := {number: entries[number] for number in points if number in entries}):
            continue
        first = next(iter(rows.values()))
        if len(points) > 1:
            found.append((first["method"], {row["label"]: points[number] for number, row in rows.items()}))
        else:
            context = to_json([source.per_task, source.train_on, sorted(source.set)])
            listed[first["method"], first["preset"], context][first["label"]] = source.set
    found += [(key[0], points) for key, points in listed.items()]
    grids = [_grid(method, points) for method, points in found]
    grids = [grid for grid in grids if grid.axes]
    # Grids whose figures would share a file are numbered. A file's name keeps only ASCII, in lower case.
    names = [{(g.method, stem.encode("ascii", "ignore").lower()) for stem in _stems(g)} for g in grids]
    return [
        replace(g, title=f"{g.method} {sum(other.method == g.method for other in grids[: i + 1])}")
        if sum(bool(names[i] & other) for other in names) > 1
        else g
        for i, g in enumerate(grids)
    ]


def _stems(grid: Grid) -> list[str]:
    """What follows the grid's title in the name of each figure: nothing for a heat map, and a curve's setting."""
    if len(grid.axes) == 2:
        return [""]
    return [name if name.isascii() and name.islower() else f"{i} {name}" for i, name in enumerate(grid.axes, 1)]


def _sources(results: Results) -> Iterator[tuple[MethodEntry, dict[tuple[int, int], dict[str, Any]]]]:
    """Each item of a sweep's `methods`, with its grid's points by sweep and entry."""
    for index, sweep in enumerate(results.manifest["sweeps"]):
        entries = itertools.count()
        for values in sweep["values"]["methods"]:
            source = MethodEntry.model_construct(**values)
            yield source, {(index, next(entries)): point for point in grid_points(source)}


def _grid(method: str, points: dict[str, dict[str, Any]]) -> Grid:
    axes = {}
    for name in next(iter(points.values())):
        values = list({to_json(point[name]): point[name] for point in points.values()}.values())
        if len(values) > 1:
            axes[name] = sorted(values) if _are_numbers(values) else values
    places = {name: {to_json(value): index for index, value in enumerate(values)} for name, values in axes.items()}
    indices = {label: {name: places[name][to_json(point[name])] for name in axes} for label, point in points.items()}
    return Grid(method, axes, indices, method)


def _are_numbers(values: list[Any]) -> bool:
    return all(type(value) in (int, float) and np.isfinite(value) for value in values)


def pictures(grid: Grid, cells: pd.DataFrame, by: str, variant: str) -> Iterator[Picture]:
    chance = cells[cells["chance"] & is_complete(cells)]
    cells = cells[cells["label"].isin(grid.points)]
    if not is_complete(cells).any():
        return
    marks = " ".join(sorted({mark for marks in entry_marks(cells).values() for mark in marks.split()}))
    title = marked(grid.title, marks)
    if len(grid.axes) == 2:
        yield _heat_map(grid, title, cells, by, variant).save(f"settings {grid.title}")
        return
    for name, stem in zip(grid.axes, _stems(grid), strict=True):
        yield _curve(grid, name, title, cells, chance, by, variant).save(f"settings {grid.title} {stem}")


def _ticks(values: list[Any], most: int) -> tuple[range, list[str]]:
    places = range(0, len(values), -(-len(values) // most))
    return places, [shorten(values[i] if isinstance(values[i], str) else to_json(values[i]), 12) for i in places]


def _heat_map(grid: Grid, title: str, cells: pd.DataFrame, by: str, variant: str) -> Canvas:
    down, across = grid.axes
    shape = len(grid.axes[down]), len(grid.axes[across])
    written = max(shape) <= _MAX_WRITTEN
    caption = f"The mean {by} score over seeds; darker is higher. A setting that lacks a seed is blank."
    rows, columns = _ticks(grid.axes[down], _MAX_TICKS), _ticks(grid.axes[across], _MAX_WRITTEN)
    size, room = (max(2.1, len(columns[0]) * max(0.45, text_width(columns[1]) + 0.08)), 1.6), text_width(rows[1])
    names = list(cells["panel"].unique())
    canvas = Canvas(f"Settings of {title}", caption, names, size, left=room + 0.4, gap=room + 0.25, variant=variant)
    for axes, own in charts.panels(canvas, charts.only_complete(cells, by)):
        matrix, means = np.full(shape, np.nan), charts.scaled(own, f"{by}_mean")
        for label, mean in zip(own["label"], means, strict=True):
            matrix[grid.points[label][down], grid.points[label][across]] = mean
        low, high = limits(matrix)
        write = partial(number, size=max(abs(low), abs(high)))
        charts.heat(axes, matrix, write, written, cmap="Blues", vmin=low, vmax=high)
        if not written and np.isfinite(means).any():
            axes.set_title(f"{axes.get_title()}\n{write(np.nanmin(means))} to {write(np.nanmax(means))}", size=7, pad=2)
        axes.set_yticks(*rows)
        axes.set_xticks(*columns)
        axes.yaxis.set_label_coords(-(room + 0.15) / size[0], 0.5)
    canvas.label(across, down)
    return canvas


def _curve(
    grid: Grid, name: str, title: str, cells: pd.DataFrame, chance: pd.DataFrame, by: str, variant: str
) -> Canvas:
    values = grid.axes[name]
    caption = f"{charts.INTERVAL} A value that lacks a seed is left out. The dashed line is random."
    if len(grid.axes) > 1:
        caption = f"Each seed's {by} score is averaged over the other settings. {caption}"
    canvas = Canvas(f"{title} against {name}", caption, list(cells["panel"].unique()), variant=variant)
    numeric = _are_numbers(values)
    x = np.array(values if numeric else range(len(values)), dtype=float)
    for axes, own in charts.panels(canvas, cells):
        scores = stats.seed_matrix([json.loads(text) for text in own[f"{by}_by_seed"]])
        scores = (scores - own["zero"].iloc[0]) / own["unit"].iloc[0]
        scores[~is_complete(own)] = np.nan
        places, averaged = (
            np.array([grid.points[label][name] for label in own["label"]]),
            np.full((len(x), scores.shape[1]), np.nan),
        )
        for place in np.unique(places):
            averaged[place] = scores[places == place].mean(axis=0)
        samples = stats.Samples.of(averaged)
        half = stats.half_width(samples.std, samples.count)
        axes.errorbar(x, samples.mean, half, color=BLUE, marker="o", linestyle="-" if numeric else "", elinewidth=0.8)
        control = charts.scaled(chance[chance["panel"] == own["panel"].iloc[0]], f"{by}_mean")[:1]
        for level in control:
            axes.axhline(level, color="black", linestyle="--", linewidth=0.8)
        axes.set_ylim(limits([samples.mean, samples.mean - half, samples.mean + half], control))
        if not numeric:
            axes.set_xticks(*_ticks(values, 4))
            axes.set_xlim(-0.5, len(x) - 0.5)
    if numeric:
        charts.tick_levels(
            canvas, x, log=x[0] > 0 and x[-1] >= 8 * x[0] and len(x) > 2 and np.diff(x)[-1] > 1.5 * np.diff(x)[0]
        )
    canvas.label(name, f"{by} score")
    return canvas
