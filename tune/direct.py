"""Calling a method on one problem, outside any sweep, with the seeds and threads that a sweep would give it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mbolab.bench import Context, InputError, Method, Problem
from mbolab.bench.identity import stream
from mbolab.bench.method import fit_model
from mbolab.bench.plugins import Plugin
from mbolab.bench.settings import spell
from mbolab.tune.isolation import fresh_state


class Direct:
    def __init__(self, plugin: Plugin[Method], problem: Problem, preset: str, values: Mapping[str, Any] = {}) -> None:
        self.plugin, self.problem, self.method = plugin, problem, plugin.load()
        models = (self.method.FitSettings, self.method.ProposeSettings)
        try:
            given = spell(self.method.preset(preset, problem), *models) | spell(values, *models)
            self.fit_settings, self.propose_settings = self.method.parse_settings(given)
        except InputError as error:
            raise InputError(f"Method {plugin.name}: {error}") from None
        self.privileges = self.fit_settings.privileges() | self.propose_settings.privileges()

    def decline(self) -> str | None:
        return self.method().decline(self.problem, self.fit_settings, self.propose_settings)

    @contextmanager
    def _context(self, seed: int, stage: str) -> Iterator[Context]:
        rng = stream(self.problem.name, seed, stage)
        with fresh_state(self.plugin.code, int(rng.integers(2**32)), threads=1):
            yield Context(rng)

    def fit(self, seed: int) -> Any:
        with self._context(seed, "fit") as context:
            return fit_model(self.method(), [self.problem], self.fit_settings, context)

    def propose(self, model: Any, budget: int, seed: int) -> Any:
        with self._context(seed, "propose") as context:
            return self.method().propose(self.problem, model, self.propose_settings, budget, context)
