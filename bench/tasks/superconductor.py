"""Superconductor of Design-Bench (Trabucco et al. 2022), on the table of Hamidieh 2018."""

import io
import logging
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mbolab.bench import Array, Real, Space
from mbolab.bench.data import DataFile, Derived, array_of, arrays_built_once, load_files, member_of
from mbolab.bench.identity import digest
from mbolab.bench.task import Card
from mbolab.bench.tasks.forest import Forest, flatten, predict
from mbolab.bench.tasks.sources import COMMUNITY_MIRROR, shard_checksums
from mbolab.bench.tasks.split import SplitTask

ELEMENTS = """
    H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se Br Kr Rb Sr Y Zr Nb Mo
    Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl
    Pb Bi Po At Rn
""".split()  # noqa: SIM905
SHARD_ROWS = 5000
FITTED_ROWS = 1000
FOREST_DIGEST = "3460de1ec8f14787"  # of the reference forest
#: Labels are fitted as multiples of 2^-18 below 1. Every sum over them is then exact, so no tie between two splits
#: depends on how a processor rounds. That rounds a temperature to about a thousandth of a kelvin.
KELVIN, STEPS = 256, 2**18

UCI_ARCHIVE = DataFile(
    "uci/superconductivty+data.zip",  # the spelling is UCI's
    "87f4490d73390ff94ee01dbf0d7d32abc80b22f2c803d471765cfc46a9f6371e",
    ("https://archive.ics.uci.edu/static/public/464/superconductivty+data.zip",),
)
UCI_TABLE = DataFile(
    "uci/unique_m.csv",
    "b68ae6b55ea8581eff8b1ffba073a899db7e2d2f7f3b781bb0802f643f51e5f7",
    (member_of(UCI_ARCHIVE, "unique_m.csv"),),
)


def cut_shard(number: int, columns: list[int], table: Path) -> bytes:
    lines = table.read_text(encoding="utf-8").splitlines()[1:][number * SHARD_ROWS : (number + 1) * SHARD_ROWS]
    shard = io.BytesIO()
    np.save(shard, np.loadtxt(lines, delimiter=",", usecols=columns, ndmin=2).astype(np.float32))
    return shard.getvalue()


def shard_file(index: int, path: str, sha256: str) -> DataFile:
    number, is_score = divmod(index, 2)
    columns = [len(ELEMENTS)] if is_score else list(range(len(ELEMENTS)))
    sources = Derived(UCI_TABLE, partial(cut_shard, number, columns)), f"{COMMUNITY_MIRROR}/{path}"
    return DataFile(path, sha256, sources, array_of("<f4", len(columns)))


def fitted_rows(n: int) -> np.ndarray:
    return np.random.RandomState(0).permutation(n)[:FITTED_ROWS]


def fit_forest(x: Array, y: Array) -> Any:
    """Design-Bench's recipe, less its standardising, which changes no split of a tree. It predicts y / KELVIN."""
    from sklearn.ensemble import RandomForestRegressor

    rows = fitted_rows(len(y))
    labels = np.rint(y[rows].astype(float) / KELVIN * STEPS) / STEPS
    return RandomForestRegressor(100, max_depth=100, max_features=1.0, random_state=0).fit(x[rows], labels)


class Superconductor(SplitTask):
    """Chemical formulas of superconductors, scored by a refitted random forest."""

    name = "superconductor"
    version = "1-refit"
    description = "The amount of each of 86 elements in a material. The score is its critical temperature in kelvin."
    space = Space([Real(name=element) for element in ELEMENTS])
    score_range = (0.00021, 185.0)
    percentiles = (0, 80)
    data_files = [shard_file(index, *item) for index, item in enumerate(shard_checksums("superconductor").items())]
    oracle_seconds = 2e-4
    card = Card(
        size="17,014 rows: the lower four fifths of 21,263",
        oracle="a random forest of 100 trees, refitted from a fixed seed to 1,000 of all the rows",
        source="Hamidieh 2018 (UCI data set 464, doi 10.24432/C53P47), split as in Design-Bench",
        licence="CC BY 4.0",
        caveats=(
            "Published scores come from another forest of the same recipe, so they are only roughly comparable.",
            "Labels are measurements, and the forest scores some rows of the data far above the best label.",
            "There are no limits: the forest also scores negative amounts.",
        ),
    )

    def all_rows(self) -> tuple[Array, Array]:
        shards = list(load_files(self.data_files))
        return np.concatenate(shards[::2]), np.concatenate(shards[1::2]).ravel()

    @cached_property
    def _forest(self) -> Forest:
        key = digest(self.version, [file.sha256 for file in self.data_files], version("scikit-learn"))
        return arrays_built_once(f"{self.name}-{key}", lambda: flatten(fit_forest(*self.table)))

    @cached_property
    def _forest_digest(self) -> str:
        if (found := digest(self._forest)) != FOREST_DIGEST:
            logging.getLogger("mbolab").warning(
                "scikit-learn %s grew another forest for superconductor than the reference one. Its results get "
                "another data digest and do not compare with others'. constraints.txt has the tested version.",
                version("scikit-learn"),
            )
        return found

    def oracle_inputs(self) -> tuple[object, ...]:
        return (self._forest_digest,)

    def oracle(self, x: Array, rng: np.random.Generator) -> Array:
        return KELVIN * predict(self._forest, x)
