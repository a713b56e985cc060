"""The report of a result folder: one HTML page, its figures as files, and tables for a paper."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mbolab.tune.results import Results, load_results

if TYPE_CHECKING:
    from mbolab.tune.reporting.build import Report


def write_report(
    results: str | Path | Results,
    out: str | Path | None = None,
    *,
    by: str = "best",
    scale: str = "raw",
    methods: str = "down",
    spread: str = "std",
    ties: str = "average",
    figures: Sequence[str] = (),
) -> "Report":
    """Write `report.html`, `figures/` and `tables/` into `out`, which is the result folder unless given.

    `by` is best or median; `scale` raw or normalised; `methods` down or across; `spread` std or ci. `figures` names the
    variants that get figures of their own, or is `["all"]`; by default as many do as can be drawn in about 25 seconds.
    """
    from mbolab.tune.reporting.build import Options, build

    results = results if isinstance(results, Results) else load_results(results)
    options = Options.parse(by, scale, methods, spread, ties)
    return build(results, Path(out).expanduser() if out else results.folder, options, figures)
