"""What the driver sends to a worker, and what comes back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mbolab.bench import Array, Method, Privilege, Task
from mbolab.bench.plugins import Plugin


@dataclass(frozen=True, eq=False)
class TaskRef:
    plugin: Plugin[Task]
    options: dict[str, Any]
    digest: str  #: of its name, version, code and options
    files: tuple[Path, ...] = ()  #: those that its options name


@dataclass(frozen=True, slots=True)
class ProblemRef:
    task: TaskRef
    variant: str
    seed: int
    digest: str  #: of its rows
    held_out: bool = False  #: for a search: the best rows are hidden, and a model of all rows stands in for the oracle


@dataclass(frozen=True)
class Setup:
    """The settings of one stage. They are pickled, so that each use gets its own copy."""

    pickled: bytes
    digest: str
    privileges: frozenset[Privilege]
    files: tuple[Path, ...] = ()


@dataclass(frozen=True, slots=True)
class Request:
    """What a job needs from a node."""

    cpu: float = 1
    gpu: float = 0
    gpu_required: bool = False  #: the sweep file asked for the GPU; a method's own request is only a preference


@dataclass(frozen=True, slots=True)
class Policy:
    """How the jobs of one item in a sweep's `methods` are handled."""

    source: int = 0  #: that item's position
    seconds: float = 0  #: a guess at one job's length, which orders jobs until they have been timed
    timeout: float | None = None
    max_concurrent: int | None = None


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
    seed: int
    setup: Setup
    request: Request
    policy: Policy
    proposals: list[Proposal] = field(default_factory=list)
    fitted: bool = False  #: its model is in the store
    model: bytes | None = None  #: filled in, like `checkpoint`, when the job is handed out
    checkpoint: bytes | None = None

    @property
    def needs_fit(self) -> bool:
        return self.fit_id is not None and not self.fitted

    @property
    def stage(self) -> str:
        """The name of what comes next: its fit, or its first run."""
        return self.fit_id if self.fit_id and not self.fitted else self.proposals[0].run_id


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
