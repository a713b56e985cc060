"""The HTML page, which holds its own styles, script and figures."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from contextlib import closing
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import yaml

from mbolab.bench import InputError
from mbolab.bench.layout import SCALES, SIGN_KEY, layouts, marked
from mbolab.bench.tables import one_line
from mbolab.tune.reporting.canvas import Picture
from mbolab.tune.results import Results
from mbolab.tune.store import Store

FILE = "report.html"
MAX_CAUSES, MAX_TRACEBACK = 100, 4000

_SIGNATURE = b'<meta name="generator" content="mbolab'


def check_path(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if _SIGNATURE not in file.read(1000):
                raise InputError(f"{path} was not written by mbolab. Move it, or name another folder with --out.")


def render(
    results: Results,
    boards: Mapping[str, pd.DataFrame],
    pictures: Sequence[Picture],
    undrawn: Sequence[str],
    by: str,
    scale: str,
    spread: str,
) -> str:
    def read(name: str) -> str:
        return files(__package__).joinpath(name).read_text(encoding="utf-8")

    board, script = boards[by], read("page.js")
    scales = SCALES if board["range_low"].notna().any() else SCALES[:1]
    tables = [(s, table) for ranked in boards.values() for s in scales for table in layouts(ranked, None, s, spread)]
    variants = list(dict.fromkeys(table.variant for _, table in tables))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"base64": lambda content: base64.b64encode(content).decode(), "one_line": one_line}
    with closing(Store(results.store)) as store:
        causes, environments = _causes(results.runs, store), _environments(results.runs, store)
    return environment.from_string(read("page.html.jinja")).render(
        name=results.folder.resolve().name,
        version=version("mbolab"),
        style=read("page.css"),
        script=script,
        script_hash=hashlib.sha256(script.encode()).digest(),
        statuses=results.runs["status"].value_counts().to_dict(),
        sizes={"entries": board["label"].nunique(), "tasks": board["task"].nunique(), "variants": len(variants)},
        choices={"variant": variants, "by": list(boards), "scale": scales},
        chosen={"variant": variants[0], "by": by, "scale": scale if scale in scales else scales[0]},
        tables=tables,
        sign_key=SIGN_KEY,
        pictures=pictures,
        undrawn=undrawn,
        causes=causes[:MAX_CAUSES],
        more_causes=len(causes) - MAX_CAUSES,
        provenance={
            "Entries": _distinct(board, "label", "marks", "method", "settings", "preset", "code_digest"),
            "Tasks": _distinct(board, "task", "task_version", "task_options", "task_digest", "budget", "protocol"),
            "Environments, from the first finished run of each method and device": environments,
        },
        sweep=yaml.safe_dump_all(
            [_stated(sweep["values"]) for sweep in results.manifest["sweeps"]],
            sort_keys=False,
            allow_unicode=True,
            default_flow_style=None,
        ),
    )


def _distinct(board: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return board[list(columns)].drop_duplicates().rename(columns=lambda name: name.replace("_", " "))


def _stated(value: Any) -> Any:
    """The sweep without the keys that it left empty. A method's own settings are kept as they are."""
    if isinstance(value, list):
        return [_stated(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: _stated(item) if key in ("tasks", "methods", "resources") else item for key, item in value.items()}
    return {key: item for key, item in kept.items() if item not in (None, {}, [])}


def _causes(runs: pd.DataFrame, store: Store) -> list[dict[str, Any]]:
    """Each entry's failures and skips by cause, failures first."""
    runs = runs[runs["status"].isin(["failed", "skipped"])].sort_values("status", kind="stable")
    causes: dict[tuple[str, str, str], dict[str, Any]] = {}
    for run in runs[["status", "label", "error", "marks", "task", "variant", "run_id"]].to_dict("records"):
        key = run["status"], run["label"], run["error"]
        if key not in causes:
            record = store.run(run["run_id"]) if len(causes) < MAX_CAUSES and run["status"] == "failed" else None
            traceback = (record["propose"].traceback or record["fit"].traceback)[-MAX_TRACEBACK:] if record else ""
            name = marked(run["label"], run["marks"])
            causes[key] = {"run": run, "name": name, "traceback": traceback, "count": 0, "tasks": {}, "variants": {}}
        cause = causes[key]
        cause["count"] += 1
        cause["tasks"][run["task"]] = cause["variants"][run["variant"]] = None
    return list(causes.values())


def _environments(runs: pd.DataFrame, store: Store) -> pd.DataFrame:
    firsts = runs[runs["status"] == "ok"].drop_duplicates(["method", "device"])
    rows = [
        {"method": method} | record["propose"].environment
        for method, run_id in zip(firsts["method"], firsts["run_id"], strict=True)
        if (record := store.run(run_id))
    ]
    return pd.DataFrame(rows).fillna("")
