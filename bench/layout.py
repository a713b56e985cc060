"""A leaderboard laid out for reading: entries by tasks, with numbers as text. Every format draws from this."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from mbolab.bench import stats
from mbolab.bench.errors import match
from mbolab.bench.leaderboard import with_headings
from mbolab.bench.ranking import GAPS, METRICS, is_complete
from mbolab.bench.tables import one_line

SCALES = ("raw", "normalised")
SPREADS = {"std": "standard deviation", "ci": "half the 95% t interval"}
SIGNS = {stats.BETTER: "↑", stats.WORSE: "↓", stats.SAME: "≈"}
SIGN_KEY = "↑ better than, ↓ worse than, ≈ indistinguishable from random (paired t-test, Holm-corrected per task, 5%)."


@dataclass(frozen=True, slots=True)
class Cell:
    mean: str = ""
    spread: str = ""
    sign: str = ""  #: against random
    note: str = ""  #: the seeds that have no score; in the cell of a mean rank, its interval
    place: int = 0  #: 1 for the best of its task and 2 for the runner-up
    order: float = math.nan  #: sorts best first
    detail: str = ""

    @property
    def figures(self) -> str:
        return f"{self.mean} ± {self.spread}" if self.spread else self.mean

    def __str__(self) -> str:
        note = f"({self.note})" if self.mean and self.note else self.note
        return " ".join(filter(None, (self.figures, self.sign, note))) or "-"


@dataclass(frozen=True)
class Line:
    label: str
    marks: str
    rank: Cell
    cells: list[Cell]
    method: str = ""

    @property
    def name(self) -> str:
        return marked(self.label, self.marks)


@dataclass(frozen=True)
class Layout:
    variant: str
    by: str
    scale: str
    caption: str
    tasks: list[str]
    lines: list[Line]
    data_best: Line = field(repr=False)


def match_scale(scale: str) -> str:
    return match("scale", scale.lower().replace("normalized", "normalised"), SCALES)


def marked(label: str, marks: str) -> str:
    return one_line(f"{label} [{', '.join(marks.split())}]" if marks else label)


def entry_marks(cells: pd.DataFrame) -> dict[str, str]:
    """Each label's marks, from all of its cells."""
    found: dict[str, set[str]] = {}
    for label, marks in zip(cells["label"].tolist(), cells["marks"].tolist(), strict=True):
        found.setdefault(label, set()).update(marks.split())
    return {label: " ".join(sorted(marks)) for label, marks in found.items()}


def number(value: float, size: float) -> str:
    """About four figures at the size of `size`, so that a column lines up."""
    if math.isnan(value):
        return ""
    size = abs(size) if size and math.isfinite(size) else 1
    if abs(value) >= 1e7 or size < 1e-6:
        return f"{value:.2e}"
    return f"{value:z.{max(0, 3 - math.floor(math.log10(size))) - (0.1 <= size < 1)}f}"


def layouts(board: pd.DataFrame, by: str | None = None, scale: str = "raw", spread: str = "std") -> list[Layout]:
    """A layout for each variant, in the board's order. It shows the score that the board is ranked by, or `by`."""
    scale, spread = match_scale(scale), match("spread", spread, SPREADS)
    return [
        _layout(str(variant), rows, match("score", by or rows["ranked_by"].iloc[0], METRICS), scale, spread)
        for variant, rows in with_headings(board).groupby("variant", sort=False)
    ]


def _layout(variant: str, rows: pd.DataFrame, by: str, scale: str, spread: str) -> Layout:
    scaled = rows["range_low"].notna() & (scale == "normalised")
    mean, std = (rows[f"{by}_{part}"].mask(scaled, rows[f"{by}_norm_{part}"]) for part in ("mean", "std"))
    half, merit = stats.half_width(std, rows["seeds"]), mean.where(is_complete(rows))
    shown = rows[["label", "task", "seeds", *GAPS]].assign(
        mean=mean,
        half=half,
        spread=std if spread == "std" else half,
        size=mean.abs().groupby(rows["task"]).transform("median"),
        place=merit.groupby(rows["task"]).rank(method="dense", ascending=False),
        merit=merit,
        verdict=rows[f"{by}_vs_random"],
        p=rows[f"{by}_p_random"],
        data_best=rows["data_best"].mask(scaled, rows["data_best_norm"]),
    )
    cells = {(row.label, row.task): _cell(row) for row in _records(shown)}
    tasks, marks = shown.drop_duplicates("task"), entry_marks(rows)
    names, absent = tasks["task"].tolist(), Cell(note="not run")
    entries = rows.drop_duplicates("label")[["label", "method", "mean_rank", "mean_rank_low", "mean_rank_high"]]
    entries = entries.assign(place=entries["mean_rank"].rank(method="dense"))
    lines = [
        Line(e.label, marks[e.label], _rank(e), [cells.get((e.label, task), absent) for task in names], e.method)
        for e in _records(entries)
    ]
    data = Line("best in the data", "", Cell(), [Cell(number(task.data_best, task.size)) for task in _records(tasks)])
    if scaled.any():
        names = [name if known else f"{name} (raw)" for name, known in zip(names, scaled[tasks.index], strict=True)]
    scale = scale if scaled.any() else "raw"
    caption = f"{by.capitalize()} of {rows['budget'].iloc[0]} designs, {scale} scale, {describe_spread(rows, spread)}."
    return Layout(variant, by, scale, caption, [one_line(name) for name in names], lines, data)


def describe_spread(rows: pd.DataFrame, spread: str = "std") -> str:
    planned = rows[["seeds", *GAPS]].sum(axis=1)
    if planned.max() == 1:
        return "one seed, so no spread and no test"
    seeds = f"{planned.min()} to {planned.max()}" if planned.nunique() > 1 else planned.max()
    return f"mean ± {SPREADS[spread]} over {seeds} seeds"


def _records(frame: pd.DataFrame) -> Iterable[Any]:
    return frame.astype(object).itertuples(index=False)


def _cell(row: Any) -> Cell:
    note = ", ".join(f"{count} {name}" for name in GAPS if (count := getattr(row, name)))
    detail = f"{row.seeds} seeds" if row.seeds != 1 else "1 seed"
    if not math.isnan(row.half):
        detail += f"; 95% interval {number(row.mean - row.half, row.size)} to {number(row.mean + row.half, row.size)}"
    if not math.isnan(row.p):
        detail += f"; against random, corrected p = {row.p:.2g}"
    mean, spread = number(row.mean, row.size), number(row.spread, row.size)
    return Cell(mean, spread, SIGNS.get(row.verdict, ""), note, _place(row.place), -row.merit, detail)


def _rank(entry: Any) -> Cell:
    if math.isnan(entry.mean_rank):
        return Cell()
    note = "" if math.isnan(entry.mean_rank_low) else f"{entry.mean_rank_low:.1f}–{entry.mean_rank_high:.1f}"
    return Cell(f"{entry.mean_rank:.2f}", note=note, place=_place(entry.place), order=entry.mean_rank)


def _place(rank: float) -> int:
    return int(rank) if rank <= 2 else 0
