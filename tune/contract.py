"""The contract that every plugin keeps, checked on small problems. Each failure says what to fix."""

import io
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

from mbolab.bench import Categorical, Integer, Method, Problem, Real, Space, Task
from mbolab.bench.live import Fingerprint
from mbolab.bench.plugins import Plugin
from mbolab.bench.tasks import create_task, task_catalog
from mbolab.methods import method_catalog
from mbolab.tune.direct import Direct
from mbolab.tune.execute import TimeLimit
from mbolab.tune.in_process import alarm

if TYPE_CHECKING:
    import pandas as pd

PRESET = "smoke"
ROWS, BUDGETS, SECONDS = 200, (16, 1, 203), 120
SPACES: dict[str, list[Real | Integer | Categorical]] = {
    "continuous": [Real(-1, 1), Real(0, 100), Real(-0.01, 0.02)],
    "categorical": [*[Categorical("ACGT")] * 6, Categorical(3)],
    "mixed": [Real(0, 1), Integer(-3, 7), Categorical(3), Real(5, 50)],
    "unbounded": [Real(), Real(low=0), Real(high=5)],
}

#: A check's name, whether it is ok, failed or skipped, and what to do about it.
Finding = tuple[str, str, str]


class _Breach(Exception):
    pass


def check_plugin(target: str | Path | type, settings: Mapping[str, Any] = {}) -> "pd.DataFrame":
    """Check each method and task of a file, or one class, or an installed method by name. A row for each check.

    A method runs with its `smoke` preset if it has one, changed by `settings`, on each kind of space that it does not
    decline.
    """
    import pandas as pd

    rows: list[tuple[str, ...]] = []
    if isinstance(target, str) and not target.endswith(".py") and not Path(target).is_file():
        methods, tasks = [method_catalog()[target]], []
    else:
        method_list, task_list = method_catalog([target]), task_catalog([target])
        methods, tasks = [method_list[n] for n in method_list.added], [task_list[n] for n in task_list.added]
        rows += [
            (name, "", "import", "failed", problem) for name, problem in (task_list.broken | method_list.broken).items()
        ]
    for method in methods:
        rows += [(method.name, *row) for row in _check_method(method, settings)]
    for task in tasks:
        rows += [(task.name, "", *finding) for finding in _run(_task_checks(task))]
    return pd.DataFrame(rows, columns=["plugin", "space", "check", "status", "advice"])


def assert_contract(target: str | Path | type, settings: Mapping[str, Any] = {}) -> None:
    """For pytest: raise AssertionError with every failure of `check_plugin`."""
    failed = check_plugin(target, settings).query("status == 'failed'")
    if len(failed):
        raise AssertionError("\n".join(f"{r.plugin} {r.space}, {r.check}: {r.advice}" for r in failed.itertuples()))


def _toy(kind: str) -> Problem:
    rng, space = np.random.default_rng(0), Space(SPACES[kind])
    x = space.sample(rng, ROWS) if space.has_box else rng.random((ROWS, space.dim))
    space = Space(space.variables, x)
    y = -(((x - space.low) / (space.high - space.low) - 0.7) ** 2).sum(axis=1)
    return Problem("toy", "A bowl.", space, x, y)


def _run(checks: Iterator[tuple[str, Callable[[], object]]]) -> Iterator[Finding]:
    """A check that raises anything but a breach ends the rest, which would only repeat it."""
    for name, check in checks:
        try:
            with alarm(SECONDS), redirect_stdout(io.StringIO()):
                check()
            yield name, "ok", ""
        except _Breach as breach:
            yield name, "failed", str(breach)
        except TimeLimit:
            yield name, "failed", f"It took over {SECONDS} s. Add a preset `{PRESET}` with small settings."
            return
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [i for i, frame in enumerate(frames) if Path(frame.filename).parent == Path(__file__).parent]
            lines = traceback.format_list(frames[ours[-1] + 1 :]) + traceback.format_exception_only(error)
            hint = "problem.x and problem.y are read-only: change a copy" if "read-only" in str(error) else "Fix this"
            yield name, "failed", f"{hint}:\n{''.join(lines).rstrip()}"
            return


