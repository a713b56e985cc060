"""Two robot hands that push two objects (Wang et al. 2018)."""

import math
from typing import Any

import numpy as np

from mbolab.bench import Array
from mbolab.bench.tasks.extras import missing_extra
from mbolab.bench.tasks.fewshot.base import FewShotTask, few_shot_card, unit_cube
from mbolab.bench.tasks.fewshot.box2d import CAVEAT, import_box2d
from mbolab.bench.tasks.fewshot.instances import ROBOTPUSH

_HAND = {"x": (-5, 5), "y": (-5, 5), "vx": (-10, 10), "vy": (-10, 10), "duration": (2, 30), "angle": (0, 2 * math.pi)}
RANGES = {f"{name}_{hand}": limits for hand in (1, 2) for name, limits in _HAND.items()}
RANGES |= {"spin_1": (-5, 5), "spin_2": (-5, 5)}
STARTS, GOALS = [(0, 2), (0, -2)], [(4, 3.5), (-4, 3.5)]
GAIN = 30


class RobotPush(FewShotTask):
    """Two hands that push two objects to their goals, from 100 rows of our own."""

    name = "robotpush"
    description = "The start and motion of two robot hands. The score is how far they push two objects to their goals."
    space = unit_cube(RANGES)
    transform = ROBOTPUSH
    oracle_seconds = 0.004
    card = few_shot_card(
        "a Box2D simulation, without the original's small noise",
        "Wang et al. 2018",
        "MIT",
        0.102,
        "Many designs touch nothing and score 0, which beats every row of the data.",
        CAVEAT,
    )

    @classmethod
    def unavailable(cls) -> str | None:
        return missing_extra("box2d", "Box2D")

    def objective(self, u: Array) -> float:
        box2d = import_box2d()
        low, high = np.array(list(RANGES.values())).T
        z = (low + u * (high - low)).tolist()
        world = box2d.b2World(gravity=(0, 0), doSleep=True)
        table = world.CreateStaticBody(shapes=box2d.b2PolygonShape(box=(500, 500)))

        def place(shape: Any, position: Any, angle: float, density: float, friction: float, drag: float) -> Any:
            body = world.CreateDynamicBody(position=position, angle=angle)
            body.CreateFixture(shape=shape, density=density, friction=friction)
            world.CreateFrictionJoint(bodyA=table, bodyB=body, maxForce=drag, maxTorque=2)
            return body

        shapes = box2d.b2PolygonShape(box=(0.5, 0.5)), box2d.b2CircleShape(radius=1)
        objects = [place(shape, start, 0, 0.05, 0.01, 5) for shape, start in zip(shapes, STARTS, strict=True)]
        hands = []
        for (x, y, vx, vy, duration, angle), spin in [(z[:6], z[12]), (z[6:12], z[13])]:
            body = place(box2d.b2PolygonShape(box=(1, 0.3)), (x, y), angle, 0.1, 0.1, 2)
            hands.append((int(10 * duration), body, box2d.b2Vec2(vx, vy), spin))
        for step in range(max(hand[0] for hand in hands) + 100):
            for steps, body, velocity, spin in hands:
                if step < steps:
                    body.ApplyTorque(body.mass * (spin - body.angularVelocity) * GAIN, True)
                    # In Box2D's own vectors and in this order, since contacts amplify any other rounding.
                    body.ApplyForce(body.mass * (velocity - body.linearVelocity) * GAIN, body.position, True)
            world.Step(0.01, 10, 10)
        return sum(
            math.dist(goal, start) - math.dist(goal, tuple(body.position))
            for goal, start, body in zip(GOALS, STARTS, objects, strict=True)
        )
