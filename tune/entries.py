"""From a sweep's method list to leaderboard entries: grids expanded, settings resolved, labels made unique."""

import itertools
import json
import string
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from mbolab.bench import InputError, Method, Problem, Settings
from mbolab.bench.errors import match
from mbolab.bench.identity import digest
from mbolab.bench.plugins import Plugin, blame
from mbolab.bench.settings import spell, spellings
from mbolab.tune.jobs import Request, Setup
from mbolab.tune.sweep import MethodEntry, Resources


@dataclass(frozen=True)
class Resolved:
    """An entry's settings on one problem."""

    fit: Settings
    propose: Settings
    fit_setup: Setup
    propose_setup: Setup
    digest: str
    changed: str  #: JSON of the values that differ from the preset


@dataclass(eq=False)
class Entry:
    """One method with one choice of settings: a row of the leaderboard."""

    index: int
    source: MethodEntry
    plugin: Plugin[Method]
    method: type[Method]
    preset: str
    point: dict[str, Any]  #: its value on each axis of the grid
    folder: Path
    label: str = ""
    _resolved: dict[tuple[str, str], Resolved] = field(default_factory=dict)

    def spell(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return spell(values, self.method.FitSettings, self.method.ProposeSettings)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name this entry in errors from its settings or from the method's own declarations."""
        try:
            with blame("its code failed while the sweep was planned"):
                yield
        except InputError as error:
            raise InputError(f"Method {self.plugin.name}: {error}") from None

    def resolve(self, problem: Problem, task_label: str) -> Resolved:
        """Later wins: the preset, `set`, `per_task`, the grid."""
        preset = self.method.preset(self.preset, problem)
        key = (task_label, digest(dict(preset)) if preset else "")
        if key not in self._resolved:
            per_task = [self.source.per_task.get(name, {}) for name in (problem.name, task_label)]
            base = self.spell(preset)
            own = {k: v for layer in (self.source.set, *per_task, self.point) for k, v in self.spell(layer).items()}
            fit, propose = self._parse(base | own)
            values = fit.model_dump() | propose.model_dump()
            changed = {name: values[name] for name in sorted(own) if self._differs(name, values[name], base, own)}
            setups = [
                Setup(cloudpickle.dumps(s), digest(s.model_dump()), frozenset(s.privileges())) for s in (fit, propose)
            ]
            self._resolved[key] = Resolved(fit, propose, setups[0], setups[1], digest(values), to_json(changed))
        return self._resolved[key]

    def _parse(self, values: Mapping[str, Any]) -> list[Settings]:
        models = (self.method.FitSettings, self.method.ProposeSettings)
        return [
            model.parse({k: v for k, v in values.items() if k in model.model_fields}, self.folder) for model in models
        ]

    def _differs(self, name: str, value: Any, preset: Mapping[str, Any], own: Mapping[str, Any]) -> bool:
        fields = self.method.FitSettings.model_fields | self.method.ProposeSettings.model_fields
        usual = preset[name] if name in preset else fields[name].get_default(call_default_factory=True)
        return usual not in (value, own[name]) and to_json(usual) != to_json(value)

    def request(self, problem: Problem) -> Request:
        declared = self.method.declared("resources", problem)
        wish, given = Resources.model_validate(declared) if declared else _NOTHING, self.source.resources
        gpu = wish.gpu if given.gpu is None else given.gpu
        return Request(given.cpu or wish.cpu or 1, gpu or 0, gpu_required=bool(given.gpu))


_NOTHING = Resources()


def to_json(value: Any) -> str:
    def plain(item: Any) -> Any:
        return sorted(item, key=str) if isinstance(item, set | frozenset) else str(item)

    return json.dumps(value, ensure_ascii=False, default=plain)


def grid_points(source: MethodEntry) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*source.grid.values()):
        yield dict(zip(source.grid, values, strict=True))


def label_entries(entries: Sequence[Entry], problem: Problem, task_label: str) -> list[Entry]:
    """Give each entry a label of its own, and drop repeats. Entries that would share one add what tells them apart."""
    groups: dict[str, dict[str, tuple[Entry, dict[str, str]]]] = defaultdict(dict)
    spelling: dict[str, str] = {}
    for entry in entries:
        with entry.blamed():
            resolved = entry.resolve(problem, task_label)
            values = resolved.fit.model_dump() | resolved.propose.model_dump()
            values |= {k: v for k, v in entry.spell(entry.source.set).items() if k not in entry.spell(entry.point)}
            label = _fill(entry, values) if entry.source.label else entry.plugin.name
        typed = {next(iter(entry.spell({key: None}))): key for key in (*entry.source.set, *entry.point)}
        spelling = typed | spelling
        traits = {name: values[name] for name in typed} | {
            "method": entry.plugin.name,
            "preset": entry.preset,
            "per_task": entry.source.per_task or None,
            "train_on": "+".join(_task_text(t.name, t.options) for t in entry.source.train_on or ()) or None,
        }
        shown = {k: v if isinstance(v, str) else to_json(v) for k, v in traits.items() if k in typed or v is not None}
        groups[label].setdefault(digest(shown), (entry, shown))
    labelled: dict[str, Entry] = {}
    for label, group in groups.items():
        names = dict.fromkeys(name for _, shown in group.values() for name in shown)
        telling = [name for name in names if len({shown.get(name) for _, shown in group.values()}) > 1]
        for entry, shown in group.values():
            detail = ", ".join(f"{spelling.get(name, name)}={shown[name]}" for name in telling if name in shown)
            entry.label = f"{label} ({detail})" if detail else label
            if labelled.setdefault(entry.label, entry) is not entry:
                raise InputError(f"Two different entries have the label {entry.label!r}. Change one.")
    return sorted(labelled.values(), key=lambda entry: entry.index)


def _task_text(name: str, options: Mapping[str, Any]) -> str:
    return f"{name}{to_json(options)}" if options else name


def _fill(entry: Entry, values: Mapping[str, Any]) -> str:
    models = (entry.method.FitSettings, entry.method.ProposeSettings)
    known = {key: values[name] for key, name in spellings(*models).items()}
    try:
        return "".join(
            text + ("" if name is None else format(known[match("setting", name, known)], spec or ""))
            for text, name, spec, _ in string.Formatter().parse(entry.source.label or "")
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"the label {entry.source.label!r}: {error} (Write a plain brace twice.)") from None
