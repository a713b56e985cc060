"""Write methods.md from the registry: python docs/methods.py"""

import inspect
import json
import sys
from pathlib import Path

import numpy as np

from mbolab.bench import Categorical, Method, Problem, Real, Space
from mbolab.bench.settings import spell
from mbolab.methods import BUILT_IN, method_catalog

PAGE = Path(__file__).with_suffix(".md")
#: Methods with a page of their own.
ELSEWHERE = {"gtg": "gtg.md", "uniso-t": "uniso.md", "uniso-n": "uniso.md", "bn-expert": "uniso.md"}
ROWS = 10_000

INTRODUCTION = f"""# Methods

<!-- Generated from the methods' docstrings and settings by `python docs/methods.py`. -->

`mbolab methods NAME` prints the same for one method, plugins included. [Baselines](baselines.md) has the results, the
timings and the blocks that these methods are made of.

- **Presets.** `quick`, the default, is sized for one core and never asks for a hidden score. `paper` is the published
  configuration; a cell is empty where it equals `quick`. `smoke` runs in a fraction of a second, for tests.
- **The tables** show the presets for a task of {ROWS:,} rows. Where two values are given, they are for continuous /
  categorical tasks; mixed tasks take the first. A `paper` preset may also quote its paper's value for a named task.
- **Stages.** Runs that agree on the `fit` settings share one model.
- **Origin.** The baselines were written afresh from a specification of the code that each names, and none of that code
  was run. NEMO, FGM and IOM were written from descriptions only.
- **Every baseline** keeps its designs inside the task's hard limits, leaves a number that is constant in the data at
  that value, and draws its batches with replacement. The departures below are the others.
"""


def example(variable: Real | Categorical) -> Problem:
    return Problem("", "", Space([variable]), np.zeros((ROWS, 1)), np.zeros(ROWS))


def preset_values(method: type[Method], preset: str) -> dict[str, str]:
    """Each setting under a preset, as text."""
    stages, found = (method.FitSettings, method.ProposeSettings), {}
    for problem in (example(Real(0, 1)), example(Categorical(4))):
        given = spell(method.preset(preset, problem), *stages)
        for stage in stages:
            settings = stage.parse({key: value for key, value in given.items() if key in stage.model_fields})
            for key, value in settings.model_dump(mode="json").items():
                found.setdefault(key, {})[f"{value:g}" if isinstance(value, float) else json.dumps(value)] = None
    return {key: " / ".join(texts).replace('"', "") for key, texts in found.items()}


def section(method: type[Method]) -> str:
    source = " ".join((sys.modules[method.__module__].__doc__ or "").split())
    text = (inspect.getdoc(method) or "").replace("Departures:\n", "Departures:\n\n")
    lines = [f"## {method.name}", "", text, ""]
    if "Written from" in text:
        lines += [f"Source: {source}", ""]
    quick, paper = preset_values(method, "quick"), preset_values(method, "paper")
    if quick:
        lines += ["| Setting | Stage | `quick` | `paper` | Meaning |", "|---" * 5 + "|"]
    for stage, settings in {"fit": method.FitSettings, "propose": method.ProposeSettings}.items():
        for key, field in settings.model_fields.items():
            meaning = " ".join((field.description or "").split()).replace("|", "\\|")
            other = "" if paper[key] == quick[key] else paper[key]
            lines.append(f"| `{key}` | {stage} | {quick[key]} | {other} | {meaning} |")
    return "\n".join(lines).rstrip() + "\n"


def page() -> str:
    catalog, index, sections = method_catalog(), ["| Method | What it is |", "|---|---|"], []
    for name in BUILT_IN:
        if name in ELSEWHERE:
            index.append(f"| [`{name}`]({ELSEWHERE[name]}) | On its own page. |")
            continue
        method = catalog[name].load()
        index.append(f"| [`{name}`](#{name}) | {(inspect.getdoc(method) or '').splitlines()[0]} |")
        sections.append(section(method))
    return "\n".join([INTRODUCTION, *index, "", *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
