"""Options that several commands share."""

from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)

plugin = click.option("--plugin", "plugins", multiple=True, type=PATH, help="A Python file of methods or tasks.")


def split_commas(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    """Both `--task a --task b` and `--task a,b`."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def pairs(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    found = {}
    for text in values:
        name, equals, value = text.partition("=")
        if not equals or name.strip() in found:
            raise click.BadParameter(f"write {option.metavar}, once for each, not {text}")
        found[name.strip()] = value.strip()
    return found


def _settings(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    import yaml

    try:
        return {name: yaml.safe_load(text) for name, text in pairs(context, option, values).items()}
    except yaml.YAMLError:
        raise click.BadParameter("write each value as in a sweep file, such as steps=500 or hidden=[64,64]") from None


settings = click.option(
    "--set", "settings", multiple=True, metavar="SETTING=VALUE", callback=_settings, help="A setting of the method."
)
