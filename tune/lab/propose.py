"""From a table of measurements to the rows to measure next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

from mbolab.bench import Array, InputError, Problem
from mbolab.bench.errors import match
from mbolab.bench.identity import stream
from mbolab.bench.method import DEFAULT_PRESET
from mbolab.bench.scoring import nearest
from mbolab.bench.space import as_keys, first_occurrences
from mbolab.methods import method_catalog
from mbolab.methods.blocks.selection import best_first, distinct_sample
from mbolab.tune.direct import Direct
from mbolab.tune.isolation import fresh_state
from mbolab.tune.sweep import MAX_BUDGET

if TYPE_CHECKING:
    import pandas as pd

    from mbolab.bench.dataset import Dataset
    from mbolab.tune.lab.predictor import Backtest, Predictor
    from mbolab.tune.lab.region import Region

DEFAULT_METHOD = "scout"
_NAME = "table"  # of the problem, so that the seed alone decides the draws
_POOL = 20_000


@dataclass(frozen=True, eq=False)
class Proposals:
    designs: "pd.DataFrame"  #: the highest prediction first, or with `minimize` the lowest
    backtest: "Backtest"
    notes: list[str]  #: how the table was read, and where the method fell short


def propose(
    table: "str | Path | pd.DataFrame",
    target: str,
    n: int = 24,
    *,
    minimize: bool = False,
    method: str | type = DEFAULT_METHOD,
    ignore: Sequence[str] = (),
    fix: Mapping[str, object] = {},
    bounds: Mapping[str, tuple[float, float]] = {},
    kinds: Mapping[str, str] = {},
    settings: Mapping[str, Any] = {},
    preset: str = DEFAULT_PRESET,
    plugins: Sequence[str | Path] = (),
    seed: int = 0,
) -> Proposals:
    """`n` distinct designs that the table does not list, each with a prediction and the nearest measured row.

    `fix` holds columns at a value, `bounds` replace the data's range, and `kinds` says that a column is real, integer,
    categorical or a sequence. Bad input raises InputError before any model is trained.
    """
    from mbolab.bench.dataset import read_dataset
    from mbolab.bench.reader import parse_csv, read_table
    from mbolab.bench.tables import to_csv
    from mbolab.tune.lab.region import Region

    if not 1 <= n <= MAX_BUDGET:
        raise InputError(f"Ask for 1 to {MAX_BUDGET:,} designs, not {n}.")
    catalog = method_catalog([*plugins, *([method] if isinstance(method, type) else [])])
    plugin = catalog[getattr(method, "name", method)]  # type: ignore[arg-type]
    read = read_table(table) if isinstance(table, str | Path) else parse_csv(to_csv(table), "the data frame")
    data = read_dataset(read, target, minimize, [ignore] if isinstance(ignore, str) else ignore, kinds)
    if not np.ptp(data.y):
        raise InputError(f"{data.target} is the same in every row, so there is nothing to learn.")
    region = Region(data, fix, bounds)
    inside, description = region.project(data.x), f"A row of a table. The score is its {data.target}."
    problem = Problem(_NAME, description, region.space, inside, data.y)
    preset = match("preset", preset, {DEFAULT_PRESET, "paper", *plugin.load().declared("presets", problem)})
    direct = Direct(plugin, problem, preset, settings)
    if direct.privileges - {"unlabelled"}:
        raise InputError(f"With these settings {plugin.name} needs the best possible score, which a table cannot tell.")
    if reason := direct.decline():
        raise InputError(f"{plugin.name} declines this table: {reason}.")

    from mbolab.tune.lab.predictor import Predictor, backtest

    rng = stream(_NAME, seed, "predict")
    with fresh_state(None, int(rng.integers(2**32)), threads=1):
        tested, predictor = backtest(data.space, data.x, data.y, rng), Predictor(data.space, data.x, data.y, rng)
        # The method sees only the free variables, so a row from outside the region takes the score that it would have.
        y, whole = data.y.copy(), region.complete(inside)
        if (moved := (whole != data.x).any(axis=1)).any():
            y[moved] += predictor.predict(whole[moved])[0] - predictor.predict(data.x[moved])[0]
        direct.problem = Problem(_NAME, description, region.space, inside, y, unlabelled=inside)
        designs, notes = _new_designs(direct, region, predictor, n, seed)
        return Proposals(_frame(data, designs, predictor, -1 if minimize else 1), tested, data.notes + notes)


def _new_designs(
    direct: Direct, region: "Region", predictor: "Predictor", n: int, seed: int
) -> tuple[Array, list[str]]:
    known = as_keys(np.vstack([region.data.x, region.data.unscored]))

    def new(*parts: Array) -> Array:
        designs = np.vstack(parts)
        designs = designs[first_occurrences(designs)]
        return designs[~np.isin(as_keys(designs), known)]

    model, found = cloudpickle.dumps(direct.fit(seed)), np.empty((0, len(region.free)))
    for budget in (max(128, 2 * n), max(1024, 8 * n)):
        proposed = region.space.check(direct.propose(cloudpickle.loads(model), budget, seed))
        if len(found := new(found, region.complete(proposed, rounded=True))) >= n:
            return found[:n], []
    pool = distinct_sample(region.space, stream(_NAME, seed, "fill"), _POOL + n + len(known))
    if not len(pool := new(found, region.complete(pool, rounded=True))):
        raise InputError("The table already lists every design that its columns and bounds allow.")
    notes, rest = [], pool[len(found) :]
    if len(rest):
        notes.append(
            f"{direct.plugin.name} found only {len(found)} new designs. The rest are the best of a random pool"
        )
        rest = best_first(rest, predictor.predict(rest)[0])
    if len(pool) < n:
        notes.append(f"Only {len(pool)} designs are not yet in the table")
    return np.vstack([found, rest])[:n], notes


def _frame(data: "Dataset", designs: Array, predictor: "Predictor", sign: int) -> "pd.DataFrame":
    import pandas as pd

    mean, deviation = predictor.predict(designs)
    space, cells = data.space, data.table.cells
    unit = np.where(space.is_categorical, 1, np.maximum(space.high - space.low, 1e-300))
    near = nearest(space, designs / unit, data.x / unit)
    own = {column.name: column.decode(designs[:, data.spans[column.name]]) for column in data.columns} | data.constants
    frame = pd.DataFrame({name: own[name] for name in cells if name in own})
    digits = 3 - int(np.floor(np.log10(data.y.std())))
    added = {
        f"predicted {data.target}": (sign * mean).round(digits),
        "uncertainty": np.maximum(deviation, 10.0**-digits).round(digits),
        "nearest row": data.rows[near],
        **{f"nearest {name}": cells.loc[data.rows[near], name].tolist() for name in data.identifiers[:1]},
        f"nearest {data.target}": [float(f"{value:.12g}") for value in sign * data.y[near]],
    }
    for name, values in added.items():
        while name in frame:
            name += " (mbolab)"
        frame[name] = values
    return frame.iloc[np.argsort(-mean, kind="stable")].reset_index(drop=True)
