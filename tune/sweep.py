"""Sweep files: what they may say, and reading them."""

import math
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    ValidationError,
    field_validator,
    model_validator,
)

from mbolab.bench.errors import InputError, explain
from mbolab.bench.method import DEFAULT_PRESET
from mbolab.bench.settings import spell
from mbolab.bench.variants import Variant

MAX_RUNS = 1_000_000
MAX_BUDGET = 10_000
MAX_FILE_BYTES = 1_000_000
MAX_VALUES = 1_000_000  # in a file, counting what its YAML aliases expand to


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _names(value: Any) -> Any:
    """`a, b` without its brackets is a list too."""
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else _listed(value)


Seconds = Annotated[float, Field(gt=0, le=1e8)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _read(cls, value: Any) -> Any:
        if isinstance(value, str) and "name" in cls.model_fields:
            value = {"name": value}
        if not isinstance(value, Mapping):
            raise ValueError(f"expected `key: value` pairs, with keys among {', '.join(cls.model_fields)}")
        return {key: item for key, item in spell(cls._gather(value), cls, kind="key").items() if item is not None}

    @classmethod
    def _gather(cls, value: Mapping[Any, Any]) -> Mapping[str, Any]:
        return value


class Resources(_Section):
    cpu: Annotated[float, Field(ge=0.01, le=1e6)] | None = None
    gpu: Annotated[float, Field(ge=0, le=1e6)] | None = None

    @field_validator("cpu", "gpu")
    @classmethod
    def _whole_above_one(cls, amount: float) -> float:
        if amount > 1 and amount % 1:
            raise ValueError(f"above 1 it must be a whole number, not {amount}")
        return amount


class TaskEntry(_Section):
    name: str
    label: str | None = None
    options: dict[str, Any] = {}

    @classmethod
    def _gather(cls, value: Mapping[Any, Any]) -> Mapping[str, Any]:
        """A task's options stand beside its name."""
        own = {key: item for key, item in value.items() if str(key).casefold() in cls.model_fields}
        options = {key: item for key, item in value.items() if key not in own}
        if options and not any(str(key).casefold() == "name" for key in own):
            raise ValueError("write a task with options as {name: TASK, OPTION: VALUE}")
        return own | ({"options": options} if options else {})


class MethodEntry(_Section):
    name: str
    label: str | None = None
    preset: str | None = None
    set: dict[str, Any] = {}
    per_task: dict[str, dict[str, Any]] = {}
    grid: dict[str, Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]] = {}
    train_on: Annotated[list[TaskEntry], BeforeValidator(_names), Field(min_length=1)] | None = None
    resources: Resources = Resources()
    timeout: Seconds | None = None


class Sweep(_Section):
    """A sweep file, checked for form. Names and settings are checked when it is planned."""

    tasks: Annotated[list[TaskEntry], BeforeValidator(_names), Field(min_length=1)]
    methods: Annotated[list[MethodEntry], BeforeValidator(_names), Field(min_length=1)]
    variants: Annotated[list[str], BeforeValidator(_names), Field(min_length=1)] = ["full"]
    seeds: Annotated[list[Annotated[StrictInt, Field(ge=0, lt=2**63)]], Field(min_length=1)] = list(range(8))
    budget: Annotated[StrictInt, Field(ge=1, le=MAX_BUDGET)] = 128
    preset: str = DEFAULT_PRESET
    plugins: Annotated[list[Path], BeforeValidator(_listed)] = []
    timeout: Seconds | None = None
    _folder: Path = Path()

    @property
    def folder(self) -> Path:
        """What the paths in this sweep are relative to."""
        return self._folder

    @field_validator("seeds", mode="before")
    @classmethod
    def _expand_seeds(cls, value: Any) -> Any:
        """A count, a list, or text such as `0,2,5` or `100-107`."""
        if isinstance(value, list | tuple):
            return value
        if isinstance(value, range):
            spans = [value]
        elif re.fullmatch(r"\d+", text := str(value).strip()):
            spans = [range(int(text))]
        elif re.fullmatch(r"(\d+(\s*-\s*\d+)?\s*(,\s*|$))+", text):
            ends = re.findall(r"(\d+)(?:\s*-\s*(\d+))?", text)
            spans = [range(int(first), int(last or first) + 1) for first, last in ends]
        else:
            spans = [range(0)]
        if not all(spans):
            raise ValueError(f"expected a count of 1 or more, a list or a span such as 100-107, not {value!r}")
        if sum(len(span[: MAX_RUNS + 1]) for span in spans) > MAX_RUNS:
            raise ValueError(f"more than {MAX_RUNS:,} seeds; write one particular seed as a list, [{value}]")
        return [seed for span in spans for seed in span]

    @field_validator("seeds")
    @classmethod
    def _sort_seeds(cls, seeds: list[int]) -> list[int]:
        return sorted(set(seeds))

    @field_validator("variants")
    @classmethod
    def _spell_variants(cls, variants: list[str]) -> list[str]:
        return list(dict.fromkeys(str(Variant.parse(variant)) for variant in variants))

    @model_validator(mode="after")
    def _limit_size(self) -> "Sweep":
        entries = sum(math.prod(map(len, method.grid.values())) for method in self.methods)
        if (runs := entries * len(self.tasks) * len(self.variants) * len(self.seeds)) > MAX_RUNS:
            raise ValueError(f"this sweep has {runs:,} runs, and the limit is {MAX_RUNS:,}")
        return self


