"""Rover trajectory planning (Wang et al. 2018)."""

import numpy as np

from mbolab.bench import Array
from mbolab.bench.tasks.fewshot.base import FewShotTask, few_shot_card, unit_cube
from mbolab.bench.tasks.fewshot.instances import ROVER
from mbolab.bench.tasks.fewshot.obstacles import CENTRES

START, GOAL = 0.05, 0.95
_LOW, _HIGH = np.array(CENTRES) - 0.025, np.array(CENTRES) + 0.025
_POWERS = np.vander(np.linspace(0, 1, 1000), 4)


def smooth_path(waypoints: Array) -> Array:
    """1,000 points on the least-squares cubic through the waypoints, by chord length.

    The original's smoothing spline is so loose that it is this cubic, and it fails where two waypoints coincide.
    """
    travelled = np.concatenate([[0], np.linalg.norm(np.diff(waypoints, axis=0), axis=1).cumsum()])
    return _POWERS @ np.linalg.lstsq(np.vander(travelled / (travelled[-1] or 1), 4), waypoints)[0]


class Rover(FewShotTask):
    """A rover's path through a field of obstacles, from 100 rows of our own."""

    name = "rover"
    description = "30 waypoints of a rover's path. The score falls with collisions and with missing the start or goal."
    space = unit_cube(f"{axis}_{point}" for point in range(1, 31) for axis in "xy")
    transform = ROVER
    oracle_seconds = 5e-4
    card = few_shot_card(
        "a closed form, without the original's small noise",
        "Wang et al. 2018",
        "MIT; obstacles © 2017 Zi Wang",
        -16.148,
    )

    def objective(self, u: Array) -> float:
        path = smooth_path((1.2 * u - 0.1).reshape(-1, 2))
        x, y = path[:, :1], path[:, 1:]
        hit = ((_LOW[:, 0] <= x) & (x < _HIGH[:, 0]) & (_LOW[:, 1] <= y) & (y < _HIGH[:, 1])).any(axis=1)
        rate = 0.05 + 20 * (hit | ((path < 0) | (path >= 1)).any(axis=1))
        cost = np.linalg.norm(np.diff(path, axis=0), axis=1) @ (rate[:-1] + rate[1:]) / 2
        return float(5 - cost - 10 * (np.abs(path[0] - START).sum() + np.abs(path[-1] - GOAL).sum()))
