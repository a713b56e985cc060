"""What a worker's jobs work on: tasks, their problems, settings, and the files that those name."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import cloudpickle

from mbolab.bench import Array, Privilege, Problem, Settings, Task
from mbolab.bench.holdout import fit_rater, hide_best
from mbolab.tune.jobs import ProblemRef, Setup, TaskRef

MAX_RATERS = 32


class Supplies:
    """For a worker that shares the driver's disk."""

    def __init__(self) -> None:
        self._tasks: dict[str, Task] = {}
        self._last: tuple[tuple[str, str, int], Problem] | None = None
        self._raters: dict[tuple[str, str], Callable[[Array], Array]] = {}

    def locate(self, path: Path) -> Path:
        """Where this machine has the driver's file or folder."""
        return path

    def create(self, ref: TaskRef) -> Task:
        return ref.plugin.load()({name: self._located(value) for name, value in ref.options.items()})

    def _located(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._located, value))
        return self.locate(value) if isinstance(value, Path) else value

    def settings(self, setup: Setup) -> Settings:
        settings = cloudpickle.loads(setup.pickled)
        return settings.model_copy(update={k: self._located(v) for k, v in settings}) if setup.files else settings

    def task(self, ref: TaskRef) -> Task:
        if ref.digest not in self._tasks:
            self._tasks[ref.digest] = self.create(ref)
        return self._tasks[ref.digest]

    def original(self, ref: ProblemRef) -> Problem:
        """The harness's own copy, with all the offline rows."""
        key = (ref.task.digest, ref.variant, ref.seed)
        if self._last is None or self._last[0] != key:
            instance = self.task(ref.task).instance(ref.variant, ref.seed)
            if instance.digest != ref.digest:
                raise RuntimeError(f"The data of {ref.task.plugin.name} are not those that the sweep was planned with.")
            self._last = key, instance.problem
        return self._last[1]

    def problem(self, ref: ProblemRef, privileges: Collection[Privilege]) -> Problem:
        problem = self.task(ref.task).reveal(self.original(ref), privileges, ref.seed)
        return hide_best(problem) if ref.held_out else problem

    def score(self, ref: ProblemRef, designs: Array) -> Array:
        if not ref.held_out:
            return self.task(ref.task).score(designs, ref.seed)
        if (key := (ref.task.digest, ref.digest)) not in self._raters:
            if len(self._raters) >= MAX_RATERS:
                del self._raters[next(iter(self._raters))]
            self._raters[key] = fit_rater(self.original(ref))
        return self._raters[key](designs)