SweepSource = Sweep | Mapping[str, Any] | str | Path | None


def load_sweep(
    source: SweepSource = None,
    *,
    tasks: Sequence[str] = (),
    methods: Sequence[str] = (),
    variants: Sequence[str] = (),
    seeds: int | str | Sequence[int] | None = None,
    preset: str | None = None,
    plugins: Sequence[str | Path] = (),
    folder: Path | None = None,
) -> Sweep:
    """Read a sweep from a file or a dict, or take the built-in demo, and apply the overrides.

    A task or method that the source lists keeps its options and settings. `plugins` add to the source's.
    """
    where, extra = "The sweep", [Path(plugin).expanduser().absolute() for plugin in plugins]
    if isinstance(source, Sweep):
        values, folder = source.model_dump(), source.folder
    elif isinstance(source, Mapping):
        values = dict(source)
    elif source is None:
        values = _demo(extra, shrunk=not (tasks or methods or preset))
    else:
        values, folder, where = _read_yaml(Path(source)), Path(source).parent, str(source)
    try:
        values = spell(values, Sweep, kind="key")
        for key, names, kind in (("tasks", tasks, TaskEntry), ("methods", methods, MethodEntry)):
            if names:
                values[key] = _select(_names(names), [kind.model_validate(e) for e in _names(values.get(key) or [])])
        values |= {key: value for key, value in [("seeds", seeds), ("preset", preset)] if value is not None}
        sweep = Sweep.model_validate(values | ({"variants": variants} if variants else {}))
    except (InputError, ValidationError) as error:
        raise InputError(f"{where}: {explain(error) if isinstance(error, ValidationError) else error}") from None
    sweep._folder = (folder or Path()).absolute()
    sweep.plugins = [sweep.folder / plugin.expanduser() for plugin in sweep.plugins] + extra
    if preset is not None:
        for method in sweep.methods:
            method.preset = None
    return sweep


def _select(names: Sequence[str], entries: Sequence[Any]) -> list[Any]:
    chosen: list[Any] = []
    for name in names:
        listed = [e for e in entries if name.casefold() in (e.name.casefold(), (e.label or "").casefold())]
        chosen += [entry.model_dump() for entry in listed] or [name]
    return chosen


def _demo(plugins: Sequence[Path], shrunk: bool) -> dict[str, Any]:
    from mbolab.bench.tasks import task_catalog
    from mbolab.methods import method_catalog

    demo = yaml.safe_load(files("mbolab.tune").joinpath("demo.yaml").read_bytes())
    catalog = task_catalog(plugins)
    demo["tasks"] = [name for name in demo["tasks"] if not catalog[name].load().unavailable()] + catalog.from_files
    if not shrunk:
        demo["methods"] = [MethodEntry.model_validate(entry).name for entry in demo["methods"]]
    demo["methods"] += method_catalog(plugins).from_files
    return demo


class _Loader(yaml.SafeLoader):
    """YAML, less three traps: a repeated key hiding the first, `1e-3` read as text, and `010` read as 8."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_int(self, node: yaml.ScalarNode) -> int:
        return int(node.value) if node.value.isdigit() else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_int)
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"^\d+$"), ["0"])
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the sweep file {path}: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes, the limit for a sweep file.")
    try:
        values = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not UTF-8 text: {str(error).splitlines()[0]}.") from None
    except ValueError as error:
        raise InputError(f"{path} holds a value that cannot be read: {error}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a sweep file.") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} is not a sweep file: it needs `tasks:` and `methods:`.")
    found: list[Any] = [values]
    for value in found:
        found += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if len(found) > MAX_VALUES:
            raise InputError(f"{path} expands to more than {MAX_VALUES:,} values.")
    return values
