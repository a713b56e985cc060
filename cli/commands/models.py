"""Commands on one run's fitted model: `mbolab diagnose` and `mbolab save-model`."""

from pathlib import Path

import click

from mbolab.cli.options import PATH


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("run_id")
@click.option("--rows", default=500, show_default=True, help="The most rows in each sample of a task.")
@click.option("--out", type=PATH, help="Write into this folder.  [default: DIR/diagnostics/RUN_ID]")
def diagnose(folder: Path, run_id: str, rows: int, out: Path | None) -> None:
    """Examine a run's model: how it ranks hidden rows, and for UniSO its embeddings and attention."""
    from mbolab.cli import show
    from mbolab.tune import diagnostics

    found, out = diagnostics.diagnose(folder, run_id, rows), out or folder / "diagnostics" / run_id
    files = found.write(out)
    show.table(found.rank_correlation.round(3), "Rank correlation")
    show.say(f"Wrote {len(files)} files in {out}")


@click.command("save-model")
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("run_id")
@click.option("--out", type=PATH, required=True, metavar="FILE.safetensors", help="The file to write.")
def save_model(folder: Path, run_id: str, out: Path) -> None:
    """Save a run's UniSO model, for the setting `weights` of a later sweep."""
    from mbolab.cli import show
    from mbolab.tune import saving

    saving.save_model(folder, run_id, out)
    show.say(f"Wrote {out}")


COMMANDS = [diagnose, save_model]
