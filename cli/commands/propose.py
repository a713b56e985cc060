"""`mbolab propose`."""

from pathlib import Path
from typing import Any

import click

from mbolab.cli.options import PATH, pairs, plugin, settings


def _bounds(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, tuple[float, ...]]:
    found = {}
    for name, text in pairs(context, option, values).items():
        try:
            low, high = map(float, text.split(":"))
        except ValueError:
            raise click.BadParameter(f"write {name}=LOW:HIGH with decimal points, not {name}={text}") from None
        found[name] = (low, high)
    return found  # type: ignore[return-value]


@click.command()
@click.argument("table")
@click.option("--target", required=True, metavar="COLUMN", help="The column to improve.")
@click.option("-n", "n", default=24, show_default=True, help="How many designs.")
@click.option("--out", type=PATH, metavar="FILE.csv", help="Write the designs here, as well as showing them.")
@click.option("--minimize", is_flag=True, help="Lower is better.")
@click.option("--method", default="scout", show_default=True, metavar="NAME", help="Any of `mbolab methods`.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="A column that is no part of a design.")
@click.option("--fix", multiple=True, metavar="COLUMN=VALUE", callback=pairs, help="Hold a column at a value.")
@click.option("--bounds", multiple=True, metavar="COLUMN=LOW:HIGH", callback=_bounds, help="In place of its range.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    metavar="COLUMN=KIND",
    callback=pairs,
    help="real, integer, categorical or sequence.",
)
@settings
@click.option("--preset", default="quick", show_default=True, metavar="NAME", help="The method's preset.")
@plugin
@click.option("--seed", default=0, show_default=True, type=click.IntRange(min=0), help="For other proposals.")
def propose(table: str, out: Path | None, **options: Any) -> None:
    """Propose new rows for a table of measurements (CSV, TSV, xlsx or Parquet).

    It first backtests its model on the table's best rows, and says whether the model has any skill.
    """
    from mbolab import tune
    from mbolab.cli import show
    from mbolab.cli.output import check_csv_path, write_csv

    if out:
        check_csv_path(out, [Path(table)])
    found = tune.propose(table, **options)
    show.say("\n".join([*found.notes, "", str(found.backtest), ""]))
    show.table(found.designs.iloc[: show.MAX_ROWS, -show.MAX_COLUMNS :])
    if len(found.designs) > show.MAX_ROWS or found.designs.shape[1] > show.MAX_COLUMNS:
        show.say("That is only a part of the table. --out writes all of it.")
    if out:
        write_csv(out, found.designs)
        show.say(f"Wrote {len(found.designs)} designs to {out}")


COMMANDS = [propose]
