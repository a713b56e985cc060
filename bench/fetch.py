"""Getting tasks ready ahead of a sweep: downloading their files, checking them, and building what is built once."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mbolab.bench.data import Progress, fetch_files
from mbolab.bench.errors import InputError
from mbolab.bench.plugins import blame
from mbolab.bench.task import Task
from mbolab.bench.tasks import create_task, task_catalog

if TYPE_CHECKING:
    import pandas as pd


def fetch_data(
    tasks: Iterable[str] | str = (),
    *,
    plugins: Iterable[str | Path] = (),
    progress: Callable[[str, str, float], None] = lambda task, step, share: None,
) -> "pd.DataFrame":
    """Prepare these tasks, or all of them. A row for each has its `status`, and the `reason` unless that is `ready`.

    A task that has `failed` stops no other. One that this machine cannot run is `skipped`, unless it was named.
    """
    import pandas as pd

    catalog = task_catalog(plugins)
    named = [catalog[name].name for name in ([tasks] if isinstance(tasks, str) else tasks)]
    rows = []
    for name in dict.fromkeys(named or catalog):
        row = {"task": name, "status": "ready", "rows": 0, "files": 0, "megabytes": 0.0, "reason": ""}
        try:
            with blame(f"The data of the task {name} cannot be loaded"):
                cls = catalog[name].load()
                if not named and (reason := cls.unavailable()):
                    row |= {"status": "skipped", "reason": reason}
                else:
                    row |= _prepare(create_task(cls, {}), partial(progress, name))
        except InputError as error:
            row |= {"status": "failed", "reason": str(error)}
        rows.append(row)
    return pd.DataFrame(rows)


def _prepare(task: Task, progress: Progress) -> dict[str, float]:
    paths = fetch_files(task.data_files, progress)
    progress("preparing", 1)
    megabytes = round(sum(path.stat().st_size for path in paths) / 1e6, 1)
    return {"rows": len(task.instance().problem.y), "files": len(paths), "megabytes": megabytes}
