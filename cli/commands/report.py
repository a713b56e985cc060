"""`mbolab report`."""

from pathlib import Path
from typing import Any

import click

from mbolab.cli.options import PATH, split_commas


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--out", type=PATH, help="Write into this folder.  [default: DIR]")
@click.option("--by", default="best", metavar="best|median", show_default=True, help="Which score of a run to rank by.")
@click.option("--scale", default="raw", metavar="raw|normalised", show_default=True, help="The scale of the scores.")
@click.option("--methods", default="down", metavar="down|across", show_default=True, help="In Markdown and LaTeX.")
@click.option(
    "--spread", default="std", metavar="std|ci", show_default=True, help="Deviation, or 95% interval, after ±."
)
@click.option("--ties", default="average", metavar="average|min", show_default=True, help="The rank of equal scores.")
@click.option("--figures", metavar="VARIANT", multiple=True, callback=split_commas, help="Draw these variants, or all.")
def report(folder: Path, out: Path | None, **options: Any) -> None:
    """Write DIR/report.html, its figures as PDF and PNG, and tables as Markdown and LaTeX.

    It works while the sweep runs, and shows the runs that are pending.
    """
    from mbolab.cli import show
    from mbolab.tune import write_report

    out = out or folder
    written = write_report(folder, out, **options)
    if written.undrawn and not options["figures"]:
        show.say(f"{', '.join(written.undrawn)}: tables only, to save time. --figures all draws their figures too.")
    show.say(f"Wrote {written.page}, and {len(written.files)} files in {out / 'figures'} and {out / 'tables'}")


COMMANDS = [report]
