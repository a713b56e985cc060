"""The figures of `mbolab diagnose`."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mbolab.tune.reporting.canvas import BLUE, GREY, ROW, Canvas, Picture, pens, style, text_width

if TYPE_CHECKING:
    from mbolab.tune.diagnostics import Diagnostics


def draw(found: "Diagnostics") -> list[Picture]:
    figures = [(_ranking, found.rank_correlation), (_embeddings, found.embeddings), (_attention, found.attention)]
    with style():
        return [figure(table) for figure, table in figures if len(table)]


def _bars(title: str, caption: str, label: str, table: pd.DataFrame) -> Canvas:
    """A panel for each column, and a bar for each row."""
    names = list(table.index)
    canvas = Canvas(
        title, caption, list(table.columns), (1.6, max(0.6, ROW * len(names))), left=text_width(names) + 0.3, gap=0.3
    )
    for axes, column in zip(canvas.axes, table, strict=True):
        axes.barh(np.arange(len(names)), table[column], color=BLUE)
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.set_xlim(min(0, table.min().min()) * 1.05, max(0.01, table.max().max()) * 1.05)
    canvas.name_rows(names)
    canvas.label(x=label)
    return canvas


def _ranking(table: pd.DataFrame) -> Picture:
    caption = "Ratings against scores. Better rows are the hidden ones that beat all the offline data."
    return _bars("Rank correlation", caption, "Spearman's ρ", table.set_index("task")).save("rank_correlation")


def _attention(table: pd.DataFrame) -> Picture:
    shares = table.pivot_table("share", "kind", "task", sort=False)
    caption = "What each kind of token receives, averaged over the encoder's layers, heads and positions."
    return _bars("Attention by kind of token", caption, "share", shares).save("attention")


def _embeddings(table: pd.DataFrame) -> Picture:
    tasks = list(table["task"].unique())
    legend: dict[str, dict[str, Any]] = {
        name: pen | {"linestyle": ""} for name, pen in pens(tasks, (), len(tasks)).items()
    }
    caption = "t-SNE of the encoder's mean output for visible rows. On the right, brighter is better within a task."
    canvas = Canvas("Embeddings", caption, ["by task", "by score"], (2.8, 2.8), left=0.3, gap=0.2, legend=legend)
    by_task, by_score = canvas.axes
    for name, rows in table.groupby("task"):
        by_task.plot(rows["u"], rows["v"], markersize=1.5, **legend[str(name)])
    by_score.scatter(table["u"], table["v"], s=2, c=table.groupby("task")["score"].rank(pct=True))
    for axes in canvas.axes:
        axes.set_axis_off()
    return canvas.save("embeddings")
