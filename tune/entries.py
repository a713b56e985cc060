"""From a sweep's method list to leaderboard entries: grids expanded, settings resolved, labels made unique."""

import itertools
import json
import string
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any

import cloudpickle
from pydantic import TypeAdapter, ValidationError

from mbolab.bench import InputError, Method, Problem, Settings
from mbolab.bench.errors import explain, match
from mbolab.bench.identity import digest
from mbolab.bench.plugins import Plugin, blame
from mbolab.bench.settings import spell, spellings
from mbolab.tune.jobs import Policy, Request, Setup
from mbolab.tune.sweep import MethodEntry, Range, Resources, Sweep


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
    position: int  #: of its source in the sweep's `methods`
    source: MethodEntry
    plugin: Plugin[Method]
    method: type[Method]
    preset: str
    point: dict[str, Any]  #: its value on each axis of the grid
    sweep: Sweep
    label: str = ""
    _resolved: dict[tuple[str, str], Resolved] = field(default_factory=dict)
    _needs: dict[str, tuple[Request, Policy]] = field(default_factory=dict)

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

    @property
    def corner(self) -> dict[str, Any]:
        """A first value for each setting that is searched."""
        space = self.spell(self.source.search.space) if self.source.search else {}
        return {name: axis.low if isinstance(axis, Range) else axis[0] for name, axis in space.items()}

    def search_space(self) -> dict[str, Range | list[Any]]:
        """With the ends and choices of each setting checked, and each range in its setting's own type."""
        assert self.source.search is not None
        space = self.spell(self.source.search.space)
        for name, axis in space.items():
            for value in (axis.low, axis.high) if isinstance(axis, Range) else axis:
                parsed = self._parse_one(name, value)
            if isinstance(axis, Range):
                if type(parsed) not in (int, float):
                    raise InputError(f"{name} is not a number, so give a list of choices in place of a range.")
                if isinstance(parsed, int) and (axis.step or 1) % 1:
                    raise InputError(f"{name} is a whole number, and its step is {axis.step}.")
                space[name] = axis.model_copy(update={end: type(parsed)(getattr(axis, end)) for end in ("low", "high")})
        return space

    def _parse_one(self, name: str, value: Any) -> Any:
        """By its field's own rules. Whether it suits the other settings shows only in a trial."""
        field = (self.method.FitSettings.model_fields | self.method.ProposeSettings.model_fields)[name]
        kind: Any = Annotated[field.annotation, *field.metadata, None]
        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            raise InputError(f"{name}: {explain(error)}") from None

    def resolve(self, problem: Problem, task_label: str, chosen: Mapping[str, Any] = {}) -> Resolved:
        """Later wins: the preset, `set`, `per_task`, the grid, and what a search has `chosen`."""
        preset = self.method.preset(self.preset, problem)
        key = (task_label, digest(dict(preset), chosen) if preset or chosen else "")
        if key not in self._resolved:
            per_task = [self.source.per_task.get(name, {}) for name in (problem.name, task_label)]
            base = self.spell(preset)
            layers = (self.source.set, *per_task, self.point, chosen)
            own = {name: value for layer in layers for name, value in self.spell(layer).items()}
            fit, propose = self.method.parse_settings(base | own, self.sweep.folder)
            values = fit.model_dump() | propose.model_dump()
            changed = {name: values[name] for name in sorted(own) if self._differs(name, values[name], base, own)}
            setups = [
                Setup(cloudpickle.dumps(s), digest(s.model_dump()), frozenset(s.privileges()), s.named_files())
                for s in (fit, propose)
            ]
            self._resolved[key] = Resolved(fit, propose, setups[0], setups[1], digest(values), to_json(changed))
        return self._resolved[key]

    def _differs(self, name: str, value: Any, preset: Mapping[str, Any], own: Mapping[str, Any]) -> bool:
        fields = self.method.FitSettings.model_fields | self.method.ProposeSettings.model_fields
        usual = preset[name] if name in preset else fields[name].get_default(call_default_factory=True)
        return usual not in (value, own[name]) and to_json(usual) != to_json(value)

    def needs(self, problem: Problem) -> tuple[Request, Policy]:
        """The sweep file's `resources` override the method's own."""
        declared = self.method.declared("resources", problem)
        if (key := repr(declared)) not in self._needs:
            wish, source, given = Resources.model_validate(declared), self.source, self.source.resources
            request = Request(
                given.cpu or wish.cpu or 1, (wish.gpu if given.gpu is None else given.gpu) or 0, bool(given.gpu)
            )
            usual = 600 if self.method.is_multi_task() else 10 if self.method.trains() else 0
            seconds, timeout = given.seconds or wish.seconds or usual, source.timeout or self.sweep.timeout
            self._needs[key] = request, Policy(self.position, seconds, timeout, source.max_concurrent)
        return self._needs[key]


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
            if entry.source.search:
                entry.search_space()
            resolved = entry.resolve(problem, task_label, entry.corner)
            values = resolved.fit.model_dump() | resolved.propose.model_dump()
            values |= {k: v for k, v in entry.spell(entry.source.set).items() if k not in entry.spell(entry.point)}
            values |= dict.fromkeys(entry.corner, "searched")
            label = _fill(entry, values) if entry.source.label else entry.plugin.name
        typed = {next(iter(entry.spell({key: None}))): key for key in (*entry.source.set, *entry.point)}
        spelling = typed | spelling
        traits = {name: values[name] for name in typed} | {
            "method": entry.plugin.name,
            "preset": entry.preset,
            "per_task": entry.source.per_task or None,
            "search": entry.source.search and f"{entry.source.search.select} over {'+'.join(entry.corner)}",
            "train_on": "+".join(_task_text(t.name, t.options) for t in entry.source.train_on or ()) or None,
        }
        shown = {k: v if isinstance(v, str) else to_json(v) for k, v in traits.items() if k in typed or v is not None}
        groups[label].setdefault(digest(shown, repr(entry.source.search)), (entry, shown))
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
