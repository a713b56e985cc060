"""The report's figures. Cells come best entry first, with a `name`, a `panel`, and the `zero` and `unit` of a scale."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import NullLocator

from mbolab.bench.curves import QUANTILES
from mbolab.bench.ranking import CHANCE, is_complete
from mbolab.bench.space import Array
from mbolab.tune.reporting.canvas import BLUE, GREY, PALE, RED, ROW, Canvas, Picture, limits, pens, text_width

COLOURED = 8
INTERVAL = "Means over seeds, with 95% t intervals where there are two seeds or more."
_LEFT_OUT = "A cell that lacks a seed is left out, and scores far below the rest may lie off the axis."


def scaled(cells: pd.DataFrame, column: str) -> Array:
    return (cells[column].to_numpy(float) - cells["zero"].to_numpy()) / cells["unit"].to_numpy()


def panels(canvas: Canvas, cells: pd.DataFrame) -> Iterator[tuple[Axes, pd.DataFrame]]:
    return zip(canvas.axes, (rows for _, rows in cells.groupby("panel", sort=False)), strict=True)


def _names(cells: pd.DataFrame, column: str = "name") -> list[str]:
    return list(cells[column].unique())


def _pens(cells: pd.DataFrame, coloured: int) -> dict[str, dict[str, Any]]:
    return pens(_names(cells), _names(cells[cells["chance"]]), coloured)


def _stripes(axes: Axes, count: int) -> None:
    bands = [[(0, y - 0.5), (1, y - 0.5), (1, y + 0.5), (0, y + 0.5)] for y in range(0, count, 2)]
    stripes = PolyCollection(bands, facecolors="#00000009", linewidths=0, transform=axes.get_yaxis_transform())
    axes.add_collection(stripes, autolim=False)


def _spans(axes: Axes, low: Array, high: Array, at: Array, upright: bool = False, **style: Any) -> None:
    """As `hlines` and `vlines`, without their slow masked arrays."""
    ends = np.stack([np.column_stack([low, at]), np.column_stack([high, at])], axis=1)
    axes.add_collection(LineCollection(list(ends[..., ::-1] if upright else ends), **style), autolim=False)


def ranks(boards: Mapping[str, pd.DataFrame], variant: str) -> Picture:
    entries = {by: cells.drop_duplicates("name") for by, cells in boards.items()}
    names = _names(entries["best"])
    caption = (
        "Mean rank over the tasks, where 1 is best, with a 95% bootstrap interval over seeds. "
        "An entry that skips a task has none."
    )
    titles, size = [f"by {by} score" for by in entries], (2.6, max(3, len(names)) * ROW)
    canvas = Canvas("Mean rank", caption, titles, size, left=text_width(names) + 0.2, gap=0.3, variant=variant)
    for axes, rows in zip(canvas.axes, entries.values(), strict=True):
        y, (low, high) = np.arange(len(rows), dtype=float), rows[["mean_rank_low", "mean_rank_high"]].to_numpy(float).T
        colours = np.where(rows["method"] == CHANCE, "black", BLUE)
        _stripes(axes, len(names))
        _spans(axes, low, high, y, colors=colours)
        axes.scatter(rows["mean_rank"], y, s=14, c=colours, zorder=3)
        axes.set_xlim(0.7, np.nanmax([2, *high, *rows["mean_rank"]]) * 1.03 + 0.2)
    canvas.name_rows(names)
    canvas.label("mean rank")
    return canvas.save("ranks")


def improvement(chances: pd.DataFrame, cells: pd.DataFrame, by: str, variant: str) -> Picture:
    labels, names = _names(cells, "label"), _names(cells.drop_duplicates("label"))
    matrix = chances.pivot_table("improvement", "label", "other").reindex(index=labels, columns=labels).to_numpy()
    caption = (
        f"The chance, in percent, that a run of the row's entry has a higher {by} score than a run of the column's, "
        "averaged over the tasks that both ran. A cell that lacks a seed loses."
    )
    names, side = (
        [f"{name} ({index})" for index, name in enumerate(names, 1)],
        len(names) * (0.4 if len(names) < 11 else 0.22),
    )
    title, left = "Probability of improvement", text_width(names) + 0.2
    canvas = Canvas(title, caption, [""], (side, side), left=left, below=0.3, variant=variant)
    (axes,) = canvas.axes
    heat(axes, 100 * matrix, "{:.0f}".format, len(names) <= 15, cmap="RdBu", vmin=-10, vmax=110)
    if len(names) > 15:
        bar = canvas.figure.colorbar(
            axes.collections[0], cax=axes.inset_axes((0.55, 1.01, 0.4, 0.1 / side)), location="top"
        )
        bar.ax.set_xlim(0, 100)
    axes.set_xticks(range(len(names)), map(str, range(1, len(names) + 1)))
    canvas.name_rows(names)
    return canvas.save("improvement")


def heat(axes: Axes, matrix: Array, write: Any, written: bool, **colours: Any) -> None:
    rows, columns = matrix.shape
    mesh = axes.pcolormesh(np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5, matrix, **colours)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    for y, x in np.argwhere(np.isfinite(matrix)) if written else ():
        dark = np.dot(mesh.to_rgba(matrix[y, x])[:3], (0.3, 0.6, 0.1)) < 0.5
        axes.text(x, y, write(matrix[y, x]), ha="center", va="center", size=7, color="white" if dark else "black")


def distributions(cells: pd.DataFrame, variant: str) -> Picture:
    names = _names(cells)
    caption = (
        "Scores of all designs, pooled over seeds: the 5th to 95th percentile (thin), the middle half (thick), the "
        "median (tick) and the mean best (dot); red where seeds are lacking. The grey band is random's middle half, "
        "the dashed line its mean best, and the dotted line the best in the data. Far lower scores may be cut off."
    )
    size, left = (2.1, max(3, len(names)) * ROW), text_width(names) + 0.2
    title = "Score distributions against chance"
    canvas = Canvas(title, caption, _names(cells, "panel"), size, left=left, gap=0.3, variant=variant)
    for axes, rows in panels(canvas, cells):
        y, best = np.array([names.index(name) for name in rows["name"]]), scaled(rows, "best_mean")
        q05, q25, q50, q75, q95 = (scaled(rows, name) for name in QUANTILES)
        colours = np.select([~is_complete(rows), rows["chance"]], [RED, GREY], BLUE)
        _stripes(axes, len(names))
        for chance in np.flatnonzero(rows["chance"] & (rows["seeds"] > 0))[:1]:
            axes.axvspan(q25[chance], q75[chance], color="#00000018", linewidth=0)
            axes.axvline(best[chance], color="black", linestyle="--", linewidth=0.8)
        data_best = scaled(rows, "data_best")[0]
        axes.axvline(data_best, color="black", linestyle=":", linewidth=0.8)
        _spans(axes, q05, q95, y, colors=colours, linewidths=0.8)
        _spans(axes, q25, q75, y, colors=colours, linewidths=4.5)
        _spans(axes, y - 0.35, y + 0.35, q50, upright=True, colors="black", linewidths=1)
        axes.scatter(best, y, s=10, c=colours, zorder=3)
        axes.set_xlim(limits([q25, q50, best], [data_best, *q50[rows["chance"]]]))
    canvas.name_rows(names)
    canvas.label("score")
    return canvas.save("distributions")


def _curves(title: str, caption: str, cells: pd.DataFrame, x: str, by: str, variant: str = "") -> Canvas:
    """A line for each entry, in colour and with intervals for the leaders."""
    legend = _pens(cells, COLOURED)
    rest = {"the others": {"color": PALE}} if len(legend) < cells["name"].nunique() else {}
    caption = f"{caption} {INTERVAL} {_LEFT_OUT}"
    canvas = Canvas(title, caption, _names(cells, "panel"), legend=legend | rest, variant=variant)
    for axes, rows in panels(canvas, cells):
        rows = rows.sort_values(x, kind="stable")
        at, (mean, low, high) = (
            rows[x].to_numpy(float),
            (scaled(rows, f"{by}_{end}") for end in ("mean", "low", "high")),
        )
        pale, bands, colours = [], [], []
        for name, own in rows.groupby("name", sort=False).indices.items():
            if (pen := legend.get(str(name))) is None:
                pale.append(np.column_stack([at[own], mean[own]]))
                continue
            axes.plot(at[own], mean[own], **pen)
            known = np.asarray(own)[np.isfinite(low[own])]
            bands.append(np.column_stack([np.r_[at[known], at[known][::-1]], np.r_[low[known], high[known][::-1]]]))
            colours.append(pen["color"])
        axes.add_collection(LineCollection(pale, colors=PALE, linewidths=0.6, zorder=1), autolim=False)
        axes.add_collection(PolyCollection(bands, facecolors=colours, alpha=0.12, linewidths=0), autolim=False)
        axes.set_ylim(_room(mean, low, high))
    return canvas


def tick_levels(canvas: Canvas, levels: Any, log: bool, most: int = 5) -> None:
    """Ticks at the values that were run, as many as have room."""
    levels = np.unique(levels)
    places = np.log(levels) if log else levels
    kept = [len(levels) - 1]
    for index in range(len(levels) - 2, -1, -1):
        if places[kept[-1]] - places[index] >= 0.999 * np.ptp(places) / (most + 1):
            kept.append(index)
    margin = 0.05 * np.ptp(places) or 0.5
    ends = np.array([places[0] - margin, places[-1] + margin])
    for axes in canvas.axes:
        if log:
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xticks(levels[kept], [f"{level:.3g}" if level < 1000 else f"{level:g}" for level in levels[kept]])
        axes.set_xlim(*(np.exp(ends) if log else ends))


def only_complete(cells: pd.DataFrame, by: str) -> pd.DataFrame:
    columns = [f"{by}_{end}" for end in ("mean", "low", "high")]
    return cells.assign(**{column: cells[column].where(is_complete(cells)) for column in columns})


def robustness(cells: pd.DataFrame, kind: str, by: str, suffix: str) -> Picture:
    name, axis = {
        "sparse": ("sparsity", "share of the rows kept"),
        "noisy": ("noise", "noise, as a share of the range"),
    }[kind]
    caption = f"The {by} of {cells['budget'].iloc[0]} designs against the {axis}."
    canvas = _curves(name.capitalize(), caption, only_complete(cells, by), "level", by)
    tick_levels(canvas, cells["level"], log=kind == "sparse")
    canvas.label(axis, f"{by} score")
    return canvas.save(name + suffix)


def budgets(curves: pd.DataFrame, variant: str) -> Picture:
    caption = "The best of each run's first k designs, which its method holds to be the most promising."
    canvas = _curves("Smaller budgets", caption, curves, "k", "best", variant)
    tick_levels(canvas, curves["k"], log=True)
    canvas.label("designs scored, k", "best of k")
    return canvas.save("budgets")


def compute(cells: pd.DataFrame, by: str, variant: str) -> Picture:
    legend = {name: pen | {"linestyle": "", "markersize": 4.5} for name, pen in _pens(cells, 30).items()}
    caption = f"The time of a run is its whole fit, shared or not, and its proposal. {INTERVAL} {_LEFT_OUT}"
    canvas = Canvas("Score against compute time", caption, _names(cells, "panel"), legend=legend, variant=variant)
    cells = only_complete(cells, by).assign(seconds=cells["seconds"].clip(lower=1e-4))
    for axes, rows in panels(canvas, cells):
        rows = rows[rows["name"].isin(legend)]
        mean, low, high = (scaled(rows, f"{by}_{end}") for end in ("mean", "low", "high"))
        colours, markers = (np.array([legend[name][key] for name in rows["name"]]) for key in ("color", "marker"))
        seconds = rows["seconds"].to_numpy()
        _spans(axes, low, high, seconds, upright=True, colors=colours, linewidths=0.7, alpha=0.6)
        for marker in np.unique(markers):
            own = markers == marker
            axes.scatter(seconds[own], mean[own], s=18, c=colours[own], marker=marker, zorder=3)
        axes.set_ylim(_room(mean, low, high))
    powers = np.log10(cells["seconds"].dropna())
    tick_levels(canvas, 10 ** np.arange(np.floor(powers.min()), np.floor(powers.max()) + 2), log=True, most=3)
    canvas.label("seconds", f"{by} score")
    return canvas.save("compute")


def _room(mean: Array, low: Array, high: Array) -> tuple[float, float]:
    """Limits for the means, and for as much of their intervals as does not flatten them."""
    bottom, top = limits(mean)
    margin = (top - bottom) / 4
    return limits(mean, np.clip([low, high], bottom - margin, top + margin))
