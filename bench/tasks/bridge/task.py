"""`design-bench:NAME`: any task of the package, with its own data and oracle."""

import os
import tempfile
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mbolab.bench import Array, Categorical, InputError, Real, Settings, Space, Task
from mbolab.bench.data import arrays_built_once
from mbolab.bench.identity import digest
from mbolab.bench.task import Card
from mbolab.bench.tasks.bridge.client import BridgeError, Interpreter

PREFIX = "design-bench:"
VARIABLE = "MBOLAB_DESIGN_BENCH_PYTHON"


class PackageTask(Task):
    """A task of the design-bench package, run by an old Python environment in which that package works."""

    oracle_seconds = 0.05
    card = Card(
        oracle="the package's own",
        source="the design-bench package (Trabucco et al. 2022), with the data in that environment",
        licence="MIT for the package; its data vary",
        caveats=("The package subsamples some tasks at random. That draw is seeded, and is the same for every seed.",),
    )

    class Options(Settings):
        python: Path | None = None
        """The environment's interpreter. The default is the one that MBOLAB_DESIGN_BENCH_PYTHON names."""
        dataset_kwargs: dict[str, Any] = {}
        """Passed to `design_bench.make`."""
        oracle_kwargs: dict[str, Any] = {}
        """Passed to `design_bench.make`."""
        relabel: bool = False
        """Whether a learned oracle's predictions replace the labels."""

    @cached_property
    def _interpreter(self) -> Interpreter:
        if not (python := self.options.python or os.environ.get(VARIABLE)):
            raise InputError(
                f"The task {self.name} needs a Python interpreter that can import design_bench. "
                f"Set {VARIABLE} to it, or give the task the option `python`."
            )
        arguments = self.options.model_dump(exclude={"python"})
        return Interpreter(os.path.expanduser(python), self.name.removeprefix(PREFIX), arguments)

    @cached_property
    def _exported(self) -> dict[str, np.ndarray]:
        def export() -> dict[str, np.ndarray]:
            with tempfile.TemporaryDirectory(prefix="mbolab-") as folder:
                self._interpreter.call("export", path := os.path.join(folder, "task.npz"))
                with np.load(path) as arrays:
                    return {**arrays, "code": np.array(survey["code"])}

        try:
            survey = self._interpreter.call("survey")
            return arrays_built_once(f"design-bench-{digest(self.version, self._interpreter.command, survey)}", export)
        except BridgeError as error:
            raise InputError(f"Task {self.name}: {error}") from None

    @cached_property
    def space(self) -> Space:  # type: ignore[override]
        classes, dim = int(self._exported["classes"]), self._exported["x"].shape[1]
        return Space([Categorical(classes) if classes else Real()] * dim)

    @cached_property
    def score_range(self) -> tuple[float, float]:  # type: ignore[override]
        low, high = self._exported["score_range"].tolist()
        return low, high

    def load(self) -> tuple[Array, Array]:
        return self._exported["x"], self._exported["y"]

    def oracle_inputs(self) -> tuple[object, ...]:
        return str(self._exported["code"]), str(self._exported["model"])

    def oracle(self, x: Array, rng: np.random.Generator) -> list[float]:
        return self._interpreter.call("score", x.tolist(), int(rng.integers(2**32)))


@cache
def __getattr__(name: str) -> type[Task]:
    """The class of each task is an attribute of this module under the task's name, so a worker can import it."""
    if not name.startswith(PREFIX):
        raise AttributeError(name)
    description = f"A design for the task {name.removeprefix(PREFIX)} of Design-Bench."
    return type(
        "PackageTask", (PackageTask,), {"name": name, "description": description, "__doc__": PackageTask.__doc__}
    )
