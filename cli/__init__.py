"""The `mbolab` command. Each subcommand imports what it needs when it runs, so that `--help` answers at once."""

import importlib
import pkgutil
import signal
import sys

import click

from mbolab.cli import commands

BAD_INPUT, INTERRUPTED = 2, 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="mbolab")
def mbolab() -> None:
    """Benchmark offline model-based optimization methods.

    Exit status: 0 done, 1 some runs failed, 2 bad input, 130 interrupted.
    """


for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
    for command in importlib.import_module(module.name).COMMANDS:
        mbolab.add_command(command)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(mbolab(standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted. Finished runs are stored, and the same command resumes.", err=True)
        sys.exit(INTERRUPTED)
    except ValueError as error:
        from mbolab.bench import InputError

        if not isinstance(error, InputError):
            raise
        click.echo(f"Error: {error}", err=True)
        sys.exit(BAD_INPUT)
