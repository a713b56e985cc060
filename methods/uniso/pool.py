"""The rows of all the tasks in a fit, and batches of them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mbolab.bench import Problem
from mbolab.methods.uniso.record import Subject
from mbolab.methods.uniso.scores import normalise
from mbolab.methods.uniso.tokens import Tokenizer, Tokens


class Pool:
    """Rows are numbered through the problems in turn."""

    def __init__(
        self, problems: Sequence[Problem], subjects: Sequence[Subject], tokenizer: Tokenizer, device: str
    ) -> None:
        self.readers = [tokenizer.reader(s, p.space, p.x) for s, p in zip(subjects, problems, strict=True)]
        sizes = np.array([len(problem.y) for problem in problems])
        self.starts, self.size = sizes.cumsum() - sizes, int(sizes.sum())
        self.y = torch.tensor(np.concatenate([normalise(p.y) for p in problems]), dtype=torch.float32, device=device)
        self._starts, self._sizes, self._ends = (
            torch.as_tensor(values, device=device) for values in (self.starts, sizes, sizes.cumsum() / self.size)
        )

    def draw(self, n: int, each: int = 1) -> Tensor:
        """`n` sets of `each` rows, with replacement. A set is from one task, and the tasks come in turn.

        Every task gets its rows' share of the sets, to within one, which keeps a batch norm's statistics steady.
        """
        device = self._ends.device
        places = (torch.arange(n, device=device) + torch.rand(1, dtype=torch.float64, device=device)) / n
        tasks = torch.searchsorted(self._ends, places).clamp_(max=len(self._ends) - 1)[:, None]
        return self._starts[tasks] + torch.randint(2**62, (n, each), device=device) % self._sizes[tasks]

    def read(self, rows: Tensor) -> tuple[Tokens, list[int]]:
        """The tokens of rows that come task by task, and how many are from each task."""
        numbers = rows.cpu().numpy()
        counts = np.bincount(np.searchsorted(self.starts, numbers, side="right") - 1, minlength=len(self.starts))
        parts = zip(self.readers, np.split(numbers, counts.cumsum()[:-1]), self.starts, strict=True)
        return Tokens.stack([read(own - start) for read, own, start in parts if len(own)]), counts.tolist()
