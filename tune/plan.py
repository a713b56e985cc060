"""Planning: every run of a sweep, named by what produces it and grouped by the fit that it shares."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mbolab.bench import InputError, Task
from mbolab.bench.errors import match
from mbolab.bench.identity import PROTOCOL, digest
from mbolab.bench.method import DEFAULT_PRESET
from mbolab.bench.plugins import Catalog, blame
from mbolab.bench.task import Instance
from mbolab.bench.tasks import create_task, task_catalog
from mbolab.methods import method_catalog
from mbolab.tune.entries import Entry, Resolved, grid_points, label_entries, to_json
from mbolab.tune.jobs import Job, ProblemRef, Proposal, TaskRef
from mbolab.tune.sweep import MethodEntry, Sweep, TaskEntry

CHANCE = "random"


@dataclass
class Plan:
    sweep: Sweep
    rows: list[dict[str, Any]]  #: what is known of each run before it runs, in the order of the tables
    jobs: list[Job]  #: equal runs appear once


@dataclass(eq=False)
class _Listed:
    """A task as a sweep lists it."""

    task: Task
    ref: TaskRef
    options: str  #: JSON of those that differ from the defaults
    label: str


@dataclass(eq=False)
class _Seen:
    """A task in one variant and seed."""

    listed: _Listed
    instance: Instance
    ref: ProblemRef
    name: str = field(init=False)  #: its part in the name of a result

    def __post_init__(self) -> None:
        self.name = f"{self.ref.task.digest} {self.ref.variant} {self.ref.digest}"


def plan_sweep(sweep: Sweep) -> Plan:
    """Check every name and setting, load each task's data, and list the runs. Raises InputError."""
    return _Planner(sweep).plan()


