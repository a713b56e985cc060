"""`mbolab compare`."""

from pathlib import Path
from typing import Any

import click

from mbolab.cli.options import PATH

REGRESSION = 1


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--by", default="best", metavar="best|median", show_default=True, help="Which score of a run to compare.")
@click.option("--out", type=PATH, metavar="FILE.csv", help="Also write every cell to this file.")
@click.option("--fail-on-regression", is_flag=True, help="Exit with status 1 if B is worse in any cell.")
@click.option("--ties", default="average", metavar="average|min", show_default=True, help="The rank of equal scores.")
@click.option("--seeds", type=click.IntRange(min=1), metavar="N", help="How many seeds a typed table rests on.")
@click.option("--spread", metavar="std|se", help="What follows ± in a typed table.  [default: std]")
@click.option("--scale", metavar="raw|normalised", help="The scale of a typed table.")
@click.option("--variant", default="full", metavar="NAME", show_default=True, help="The variant of a typed table.")
def compare(a: str, b: str, out: Path | None, fail_on_regression: bool, **options: Any) -> int:
    """Say, cell by cell, whether B is better or worse than A.

    Each side is a result folder, a leaderboard.csv, a table typed from a paper (CSV, TSV or xlsx), or one of
    published:gtg and published:uniso. published:uniso/8 names another table of a paper.
    """
    from mbolab import tune
    from mbolab.bench import InputError
    from mbolab.bench.comparison import INCOMPARABLE
    from mbolab.cli import show
    from mbolab.cli.output import check_csv_path, write_csv

    if out:
        check_csv_path(out, [Path(side, name) for side in (a, b) for name in ("", "leaderboard.csv", "runs.csv")])
    result = tune.compare(a, b, **options)
    if out:
        write_csv(out, result.table())
    show.comparison(result, options["by"].lower())
    if out:
        show.say(f"Wrote {out}")
    if fail_on_regression and (result.cells["verdict"] == INCOMPARABLE).all():
        raise InputError("The two sides have no comparable cell, so --fail-on-regression has nothing to check.")
    return REGRESSION if fail_on_regression and len(result.regressions) else 0


COMMANDS = [compare]
