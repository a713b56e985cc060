"""TFBind8 of Design-Bench (Trabucco et al. 2022), measured by Barrera et al. 2016 (UniPROBE)."""

from functools import cached_property

import numpy as np

from mbolab.bench import Array, Categorical, Space, Task
from mbolab.bench.data import DataFile

SOURCE = (
    "https://raw.githubusercontent.com/zhuyiyi-123/SOO-Bench/"
    "db9fba5a062c5fe2e8e98b12c6735726275b38b9/soo_bench/design_bench_data"
)
FILES = [
    DataFile(f"tf_bind_8-SIX6_REF_R1/tf_bind_8-{part}-0.npy", sha256, SOURCE)
    for part, sha256 in [
        ("x", "8957a728704d2e6c5dbba921dd9e16cbd76797489b081c5dc7f39ca23582d95d"),
        ("y", "a61dd97796a4173d3a2a3d016db44e5d42e1f1d6a39d9f1ad2465d2c6b94fcb7"),
    ]
]


class TFBind8(Task):
    """DNA 8-mers that bind the transcription factor SIX6.

    Every sequence was measured, so the oracle is a look-up. The data are the lower half by score: 32,898 rows.
    """

    name = "tfbind8"
    description = "A DNA sequence of length 8. The score is its binding affinity to the transcription factor SIX6."
    space = Space([Categorical("ACGT", f"base_{position}") for position in range(1, 9)])
    optimum = 1.0
    score_range = (0.0, 1.0)

    @cached_property
    def _measured(self) -> tuple[Array, Array]:
        x, y = (np.load(file.fetch()) for file in FILES)
        return x, y.ravel()

    @cached_property
    def _table(self) -> Array:
        x, y = self._measured
        table = np.full((4,) * 8, np.nan)
        table[tuple(x.T)] = y
        return table

    def load(self) -> tuple[Array, Array]:
        x, y = self._measured
        visible = y <= np.percentile(y, 50)
        return x[visible], y[visible]

    def oracle(self, x: Array, rng: np.random.Generator) -> Array:
        return self._table[tuple(x.astype(int).T)]
