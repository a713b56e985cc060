"""Comparing result folders, leaderboard files, typed tables and published ones."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from mbolab.bench.errors import match
from mbolab.tune.results import PLAN_FILE, Results, load_results

if TYPE_CHECKING:
    import pandas as pd

    from mbolab.bench.comparison import Comparison
    from mbolab.bench.scoreboard import Scoreboard

Source: TypeAlias = "str | Path | Results | pd.DataFrame | Scoreboard"


def load_scoreboard(source: Source, by: str = "best", **unsaid: Any) -> "Scoreboard":
    """A result folder, a `leaderboard.csv`, a typed table, a data frame of either, or `published:NAME`.

    `seeds`, `spread` (std or se), `scale` (raw or normalised) and `variant` tell what a typed table leaves unsaid.
    """
    import pandas as pd

    from mbolab.bench.published import PREFIX, published_table
    from mbolab.bench.ranking import METRICS
    from mbolab.bench.reader import parse_csv, read_table
    from mbolab.bench.scoreboard import Scoreboard, read_scoreboard
    from mbolab.bench.tables import to_csv

    by, credit = match("score", by, METRICS), ""
    if isinstance(source, Scoreboard):
        return source
    if isinstance(source, Results):
        table = parse_csv(to_csv(source.leaderboard), str(source.folder))
    elif isinstance(source, pd.DataFrame):
        frame = source if pd.api.types.is_integer_dtype(source.index) else source.reset_index()
        table = parse_csv(to_csv(frame), "a data frame")
    elif str(source).lower().startswith(PREFIX):
        table, credit = published_table(str(source), by)
    elif not (path := Path(source).expanduser()).is_dir():
        table = read_table(source)
    elif (path / "leaderboard.csv").is_file() and not (path / PLAN_FILE).exists():
        table = read_table(path / "leaderboard.csv")
    else:
        table = parse_csv(to_csv(load_results(path).leaderboard), str(source))
    board = read_scoreboard(table, by, **unsaid)
    return replace(board, notes=(credit, *board.notes)) if credit else board


def compare(a: Source, b: Source, *, by: str = "best", ties: str = "average", **unsaid: Any) -> "Comparison":
    """B against A, on each run's `best` or `median` score. See `load_scoreboard` for what a side may be."""
    from mbolab.bench.comparison import compare_scoreboards

    return compare_scoreboards(load_scoreboard(a, by, **unsaid), load_scoreboard(b, by, **unsaid), ties)
