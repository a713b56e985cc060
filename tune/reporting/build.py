"""Putting a report together and writing its files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from mbolab.bench import InputError, curves, markup, ranking
from mbolab.bench.errors import match
from mbolab.bench.layout import SPREADS, entry_marks, layouts, marked, match_scale
from mbolab.bench.leaderboard import with_headings
from mbolab.bench.tables import to_csv
from mbolab.bench.variants import Variant
from mbolab.tune.reporting import charts, page, swept
from mbolab.tune.reporting.canvas import Picture, style
from mbolab.tune.results import Results
from mbolab.tune.store import write_atomically

#: Figures show this many entries, and chance.
LEADERS = 30
#: Unless variants are named, as many are drawn as fit in the time of this many panels, which is about 25 seconds.
PANELS = 240
_PANELS_PER_FIGURE, _RUNS_PER_PANEL = 4, 450


@dataclass(frozen=True)
class Options:
    by: str
    scale: str
    methods: str
    spread: str
    ties: str

    @classmethod
    def parse(cls, by: str, scale: str, methods: str, spread: str, ties: str) -> "Options":
        return cls(
            match("score", by, ranking.METRICS),
            match_scale(scale),
            match("direction", methods, markup.DIRECTIONS),
            match("spread", spread, SPREADS),
            match("tie rule", ties, ranking.TIES),
        )

    def file_name(self, *parts: str, table: bool = False) -> str:
        """Options that are not the default are in the name, so that one report's files do not replace another's."""
        chosen = [self.by, self.scale, *((self.methods, self.spread) if table else ()), self.ties]
        words = [*parts, *(word for word in chosen if word not in ("best", "raw", "down", "std", "average"))]
        return re.sub(r"[^a-z0-9.]+", "-", " ".join(words).lower())


@dataclass(frozen=True, eq=False)
class Report:
    page: Path
    files: list[Path]  #: the figures and tables
    leaderboard: pd.DataFrame
    undrawn: list[str]  #: variants that have a table but no figures of their own


def build(results: Results, out: Path, options: Options, figures: Sequence[str]) -> Report:
    boards = {by: results.ranked(by, options.ties) for by in ranking.METRICS}
    board, grids = boards[options.by], swept.find_grids(results)
    variants = list(board["variant"].unique())
    drawn = _choose_variants(board, grids, len(results.rows), figures)
    try:
        page.check_path(out / page.FILE)
        for folder in ("figures", "tables"):
            (out / folder).mkdir(parents=True, exist_ok=True)
        files = _tables(board, options)
        with style():
            pictures = list(_robustness(board, options))
            for variant in drawn:
                pictures += _variant_pictures(results, boards, variant, grids, options)
        for picture in pictures:
            name = options.file_name(picture.variant, picture.name).lstrip("-")
            files |= {f"figures/{name}.{kind}": content for kind, content in picture.files.items() if kind != "svg"}
        for name, content in files.items():
            write_atomically(out / name, content)
        undrawn = [variant for variant in variants if variant not in drawn]
        html = page.render(results, boards, pictures, undrawn, options.by, options.scale, options.spread)
        write_atomically(out / page.FILE, html.encode(errors="replace"))
    except OSError as error:
        raise InputError(f"Cannot write the report to {out}: {error.strerror}. Name a folder with --out.") from None
    return Report(out / page.FILE, [out / name for name in files], board, undrawn)


def _choose_variants(board: pd.DataFrame, grids: Sequence[swept.Grid], runs: int, asked: Sequence[str]) -> list[str]:
    variants = list(board["variant"].unique())
    if any(name.lower() == "all" for name in asked):
        return variants
    if asked:
        return list(dict.fromkeys(match("variant", Variant.parse(name), variants) for name in asked))
    figure = board["task"].nunique() + _PANELS_PER_FIGURE
    each = figure * (3 + sum(1 if len(grid.axes) == 2 else len(grid.axes) for grid in grids)) + 3 * _PANELS_PER_FIGURE
    return variants[: max(1, (PANELS - runs // _RUNS_PER_PANEL - 2 * figure) // each)]


def _tables(board: pd.DataFrame, options: Options) -> dict[str, bytes]:
    texts = {}
    for layout in layouts(board, scale=options.scale, spread=options.spread):
        name = options.file_name(layout.variant, table=True)
        texts[f"{name}.md"] = markup.to_markdown(layout, options.methods)
        texts[f"{name}.tex"] = markup.to_latex(layout, options.methods)
    document = markup.latex_document([name for name in texts if name.endswith(".tex")])
    texts[options.file_name("all", table=True) + ".tex"] = document
    return {f"tables/{name}": text.encode(errors="replace") for name, text in texts.items()}


def _leading(cells: pd.DataFrame) -> pd.DataFrame:
    return cells[cells["label"].isin(cells["label"].unique()[:LEADERS]) | (cells["method"] == ranking.CHANCE)]


def _plotted(cells: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Cells as figures need them: `name` with its marks, and `zero` and `unit`, which put a score on the scale."""
    names = {label: marked(label, marks) for label, marks in entry_marks(cells).items()}
    scaled = cells["range_low"].notna() & (options.scale == "normalised")
    return cells.assign(
        name=cells["label"].map(names),
        chance=cells["method"] == ranking.CHANCE,
        panel=with_headings(cells)["task"].mask(scaled, lambda tasks: tasks + " (normalised)"),
        zero=cells["range_low"].where(scaled, 0),
        unit=(cells["range_high"] - cells["range_low"]).where(scaled, 1),
    )


