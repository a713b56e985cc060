"""What the driver sends to a worker, and what comes back."""

from dataclasses import dataclass, field
from typing import Any

from mbolab.bench import Array, Method, Privilege, Task
from mbolab.bench.plugins import Plugin


@dataclass(frozen=True, eq=False)
class TaskRef:
    plugin: Plugin[Task]
    options: dict[str, Any]
    digest: str  #: of its name, version, code and options


@dataclass(frozen=True, slots=True)
class ProblemRef:
    task: TaskRef
    variant: str
    seed: int
    digest: str  #: of its rows


@dataclass(frozen=True)
class Setup:
    """The settings of one stage. They are pickled, so that each use gets its own copy."""

    pickled: bytes
    digest: str
    privileges: frozenset[Privilege]


@dataclass(frozen=True, slots=True)
class Request:
    """What a job needs from a node."""

    cpu: float = 1
    gpu: float = 0
    gpu_required: bool = False  #: the sweep file asked for the GPU; a method's own request is only a preference


@dataclass(frozen=True, slots=True)
class Proposal:
    """One run: a problem, and the settings that its designs are proposed with."""

    run_id: str
    problem: ProblemRef
    setup: Setup
    budget: int
    timeout: float | None


@dataclass(slots=True)
class Job:
    """One fit and the runs that share it. A method that trains nothing has no `fit_id`, and a job for each run."""

    method: Plugin[Method]
    fit_id: str | None
    problems: tuple[ProblemRef, ...]
    setup: Setup
    request: Request
    timeout: float | None
    proposals: list[Proposal] = field(default_factory=list)
    model: bytes | None = None  #: from the store, if this fit was done before
    checkpoint: bytes | None = None

    @property
    def key(self) -> str:
        return self.fit_id or self.proposals[0].run_id

    @property
    def kind(self) -> tuple[str, str, Request]:
        """Jobs of one kind are expected to take about as long as each other."""
        return self.method.name, self.problems[0].task.digest, self.request


@dataclass(frozen=True)
class Progress:
    fraction: float  #: of the stage that is running


@dataclass(frozen=True)
class Checkpoint:
    state: bytes


@dataclass
class Stage:
    """The record of one fit or one proposal."""

    seconds: float | None = None
    metrics: list[dict[str, float]] = field(default_factory=list)
    log: str = ""
    error: str = ""  #: one line; empty if the stage succeeded
    traceback: str = ""
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Fitted(Stage):
    model: bytes = b""


@dataclass
class Finished(Stage):
    run_id: str = ""
    designs: Array | None = None
    scores: Array | None = None
    summary: dict[str, float | None] = field(default_factory=dict)


Event = Progress | Checkpoint | Fitted | Finished
