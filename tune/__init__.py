"""Sweep files, planning, running on Ray Tune, and the result store."""

from mbolab.tune.comparing import compare, load_scoreboard
from mbolab.tune.contract import assert_contract, check_plugin
from mbolab.tune.debug import debug_run
from mbolab.tune.diagnostics import diagnose
from mbolab.tune.lab.propose import propose
from mbolab.tune.merge import merge_results
from mbolab.tune.reporting import write_report
from mbolab.tune.results import Results, Run, load_results
from mbolab.tune.runner import preview_sweep, run_sweep
from mbolab.tune.saving import save_model
from mbolab.tune.scaffold import new_plugin
from mbolab.tune.sweep import Sweep, load_sweep

__all__ = [
    "Results",
    "Run",
    "Sweep",
    "assert_contract",
    "check_plugin",
    "compare",
    "debug_run",
    "diagnose",
    "load_results",
    "load_scoreboard",
    "load_sweep",
    "merge_results",
    "new_plugin",
    "preview_sweep",
    "propose",
    "run_sweep",
    "save_model",
    "write_report",
]
