"""`mbolab methods`."""

from pathlib import Path

import click

from mbolab.cli.options import plugin


@click.command()
@click.argument("name", required=False)
@plugin
def methods(name: str | None, plugins: tuple[Path, ...]) -> None:
    """List the methods, or describe one with its settings."""
    import inspect

    from mbolab.cli import show
    from mbolab.methods import list_methods, method_catalog, method_settings

    if name is None:
        show.listing(list_methods(plugins))
        return
    method = method_catalog(plugins)[name].load()
    show.say(f"{method.name}: {inspect.getdoc(method)}\n")
    show.table(method_settings(name, plugins))


COMMANDS = [methods]
