"""What a task's data are worth: duplicates, leaks between visible and hidden rows, label noise, and chance."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mbolab.bench.errors import InputError
from mbolab.bench.identity import stream
from mbolab.bench.plugins import blame
from mbolab.bench.space import Array, Space
from mbolab.bench.task import Task
from mbolab.bench.tasks import load_task

BUDGET = 128
ORACLE_SECONDS = 10  # what each of the two samples may cost, going by the task's `oracle_seconds`
MAX_DRAWS = 2000
TRUSTED_SPEARMAN = 0.95
_BLOCK = 20_000  # designs scored at once


class Check(NamedTuple):
    check: str
    value: float
    finding: str = ""  #: a sentence, where the value should change how results are read


def audit_task(
    task: Task | str,
    *,
    rows: int | None = None,
    draws: int | None = None,
    plugins: Iterable[str | Path] = (),
    **options: Any,
) -> pd.DataFrame:
    """A row for each `check`, with its `value` and any `finding`. A share is between 0 and 1.

    `rows` of the data are scored again, and chance is measured on `draws` sets of 128 uniform designs. Both default
    to what takes about ten seconds. A task that subsamples its data is audited on all that it draws from.
    """
    if any(count is not None and count < least for count, least in [(rows, 2), (draws, 1)]):
        raise InputError("An audit needs at least 2 rows and 1 draw.")
    if isinstance(task, str):
        task = load_task(task, plugins=plugins, **options)
    affordable = int(ORACLE_SECONDS / task.oracle_seconds)
    with blame(f"The task {task.name} cannot be audited"):
        checks = [
            *_designs(task),
            *_labels(task, rows or max(2, affordable)),
            *_chance(task, draws or min(MAX_DRAWS, max(1, affordable // BUDGET))),
        ]
        if reason := task.distrust():
            checks.append(Check("refuses to rank", 1, f"The task refuses to rank methods: {reason}"))
    return pd.DataFrame(checks)


def _designs(task: Task) -> Iterator[Check]:
    x, y = task.data
    hidden = task.hidden_rows()
    columns = pd.DataFrame(x if hidden is None else np.concatenate([x, hidden[0]]))
    ids = columns.groupby(list(columns), sort=False).ngroup().to_numpy()
    labels = pd.Series(y).groupby(ids[: len(x)]).agg(["min", "max"])
    repeats, conflicts = len(x) - len(labels), int((labels["min"] < labels["max"]).sum())
    yield Check("rows", len(x))
    yield Check("best label", y.max())
    yield Check("distinct designs", len(labels))
    yield Check("duplicate rows", repeats, f"{repeats:,} of {len(x):,} rows repeat a design." if repeats else "")
    yield Check(
        "designs with conflicting labels",
        conflicts,
        f"{conflicts:,} designs have several different labels." * bool(conflicts),
    )
    if hidden is not None:
        shared = int(np.isin(labels.index, ids[len(x) :]).sum())
        leak = (
            f"{shared / len(labels):.1%} of the visible designs also occur among the hidden rows, with another label."
        )
        yield Check("hidden rows", len(hidden[1]))
        yield Check("visible designs that are also hidden", shared, leak if shared else "")


def _labels(task: Task, count: int) -> Iterator[Check]:
    x, y = task.data
    best = float(y.max())
    if count < len(y):
        chosen = stream(task.name, 0, "audit rows").choice(len(y), count, replace=False)
        x, y = x[chosen], y[chosen]
    scores = _scores(task, x)
    yield Check("rows scored again", len(y))
    yield from _failures("rows", scores)
    pairs = pd.DataFrame({"label": y.astype(float), "score": scores}).dropna()
    if pairs.empty:
        return
    # Labels may be stored in single precision.
    equal = np.isclose(pairs["label"], pairs["score"], rtol=1e-6, atol=1e-8 * min(1, np.abs(y).max()))
    pearson, spearman = (pairs.corr(method).to_numpy()[0, 1] for method in ("pearson", "spearman"))
    disagreement = (
        f"Labels disagree with the oracle: they are equal on {equal.mean():.1%} of the rows, "
        f"and their Spearman correlation is {spearman:.2f}."
    )
    above = float(((pairs["score"] > best) & ~equal).mean())
    yield Check("share of labels equal to the oracle", equal.mean())
    yield Check("Pearson correlation with the oracle", pearson)
    yield Check(
        "Spearman correlation with the oracle",
        spearman,
        "" if equal.all() or spearman >= TRUSTED_SPEARMAN else disagreement,
    )
    yield Check("largest gap to the oracle", (pairs["label"] - pairs["score"]).abs().max())
    yield Check(
        "share of rows that score above the best label",
        above,
        f"The oracle scores {above:.1%} of the rows above the best label, so copying rows beats it." if above else "",
    )


def _chance(task: Task, draws: int) -> Iterator[Check]:
    x, y = task.data
    space, rng = Space(task.space.variables, rows=x), stream(task.name, 0, "audit chance")
    scores = np.array([_scores(task, space.sample(rng, BUDGET)) for _ in range(draws)])
    yield Check(f"chance: draws of {BUDGET} designs", draws)
    yield from _failures("uniform designs", scores)
    table = pd.DataFrame(scores)
    bests, medians = table.max(axis=1), table.median(axis=1)
    beaten = f"The best of {BUDGET} uniform designs beats the best label, so judge a method against `random`."
    yield Check("chance: best, mean", bests.mean(), beaten if bests.mean() > y.max() else "")
    yield Check("chance: best, standard deviation", bests.std())
    yield Check("chance: median, mean", medians.mean())
    yield Check("chance: share above the best label", (scores > y.max()).mean())
    if task.score_range:
        low, high = task.score_range
        yield Check("normalised: best label", (y.max() - low) / (high - low))
        yield Check("normalised: chance best, mean", (bests.mean() - low) / (high - low))
        yield Check("normalised: chance best, standard deviation", bests.std() / (high - low))
        yield Check("normalised: chance median, mean", (medians.mean() - low) / (high - low))


def _scores(task: Task, x: Array) -> Array:
    """Like `Task.score`, but a design without a score is NaN, so that it can be counted."""
    rng = stream(task.name, 0, "oracle")
    blocks = (task.space.check(x[start : start + _BLOCK]) for start in range(0, len(x), _BLOCK))
    scores = np.concatenate([np.asarray(task.oracle(block, rng), dtype=float).reshape(len(block)) for block in blocks])
    return np.where(np.isfinite(scores), scores, np.nan)


def _failures(kind: str, scores: Array) -> Iterator[Check]:
    if failed := int(np.isnan(scores).sum()):
        finding = f"The oracle has no score for {failed:,} of {scores.size:,} {kind}. A run that proposes one fails."
        yield Check(f"{kind} without a score", failed, finding)
