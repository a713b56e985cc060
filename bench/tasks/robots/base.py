"""What Ant and D'Kitty share: Design-Bench's files, the episode under a fixed policy, and the check of the labels."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from importlib.metadata import version
from itertools import islice
from pathlib import PurePosixPath
from typing import ClassVar

import numpy as np

from mbolab.bench import Array, InputError, Real, Space
from mbolab.bench.data import DataFile, array_of, built_once, list_zip, load_files, member_of
from mbolab.bench.identity import digest
from mbolab.bench.task import Card
from mbolab.bench.tasks.extras import missing_extra
from mbolab.bench.tasks.robots.policy import Policy, act, read_policy
from mbolab.bench.tasks.robots.simulation import Unstable
from mbolab.bench.tasks.sources import COMMUNITY_MIRROR
from mbolab.bench.tasks.split import SplitTask

LEGS, STEPS = 4, 100
CHECKED_ROWS, MIN_SPEARMAN = 48, 0.95

Leg = dict[str, float]
Controller = Callable[[Array], Array]

#: The only source of these tasks' files for which a checksum has been published.
SNAPSHOT = DataFile(
    "dibo/design_bench_data.zip",
    "6a642d8b78f79ffb82ee6d7b73e2c4569c92e2f31a325cea32c4e7ef68e32e81",
    ("https://huggingface.co/datasets/zpointsun/DiBO-DesignBench-Snapshot/resolve/v1.0.0/design_bench_data.zip",),
)


def joint_fields(half_turn: float, **reaches: tuple[float, float]) -> dict[str, tuple[float, float]]:
    """For each joint, the limits of its centre and then of how far it moves to either side."""
    return {
        f"{joint}_{field}": limits
        for joint, reach in reaches.items()
        for field, limits in [("center", (-half_turn, half_turn)), ("range", reach)]
    }


def leg_space(fields: Mapping[str, tuple[float, float]]) -> Space:
    return Space(Real(*limits, f"{name}_{leg}") for leg in range(1, LEGS + 1) for name, limits in fields.items())


def design_bench_files(robot: str, dim: int, observations: int) -> list[DataFile]:
    """The designs, their labels and the policy."""
    readers: dict[str, Callable[..., object]] = {
        f"{robot}_morphology/{robot}_morphology-x-0.npy": array_of("<f4", dim),
        f"{robot}_morphology/{robot}_morphology-y-0.npy": array_of("<f4"),
        f"{robot}_morphology/{robot}_oracle.pkl": partial(read_policy, inputs=observations),
    }
    return [
        DataFile(path, None, (member_of(SNAPSHOT, f"design_bench_data/{path}"), f"{COMMUNITY_MIRROR}/{path}"), read)
        for path, read in readers.items()
    ]


def model_files(repository: str, commit: str, checksums: Mapping[str, str], folder: str = "") -> list[DataFile]:
    """Files of a GitHub repository, singly or from its archive. `folder` is where its package installs them."""
    name = repository.partition("/")[2]
    archive = DataFile(
        f"github/{name}-{commit}.zip", None, (f"https://github.com/{repository}/archive/{commit}.zip",), list_zip
    )
    raw = f"https://raw.githubusercontent.com/{repository}/{commit}"
    return [
        DataFile(folder + path, sha256, (f"{raw}/{path}", member_of(archive, f"{name}-{commit}/{path}")))
        for path, sha256 in checksums.items()
    ]


def robot_card(model: str, licence: str) -> Card:
    return Card(
        size="10,004 rows: the lower two fifths of 25,009, as reported",
        oracle=f"{STEPS} steps of a MuJoCo simulation under Design-Bench's fixed policy",
        source=f"Design-Bench (Trabucco et al. 2022); the robot is from {model}",
        licence=f"none stated for the data and the policy; {licence} for the robot",
        caveats=(
            "This task has not been checked against Design-Bench's real data and policy files.",
            f"The labels come from MuJoCo 2.0. On first use {CHECKED_ROWS} stored rows are scored again, and below a "
            f"Spearman correlation of {MIN_SPEARMAN} the task refuses to rank methods.",
        ),
    )


class RobotTask(SplitTask):
    """`data_files` are the designs, the labels and the policy, and then the files of the robot's model."""

    fields: ClassVar[Mapping[str, tuple[float, float]]]  #: the limits of what describes one leg, in order
    percentiles = (0, 40)

    @abstractmethod
    def episode(self, legs: Sequence[Leg], controller: Controller) -> Iterator[float]:
        """The reward of each step, for as long as the robot goes on."""

    @classmethod
    def unavailable(cls) -> str | None:
        return missing_extra("mujoco", "mujoco")

    def all_rows(self) -> tuple[Array, Array]:
        x, y = load_files(self.data_files[:2])
        if len(x) != len(y) or len(y) < 2 or not (np.isfinite(x).all() and np.isfinite(y).all()):
            names = " and ".join(str(file.locate()) for file in self.data_files[:2])
            raise InputError(
                f"{names} are damaged: they must hold one finite score for each of several finite designs."
            )
        return self.space.clip(x), y  # in single precision, a value on its limit can lie just beyond it

    @cached_property
    def policy(self) -> Policy:
        return next(load_files(self.data_files[2:3]))

    @cached_property
    def assets(self) -> dict[str, bytes]:
        """The model's files, by name."""
        files = self.data_files[3:]
        return {PurePosixPath(file.path).name: content for file, content in zip(files, load_files(files), strict=True)}

    def oracle_inputs(self) -> tuple[object, ...]:
        return (digest(self.policy),)

    def oracle(self, x: Array, rng: np.random.Generator) -> Array:
        return np.array([self._total_reward(design) for design in x])

    def _total_reward(self, design: Array) -> float:
        scaled = 2 * (design - self.space.low) / np.maximum(self.space.high - self.space.low, 1e-5) - 1
        legs = [dict(zip(self.fields, values, strict=True)) for values in design.reshape(LEGS, -1).tolist()]
        try:
            return sum(islice(self.episode(legs, lambda state: act(self.policy, np.append(state, scaled))), STEPS))
        except Unstable:
            return np.nan

    @cached_property
    def _agreement(self) -> Array:
        """The Spearman correlation of labels and new scores, their largest gap, and how many rows had no score."""
        load_files(self.data_files)  # so that anything missing is reported at once, also when the figures are cached
        x, y = self.table
        rows = np.argsort(y, kind="stable")[np.unique(np.linspace(0, len(y) - 1, CHECKED_ROWS).round().astype(int))]

        def measure() -> Array:
            import pandas as pd

            scores, labels = pd.Series(self.oracle(x[rows], np.random.default_rng(0))), pd.Series(y[rows], dtype=float)
            ranked = scores.fillna(-np.inf)
            spearman = ranked.corr(labels, "spearman") if min(ranked.nunique(), labels.nunique()) > 1 else np.nan
            return np.array([spearman, (scores - labels).abs().max(), scores.isna().sum()])

        key = digest(self.version, x[rows], y[rows], self.policy, version("mujoco"))
        return built_once(f"{self.name}-agreement-{key}", measure)

    def distrust(self) -> str | None:
        spearman, gap, unstable = self._agreement
        if spearman >= MIN_SPEARMAN:
            return None
        return (
            f"its oracle does not reproduce its labels. On stored rows that MuJoCo {version('mujoco')} scored again, "
            f"the Spearman correlation is {spearman:.3f}, and {MIN_SPEARMAN} is needed (largest gap: {gap:.4g}; "
            f"unstable simulations: {unstable:.0f}). Either the policy does not belong to these data, or this MuJoCo "
            "moves the robot differently from version 2.0, which made the labels. With a working environment of the "
            "design-bench package, a design-bench:NAME task runs the original."
        )
