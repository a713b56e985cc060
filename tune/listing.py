"""A sweep's names made into things: its tasks, and the entries of its leaderboard."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mbolab.bench import InputError, Problem, Task
from mbolab.bench.errors import match
from mbolab.bench.identity import digest
from mbolab.bench.method import DEFAULT_PRESET
from mbolab.bench.plugins import Catalog, blame, class_plugin
from mbolab.bench.tasks import create_task, find_task, task_catalog
from mbolab.methods import method_catalog
from mbolab.tune.entries import Entry, grid_points, label_entries, to_json
from mbolab.tune.jobs import TaskRef
from mbolab.tune.sweep import MethodEntry, Sweep, TaskEntry

CHANCE = "random"


@dataclass(eq=False)
class Listed:
    """A task as a sweep lists it."""

    task: Task
    ref: TaskRef
    options: str  #: JSON of those that differ from the defaults
    label: str


class Listing:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self.classes = [class_plugin(cls) if isinstance(cls, type) else cls for cls in sweep.classes]
        self.catalog: Catalog[Task] = task_catalog([*sweep.plugins, *self.classes])
        self.created: dict[str, Listed] = {}  #: by digest, with the tasks that are only trained on
        self.tasks = self._list_tasks(sweep.tasks)
        self._label_tasks()
        self.train_on: dict[int, list[Listed]] = {}  #: by position in the sweep's `methods`
        self._entries = self._list_entries()

    def entries(self, problem: Problem) -> list[Entry]:
        """Checked on the first task's problem, and each with a label of its own."""
        entries = label_entries(self._entries, problem, self.tasks[0].label)
        known = {DEFAULT_PRESET, "paper"}
        for entry in entries:
            with entry.blamed():
                known.update(entry.method.declared("presets", problem))
        for entry in entries:
            entry.preset = match("preset", entry.preset, known)
        for name, problem_text in self.broken.items():
            logging.getLogger("mbolab").warning(f"The sweep goes on without {name}. {problem_text}")
        return entries

    def _list_tasks(self, sources: Sequence[TaskEntry]) -> list[Listed]:
        return list(dict.fromkeys(map(self._create, sources)))

    def _create(self, source: TaskEntry) -> Listed:
        plugin, options = find_task(self.catalog, source.name, source.options)
        with blame(f"The task {source.name} cannot be created"):
            task = create_task(plugin.load(), options, self.sweep.folder)
            options = task.options.model_dump()
            name = digest(plugin.name, task.version, plugin.code.digest, options)
        ref = TaskRef(plugin, options, name, task.options.named_files())
        stated = task.options.model_dump(exclude_defaults=True)
        changed = to_json({key: value.name if isinstance(value, Path) else value for key, value in stated.items()})
        label = task.label.replace(task.name, source.label or task.name, 1)
        return self.created.setdefault(ref.digest, Listed(task, ref, changed, label))

    def _label_tasks(self) -> None:
        labels = [listed.label for listed in self.tasks]
        for listed in self.tasks:
            if labels.count(listed.label) > 1:
                options = json.loads(listed.options)
                listed.label += f" ({', '.join(f'{k}={v}' for k, v in options.items())})" if options else ""
        if len({listed.label for listed in self.tasks}) < len(self.tasks):
            raise InputError("Two different tasks have the same label. Change one.")

    def _list_entries(self) -> list[Entry]:
        catalog = method_catalog([*self.sweep.plugins, *self.classes])
        self.broken = self.catalog.broken | catalog.broken
        sources = [source.model_copy() for source in self.sweep.methods]
        if all(catalog[source.name].name != CHANCE for source in sources):
            sources.append(MethodEntry(name=CHANCE))
        task_names = {*self.catalog, *(name for listed in self.tasks for name in (listed.label, listed.task.name))}
        entries: list[Entry] = []
        for position, source in enumerate(sources):
            plugin = catalog[source.name]
            method, preset = plugin.load(), (source.preset or self.sweep.preset)
            for point in grid_points(source):
                entries.append(Entry(len(entries), position, source, plugin, method, preset, point, self.sweep))
            with (entry := entries[-1]).blamed():
                source.per_task = {match("task", k, task_names): entry.spell(v) for k, v in source.per_task.items()}
                given = [entry.spell(values) for values in (source.set, source.grid, *source.per_task.values())]
                for name in entry.spell(source.search.space) if source.search else ():
                    if any(name in values for values in given):
                        raise InputError(f"{name} is both searched and given a value. Keep one.")
                if source.train_on:
                    if not method.is_multi_task():
                        raise InputError("`train_on` is only for methods that train on several tasks.")
                    self.train_on[position] = self._list_tasks(source.train_on)
        return entries
