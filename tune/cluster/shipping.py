"""Getting code, task data, files and models to workers that share no disk with the driver.

Each goes into Ray's object store once. A node fetches it when a job there first needs it, and keeps it.
"""

import io
import pickle
import platform
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import ray

from mbolab.bench import Task
from mbolab.bench.identity import digest
from mbolab.bench.plugins import Plugin
from mbolab.tune.execute import installed_version
from mbolab.tune.jobs import Job, TaskRef
from mbolab.tune.plan import Plan
from mbolab.tune.supplies import Supplies

#: Their versions are compared on every node, with those of whatever the sweep's methods and tasks import.
_LIBRARIES = ("cloudpickle", "numpy", "pydantic", "scipy", "sklearn", "torch")
LARGE_MODEL_BYTES, MAX_LARGE_MODELS = 1_000_000, 4


@dataclass
class Crate:
    """Jobs, with references in place of what is large or shared."""

    pickled: bytes
    goods: dict[str, Any]  #: Ray's object references, by name


def versions(packages: Iterable[str]) -> dict[str, str]:
    """Without a build's suffix, since a head node often has torch for the CPU."""
    return {p: platform.python_version() if p == "Python" else installed_version(p).partition("+")[0] for p in packages}


class Shipper:
    """The driver's end. Workers that are not `remote` read data and files for themselves."""

    def __init__(self, plan: Plan, remote: bool) -> None:
        self.plan, self.remote = plan, remote
        self._shelf: dict[str, Any] = {}
        self._models: dict[str, Any] = {}

    @cached_property
    def versions(self) -> dict[str, str]:
        if not self.remote:
            return {}
        codes = [listed.ref.plugin.code for listed in self.plan.listing.created.values()]
        codes += {job.method.name: job.method.code for job in self.plan.jobs}.values()
        imported, owners = {*_LIBRARIES}.union(*(code.libraries for code in codes)), packages_distributions()
        return versions(["Python", *sorted({package for name in imported for package in owners.get(name, ())})])

    def pack(self, jobs: Sequence[Job]) -> Crate:
        goods: dict[str, Any] = {}

        def ship(name: str, make: Callable[[], object], shelf: dict[str, Any] = self._shelf) -> str:
            if name not in shelf:
                shelf[name] = ray.put(make())
            goods[name] = shelf[name]
            return name

        class Packer(pickle.Pickler):
            def persistent_id(self, item: object) -> str | None:
                return ship(f"plugin {item.code.digest} {item.name}", lambda: item) if type(item) is Plugin else None

        light = []
        for job in jobs:
            if self.remote:
                tasks = {ref.task for ref in (*job.problems, *(proposal.problem for proposal in job.proposals))}
                for ref in tasks:
                    ship(f"task {ref.digest}", partial(_loaded, self.plan.listing.created[ref.digest].task))
                setups = (job.setup, *(proposal.setup for proposal in job.proposals))
                for path in set().union(*(setup.files for setup in setups), *(ref.files for ref in tasks)):
                    ship(f"file {path}", partial(_archive, path))
            if job.model and len(job.model) > LARGE_MODEL_BYTES:
                ship(f"model {job.fit_id}", partial(bytes, job.model), self._models)
            light.append(replace(job, model=None) if f"model {job.fit_id}" in goods else job)
        while len(self._models) > MAX_LARGE_MODELS:
            del self._models[next(iter(self._models))]
        Packer(buffer := io.BytesIO()).dump(light)
        return Crate(buffer.getvalue(), goods)


def _loaded(task: Task) -> dict[str, bytes]:
    """A task's attributes, with whatever its oracle loads on first use. A worker makes its own of any that is live."""
    with suppress(Exception):  # an oracle that fails is a matter for the runs
        task.oracle(task.space.check(task.instance().problem.x[:1]), np.random.default_rng(0))
    state = {}
    for name, value in vars(task).items():
        with suppress(Exception):  # a process, an open file or a simulator
            state[name] = cloudpickle.dumps(value)
    return {name: value for name, value in state.items() if name not in ("options", "_whole")}


def _archive(path: Path) -> tuple[str, bytes]:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        archive.add(path, path.name)
    return digest(path.name, path), buffer.getvalue()


class Receiver(Supplies):
    """A worker's end. Files are unpacked under `folder`, where the node's other workers find them."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self._goods: dict[str, Any] = {}
        self._received: dict[str, Any] = {}

    def unpack(self, crate: Crate) -> list[Job]:
        receiver, self._goods = self, crate.goods

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, name: str) -> object:
                if name not in receiver._received:
                    receiver._received[name] = ray.get(crate.goods[name])
                    receiver._received[name].code.install()
                return receiver._received[name]

        jobs: list[Job] = Unpacker(io.BytesIO(crate.pickled)).load()
        for job in jobs:
            if model := crate.goods.get(f"model {job.fit_id}"):
                job.model = ray.get(model)
        return jobs

    def create(self, ref: TaskRef) -> Task:
        task = super().create(ref)
        if state := self._goods.get(f"task {ref.digest}"):
            vars(task).update({name: cloudpickle.loads(value) for name, value in ray.get(state).items()})
        return task

    def locate(self, path: Path) -> Path:
        if (name := f"file {path}") not in self._goods:
            return path
        if name not in self._received:
            key, content = ray.get(self._goods[name])
            if not (self.folder / key).exists():
                with tarfile.open(fileobj=io.BytesIO(content)) as archive:
                    archive.extractall(scratch := tempfile.mkdtemp(dir=self.folder), filter="data")
                with suppress(OSError):  # another worker was quicker
                    Path(scratch).rename(self.folder / key)
            self._received[name] = self.folder / key / path.name
        return self._received[name]