def _check_method(plugin: Plugin[Method], settings: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    trials = [_Trial(plugin, kind, settings) for kind in SPACES]
    for trial in trials:
        for finding in _run(trial.checks()):
            if trial.declined:
                yield trial.kind, "declined", "skipped", trial.declined
                break
            yield trial.kind, *finding
    if all(trial.declined for trial in trials):
        yield "", "spaces", "failed", "It declines every kind of space, so nothing could be checked."
    if tried := [trial.varies for trial in trials if trial.varies is not None]:
        advice = (
            "Other seeds give the same designs. Draw from context.rng or torch, and set no seed of your own. "
            "If the method has no randomness, say so with `deterministic = True`."
        )
        ok = any(tried) or plugin.load().deterministic
        yield "", "other seeds", "ok" if ok else "failed", "" if ok else advice


class _Trial:
    """One method on one kind of space."""

    def __init__(self, plugin: Plugin[Method], kind: str, settings: Mapping[str, Any]) -> None:
        self.plugin, self.kind, self.settings = plugin, kind, settings
        self.declined: str | None = None
        self.varies: bool | None = None

    def checks(self) -> Iterator[tuple[str, Callable[[], object]]]:
        yield "settings", self._prepare
        yield "fit", self._fit
        yield "picklable model", self._pickle
        if self.pickled:
            yield "shape and count", self._shape
            if self.proposed:
                yield "valid designs", self._valid
                yield "inputs unchanged", self._inputs
                yield "model unchanged", self._model
                yield "same seed", self._seeds

    def _prepare(self) -> None:
        self.direct = Direct(self.plugin, problem := _toy(self.kind), PRESET, self.settings)
        known: dict[str, Any] = {"optimum": 0.0, "hidden_range": (problem.y.min(), 0.0), "unlabelled": problem.x}
        self.direct.problem = replace(problem, **{name: known[name] for name in self.direct.privileges})
        self.declined, self.before = self.direct.decline(), self._state()

    def _state(self) -> dict[str, bytes]:
        problem = self.direct.problem
        parts = {"problem.x": problem.x, "problem.y": problem.y, "problem.space": vars(problem.space)}
        parts["the settings"] = [dict(self.direct.fit_settings), dict(self.direct.propose_settings)]
        return {name: Fingerprint(part).digest.digest() for name, part in parts.items()}

    def _fit(self) -> None:
        self.model, self.pickled = self.direct.fit(0), b""
        self.proposed: list[np.ndarray] = []

    def _pickle(self) -> None:
        try:
            cloudpickle.loads(pickled := cloudpickle.dumps(self.model))
        except Exception as error:
            raise _Breach(
                f"The model cannot be stored ({error}). Keep files, locks and generators out of it."
            ) from None
        self.pickled = pickled

    def _shape(self) -> None:
        found = []
        for budget in BUDGETS:
            proposed, wanted = self._propose(self.pickled, budget, 0), (budget, self.direct.problem.space.dim)
            if proposed.shape != wanted:
                raise _Breach(f"propose returned shape {proposed.shape}. Return (budget, space.dim), here {wanted}.")
            found.append(proposed)
        self.proposed = found

    def _propose(self, pickled: bytes, budget: int, seed: int) -> np.ndarray:
        return np.array(self.direct.propose(cloudpickle.loads(pickled), budget, seed), dtype=float)

    def _valid(self) -> None:
        try:
            self.direct.problem.space.check(np.vstack(self.proposed))
        except ValueError as error:
            finite = "finite" not in str(error)
            advice = (
                "Return problem.space.clip(designs)" if finite else "Look for a division by zero or a diverging step"
            )
            raise _Breach(f"{error} {advice}.") from None

    def _inputs(self) -> None:
        if changed := [name for name, state in self._state().items() if state != self.before[name]]:
            raise _Breach(f"It changed {' and '.join(changed)}. Work on a copy.")

    def _model(self) -> None:
        model = cloudpickle.loads(self.pickled)
        before = Fingerprint(model, code=False).digest.digest()
        self.direct.propose(model, BUDGETS[0], 0)
        if Fingerprint(model, code=False).digest.digest() != before:
            raise _Breach("propose changed the model, which runs share. Change a copy.deepcopy(model) instead.")

    def _seeds(self) -> None:
        def designs(seed: int) -> np.ndarray:
            fresh = _Trial(self.plugin, self.kind, self.settings)
            fresh._prepare()
            return fresh._propose(cloudpickle.dumps(fresh.direct.fit(seed)), BUDGETS[0], seed)

        if not np.array_equal(designs(0), self.proposed[0], equal_nan=True):
            advice = "Draw only from context.rng or torch, never from the clock or an unseeded generator"
            raise _Breach(f"One seed gave two sets of designs. {advice}, and keep no state between calls.")
        self.varies = not np.array_equal(designs(1), self.proposed[0])


def _task_checks(plugin: Plugin[Task]) -> Iterator[tuple[str, Callable[[], object]]]:
    made: list[Task] = []

    def problem() -> Problem:
        return made[-1].problem()

    def valid() -> None:
        try:
            made[0].space.check(problem().x)
        except ValueError as error:
            raise _Breach(f"{error} Every row of load() must lie in the space.") from None

    def repeatable() -> None:
        made.append(create_task(plugin.load(), {}))
        first, second = (task.instance() for task in made)
        if first.digest != second.digest:
            raise _Breach("load() gave two sets of rows. Draw them from a generator with a fixed seed.")
        x = first.problem.space.sample(np.random.default_rng(0), 4)
        if not np.array_equal(made[0].score(x), made[1].score(x)):
            raise _Breach("The oracle gave two scores for one design and seed. Take any noise from its `rng`.")

    yield "data", lambda: (made.append(create_task(plugin.load(), {})), problem())  # type: ignore[func-returns-value]
    yield "valid rows", valid
    yield "oracle", lambda: made[0].score(problem().space.sample(np.random.default_rng(0), 4))
    yield "same seed", repeatable
