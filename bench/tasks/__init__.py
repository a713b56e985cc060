"""The registry of tasks. An entry stays inert until it is asked for."""

import inspect
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mbolab.bench.code import installed_code
from mbolab.bench.errors import InputError
from mbolab.bench.plugins import Catalog, Plugin, PluginSource, blame
from mbolab.bench.space import Space
from mbolab.bench.task import Task

if TYPE_CHECKING:
    import pandas as pd

BUILT_IN = {
    "branin": "mbolab.bench.tasks.branin:Branin",
    "chain": "mbolab.bench.tasks.chain:Chain",
    "tfbind8": "mbolab.bench.tasks.tfbind8:TFBind8",
    "tfbind10": "mbolab.bench.tasks.tfbind10:TFBind10",
    "superconductor": "mbolab.bench.tasks.superconductor:Superconductor",
    "ant": "mbolab.bench.tasks.robots.ant:Ant",
    "dkitty": "mbolab.bench.tasks.robots.dkitty:DKitty",
    "gtopx2": "mbolab.bench.tasks.gtopx:Cassini2",
    "gtopx3": "mbolab.bench.tasks.gtopx:MessengerReduced",
    "gtopx4": "mbolab.bench.tasks.gtopx:MessengerFull",
    "gtopx6": "mbolab.bench.tasks.gtopx:Rosetta",
    "robotpush": "mbolab.bench.tasks.fewshot.robotpush:RobotPush",
    "rover": "mbolab.bench.tasks.fewshot.rover:Rover",
    "lunarlander": "mbolab.bench.tasks.fewshot.lunarlander:LunarLander",
}
FAMILIES = {"design-bench": "mbolab.bench.tasks.bridge.task"}


def task_catalog(plugins: Iterable[PluginSource] = ()) -> Catalog[Task]:
    return Catalog(Task, BUILT_IN, plugins, FAMILIES)  # type: ignore[type-abstract]


def find_task(catalog: Catalog[Task], name: str, options: dict[str, Any]) -> tuple[Plugin[Task], dict[str, Any]]:
    """A task's plugin and its options. A new name with a `table` is a task made of that table."""
    if "table" not in {str(key).casefold() for key in options}:
        return catalog[name], options
    if name.casefold() not in map(str.casefold, catalog):
        return Plugin("table", "TableTask", installed_code("mbolab.bench.tasks.table")), options | {"title": name}
    if "table" not in catalog[name].load().Options.model_fields:
        raise InputError(f"There is already a task named {name}. Give the table another name.")
    return catalog[name], options


def create_task(cls: type[Task], options: dict[str, Any], folder: Path = Path()) -> Task:
    if reason := cls.unavailable():
        raise InputError(f"The task {cls.name} is unavailable: {reason}.")
    return cls(options, folder)


def load_task(name: str, *, plugins: Iterable[str | Path] = (), **options: Any) -> Task:
    """The task of this name. Its data are read on first use."""
    plugin, options = find_task(task_catalog(plugins), name, options)
    return create_task(plugin.load(), options)


def list_tasks(plugins: Iterable[str | Path] = ()) -> "pd.DataFrame":
    """A row for each task, without touching any data."""
    return task_catalog(plugins).table(
        lambda cls: {
            "space": str(getattr(cls, "space", "")),
            "version": cls.version,
            "unavailable": cls.unavailable() or "",
        }
    )


def describe_task(name: str, *, plugins: Iterable[str | Path] = (), **options: Any) -> "pd.DataFrame":
    """A task's card, as rows of `field` and `value`. Data are read only for a task whose space comes from them."""
    import pandas as pd

    catalog = task_catalog(plugins)
    cls = catalog[name].load()
    task: Task | type[Task] = cls
    unavailable, card = cls.unavailable(), cls.card
    space, score_range, size = getattr(cls, "space", None), cls.score_range, card.size
    if not unavailable and not isinstance(space, Space):
        try:
            with blame(f"The task {cls.name} cannot be loaded"):
                task = cls(options)
                space, score_range, size = task.space, task.score_range, size or f"{len(task.data[1]):,} rows"
        except InputError as error:
            unavailable = str(error)
    rows = [
        ("name", cls.name),
        ("about", inspect.getdoc(cls)),
        ("design", task.description),
        ("space", space if isinstance(space, Space) else None),
        ("size", size),
        ("oracle", card.oracle),
        (
            "range",
            "{:.8g} to {:.8g}".format(*score_range) if isinstance(score_range, tuple | list) else "none published",
        ),
        ("optimum", f"{task.optimum:.8g}" if isinstance(task.optimum, int | float) else None),
        ("source", card.source),
        ("licence", card.licence),
        ("version", task.version),
        ("origin", catalog.origins[cls.name]),
        ("unavailable", unavailable),
        *(("caveat", caveat) for caveat in card.caveats),
    ]
    return pd.DataFrame([(field, str(value)) for field, value in rows if value], columns=["field", "value"])