def _robustness(board: pd.DataFrame, options: Options) -> Iterator[Picture]:
    parsed = {name: Variant.parse(name) for name in board["variant"].unique()}
    for kind, full in (("sparse", 1.0), ("noisy", 0.0)):
        levels = {name: float(v.level or full) for name, v in parsed.items() if v.kind in (kind, "full")}
        for budget, cells in board[board["variant"].isin(levels)].groupby("budget"):
            if cells["variant"].nunique() > 1:
                cells = _plotted(_leading(cells), options).assign(level=cells["variant"].map(levels))
                suffix = f" {budget}" if board["budget"].nunique() > 1 else ""
                yield charts.robustness(cells, kind, options.by, suffix)


def _with_numbers(picture: Picture, numbers: pd.DataFrame) -> Picture:
    return replace(picture, files=picture.files | {"csv": to_csv(numbers)})


def _variant_pictures(
    results: Results,
    boards: dict[str, pd.DataFrame],
    variant: str,
    grids: Sequence[swept.Grid],
    options: Options,
) -> Iterator[Picture]:
    board, headings = boards[options.by], with_headings(boards[options.by])["variant"]
    for heading, everyone in board[board["variant"] == variant].groupby(headings, sort=False):
        cells, name = _plotted(_leading(everyone), options), str(heading)
        if not cells["seeds"].any():
            continue
        keys = [*ranking.CONTEST, "label"]
        yield charts.ranks({by: cells[[*keys, "name"]].merge(other, on=keys) for by, other in boards.items()}, name)
        pairs = ranking.pairwise(cells, options.by)
        if len(pairs):
            yield _with_numbers(charts.improvement(ranking.improvement(pairs), cells, options.by, name), pairs)
        scores = results.scores(cells)
        yield charts.distributions(curves.quantiles(cells, scores), name)
        budgets = curves.budget_curves(cells, scores)
        if len(budgets):
            plotted = budgets.merge(cells[[*keys, "name", "chance", "panel", "zero", "unit"]])
            yield _with_numbers(charts.budgets(plotted, name), budgets)
        seconds = results.runs[results.runs["status"] == "ok"].assign(
            seconds=lambda runs: runs["fit_seconds"].fillna(0) + runs["propose_seconds"]
        )
        times = seconds.groupby(keys, as_index=False)["seconds"].mean()
        yield charts.compute(cells.merge(times, how="left"), options.by, name)
        for grid in grids:
            yield from swept.pictures(grid, _plotted(everyone, options), options.by, name)
