"""Tables and messages for the terminal. Users' text is never read as markup."""

import io
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table

from mbolab.bench.layout import SIGN_KEY, Cell, Layout, describe_spread, entry_marks, layouts, marked, number
from mbolab.bench.ranking import CHANCE
from mbolab.bench.stats import BETTER, WORSE
from mbolab.bench.tables import one_line

if TYPE_CHECKING:
    from mbolab.bench.comparison import Comparison

MAX_CAUSES = 20
MAX_ROWS, MAX_COLUMNS = 100, 14
MAX_CELLS = 400


def _console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has Greek letters and arrows
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    return console


def say(text: str) -> None:
    _console().print("\n".join(map(one_line, text.split("\n"))), soft_wrap=True)


def _print(header: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[int] = (), title: str = "") -> None:
    grid = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, title=title, title_justify="left", title_style="bold"
    )
    for name in header:
        grid.add_column("\n".join(map(one_line, name.split("\n"))), overflow="fold")
    for index in right:
        grid.columns[index].justify = "right"
    for row in rows:
        grid.add_row(*map(one_line, row))
    console = _console()
    console.print(grid)
    console.print()


def table(frame: pd.DataFrame, title: str = "") -> None:
    if len(frame):
        numeric = [index for index, name in enumerate(frame) if pd.api.types.is_numeric_dtype(frame[name])]
        _print(list(map(str, frame)), frame.itertuples(index=False), numeric, title)


def facts(values: Mapping[Any, object]) -> None:
    shown = {name: value for name, value in values.items() if value not in (None, "")}
    width = max(map(len, shown))
    say("".join(f"{name:<{width}}  {value}\n" for name, value in shown.items()))


def listing(frame: pd.DataFrame) -> None:
    """Methods or tasks. One that cannot run here says why, in place of its summary."""
    summary = frame["summary"].where(frame["unavailable"] == "", "unavailable: " + frame["unavailable"])
    shown = frame.assign(summary=summary).drop(columns=["unavailable", "traceback"])
    table(shown.drop(columns="origin") if frame["origin"].nunique() == 1 else shown)
    for name, traceback in frame.loc[frame["traceback"] != "", ["name", "traceback"]].to_numpy():
        say(f"{name}:\n{traceback}")


def leaderboard(board: pd.DataFrame) -> None:
    """A table for each variant, with as many tasks side by side as the terminal has room for."""
    by = board["ranked_by"].iloc[0]
    other = "median" if by == "best" else "best"
    for main, beside in zip(layouts(board), layouts(board, other), strict=True):
        _ranking(main, beside)
    budget = f" of {board['budget'].iloc[0]} designs" if board["budget"].nunique() == 1 else ""
    say(f"Best and median{budget}, raw scale, {describe_spread(board)}. Entries are ranked by {by}.")
    if board["mean_rank_low"].notna().any():
        say("A mean rank has its 95% bootstrap interval.")
    if board[f"{by}_p_random"].notna().any():
        say(SIGN_KEY)
    for label, marks in entry_marks(board).items():
        if marks:
            say(f"* {one_line(label)} used more than the offline data: {marks}")