class _Planner:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self.catalog: Catalog[Task] = task_catalog(sweep.plugins)
        self.created: dict[str, _Listed] = {}
        self.tasks = self._list_tasks(sweep.tasks)
        self.train_on: dict[int, list[_Listed]] = {}
        self.entries = self._list_entries()
        self.seen: dict[tuple[_Listed, str], _Seen] = {}  # of one seed, which bounds the memory
        self.jobs: dict[str, Job] = {}
        self.run_ids: set[str] = set()

    def plan(self) -> Plan:
        first = self._see(self.tasks[0], self.sweep.variants[0], self.sweep.seeds[0])
        entries = label_entries(self.entries, first.instance.problem, first.listed.label)
        self._check_presets(entries, first)
        cells: dict[tuple[str, _Listed, Entry], list[dict[str, Any]]] = {
            (variant, task, entry): [] for variant in self.sweep.variants for task in self.tasks for entry in entries
        }
        for seed in self.sweep.seeds:
            for (variant, task, entry), rows in cells.items():
                target = self._see(task, variant, seed)
                with entry.blamed():
                    rows.append(self._add_run(entry, target))
            self.seen.clear()
        return Plan(self.sweep, [row for rows in cells.values() for row in rows], list(self.jobs.values()))

    def _list_tasks(self, sources: Sequence[TaskEntry]) -> list[_Listed]:
        return list(dict.fromkeys(map(self._create, sources)))

    def _create(self, source: TaskEntry) -> _Listed:
        plugin = self.catalog[source.name]
        with blame(f"The task {plugin.name} cannot be created"):
            task = create_task(plugin.load(), source.options, self.sweep.folder)
            options = task.options.model_dump()
            ref = TaskRef(plugin, options, digest(plugin.name, task.version, plugin.code.digest, options))
        changed = to_json(task.options.model_dump(exclude_defaults=True))
        return self.created.setdefault(ref.digest, _Listed(task, ref, changed, source.label or plugin.name))

    def _label_tasks(self) -> None:
        labels = [listed.label for listed in self.tasks]
        for listed in self.tasks:
            if labels.count(listed.label) > 1:
                options = listed.task.options.model_dump(exclude_defaults=True)
                listed.label += f" ({', '.join(f'{k}={v}' for k, v in options.items())})" if options else ""
        if len({listed.label for listed in self.tasks}) < len(self.tasks):
            raise InputError("Two different tasks have the same label. Change one.")

    def _list_entries(self) -> list[Entry]:
        self._label_tasks()
        catalog = method_catalog(self.sweep.plugins)
        sources = [source.model_copy() for source in self.sweep.methods]
        if all(catalog[source.name].name != CHANCE for source in sources):
            sources.append(MethodEntry(name=CHANCE))
        task_names = {*self.catalog, *(listed.label for listed in self.tasks)}
        entries: list[Entry] = []
        for source in sources:
            plugin = catalog[source.name]
            method, preset = plugin.load(), (source.preset or self.sweep.preset)
            for point in grid_points(source):
                entries.append(Entry(len(entries), source, plugin, method, preset, point, self.sweep.folder))
            with entries[-1].blamed():
                source.per_task = {
                    match("task", k, task_names): entries[-1].spell(v) for k, v in source.per_task.items()
                }
                for values in (source.set, source.grid):
                    entries[-1].spell(values)
                if source.train_on:
                    if not method.is_multi_task():
                        raise InputError("`train_on` is only for methods that train on several tasks.")
                    self.train_on[id(source)] = self._list_tasks(source.train_on)
        return entries

    def _check_presets(self, entries: Sequence[Entry], first: _Seen) -> None:
        known = {DEFAULT_PRESET, "paper"}
        for entry in entries:
            with entry.blamed():
                known.update(entry.method.declared("presets", first.instance.problem))
        for entry in entries:
            entry.preset = match("preset", entry.preset, known)

    def _see(self, listed: _Listed, variant: str, seed: int) -> _Seen:
        if (listed, variant) not in self.seen:
            with blame(f"The data of the task {listed.task.name} cannot be loaded"):
                instance = listed.task.instance(variant, seed)
            self.seen[listed, variant] = _Seen(listed, instance, ProblemRef(listed.ref, variant, seed, instance.digest))
        return self.seen[listed, variant]

    def _training_set(self, entry: Entry, resolved: Resolved, target: _Seen) -> list[_Seen]:
        if not entry.method.is_multi_task():
            return [target]
        tasks, variant = self.train_on.get(id(entry.source), self.tasks), target.ref.variant
        if all(listed.task.name != target.listed.task.name for listed in tasks):
            variant = "full"
        elif target.listed not in tasks:  # the same task with other options, which could hold rows that this run hides
            tasks = [target.listed, *(listed for listed in tasks if listed.task.name != target.listed.task.name)]
        pool = [self._see(listed, variant, target.ref.seed) for listed in tasks]
        usable = [s for s in pool if not entry.method().decline(s.instance.problem, resolved.fit, resolved.propose)]
        return sorted(usable, key=lambda seen: (seen.listed.task.name, seen.name))

    def _skip_reason(self, entry: Entry, resolved: Resolved, target: _Seen, training: list[_Seen]) -> str:
        problem, method = target.instance.problem, entry.method
        if target.ref.variant == "zero-shot":
            if method.uses_data and any(seen.ref.variant == "zero-shot" for seen in training):
                return "zero-shot needs a multi-task method whose `train_on` leaves this task out"
            if not problem.space.has_box:
                return "the task has no limits, and zero-shot has no rows to take a box from"
        if reason := method().decline(problem, resolved.fit, resolved.propose):
            return str(reason)
        if not training:
            return "the method declines every task in `train_on`"
        fit, propose = resolved.fit_setup.privileges, resolved.propose_setup.privileges
        for seen, wanted in [(target, fit | propose), *((seen, fit) for seen in training)]:
            if missing := seen.listed.task.lacks(wanted):
                return f"the settings ask for the {' and '.join(missing)} of {seen.listed.label}, which is not known"
        return ""

    def _add_run(self, entry: Entry, target: _Seen) -> dict[str, Any]:
        sweep, listed, seed = self.sweep, target.listed, target.ref.seed
        resolved = entry.resolve(target.instance.problem, listed.label)
        training = self._training_set(entry, resolved, target)
        skip = self._skip_reason(entry, resolved, target, training)
        code, names = entry.plugin.code.digest, [seen.name for seen in training]
        fit_id = digest(PROTOCOL, entry.plugin.name, code, resolved.fit_setup.digest, seed, names)
        run_id = digest(fit_id, target.name, resolved.propose_setup.digest, sweep.budget)
        trains = entry.method.trains()
        if not skip and run_id not in self.run_ids:
            self.run_ids.add(run_id)
            timeout, key = entry.source.timeout or sweep.timeout, fit_id if trains else run_id
            if key not in self.jobs:
                problems, request = tuple(seen.ref for seen in training), entry.request(target.instance.problem)
                self.jobs[key] = Job(
                    entry.plugin, fit_id if trains else None, problems, resolved.fit_setup, request, timeout
                )
            self.jobs[key].proposals.append(Proposal(run_id, target.ref, resolved.propose_setup, sweep.budget, timeout))
        return {
            "run_id": run_id,
            "fit_id": fit_id if trains else None,
            "entry": entry.index,
            "task": listed.label,
            "variant": target.ref.variant,
            "method": entry.plugin.name,
            "label": entry.label,
            "settings": resolved.changed,
            "seed": seed,
            "budget": sweep.budget,
            "preset": entry.preset,
            "task_version": listed.task.version,
            "task_options": listed.options,
            "score_range": listed.task.score_range,
            "data_best": target.instance.data_best,
            "marks": " ".join(sorted(resolved.fit_setup.privileges | resolved.propose_setup.privileges)),
            "skip": skip,
            "protocol": PROTOCOL,
            "code_digest": code,
            "settings_digest": resolved.digest,
            "task_digest": listed.ref.digest,
            "data_digest": target.ref.digest,
            "training_digest": digest(names) if entry.method.is_multi_task() else "",
        }
