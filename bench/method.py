"""The method contract."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mbolab.bench.problem import Problem
from mbolab.bench.settings import Settings

DEFAULT_PRESET = "quick"

#: A dict, or a function of the problem that returns one.
Declared = Mapping[str, Any] | Callable[..., Mapping[str, Any]]


class Context:
    """What one fit or one proposal gets from the harness. Build one yourself to call a method directly."""

    def __init__(self, rng: np.random.Generator | int = 0, device: str = "cpu") -> None:
        self.rng = np.random.default_rng(rng)
        self.device = device  #: "cpu" or "cuda", for torch
        self.metrics: list[dict[str, float]] = []

    def log(self, step: int, total: int | None = None, **metrics: float) -> None:
        """Report progress, and record a point on the curve of each metric."""
        if metrics:
            self.metrics.append({"step": int(step), **{name: float(value) for name, value in metrics.items()}})

    def checkpoint(self, state: object) -> None:
        """Keep a picklable `state`, with the random generators, for an interrupted fit to resume from.

        Only the fits of a sweep are kept; anywhere else this does nothing.
        """

    def restore(self) -> Any:
        """The last checkpoint of this fit, or None. The random generators go back to where they were then."""
        return None


class Method(ABC):
    """Subclass this with a `name` and `propose`; everything else is optional.

    Each stage gets a new instance, so whatever `propose` needs from `fit` belongs in the model.
    """

    name: ClassVar[str]
    presets: ClassVar[Declared] = {}  #: settings by preset name; each value may be a function of the problem too
    resources: ClassVar[Declared] = {}  #: `cpu`, and `gpu` to be used where there is one
    uses_data: ClassVar[bool] = True  #: False lets a single-task method run on `zero-shot`
    deterministic: ClassVar[bool] = False  #: True tells `mbolab check` that every seed gives the same designs

    class FitSettings(Settings):
        """Settings that change the trained model. Runs that agree on these share one fit."""

    class ProposeSettings(Settings):
        """Settings that change only how designs are proposed."""

    def fit(self, problem: Problem, settings: Any, context: Context) -> Any:
        """Train on one problem and return a picklable model."""
        return None

    def fit_many(self, problems: Sequence[Problem], settings: Any, context: Context) -> Any:
        """Train one model on several problems. Defining this, in place of `fit`, makes a method multi-task."""
        return None

    @abstractmethod
    def propose(self, problem: Problem, model: Any, settings: Any, budget: int, context: Context) -> ArrayLike:
        """Return `budget` legal designs, most promising first."""

    def predict(self, problem: Problem, model: Any, x: ArrayLike) -> ArrayLike | None:
        """The model's rating of designs, higher being better; None if the method has none."""
        return None

    def decline(self, problem: Problem, fit_settings: Any, propose_settings: Any) -> str | None:
        """A reason to skip this problem or this mix of settings, or None to run."""
        return None

    @classmethod
    def parse_settings(cls, values: Mapping[str, Any], folder: Path = Path()) -> list[Settings]:
        """The fit's and the proposal's, from values under their field names."""
        models = (cls.FitSettings, cls.ProposeSettings)
        return [model.parse({k: v for k, v in values.items() if k in model.model_fields}, folder) for model in models]

    @classmethod
    def is_multi_task(cls) -> bool:
        return cls.fit_many is not Method.fit_many

    @classmethod
    def trains(cls) -> bool:
        return cls.is_multi_task() or cls.fit is not Method.fit

    @classmethod
    def declared(cls, attribute: str, problem: Problem) -> Mapping[str, Any]:
        """`presets` or `resources` for one problem, whether a dict, a plain function or a method."""
        value = getattr(cls, attribute)
        if not callable(value):
            return value
        return value(cls(), problem) if len(inspect.signature(value).parameters) == 2 else value(problem)

    @classmethod
    def preset(cls, name: str, problem: Problem) -> Mapping[str, Any]:
        """The settings of a preset. One that the method lacks falls back to `quick`, and that to the defaults."""
        presets = cls.declared("presets", problem)
        values = presets.get(name, presets.get(DEFAULT_PRESET, {}))
        return values(problem) if callable(values) else values


def fit_model(method: Method, problems: Sequence[Problem], settings: Settings, context: Context) -> Any:
    """By `fit_many` or `fit`, whichever the method has."""
    if method.is_multi_task():
        return method.fit_many(problems, settings, context)
    return method.fit(problems[0], settings, context)
