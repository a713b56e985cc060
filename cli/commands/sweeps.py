"""`mbolab run`, `status`, `debug` and `merge`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mbolab.cli.options import PATH, plugin, split_commas

if TYPE_CHECKING:
    from mbolab.tune import Results

FAILED = 1


@click.command()
@click.argument("sweep_file", metavar="[SWEEP.yaml]", required=False, type=PATH)
@click.option("--out", type=PATH, default="results", show_default=True, help="The result folder.")
@click.option("--task", "tasks", metavar="NAME", multiple=True, callback=split_commas, help="Run only these tasks.")
@click.option(
    "--method", "methods", metavar="NAME", multiple=True, callback=split_commas, help="Run only these methods."
)
@click.option("--variant", "variants", metavar="NAME", multiple=True, callback=split_commas, help="Such as sparse-0.2.")
@click.option("--seeds", metavar="SEEDS", help="A count (8), a list (0,3,5) or a span (100-107).")
@click.option("--preset", metavar="NAME", help="quick, the default, or paper.")
@plugin
@click.option("--store", type=PATH, help="Keep runs and fits in this folder, to share them between sweeps.")
@click.option("--address", metavar="HOST:PORT", help="Run on this Ray cluster, or on the one found by `auto`.")
@click.option("--max-concurrent", type=int, metavar="N", help="Run at most this many jobs at once.")
@click.option("--in-process", is_flag=True, help="Run one job at a time in this process, without Ray.")
@click.option("--retry-failed", is_flag=True, help="Also repeat the runs that failed before.")
@click.option("--dry-run", is_flag=True, help="Show what would run, and why. Runs and writes nothing.")
def run(
    sweep_file: Path | None,
    out: Path,
    store: Path | None,
    address: str | None,
    in_process: bool,
    retry_failed: bool,
    dry_run: bool,
    **overrides: Any,
) -> int:
    """Run what is missing from a sweep and write its leaderboard.

    With no file, this runs the built-in demo. --task, --method, --variant, --seeds, --preset and --plugin stand in for
    a file or override it.
    """
    import sqlite3

    from mbolab.cli import show
    from mbolab.cli.progress import progress_display
    from mbolab.tune import load_sweep, preview_sweep, run_sweep

    sweep = load_sweep(sweep_file, **overrides)
    if dry_run:
        show.preview(preview_sweep(sweep, out, store=store, retry_failed=retry_failed))
        return 0
    try:
        with progress_display() as progress:
            results = run_sweep(
                sweep,
                out,
                store=store,
                address=address,
                in_process=in_process,
                retry_failed=retry_failed,
                progress=progress,
            )
    except (OSError, sqlite3.OperationalError) as error:
        raise click.ClickException(f"{error}. Finished runs are stored, and the same command resumes.") from None
    return _summarize(results, out)


def _summarize(results: "Results", out: Path) -> int:
    from mbolab.cli import show

    show.leaderboard(results.leaderboard)
    show.searches(results.search)
    show.causes(results.runs, out)
    show.say(f"Wrote {out / 'leaderboard.csv'} and {out / 'runs.csv'}")
    return FAILED if (results.runs["status"] == "failed").any() else 0


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
def status(folder: Path) -> int:
    """Count a sweep's done, pending and failed runs, with causes.

    It works while the sweep runs. The exit status is 1 if any run has failed.
    """
    from mbolab.cli import show
    from mbolab.tune import load_results

    results = load_results(folder)
    counts = results.status()
    show.table(counts)
    totals = counts.drop(columns="label").sum()
    show.say(f"{totals.sum()} runs: {', '.join(f'{count} {name}' for name, count in totals.items())}")
    show.causes(results.runs, folder)
    return FAILED if totals["failed"] else 0


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("run_id")
@click.option("--pdb", "post_mortem", is_flag=True, help="Open the debugger where the run fails.")
def debug(folder: Path, run_id: str, post_mortem: bool) -> int:
    """Repeat one run in this process and let its exception through.

    RUN_ID is an id from runs.csv or `mbolab status`, or the start of one. Nothing is stored.
    """
    import pdb
    import traceback
    import warnings

    from mbolab.tune.debug import find_job, repeat

    with warnings.catch_warnings(record=True) as notes:
        job = find_job(folder, run_id)
    for note in notes:
        click.echo(note.message, err=True)
    try:
        scores = repeat(job)["score"]
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        if post_mortem:
            pdb.post_mortem(error.__traceback__)
        return FAILED
    click.echo(f"ok: best {scores.max():.6g}, median {scores.median():.6g}, of {len(scores)} designs")
    return 0


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=PATH)
@click.option("--out", type=PATH, required=True, help="A new folder, or one of those that are joined.")
@click.option("--prefer-first", is_flag=True, help="Where one run has two results, keep that of the earlier folder.")
def merge(folders: tuple[Path, ...], out: Path, prefer_first: bool) -> int:
    """Join result folders into one leaderboard and one store.

    It refuses folders that disagree: one label for different code or settings, one task name for different data, or
    one run with different scores.
    """
    from mbolab.tune import merge_results

    return _summarize(merge_results(folders, out, prefer_first=prefer_first), out)


COMMANDS = [run, status, debug, merge]
