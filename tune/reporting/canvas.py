"""Figures of many small panels, and saving them. Sizes are in inches.

Panels are placed by arithmetic, since Matplotlib's layout engines draw everything several times over.
"""

import io
import logging
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from mbolab.bench.tables import one_line

BLUE, RED, GREY, PALE = "#1f66a8", "#c0392b", "#555555", "#c8c8c8"
ROW = 0.165  #: the height of an entry's row

_COLUMNS, _SIZE, _LINE, _MAX_NAME = 5, 8, 0.16, 48
_GAP, _ABOVE, _BELOW, _MIN_WIDTH = 0.55, 0.3, 0.48, 6.0
_COLOURS = [
    "#1f66a8",
    "#e07b00",
    "#2a9147",
    "#c0392b",
    "#8257b5",
    "#8c564b",
    "#e066b3",
    "#a3a31a",
    "#17b0c4",
    "#5d6d7e",
]
_STYLE = {
    "text.parse_math": False,  # a label is text, whatever dollar signs it holds
    "font.size": _SIZE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "mbolab",
}
_FORMATS: dict[str, dict[str, Any]] = {
    "svg": {"metadata": dict.fromkeys(("Date", "Creator", "Format", "Type"))},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"dpi": 150, "pil_kwargs": {"compress_level": 3}},
}


@dataclass(frozen=True)
class Picture:
    variant: str  #: empty for a figure across variants
    name: str
    title: str
    caption: str
    files: dict[str, bytes]  #: by format


@contextmanager
def style() -> Iterator[None]:
    """The same figures whatever the user's own Matplotlib settings."""
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def shorten(name: object, most: int = _MAX_NAME) -> str:
    """Cut from the middle, since settings and marks come last."""
    text = one_line(name)
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"


def text_width(names: Iterable[str]) -> float:
    font = FontProperties(size=_SIZE)
    longest = sorted(map(shorten, names), key=len)[-4:]
    return max((text_to_path.get_text_width_height_descent(name, font, False)[0] for name in longest), default=0) / 68


def pens(names: Sequence[str], chance: Iterable[str], coloured: int) -> dict[str, dict[str, Any]]:
    """How to draw each entry, given best first. Those past `coloured` get no pen. A few keep theirs across figures."""
    found = {name: {"color": "black", "marker": "x", "linestyle": "--", "zorder": 4} for name in chance}
    others = [name for name in names if name not in found]
    for index, name in enumerate(sorted(others) if len(others) <= coloured else others[:coloured]):
        found[name] = {"color": _COLOURS[index % 10], "marker": "os^"[index // 10 % 3], "linestyle": "-", "zorder": 3}
    return {name: found[name] for name in names if name in found}


def limits(values: ArrayLike, keep: ArrayLike = ()) -> tuple[float, float]:
    """Room for `keep`, and for `values` but for those so far below the rest that they would flatten it."""
    values, keep = (array[np.isfinite(array)] for array in (np.ravel(values), np.ravel(keep)))
    if not len(values):
        return 0, 1
    lower, top = np.quantile(values, 0.25, method="higher"), values.max()
    low = min([values[values >= lower - 5 * (top - lower)].min() if top > lower else values.min(), *keep])
    high = max([top, *keep])
    margin = 0.06 * (high - low) if high - low > 1e-9 * abs(high) else 0.05 * abs(high) or 0.5
    return low - margin, high + margin


class Canvas:
    """A heading, a grid of panels, a legend and a caption, from top to bottom."""

    def __init__(
        self,
        title: str,
        caption: str,
        panels: Sequence[str],
        size: tuple[float, float] = (2.1, 1.6),
        *,
        left: float = 0.75,
        below: float = _BELOW,
        gap: float = _GAP,
        legend: dict[str, dict[str, Any]] | None = None,
        variant: str = "",
    ) -> None:
        self.title, self.caption, self.variant = title, caption, variant
        rows = -(-len(panels) // _COLUMNS)
        self.columns = -(-len(panels) // rows)
        across, down = size[0] + gap, size[1] + _ABOVE + below
        width = max(_MIN_WIDTH, left + self.columns * across - gap + 0.3)
        lines = textwrap.wrap(caption, int((width - 0.2) * 16))
        legend = legend or {}
        legend_columns = max(1, int((width - 0.2) // (text_width(legend) + 0.6)))
        foot = _LINE * len(lines) + 0.12
        height = 0.3 + rows * down + 0.175 * -(-len(legend) // legend_columns) + 0.1 * bool(legend) + foot
        self.figure = Figure((width, height))
        heading = shorten(f"{title}, {variant}" if variant else title, int(width * 10))
        self.figure.text(
            0.1 / width, 1 - 0.08 / height, heading, size=11.5, va="top"
        )  # a bold font would double the time
        self.figure.text(0.1 / width, 0.08 / height, "\n".join(lines), color=GREY, linespacing=1.3, va="bottom")
        self.axes: list[Axes] = []
        for index, name in enumerate(panels):
            row, column = divmod(index, self.columns)
            x, y = left + column * across, height - 0.3 - (row + 1) * down + below
            axes = self.figure.add_axes((x / width, y / height, size[0] / width, size[1] / height))
            axes.set_title(shorten(name, int(size[0] * 15)))
            # Fixed places spare Matplotlib from measuring every tick at every draw.
            axes.xaxis.set_label_coords(0.5, -0.24 / size[1])
            axes.yaxis.set_label_coords(-(min(left, 0.75) - 0.2) / size[0], 0.5)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            self.axes.append(axes)
        if legend:
            handles = [Line2D([], [], **pen) for pen in legend.values()]
            # Matplotlib leaves out a label that starts with an underscore, so each starts with a space.
            labels, anchor = [f" {shorten(name)}" for name in legend], (0.05 / width, foot / height)
            self.figure.legend(
                handles,
                labels,
                loc="lower left",
                bbox_to_anchor=anchor,
                ncols=legend_columns,
                frameon=False,
                handletextpad=0.3,
                columnspacing=1.2,
                borderaxespad=0,
            )

    def label(self, x: str = "", y: str = "") -> None:
        for index, axes in enumerate(self.axes):
            axes.set_xlabel(shorten(x, 36))
            axes.set_ylabel("" if index % self.columns else shorten(y, 30))

    def name_rows(self, names: Sequence[str]) -> None:
        """An entry for each row, from the top, named at the left edge."""
        for index, axes in enumerate(self.axes):
            first = index % self.columns == 0
            axes.set_yticks(range(len(names)) if first else [], map(shorten, names) if first else [])
            axes.set_ylim(len(names) - 0.5, -0.5)
            axes.tick_params(axis="y", length=0)

    def save(self, name: str) -> Picture:
        files = {}
        for kind, options in _FORMATS.items():
            buffer = io.BytesIO()
            self.figure.savefig(buffer, format=kind, **options)
            files[kind] = buffer.getvalue()
        return Picture(self.variant, name, self.title, self.caption, files)
