"""`mbolab tasks`."""

from pathlib import Path

import click

from mbolab.cli.options import plugin


@click.command()
@click.argument("name", required=False)
@plugin
def tasks(name: str | None, plugins: tuple[Path, ...]) -> None:
    """List the tasks, or describe one."""
    import inspect

    from mbolab.bench.tasks import list_tasks, task_catalog
    from mbolab.cli import show

    listing = list_tasks(plugins)
    if name is None:
        show.listing(listing)
        return
    task = task_catalog(plugins)[name].load()
    show.say(f"{task.name}: {inspect.getdoc(task)}\n")
    facts = listing.set_index("name").loc[task.name].drop("summary").to_dict()
    show.facts(facts | {"optimum": task.optimum, "published range": task.score_range})
    show.table(task.Options.describe())


COMMANDS = [tasks]
