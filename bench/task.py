"""The task contract: a space, offline data and an oracle."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mbolab.bench.data import DataFile
from mbolab.bench.errors import InputError
from mbolab.bench.identity import digest, stream
from mbolab.bench.problem import Problem
from mbolab.bench.settings import Privilege, Settings
from mbolab.bench.space import Array, Space
from mbolab.bench.variants import Variant


@dataclass(frozen=True)
class Card:
    """What a reader should know about a task. Methods never see it."""

    size: str = ""  #: of the offline data
    oracle: str = ""
    source: str = ""
    licence: str = ""
    caveats: tuple[str, ...] = ()


@dataclass(frozen=True)
class Instance:
    """A problem, with what only the harness knows about it."""

    problem: Problem
    data_best: float | None  #: the highest score among the visible rows, before any noise
    oracle_inputs: tuple[object, ...] = ()

    @cached_property
    def digest(self) -> str:
        problem = self.problem
        space = problem.space
        return digest(problem.x, problem.y, space.low, space.high, space.is_discrete, *self.oracle_inputs)


class Task(ABC):
    """Subclass this with a `name`, a `space`, `load` and `oracle`. Creating a task must touch no data."""

    name: ClassVar[str]
    space: Space
    version: str = "1"  #: changes whenever the data or the scores do
    description: str = ""  #: what a design is and what its score means; methods may read it
    optimum: float | None = None
    score_range: tuple[float, float] | None = None  #: the published range that normalises scores, if there is one
    card: Card = Card()
    data_files: Sequence[DataFile] = ()  #: what `mbolab data fetch` gets for this task
    oracle_seconds: float = 0.002  #: roughly what one design costs to score, which sizes an audit's samples

    class Options(Settings):
        """What a sweep file may set beside the task's name."""

    def __init__(self, options: dict[str, Any] | None = None, folder: Path = Path()) -> None:
        try:
            self.options: Any = self.Options.parse(options or {}, folder)
        except InputError as error:
            raise InputError(f"Task {self.name}: {error}") from None

    @abstractmethod
    def load(self) -> tuple[ArrayLike, ArrayLike]:
        """The offline designs (n, d) and their scores (n,)."""

    @abstractmethod
    def oracle(self, x: Array, rng: np.random.Generator) -> ArrayLike:
        """The true scores of legal designs. Any noise comes from `rng`."""

    @classmethod
    def unavailable(cls) -> str | None:
        """Why this machine cannot run the task, or None if it can."""
        return None

    def draw(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """The offline rows of one seed. Override this to subsample `data`."""
        return self.data

    def hidden_rows(self) -> tuple[Array, Array] | None:
        """The rows that the offline data leave out, if the task has them. Only an audit reads them."""
        return None

    def oracle_inputs(self) -> tuple[object, ...]:
        """Whatever decides the scores and is in neither the code nor the rows, such as a model's weights.

        It becomes part of the data's digest, so it names results, and a node that has another refuses to run.
        """
        return ()

    def distrust(self) -> str | None:
        """Why methods must not be ranked with this oracle on this machine, or None if they may."""
        return None

    @property
    def label(self) -> str:
        """Its heading in tables, unless the sweep gives one."""
        return self.name

    @property
    def family(self) -> str:
        """Tasks of one family may hold each other's hidden rows, so no multi-task fit gets two of them."""
        return self.name

    @property
    def hidden_range(self) -> tuple[float, float] | None:
        """The lowest and highest score in the data before its best rows were hidden."""
        return self.score_range

    @cached_property
    def data(self) -> tuple[Array, Array]:
        x, y = (np.asarray(values) for values in self.load())
        if x.shape[1:] != (self.space.dim,) or y.shape != (len(x),) or not len(x):
            wanted = f"(n, {self.space.dim}) and (n,) with n > 0"
            raise InputError(f"Task {self.name}: its data have shapes {x.shape} and {y.shape}, not {wanted}.")
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            raise InputError(f"Task {self.name}: its data hold values that are not finite.")
        return x, y

    def problem(self, variant: str = "full", seed: int = 0, privileges: Collection[Privilege] = ()) -> Problem:
        """What a method sees of this task."""
        return self.reveal(self.instance(variant, seed).problem, privileges, seed)

    def instance(self, variant: str = "full", seed: int = 0) -> Instance:
        if variant == "full" and type(self).draw is Task.draw:
            return self._whole
        return self._instance(variant, seed)

    @cached_property
    def _whole(self) -> Instance:
        """Every seed has the same."""
        return self._instance("full", 0)

    def _instance(self, variant: str, seed: int) -> Instance:
        chosen = Variant.parse(variant)
        if reason := self.distrust():
            raise InputError(f"Task {self.name} refuses to rank methods: {reason}")
        x, y = self.draw(stream(self.name, seed, "data"))
        try:
            rows = chosen.rows(len(y), stream(self.name, seed, "sparse"))
        except InputError as error:
            raise InputError(f"Task {self.name}: {error}") from None
        x, y = x[rows], y[rows].astype(float)
        data_best = float(y.max()) if len(y) else None
        if chosen.noise:
            low, high = self.score_range or (y.min(), y.max())
            y = y + stream(self.name, seed, "noise").normal(0, chosen.noise * (high - low), len(y))
        space = Space(self.space.variables, rows=x)
        return Instance(Problem(self.name, self.description, space, x, y), data_best, self.oracle_inputs())

    def lacks(self, privileges: Collection[Privilege]) -> list[str]:
        """Those of `privileges` that this task cannot grant."""
        return sorted(name for name in privileges if name != "unlabelled" and getattr(self, name) is None)

    def reveal(self, problem: Problem, privileges: Collection[Privilege], seed: int) -> Problem:
        """A copy of `problem` that also holds what `privileges` ask for."""
        if missing := self.lacks(privileges):
            raise InputError(f"Task {self.name} has no known {' or '.join(missing)}.")
        granted: dict[str, Any] = {
            name: self.draw(stream(self.name, seed, "data"))[0] if name == "unlabelled" else getattr(self, name)
            for name in privileges
        }
        return replace(problem.copy(), **granted) if granted else problem.copy()

    def score(self, x: ArrayLike, seed: int = 0) -> Array:
        """The true, raw scores of designs (n, d). An illegal design or a score that is not finite is an error."""
        designs = self.space.check(x)
        scores = np.asarray(self.oracle(designs, stream(self.name, seed, "oracle")), dtype=float)
        if scores.shape != (len(designs),):
            raise ValueError(f"The oracle of {self.name} gave shape {scores.shape} for {len(designs)} designs.")
        if len(failed := np.flatnonzero(~np.isfinite(scores))):
            raise ValueError(f"The oracle of {self.name} has no score for design {failed[0]} ({len(failed)} in all).")
        return scores
