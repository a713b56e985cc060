"""Sweep files: what they may say, and the options that override them."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    StrictInt,
    ValidationError,
    field_validator,
    model_validator,
)

from mbolab.bench.errors import InputError, explain
from mbolab.bench.method import DEFAULT_PRESET
from mbolab.bench.settings import spell
from mbolab.bench.variants import Variant
from mbolab.tune.sweep_file import read_yaml

MAX_RUNS = 1_000_000
MAX_BUDGET = 10_000


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _names(value: Any) -> Any:
    """`a, b` without its brackets is a list too."""
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else _listed(value)


Seconds = Annotated[float, Field(gt=0, le=1e8)]
Seed = Annotated[StrictInt, Field(ge=0, lt=2**63)]
Count = Annotated[StrictInt, Field(ge=1, le=MAX_RUNS)]
Choices = Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]
FIRST_TUNING_SEED = 100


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
    seconds: Seconds | None = None  #: a guess at one run's length, so that long ones start first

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


class Range(_Section):
    """Whole numbers if the setting takes only those."""

    low: StrictInt | FiniteFloat
    high: StrictInt | FiniteFloat
    log: bool = False
    step: StrictInt | FiniteFloat | None = None

    @model_validator(mode="after")
    def _check(self) -> "Range":
        if self.low >= self.high:
            raise ValueError(f"low must be below high, and they are {self.low} and {self.high}")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError("a log range starts above 0 and has no step")
        if self.step is not None and not (
            self.step > 0 and abs(math.remainder((self.high - self.low) / self.step, 1)) < 1e-9
        ):
            raise ValueError(f"steps of {self.step} do not lead from {self.low} to {self.high}")
        return self


class SearchSpec(_Section):
    space: Annotated[dict[str, Any], Field(min_length=1)]  #: for each setting, a Range or a list of choices
    trials: Annotated[StrictInt, Field(ge=1, le=10_000)] = 20
    select: Literal["offline", "oracle"] = "offline"
    by: Literal["best", "median"] = "median"
    seeds: Count | Annotated[list[Seed], Field(min_length=1)] = 3
    batch: Count = 4  #: trials that are asked for at once, and so can run side by side

    @field_validator("space")
    @classmethod
    def _read_space(cls, space: dict[str, Any]) -> dict[str, Any]:
        for name, axis in space.items():
            try:
                space[name] = Range.model_validate(axis) if isinstance(axis, Mapping | Range) else axis
            except ValidationError as error:
                raise ValueError(f"{name}: {explain(error)}") from None
            if not (isinstance(space[name], Range) or (isinstance(axis, list) and axis)):
                raise ValueError(f"{name}: expected a list of choices, or {{low: 0.1, high: 10, log: true}}")
        return space

    @property
    def tuning_seeds(self) -> list[int]:
        assert isinstance(self.seeds, list)
        return self.seeds

    def choose_seeds(self, reported: set[int]) -> None:
        """A count becomes so many seeds from 100 up that are not reported."""
        if isinstance(self.seeds, int):
            free = (seed for seed in itertools.count(FIRST_TUNING_SEED) if seed not in reported)
            self.seeds = list(itertools.islice(free, self.seeds))
        if shared := reported.intersection(self.seeds):
            raise ValueError(f"seed {min(shared)} is both reported and used by a search; they must be apart")
        self.seeds = sorted(set(self.seeds))


class MethodEntry(_Section):
    name: str
    label: str | None = None
    preset: str | None = None
    set: dict[str, Any] = {}
    per_task: dict[str, dict[str, Any]] = {}
    grid: dict[str, Choices] = {}
    search: SearchSpec | None = None
    train_on: Annotated[list[TaskEntry], BeforeValidator(_names), Field(min_length=1)] | None = None
    resources: Resources = Resources()
    timeout: Seconds | None = None
    max_concurrent: Count | None = None
    keep_models: bool | None = None


class Sweep(_Section):
    """A sweep file, checked for form. Names and settings are checked when it is planned."""

    tasks: Annotated[list[TaskEntry], BeforeValidator(_names), Field(min_length=1)]
    methods: Annotated[list[MethodEntry], BeforeValidator(_names), Field(min_length=1)]
    variants: Annotated[list[str], BeforeValidator(_names), Field(min_length=1)] = ["full"]
    seeds: Annotated[list[Seed], Field(min_length=1)] = list(range(8))
    budget: Annotated[StrictInt, Field(ge=1, le=MAX_BUDGET)] = 128
    preset: str = DEFAULT_PRESET
    plugins: Annotated[list[Path], BeforeValidator(_listed)] = []
    timeout: Seconds | None = None
    max_concurrent: Count | None = None
    model_cache_gb: Annotated[FiniteFloat, Field(ge=0)] = 20
    _folder: Path = Path()
    _classes: list[Any] = []

    @property
    def classes(self) -> list[Any]:
        """The methods and tasks that were given as classes."""
        return self._classes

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
        runs = 0
        for method in self.methods:
            each = len(self.seeds)
            if search := method.search:
                search.choose_seeds(set(self.seeds))
                each += search.trials * len(search.tuning_seeds) * (each if search.select == "offline" else 1)
            runs += each * math.prod(map(len, method.grid.values())) * len(self.tasks) * len(self.variants)
        if runs > MAX_RUNS:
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
    max_concurrent: int | None = None,
    folder: Path | None = None,
) -> Sweep:
    """Read a sweep from a file or a dict, or take the built-in demo, and apply the overrides.

    A task or method that the source lists keeps its options and settings. `plugins` add to the source's.
    """
    where, extra = "The sweep", [Path(plugin).expanduser().absolute() for plugin in plugins]
    classes: list[Any] = []
    if isinstance(source, Sweep):
        values, folder, classes = source.model_dump(), source.folder, source.classes
    elif isinstance(source, Mapping):
        values = {key: _by_name(value, classes, key == "plugins") for key, value in source.items()}
    elif source is None:
        values = _demo(extra, shrunk=not (tasks or methods or preset))
    else:
        values, folder, where = read_yaml(Path(source)), Path(source).parent, str(source)
    try:
        values = spell(values, Sweep, kind="key")
        for key, names, kind in (("tasks", tasks, TaskEntry), ("methods", methods, MethodEntry)):
            if names:
                values[key] = _select(_names(names), [kind.model_validate(e) for e in _names(values.get(key) or [])])
        given = {"seeds": seeds, "preset": preset, "max_concurrent": max_concurrent}
        values |= {key: value for key, value in given.items() if value is not None}
        sweep = Sweep.model_validate(values | ({"variants": variants} if variants else {}))
    except (InputError, ValidationError) as error:
        raise InputError(f"{where}: {explain(error) if isinstance(error, ValidationError) else error}") from None
    sweep._folder, sweep._classes = (folder or Path()).absolute(), list(dict.fromkeys(classes))
    sweep.plugins = [sweep.folder / plugin.expanduser() for plugin in sweep.plugins] + extra
    if preset is not None:
        for method in sweep.methods:
            method.preset = None
    return sweep


def _by_name(value: Any, classes: list[Any], drop: bool = False) -> Any:
    """Wherever a method or a task is named, a class may stand. It is moved to `classes`."""
    if isinstance(value, type):
        classes.append(value)
        return [] if drop else str(getattr(value, "name", value.__name__))
    if isinstance(value, list | tuple):
        return [named for item in value if (named := _by_name(item, classes, drop)) != [] or not drop]
    if isinstance(value, Mapping):
        return {k: _by_name(item, classes) if k in ("name", "train_on") else item for k, item in value.items()}
    return value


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
    demo["tasks"] = [name for name in demo["tasks"] if not catalog[name].load().unavailable()] + catalog.added
    if not shrunk:
        demo["methods"] = [MethodEntry.model_validate(entry).name for entry in demo["methods"]]
    methods = method_catalog(plugins)
    if errors := catalog.errors | methods.errors:  # they are what the user came to run
        raise next(iter(errors.values()))
    demo["methods"] += methods.added
    return demo
