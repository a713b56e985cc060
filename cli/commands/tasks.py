"""`mbolab tasks`."""

from pathlib import Path

import click

from mbolab.cli.options import plugin


@click.command()
@click.argument("name", required=False)
@plugin
def tasks(name: str | None, plugins: tuple[Path, ...]) -> None:
    """List the tasks, or show the card of one."""
    from mbolab.bench.tasks import describe_task, list_tasks, task_catalog
    from mbolab.cli import show

    if name is None:
        show.listing(list_tasks(plugins))
        show.say("design-bench:NAME is any task of the design-bench package, in an old environment of yours.")
        return
    card = describe_task(name, plugins=plugins).set_index("field")["value"]
    show.say(f"{card['name']}: {card['about']}\n")
    show.facts(card.drop(["name", "about", "caveat"], errors="ignore").to_dict())
    if caveats := list(card[card.index == "caveat"]):
        show.say("Caveats\n" + "".join(f"* {caveat}\n" for caveat in caveats))
    show.table(task_catalog(plugins)[name].load().Options.describe())


COMMANDS = [tasks]