def _ranking(main: Layout, beside: Layout) -> None:
    pairs = list(zip(main.lines, beside.lines, strict=True))
    # A long table keeps its head, and chance.
    shown = [pair for index, pair in enumerate(pairs) if index < MAX_ROWS or pair[0].method == CHANCE]
    head = [["mean\nrank", ""], *([str(line.rank), line.label + " *" * bool(line.marks)] for line, _ in shown)]
    head.append(["", main.data_best.label])
    blocks = [
        [
            [f"{task}\n{main.by}", beside.by],
            *([str(a.cells[i]), f"{b.cells[i].mean} {b.cells[i].sign}".strip()] for a, b in shown),
            [str(main.data_best.cells[i]), ""],
        ]
        for i, task in enumerate(main.tasks)
    ]
    per_table = max(1, (_console().width - min(_width(head), 60) + 3) // max(map(_width, blocks)))
    for start in range(0, len(blocks), per_table):
        parts = zip(head, *blocks[start : start + per_table], strict=True)
        header, *rows = ([text for part in row for text in part] for row in parts)
        _print(header, rows, [0, *range(2, len(header))], main.variant)
    if len(shown) < len(pairs):
        say(f"... and {len(pairs) - len(shown)} more entries, which leaderboard.csv lists.\n")


def _width(rows: Sequence[Sequence[str]]) -> int:
    """Of these columns, with the gaps between them."""
    return sum(max(map(cell_len, "\n".join(column).split("\n"))) + 3 for column in zip(*rows, strict=True))


def comparison(result: "Comparison", by: str) -> None:
    for letter, side in (("A", result.a), ("B", result.b)):
        say("\n   ".join([f"{letter}: {one_line(side.name)}", *side.notes[:MAX_CAUSES]]))
    say("")
    cells = result.cells
    _compared_cells(cells)
    for variant, rows in result.ranks.dropna(subset="move").groupby("variant", sort=False):
        moves = [
            (marked(label, marks), f"{a:.2f}", f"{b:.2f}", f"{move:+.2f}" if round(move, 2) else "")
            for label, marks, a, b, move in rows[["label", "marks", "mean_rank_a", "mean_rank_b", "move"]].to_numpy()
        ]
        _print(["Mean rank on shared cells", "A", "B", "move"], moves[:MAX_ROWS], [1, 2, 3], str(variant))
    _unmatched(result.unmatched, cells)
    noted = cells.assign(notes=cells["notes"].astype(str).str.split("; "))[cells["notes"] != ""].explode("notes")
    for note, rows in list(noted.groupby("notes", sort=False))[:MAX_CAUSES]:
        where = "every cell" if len(rows) == len(cells) else f"{_some(rows['label'])} on {_some(rows['task'])}"
        say(f"Note: {note} ({where})")
    if cells.empty:
        say("The two sides have no cell in common.")
        return
    scales = " or ".join(sorted(set(cells["scale"]) - {""})) or "unstated"
    say(f"{by.capitalize()} score of a run, {scales} scale, mean ± standard deviation over seeds.")
    tests = cells.loc[cells["test"] != "", "test"]
    say(
        f"Tests: {' and '.join(tests.unique())}, Holm-corrected over {len(tests)} cells, at 5%."
        if len(tests)
        else "No cell could be tested."
    )
    say(f"B against A: {', '.join(f'{count} {name}' for name, count in cells['verdict'].value_counts().items())}.")


def _compared_cells(cells: pd.DataFrame) -> None:
    """Of a long comparison, the cells that are worse come first in line, then those that are better."""
    urgency = cells["verdict"].map({WORSE: 0, BETTER: 1}).fillna(2)
    shown = cells.assign(size=cells["mean_a"].abs().groupby(cells["task"]).transform("median"))
    shown = shown.loc[urgency.sort_values(kind="stable").index[:MAX_CELLS]].sort_index()

    def side(row: Any, letter: str) -> str:
        mean, std, failed = (getattr(row, f"{name}_{letter}") for name in ("mean", "std", "failed"))
        return str(Cell(number(mean, row.size), number(std, row.size), note=f"{failed:.0f} failed" if failed else ""))

    def line(row: Any) -> list[str]:
        marks = " ".join(sorted({*row.marks_a.split(), *row.marks_b.split()}))
        gap = "+" * (row.difference > 0) + number(row.difference, row.size)
        p = "" if pd.isna(row.p_holm) else f"{row.p_holm:.2g}"
        return [marked(row.label, marks), row.task, side(row, "a"), side(row, "b"), gap, p, row.verdict]

    for variant, rows in shown.groupby("variant", sort=False):
        _print(["", "task", "A", "B", "B - A", "p", "verdict"], map(line, rows.itertuples()), range(2, 6), str(variant))
    if len(shown) < len(cells):
        say(f"... and {len(cells) - len(shown)} more cells, which --out writes.\n")


def _unmatched(alone: pd.DataFrame, shared: pd.DataFrame) -> None:
    """Whole variants, tasks and entries by name, then the single cells that are left."""
    for verdict, rows in alone.groupby("verdict"):
        lead = f"Only in {str(verdict)[-1]}"
        other = pd.concat([shared, alone[alone["verdict"] != verdict]])
        for column, kind in (("variant", "variants"), ("task", "tasks"), ("label", "entries")):
            if (whole := ~rows[column].isin(other[column])).any():
                say(f"{lead}, {kind}: {_some(rows.loc[whole, column], 30)}")
            rows = rows[~whole]
        if len(rows):
            say(f"{lead}, cells: {_some(rows['label'] + ' on ' + rows['task'] + ' (' + rows['variant'] + ')', 10)}")


def _some(names: pd.Series, most: int = 5) -> str:
    found = names.unique()
    return ", ".join(map(one_line, found[:most])) + (f" and {len(found) - most} more" if len(found) > most else "")


def searches(trials: pd.DataFrame) -> None:
    """What each search chose."""
    if len(trials):
        chosen = trials[trials["chosen"]]
        table(chosen[["label", "task", "variant", "seeds", "select", "settings"]].head(MAX_ROWS), "Chosen by search")
        counts = ", ".join(f"{count} {name}" for name, count in trials["status"].value_counts().items())
        say(f"Trials: {counts}. search.csv lists them.")


def causes(runs: pd.DataFrame, folder: Path) -> None:
    """Why runs were skipped or failed, each cause once."""
    for status in ("skipped", "failed"):
        groups = list(runs[runs["status"] == status].groupby(["label", "error"], sort=False))
        for (label, error), group in groups[:MAX_CAUSES]:
            say(f"{len(group)} {status}: {label} on {', '.join(group['task'].unique())}: {error}")
            if status == "failed":
                say(f"  mbolab debug {shlex.quote(str(folder))} {group['run_id'].iloc[0]}")
        if len(groups) > MAX_CAUSES:
            say(f"... and {len(groups) - MAX_CAUSES} more causes, which runs.csv lists.")
    if (runs["status"] == "failed").any():
        say("A failed run is repeated when its code or settings change, or with --retry-failed.")


def preview(runs: pd.DataFrame) -> None:
    def counts(rows: pd.DataFrame) -> dict[str, int]:
        due = rows[rows["state"].isin(["new", "stale", "retry"])]
        states = rows["state"].value_counts()
        return {
            "runs": len(rows),
            **{state: int(states.get(state, 0)) for state in ("stored", "failed", "skipped", "stale")},
            "to run": due["run_id"].nunique() + int(states.get("waiting", 0)),
            "fits to train": due.loc[due["needs_fit"], "fit_id"].nunique(),
        }

    table(pd.DataFrame([{"label": label, **counts(rows)} for label, rows in runs.groupby("label", sort=False)]))
    for (state, label, reason), rows in runs[runs["reason"] != ""].groupby(["state", "label", "reason"], sort=False):
        say(f"{len(rows)} {state}: {label} on {', '.join(rows['task'].unique())}: {reason}")
    total = counts(runs)
    say(f"{total.pop('runs')} runs: {', '.join(f'{count} {name}' for name, count in total.items())}.")
