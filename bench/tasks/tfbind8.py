"""TFBind8 of Design-Bench (Trabucco et al. 2022), measured by Barrera et al. 2016 (UniPROBE)."""

import io
from functools import cached_property

import numpy as np

from mbolab.bench import Array, Categorical, Space
from mbolab.bench.data import DataFile, load_files
from mbolab.bench.task import Card
from mbolab.bench.tasks.sources import tfbind_sources
from mbolab.bench.tasks.split import SplitTask

CHECKSUMS = {
    "tf_bind_8-SIX6_REF_R1/tf_bind_8-x-0.npy": "8957a728704d2e6c5dbba921dd9e16cbd76797489b081c5dc7f39ca23582d95d",
    "tf_bind_8-SIX6_REF_R1/tf_bind_8-y-0.npy": "a61dd97796a4173d3a2a3d016db44e5d42e1f1d6a39d9f1ad2465d2c6b94fcb7",
}


class TFBind8(SplitTask):
    """DNA 8-mers that bind the transcription factor SIX6."""

    name = "tfbind8"
    description = "A DNA sequence of length 8. The score is its binding affinity to the transcription factor SIX6."
    space = Space([Categorical("ACGT", f"base_{position}") for position in range(1, 9)])
    optimum = 1.0
    score_range = (0.0, 1.0)
    percentiles = (0, 50)
    data_files = [DataFile(path, sha256, tfbind_sources(path)) for path, sha256 in CHECKSUMS.items()]
    oracle_seconds = 1e-6
    card = Card(
        size="32,898 rows: the lower half of 65,792",
        oracle="a look-up; every sequence was measured",
        source="Barrera et al. 2016 (UniPROBE), as prepared by Design-Bench (Trabucco et al. 2022)",
        licence="none stated for the data, so they are downloaded and never shipped",
        caveats=(
            "The data hold half of all sequences, so any sequence that they lack is in the better half.",
            "Palindromes occur twice.",
        ),
    )

    def all_rows(self) -> tuple[Array, Array]:
        x, y = (np.load(io.BytesIO(content)) for content in load_files(self.data_files))
        return x, y.ravel()

    @cached_property
    def _scores(self) -> Array:
        x, y = self.table
        scores = np.full((4,) * 8, np.nan)
        scores[tuple(x.T)] = y
        return scores

    def oracle(self, x: Array, rng: np.random.Generator) -> Array:
        return self._scores[tuple(x.astype(int).T)]
