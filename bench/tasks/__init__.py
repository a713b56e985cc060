"""The registry of tasks. An entry stays inert until it is asked for."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mbolab.bench.errors import InputError
from mbolab.bench.plugins import Catalog
from mbolab.bench.task import Task

if TYPE_CHECKING:
    import pandas as pd

BUILT_IN = {
    "branin": "mbolab.bench.tasks.branin:Branin",
    "tfbind8": "mbolab.bench.tasks.tfbind8:TFBind8",
    "gtopx2": "mbolab.bench.tasks.gtopx:Cassini2",
    "gtopx3": "mbolab.bench.tasks.gtopx:MessengerReduced",
    "gtopx4": "mbolab.bench.tasks.gtopx:MessengerFull",
    "gtopx6": "mbolab.bench.tasks.gtopx:Rosetta",
}


def task_catalog(plugins: Iterable[str | Path] = ()) -> Catalog[Task]:
    return Catalog(Task, BUILT_IN, plugins)  # type: ignore[type-abstract]


def create_task(cls: type[Task], options: dict[str, Any], folder: Path = Path()) -> Task:
    if reason := cls.unavailable():
        raise InputError(f"The task {cls.name} is unavailable: {reason}.")
    return cls(options, folder)


def load_task(name: str, *, plugins: Iterable[str | Path] = (), **options: Any) -> Task:
    """The task of this name. Its data are read on first use."""
    return create_task(task_catalog(plugins)[name].load(), options)


def list_tasks(plugins: Iterable[str | Path] = ()) -> "pd.DataFrame":
    """A row for each task, without touching any data."""
    return task_catalog(plugins).table(
        lambda cls: {
            "space": str(getattr(cls, "space", "")),
            "version": cls.version,
            "unavailable": cls.unavailable() or "",
        }
    )
