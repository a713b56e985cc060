"""TFBind10 of Design-Bench (Trabucco et al. 2022), measured by Le et al. 2018 (BET-seq)."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from pydantic import Field

from mbolab.bench import Array, Categorical, Settings, Space
from mbolab.bench.data import DataFile, array_of, arrays_built_once, load_files
from mbolab.bench.identity import digest
from mbolab.bench.task import Card
from mbolab.bench.tasks.sources import shard_checksums, tfbind_sources
from mbolab.bench.tasks.split import SplitTask

LENGTH = 10
VISIBLE_ROWS = 4_161_482
SHIFTS = np.arange(2 * LENGTH - 2, -1, -2, dtype=np.int32)


def pack(x: np.ndarray) -> np.ndarray:
    """Each sequence as one number in base 4, the first position being the most significant."""
    return x.astype(np.int32) @ (1 << SHIFTS)


def unpack(codes: np.ndarray) -> np.ndarray:
    x = np.empty((len(codes), LENGTH), dtype=np.uint8)
    for position, shift in enumerate(SHIFTS):
        x[:, position] = (codes >> shift) & 3
    return x


def joined(shards: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The packed sequences and their scores. Only one shard at a time is held unpacked."""
    codes, scores = zip(*((pack(x), next(shards)) for x in shards), strict=True)
    return np.concatenate(codes), np.concatenate(scores)


class TFBind10(SplitTask):
    """DNA 10-mers and the transcription factor Pho4."""

    name = "tfbind10"
    description = "A DNA sequence of length 10. The score is its binding energy (ddG) to the transcription factor Pho4."
    space = Space([Categorical("ACGT", f"base_{position}") for position in range(1, LENGTH + 1)])
    score_range = (-1.8585268259048462, 2.128706693649292)
    optimum = score_range[1]
    percentiles = (0, 50)
    data_files = [
        DataFile(path, sha256, tfbind_sources(path), array_of("<i4", LENGTH) if "-x-" in path else array_of("<f4"))
        for path, sha256 in shard_checksums("tf_bind_10-pho4").items()
    ]
    oracle_seconds = 1e-6
    card = Card(
        size=f"10,000 rows by default, drawn for each seed from {VISIBLE_ROWS:,}: the lower half of 8,321,066",
        oracle="a look-up of the last of a sequence's 5 to 8 measurements, as in Design-Bench",
        source="Le et al. 2018 (BET-seq), as prepared by Design-Bench (Trabucco et al. 2022)",
        licence="CC BY 4.0, as reported for doi 10.6084/m9.figshare.5728467.v1",
        caveats=(
            "Labels are single measurements and barely agree with the oracle: see `mbolab data audit tfbind10`.",
            "Chance far exceeds the best label, so judge a method against `random`.",
            "Design-Bench maximises ddG as stored, although a lower ddG is the tighter binding.",
        ),
    )

    class Options(Settings):
        rows: int = Field(10_000, ge=2, le=VISIBLE_ROWS, strict=True)
        """How many rows each seed draws. GTG uses 50,000, and UniSO's paper 10,000."""

    def all_rows(self) -> tuple[Array, Array]:
        codes, y = joined(load_files(self.data_files))
        return unpack(codes), y

    @cached_property
    def _packed(self) -> dict[str, np.ndarray]:
        """The visible rows and the oracle's table, at a tenth of the size of the shards."""
        shards = load_files(self.data_files)

        def build() -> dict[str, np.ndarray]:
            codes, y = joined(shards)
            last = np.full(4**LENGTH, -1, dtype=np.int32)
            np.maximum.at(last, codes, np.arange(len(codes), dtype=np.int32))
            visible = self.is_visible(y)
            return {"codes": codes[visible], "y": y[visible], "scores": y[last]}

        checksums = [file.sha256 for file in self.data_files]
        return arrays_built_once(f"{self.name}-{digest(self.version, checksums, self.percentiles)}", build)

    def load(self) -> tuple[Array, Array]:
        return unpack(self._packed["codes"]), self._packed["y"]

    def draw(self, rng: np.random.Generator) -> tuple[Array, Array]:
        codes, y = self._packed["codes"], self._packed["y"]
        rows = np.sort(rng.choice(len(y), self.options.rows, replace=False, shuffle=False))
        return unpack(codes[rows]), y[rows]

    def oracle(self, x: Array, rng: np.random.Generator) -> Array:
        return self._packed["scores"][pack(x)]
