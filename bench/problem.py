"""What a method is allowed to see."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from mbolab.bench.space import Array, Space


@dataclass(frozen=True, eq=False)
class Problem:
    """The offline rows of one task, variant and seed. It has no oracle and no link back to the task.

    The last three fields go beyond the offline data. They are `None` unless the run's settings ask for them.
    """

    name: str
    description: str
    space: Space
    x: Array  #: (n, d) in the task's own units; a category is its index
    y: Array  #: (n,), higher is better
    optimum: float | None = None  #: the best score that any design has
    hidden_range: tuple[float, float] | None = None  #: the lowest and highest score, hidden rows included
    unlabelled: Array | None = None  #: the task's offline designs, also those that a sparse variant leaves out

    def __post_init__(self) -> None:
        # Private copies, so that nothing done to them can reach the task or another run.
        for field in ("x", "y", "unlabelled"):
            if (values := getattr(self, field)) is not None:
                values = np.array(values, dtype=float)
                values.flags.writeable = False
                object.__setattr__(self, field, values)

    def copy(self) -> "Problem":
        space = copy.copy(self.space)
        vars(space).update({name: copy.copy(value) for name, value in vars(space).items()})  # its variables are frozen
        return replace(self, space=space)

    def top(self, n: int) -> Array:
        """The `n` best visible designs, best first, starting over if there are fewer."""
        return self.x[np.resize(np.argsort(-self.y, kind="stable"), n)]
