"""A hyperparameter search on one problem, driven by Optuna.

Nothing of it is stored but its runs. Trials are asked for in batches and told in order, so the same outcomes always
lead to the same trials, and a search resumes by replaying them.
"""

import itertools
import math
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mbolab.bench import InputError
from mbolab.tune.entries import to_json
from mbolab.tune.sweep import Range, SearchSpec

Row = dict[str, Any]
Outcomes = Mapping[str, Mapping[str, Any]]

RANDOM_TRIALS = 8  # before the sampler has a model


@dataclass
class Trial:
    handle: Any
    values: dict[str, Any]
    runs: list[Row] = field(default_factory=list)
    status: str = "pending"
    score: float | None = None
    error: str = ""


@dataclass(eq=False)
class Search:
    spec: SearchSpec
    space: dict[str, Range | list[Any]]
    place: Row  #: what the table of trials says about where this search is
    queue: Callable[[dict[str, Any]], list[Row]]  #: plans the runs that try these settings
    seeds: list[int] = field(default_factory=list)  #: the reported seeds that take its winner
    trials: list[Trial] = field(default_factory=list)
    winner: Trial | None = None

    def __post_init__(self) -> None:
        self._study: Any = None
        self._choices = {name: values for name, values in self.space.items() if isinstance(values, list)}
        points = math.prod(map(len, self._choices.values())) if len(self._choices) == len(self.space) else math.inf
        self._exhaustive, self.size = points <= self.spec.trials, int(min(points, self.spec.trials))

    @property
    def unplanned(self) -> int:
        """How many runs it has yet to ask for."""
        return 0 if self.winner else (self.size - len(self.trials)) * len(self.spec.tuning_seeds) + len(self.seeds)

    def advance(self, outcomes: Outcomes) -> set[str]:
        """Go as far as these outcomes allow, and return the runs to wait for. With none, there is a winner."""
        while True:
            batch = [trial for trial in self.trials[-self.spec.batch :] if trial.status == "pending"]
            if waiting := {r["run_id"] for t in batch for r in t.runs if not r["skip"] and r["run_id"] not in outcomes}:
                return waiting
            for trial in batch:
                self._tell(trial, outcomes)
            if len(self.trials) == self.size:
                break
            for _ in range(min(self.spec.batch, self.size - len(self.trials))):
                self.trials.append(self._ask())
        self.winner = max(self.trials, key=lambda t: (t.status == "ok", t.score or 0, t.status == "failed"))
        self._study = None
        return set()

    def _ask(self) -> Trial:
        from optuna import distributions

        def distribution(axis: Range | list[Any]) -> distributions.BaseDistribution:
            if isinstance(axis, list):  # by position, since Optuna takes no lists as choices
                return distributions.CategoricalDistribution(range(len(axis)))
            if isinstance(axis.low, int):
                return distributions.IntDistribution(axis.low, int(axis.high), axis.log, int(axis.step or 1))
            return distributions.FloatDistribution(axis.low, axis.high, axis.log, axis.step)

        self._study = self._study or self._create_study()
        handle = self._study.ask({name: distribution(axis) for name, axis in self.space.items()})
        # Six figures, so that the last bits of a sampler's arithmetic do not rename runs from one machine to the next.
        drawn = {name: float(f"{v:.6g}") if isinstance(v, float) else v for name, v in handle.params.items()}
        trial = Trial(handle, drawn | {name: values[handle.params[name]] for name, values in self._choices.items()})
        try:
            trial.runs = self.queue(trial.values)
        except InputError as error:  # a mix of settings that the method's own checks refuse
            trial.error = str(error)
        return trial

    def _create_study(self) -> Any:
        import optuna

        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=RANDOM_TRIALS)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        optuna.logging.set_verbosity(verbosity)
        if self._exhaustive:
            for point in itertools.product(*(range(len(values)) for values in self._choices.values())):
                study.enqueue_trial(dict(zip(self._choices, point, strict=True)))
        return study

    def _tell(self, trial: Trial, outcomes: Outcomes) -> None:
        """A trial that lacks a seed has no score. The sampler hears the worst there is, so that it keeps away."""
        if skip := next((run["skip"] for run in trial.runs if run["skip"]), ""):
            trial.status, trial.error = "skipped", skip
        else:
            ended = [outcomes[run["run_id"]] for run in trial.runs]
            trial.error = next((outcome["error"] for outcome in ended if outcome["error"]), trial.error)
            trial.status = "failed" if trial.error else "ok"
            trial.score = None if trial.error else statistics.fmean(outcome[self.spec.by] for outcome in ended)
        self._study.tell(trial.handle, -math.inf if trial.score is None else trial.score)

    def table(self) -> list[Row]:
        return [
            self.place
            | {"seeds": to_json(self.seeds), "select": self.spec.select, "by": self.spec.by, "trial": number}
            | {"settings": to_json(trial.values), "status": trial.status, "score": trial.score}
            | {"chosen": trial is self.winner and trial.status == "ok", "error": trial.error}
            | {"run_ids": " ".join(run["run_id"] for run in trial.runs)}
            for number, trial in enumerate(self.trials)
        ]
