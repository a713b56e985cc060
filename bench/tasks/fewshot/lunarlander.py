"""The weights of a lunar lander's controller (Eriksson et al. 2019), in Gymnasium's environment."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

from pydantic import Field

from mbolab.bench import Array, Settings
from mbolab.bench.tasks.extras import missing_extra
from mbolab.bench.tasks.fewshot.base import FewShotTask, few_shot_card, unit_cube
from mbolab.bench.tasks.fewshot.box2d import CAVEAT, import_box2d
from mbolab.bench.tasks.fewshot.instances import LUNARLANDER

MAX_STEPS = 5001
IDLE, LEFT, MAIN, RIGHT = range(4)


def control(w: Sequence[float], observation: Sequence[float]) -> int:
    x, y, vx, vy, angle, spin, *contacts = observation
    if any(contacts):
        turn, lift = w[8], -w[9] * vy
    else:
        target = max(min(w[0] * x + w[1] * vx, w[2]), -w[2])  # in this order, since the shift can make w[2] negative
        turn = w[4] * (target - angle) - w[5] * spin
        lift = w[6] * (w[3] * abs(x) - y) - w[7] * vy
    if lift > abs(turn) and lift > w[10]:
        return MAIN
    return RIGHT if turn < -w[11] else LEFT if turn > w[11] else IDLE


class LunarLander(FewShotTask):
    """A lunar lander's controller, from 100 rows of our own."""

    name = "lunarlander"
    description = "The 12 weights of a lunar lander's controller. The score is its mean reward over fixed terrains."
    space = unit_cube(f"w{index}" for index in range(12))
    transform = LUNARLANDER
    oracle_seconds = 0.03
    card = few_shot_card(
        "Gymnasium's LunarLander-v3, without its time limit",
        "Eriksson et al. 2019",
        "MIT",
        7.038,
        "UniSO's paper says 50 terrains, and its code averages 5. We follow the code.",
        CAVEAT,
    )

    class Options(Settings):
        terrains: int = Field(5, ge=1, le=1000, strict=True)
        """How many terrains a score is averaged over."""

    @classmethod
    def unavailable(cls) -> str | None:
        return missing_extra("box2d", "Box2D", "gymnasium", "pygame")

    @cached_property
    def _environment(self) -> Any:
        import_box2d()
        import gymnasium

        return gymnasium.make("LunarLander-v3").unwrapped

    def objective(self, u: Array) -> float:
        return fmean(self.fly((2 * u).tolist(), terrain) for terrain in range(self.options.terrains))

    def fly(self, weights: Sequence[float], terrain: int) -> float:
        observation, total = self._environment.reset(seed=terrain)[0], 0.0
        for _ in range(MAX_STEPS):
            observation, reward, ended, *_ = self._environment.step(control(weights, observation.tolist()))
            total += reward
            if ended:
                break
        return total
