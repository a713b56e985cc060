"""Tables and messages for the terminal. Users' text is never read as markup."""

import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

MAX_CAUSES = 20


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    return console


def say(text: str) -> None:
    _console().print(text, soft_wrap=True)


def _print(header: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[int] = (), title: str = "") -> None:
    grid = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, title=title, title_justify="left", title_style="bold"
    )
    for name in header:
        grid.add_column(name, overflow="fold")
    for index in right:
        grid.columns[index].justify = "right"
    for row in rows:
        grid.add_row(*map(str, row))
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
    frame = frame.assign(summary=summary).drop(columns="unavailable")
    table(frame.drop(columns="origin") if frame["origin"].nunique() == 1 else frame)


def _number(value: float, scale: float) -> str:
    """About four figures at the size of `scale`, so that a column lines up."""
    decimals = 3 if not scale or not math.isfinite(scale) else min(8, max(0, 3 - math.floor(math.log10(abs(scale)))))
    return f"{value:.{decimals - (0.1 <= abs(scale) < 1)}f}" if abs(value) < 1e7 else f"{value:.2e}"


def _cell(row: Any, scale: float) -> list[str]:
    missing = [f"{getattr(row, name)} {name}" for name in ("failed", "pending", "skipped") if getattr(row, name)]
    if not row.seeds:
        return [", ".join(missing), ""]
    best = _number(row.best_mean, scale) + ("" if math.isnan(row.best_std) else f" ± {_number(row.best_std, scale)}")
    return [best + (f" ({', '.join(missing)})" if missing else ""), _number(row.median_mean, scale)]


def leaderboard(board: pd.DataFrame) -> None:
    """A table for each variant, with as many tasks side by side as the terminal has room for."""
    per_table = max(1, (_console().width - min(40, max(16, board["label"].str.len().max())) - 8) // 28)
    for variant, rows in board.groupby("variant", sort=False):
        tasks = list(rows["task"].unique())
        for start in range(0, len(tasks), per_table):
            _ranking(str(variant), rows, tasks[start : start + per_table])
    seeds = board[["seeds", "failed", "pending", "skipped"]].sum(axis=1).max()
    spread = f"mean ± standard deviation over {seeds} seeds" if seeds > 1 else "one seed"
    say(f"Best and median of {board['budget'].max()} designs, raw scale, {spread}. Entries are ranked by best.")
    for label, marks in board[board["marks"] != ""].groupby("label", sort=False)["marks"].first().items():
        say(f"* {label} was given more than the offline data: {marks}")


def _ranking(variant: str, rows: pd.DataFrame, tasks: Sequence[str]) -> None:
    cells = {(row.label, row.task): row for row in rows.itertuples()}
    scales = rows["best_mean"].abs().groupby(rows["task"]).median()
    marked = set(rows.loc[rows["marks"] != "", "label"])
    lines = []
    for label, rank in rows.drop_duplicates("label")[["label", "mean_rank"]].itertuples(index=False):
        line = ["-" if math.isnan(rank) else f"{rank:.2f}", label + " *" * (label in marked)]
        lines.append(line + [text for task in tasks for text in _cell(cells[label, task], scales[task])])
    best = rows.groupby("task")["data_best"].first()
    data = [text for task in tasks for text in ("-" if pd.isna(best[task]) else _number(best[task], scales[task]), "")]
    header = ["mean\nrank", "", *(text for task in tasks for text in (f"{task}\nbest", "median"))]
    _print(header, [*lines, ["", "best in the data", *data]], [0, *range(2, len(header))], variant)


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
            "to run": due["run_id"].nunique(),
            "fits to train": due.loc[due["needs_fit"], "fit_id"].nunique(),
        }

    table(pd.DataFrame([{"label": label, **counts(rows)} for label, rows in runs.groupby("label", sort=False)]))
    for (state, label, reason), rows in runs[runs["reason"] != ""].groupby(["state", "label", "reason"], sort=False):
        say(f"{len(rows)} {state}: {label} on {', '.join(rows['task'].unique())}: {reason}")
    total = counts(runs)
    say(f"{total.pop('runs')} runs: {', '.join(f'{count} {name}' for name, count in total.items())}.")
