"""Ant Morphology of Design-Bench."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, fromstring

import numpy as np

from mbolab.bench.tasks.robots.base import (
    Controller,
    Leg,
    RobotTask,
    design_bench_files,
    joint_fields,
    leg_space,
    model_files,
    robot_card,
)
from mbolab.bench.tasks.robots.model import joint_limits, mount, numbers, without_graphics
from mbolab.bench.tasks.robots.simulation import Simulation

MODEL = model_files(
    "brandontrabucco/morphing-agents",
    "7ce34ac5d558f064abe39c97382ab2070cc7762b",  # release 1.5.1
    {"morphing_agents/mujoco/ant/base.xml": "3874bf36bfec7116d5a0e9120c96f68cba2e98fda8e405b6d03ec532d5a7db06"},
)
#: The three segments of a leg, each with the hinges at its root.
SEGMENTS = {"hip": {}, "thigh": {"hip": "-1 1 0", "thigh": "0 0 1"}, "ankle": {"ankle": "-1 1 0"}}
RADIUS = 0.08


def add_capsule(body: Element, size: float) -> None:
    """A segment from the origin to (size, size, 0), with the inertia that it had in MuJoCo 2.0.

    Until 2.1.2, a capsule had the mass of a cylinder that is longer by half the radius at each end.
    """
    near, far = -RADIUS / 8**0.5, size + RADIUS / 8**0.5
    shape, mass = numbers([0, 0, 0, size, size, 0]), numbers([near, near, 0, far, far, 0])
    SubElement(body, "geom", type="capsule", size=str(RADIUS), fromto=shape, mass="0")
    SubElement(body, "geom", type="cylinder", size=str(RADIUS), fromto=mass, contype="0", conaffinity="0")


def build_ant(torso_xml: bytes, legs: Sequence[Leg]) -> Element:
    root = without_graphics(fromstring(torso_xml))
    [torso], [motors] = root.findall(".//body[@name='torso']"), root.findall("actuator")
    for index, leg in enumerate(legs):
        body, place = torso, mount(leg)
        for segment, hinges in SEGMENTS.items():
            body = SubElement(body, "body", place)
            for hinge, axis in hinges.items():
                name, limits = f"{hinge}_{index}", numbers(joint_limits(leg, hinge))
                SubElement(body, "joint", name=name, type="hinge", axis=axis, range=limits)
                SubElement(motors, "motor", joint=name, gear="150", ctrllimited="true", ctrlrange="-1 1")
            size = leg[f"{segment}_size"]
            add_capsule(body, size)
            place = {"pos": numbers([size, size, 0])}
    return root


class Ant(RobotTask):
    """The legs of a four-legged robot that runs. Not checked against the real data files."""

    name = "ant"
    description = "The position, angles, joint limits and sizes of a robot's four legs. The score is how well it runs."
    fields = {
        **dict.fromkeys("xyz", (-0.1, 0.1)),
        **dict.fromkeys("abc", (-180, 180)),
        **joint_fields(180, hip=(5, 45), thigh=(5, 45), ankle=(5, 45)),
        "hip_size": (0.1, 0.4),
        "thigh_size": (0.1, 0.4),
        "ankle_size": (0.2, 0.8),
    }
    space = leg_space(fields)
    score_range = (-386.90036, 590.24445)
    data_files = [*design_bench_files(name, space.dim, observations=179), *MODEL]
    oracle_seconds = 0.06
    card = robot_card("morphing-agents 1.5.1", "MIT")

    def episode(self, legs: Sequence[Leg], controller: Controller) -> Iterator[float]:
        simulation = Simulation(build_ant(self.assets["base.xml"], legs), {}, substeps=5)
        data = simulation.data
        position = data.body("torso").xpos
        while True:
            before = position[0]
            action = controller(np.concatenate([data.qpos[2:], data.qvel, data.cfrc_ext.clip(-1, 1).ravel()]))
            simulation.step(action)
            speed, contact = (position[0] - before) / simulation.step_seconds, data.cfrc_ext.clip(-1, 1)
            yield float(speed + 1 - 0.5 * action @ action - 0.0005 * np.square(contact).sum())
