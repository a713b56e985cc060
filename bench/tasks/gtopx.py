"""Space missions of the GTOPX benchmark (Schlueter et al. 2021), with the offline data of UniSO (Tan et al. 2025).

The limits and the sampler are SOO-Bench's. The trajectory model is the European Space Agency's, through `fcmaes`.
"""

import importlib.util
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from mbolab.bench import Array, Real, Space
from mbolab.bench.data import built_once
from mbolab.bench.identity import digest
from mbolab.bench.task import Card
from mbolab.bench.tasks.split import SplitTask

Limits = tuple[float, float]
FAILED = 1e10  # what fcmaes returns when it finds no trajectory


def mission(launch: Limits, speed: Limits, legs: Sequence[Limits], latest: float, radii: Sequence[Limits]) -> Space:
    return Space(
        [
            Real(*launch, "launch_date"),
            Real(*speed, "launch_speed"),
            Real(0, 1, "direction_u"),
            Real(0, 1, "direction_v"),
            *(Real(*days, f"duration_{leg}") for leg, days in enumerate(legs, 1)),
            *(Real(0.01, latest, f"manoeuvre_{leg}") for leg in range(1, len(legs) + 1)),
            *(Real(*radius, f"flyby_radius_{body}") for body, radius in enumerate(radii, 1)),
            *(Real(-np.pi, np.pi, f"flyby_angle_{body}") for body in range(1, len(radii) + 1)),
        ]
    )


def mission_card(space: Space) -> Card:
    return Card(
        size=f"{500 * space.dim:,} rows: the middle half of {1000 * space.dim:,} uniform designs",
        oracle="the European Space Agency's trajectory model, through fcmaes",
        source="GTOPX (Schlueter et al. 2021); generated with SOO-Bench's sampler and UniSO's split",
        licence="fcmaes is MIT; the trajectory model inside it has a notice that limits it to research use",
        caveats=(
            "One uniform design in four beats the best row of the data.",
            "Scores are raw. UniSO's normalising range is so wide that it maps every useful score to about 1.",
        ),
    )


class Gtopx(SplitTask):
    """The data are the middle half, by score, of 1,000 uniform designs for each variable."""

    model: ClassVar[str]  #: the mission's class in `fcmaes.astro`
    percentiles = (25, 75)
    oracle_seconds = 2e-5

    @classmethod
    def unavailable(cls) -> str | None:
        if importlib.util.find_spec("fcmaes") is None:
            return "it needs fcmaes, which has wheels for Python up to 3.13 on macOS and on x86-64 Linux and Windows"
        return None

    def all_rows(self) -> tuple[Array, Array]:
        low, high, dim = self.space.low, self.space.high, self.space.dim
        # Seeded with a list, this gives the same numbers as Python's random.Random(1), which SOO-Bench uses.
        x = low + (high - low) * np.random.RandomState([1]).random_sample((1000 * dim, dim))
        return x, built_once(f"{self.name}-{digest(self.version, self.model, low, high)}", lambda: self.score(x))

    def oracle(self, x: Array, rng: np.random.Generator) -> Array:
        with np.printoptions():  # importing fcmaes changes them for the whole process
            from fcmaes import astro
        cost = getattr(astro, self.model)().fun
        costs = np.array([cost(design) for design in x], dtype=float)
        return np.where(costs == FAILED, np.nan, -costs)


class Cassini2(Gtopx):
    """Cassini 2: to Saturn by way of Venus, Earth and Jupiter.

    The score is minus the total change of velocity, in km/s.
    """

    name = "gtopx2"
    model = "Cassini2"
    description = "A trajectory to Saturn with four fly-bys. The score is minus its total change of velocity in km/s."
    optimum = -8.382998
    space = mission(
        (-1000, 0),
        (3, 5),
        [(100, 400), (100, 500), (30, 300), (400, 1600), (800, 2200)],
        0.9,
        [(1.05, 6), (1.05, 6), (1.15, 6.5), (1.7, 291)],
    )
    card = mission_card(space)


class MessengerReduced(Gtopx):
    """Messenger, reduced: to Mercury by way of Earth and Venus.

    The score is minus the total change of velocity, in km/s.
    """

    name = "gtopx3"
    model = "Messenger"
    description = "A trajectory to Mercury with three fly-bys. The score is minus its total change of velocity in km/s."
    optimum = -8.629944
    space = mission((1000, 4000), (1, 5), [(30, 400)] * 4, 0.99, [(1.1, 6)] * 3)
    card = mission_card(space)


class MessengerFull(Gtopx):
    """Messenger, full: into orbit around Mercury after five fly-bys.

    The score is minus the total change of velocity, in km/s.
    """

    name = "gtopx4"
    model = "MessFull"
    description = "A trajectory into orbit around Mercury. The score is minus its total change of velocity in km/s."
    optimum = -1.957860
    space = mission((1900, 2300), (2.5, 4.05), [(100, 500)] * 5 + [(100, 600)], 0.99, [(1.1, 6)] * 2 + [(1.05, 6)] * 3)
    card = mission_card(space)


class Rosetta(Gtopx):
    """Rosetta: to comet 67P by way of Earth and Mars.

    The score is minus the total change of velocity, in km/s.
    """

    name = "gtopx6"
    model = "Rosetta"
    description = (
        "A trajectory to comet 67P with four fly-bys. The score is minus its total change of velocity in km/s."
    )
    optimum = -1.343367
    space = mission(
        (1460, 1825),
        (3, 5),
        [(300, 500), (150, 800), (150, 800), (300, 800), (700, 1850)],
        0.9,
        [(1.06, 9)] + [(1.05, 9)] * 3,
    )
    card = mission_card(space)
