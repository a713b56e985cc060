"""`mbolab new` and `mbolab check`."""

import shlex
from typing import Any

import click

from mbolab.cli.options import settings

FAILED = 1


@click.command()
@click.argument("name")
@click.option("--package", is_flag=True, help="Write an installable package, with an entry point and a test.")
def new(name: str, package: bool) -> None:
    """Write NAME.py, a working method to start from."""
    from mbolab.tune import new_plugin

    files, name = new_plugin(name, package=package), name.removesuffix(".py")
    click.echo(f"Wrote {', '.join(map(str, files))}. Next:")
    if package:
        click.echo(f"  pip install --editable ./{name}\n  pytest {name}\n  mbolab run --task branin --method {name}")
    else:
        file = shlex.quote(str(files[0]))
        click.echo(f"  mbolab check {file}\n  mbolab run --plugin {file} --task branin --method {name}")


@click.command()
@click.argument("target", metavar="FILE.py")
@settings
def check(target: str, settings: dict[str, Any]) -> int:
    """Test a file's methods and tasks against the contract, on small problems.

    The name of an installed method works too. The exit status is 1 if any check fails.
    """
    from mbolab.cli import show
    from mbolab.tune import check_plugin

    found = check_plugin(target, settings)
    groups = found[found["status"] != "ok"].groupby(["status", "plugin", "check", "advice"], sort=False)
    for (status, plugin, name, advice), rows in groups:
        spaces = ", ".join(filter(None, rows["space"]))
        show.say(f"{str(status).upper()} {plugin}, {name}{f' ({spaces})' if spaces else ''}: {advice}\n")
    counts = found["status"].value_counts()
    show.say(f"{', '.join(found['plugin'].unique())}: {', '.join(f'{n} {status}' for status, n in counts.items())}")
    return FAILED if "failed" in counts else 0


COMMANDS = [new, check]
