"""`mbolab data fetch` and `mbolab data audit`."""

from pathlib import Path

import click

from mbolab.cli.options import plugin, split_commas

FAILED = 1


@click.group()
def data() -> None:
    """Get and check task data."""


@data.command()
@click.argument("tasks", metavar="[TASK]...", nargs=-1, callback=split_commas)
@plugin
def fetch(tasks: list[str], plugins: tuple[Path, ...]) -> int:
    """Download, check and prepare the data of these tasks, or of all.

    Files in the folder that MBOLAB_DATA names are used where they are, and the rest go to the cache. The exit status
    is 1 if any task failed; the others are ready all the same.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    from mbolab.bench.data import cache_folder
    from mbolab.bench.fetch import fetch_data
    from mbolab.cli import show

    console = Console(stderr=True, markup=False, highlight=False)
    columns = BarColumn(16), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, disable=not console.is_interactive) as display:
        bar, printed = display.add_task("", total=1), set()

        def progress(task: str, step: str, share: float) -> None:
            display.update(bar, completed=share, description=f"{task}: {step}")
            if not console.is_interactive and (task, int(4 * share)) not in printed:
                printed.add((task, int(4 * share)))
                console.print(f"{task}: {share:.0%}, {step}", soft_wrap=True)

        table = fetch_data(tasks, plugins=plugins, progress=progress)
    show.table(table.drop(columns="reason"))
    for row in table[table["status"] != "ready"].itertuples():
        show.say(f"{row.task} {row.status}: {row.reason}\n")
    show.say(f"The cache is {cache_folder()}")
    return FAILED if (table["status"] == "failed").any() else 0


@data.command()
@click.argument("task")
@click.option("--rows", type=click.IntRange(min=2), help="How many rows to score again.")
@click.option("--draws", type=click.IntRange(1, 100_000), help="How many sets of 128 uniform designs to score.")
@plugin
def audit(task: str, rows: int | None, draws: int | None, plugins: tuple[Path, ...]) -> None:
    """Check a task's data for duplicates, leaks and label noise, and measure chance.

    --rows and --draws default to what the oracle scores in about ten seconds each.
    """
    from mbolab.bench.audit import audit_task
    from mbolab.cli import show

    checks = audit_task(task, rows=rows, draws=draws, plugins=plugins).dropna()
    show.facts({check: f"{value:,.0f}" if value % 1 == 0 else f"{value:.5g}" for check, value, _ in checks.to_numpy()})
    for finding in filter(None, checks["finding"]):
        show.say(f"* {finding}")


COMMANDS = [data]
