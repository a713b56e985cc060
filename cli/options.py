"""Options that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)

plugin = click.option("--plugin", "plugins", multiple=True, type=PATH, help="A Python file of methods or tasks.")


def split_commas(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    """Both `--task a --task b` and `--task a,b`."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]
