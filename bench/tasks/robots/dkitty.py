"""D'Kitty Morphology of Design-Bench, on the robot of ROBEL (Ahn et al. 2019)."""

from collections.abc import Iterator, Mapping, Sequence
from math import atan2, cos, hypot, pi, sin
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from mbolab.bench import Array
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

MODEL = [
    *model_files(
        "google-research/robel",
        "5b0fd3704629931712c6e0f7268ace1c2154dc83",  # release 0.1.2
        {"robel/dkitty/assets/dkitty_walk-v0.xml": "1b34548f479b448f8f393a2c4aa663bdaa442ab09444976615f3ad482bb1ca39"},
    ),
    *model_files(
        "google-research/robel-scenes",
        "9d774735f5d6a599774d01d8808f411054f8cf28",  # that release's submodule
        {
            "scenes/basic_scene.xml": "0c285579a7b2f180f35f4f892e3fb70511791c560bb55d9271005e0abd156b3f",
            "dkitty/assets/dependenciesA_xh-v2.1.xml": (
                "fecadf896493a8a293d25cd8638548696832fe1b2c10615a7b3767cecefef627"
            ),
            "dkitty/assets/chainA_xh-v2.1.xml": "a3f16c3bf5b05568167a49efc6e77655f4bf05a5f9d84fe6cced8a38982fa251",
            "dkitty/meshes/bulkhead_low_poly.stl": "25b368c642c35dbd8a25e66658c9cf32d3e7ca11cd638eca0315e832d0ff875e",
            "dkitty/meshes/bulkhead_low_poly1.stl": "4978dd364d263498b9d784e612257981221cb90928c59902557438dd481ba0a4",
            "dkitty/meshes/bulkhead_low_poly2.stl": "23b5fb796c8c9253dfa34d5a069bce8de5c838b7d5a97cd1574e41c23cd3f618",
            "dkitty/meshes/bulkhead_low_poly3.stl": "87c71f8238a202f988fef9e47edbc0ccec7a5d7b04579f0b2bc6c6d787482589",
            "dkitty/meshes/bulkhead_low_poly4.stl": "4f80f4f76ce82e8d89370d94aec7824713ad8e4b487809d19299ab862c5995d3",
            "dkitty/meshes/bulkhead_low_poly5.stl": "bb5a1d88f4c6d463f2124e069fc6f69c51ad420dccb959a994323aad144df87d",
        },
        folder="robel/robel-scenes/",
    ),
]
LEG_NAMES = ("FR", "FL", "BL", "BR")
JOINTS = ("hip", "thigh", "ankle")
TARGET = np.array([0.0, 2.0])
MAX_SPEED = pi  # of a joint's command, in radians a second


def expanded(name: str, assets: Mapping[str, bytes]) -> Element:
    """One of ROBEL's files with its includes in place."""
    text = assets[PurePosixPath(name).name]
    root = fromstring(text[text.index(b"<?xml") :])  # a licence comes first, which XML does not allow
    for parent in list(root.iter()):
        parent[:] = [
            part
            for child in parent
            for part in (expanded(child.attrib["file"], assets) if child.tag == "include" else [child])
        ]
    return root


def build_dkitty(assets: Mapping[str, bytes], legs: Sequence[Leg]) -> Element:
    root = without_graphics(expanded("dkitty_walk-v0.xml", assets))
    root[:] = [child for child in root if child.tag != "size"]  # MuJoCo now finds room for contacts by itself
    for compiler in root.iter("compiler"):
        compiler.attrib.pop("meshdir", None)
    for mesh in root.iter("mesh"):
        mesh.set("file", PurePosixPath(mesh.attrib["file"]).name)
    named = {(element.tag, element.get("name")): element for element in root.iter()}
    for number, (name, leg) in enumerate(zip(LEG_NAMES, legs, strict=True), 1):
        for index, joint in enumerate(JOINTS):
            place = {"pos": numbers([0, 0, leg[f"{joint}_size"]])} if index else mount(leg)
            named["body", f"A:{name}{number}{index}"].attrib.update(place)
            # Design-Bench's model gives the thigh the hip's range, although its commands use the thigh's own.
            limits = numbers(joint_limits(leg, joint, "hip" if joint == "thigh" else joint))
            named["joint", f"A:{name}J{number}{index}"].set("range", limits)
            named["position", f"A:{name}J{number}{index}"].set("ctrlrange", limits)
    return root


def canonical_angles(angles: Array) -> list[float]:
    """The same intrinsic xyz rotation, with its middle angle within a quarter turn and the others within a half."""
    a, b, c = angles
    side = 1 if cos(b) >= 0 else -1
    return [atan2(side * sin(a), side * cos(a)), atan2(sin(b), abs(cos(b))), atan2(side * sin(c), side * cos(c))]


def bearings(qpos: Array) -> tuple[float, float, Array]:
    """How upright the torso is, the cosine between its heading and the way to the target, and that way."""
    a, b, c = qpos[3:6]
    forward = -cos(b) * sin(c), cos(a) * cos(c) - sin(a) * sin(b) * sin(c)
    way = TARGET - qpos[:2]
    return cos(a) * cos(b), float(way @ forward) / (hypot(*forward) * hypot(*way) or 1), way


def reward(upright: float, heading: float, distance: float) -> float:
    near, facing = distance < 0.5, heading > 0.9
    bonus = 5 * (near or facing) + 10 * (near and facing)
    return 10 * (upright - 0.9) - 500 * (upright < 0.9) - 4 * distance + 20 * (heading - 0.9) + bonus


class DKitty(RobotTask):
    """The legs of a four-legged robot that walks to a target. Not checked against the real data files."""

    name = "dkitty"
    description = (
        "The position, angles, joint limits and sizes of a robot's four legs. "
        "The score is how well it walks to a target."
    )
    fields = {
        "x": (-0.09, 0.09),
        "y": (-0.122, 0.122),
        "z": (0, 0),
        **dict.fromkeys("abc", (-pi, pi)),
        **joint_fields(pi, hip=(pi / 35, pi / 4), thigh=(pi / 35, pi / 4), ankle=(pi / 35, pi / 2)),
        "thigh_size": (0.0965, 0.1365),
        "ankle_size": (0.0945, 0.1345),
    }
    space = leg_space(fields)
    score_range = (-880.4585, 340.90985)
    data_files = [*design_bench_files(name, space.dim, observations=108), *MODEL]
    oracle_seconds = 0.2
    card = robot_card("ROBEL 0.1.2 (Ahn et al. 2019)", "Apache-2.0")

    def episode(self, legs: Sequence[Leg], controller: Controller) -> Iterator[float]:
        meshes = {name: content for name, content in self.assets.items() if name.endswith(".stl")}
        simulation = Simulation(build_dkitty(self.assets, legs), meshes, substeps=40)
        qpos, qvel = simulation.data.qpos, simulation.data.qvel
        low, high = np.array([joint_limits(leg, joint) for leg in legs for joint in JOINTS]).T
        reach = MAX_SPEED * simulation.step_seconds
        qpos[6:] = np.clip(0, low, high)
        action = np.zeros(len(low))
        upright, heading, way = bearings(qpos)
        while upright >= 0.9:
            pose = [qpos[:3], canonical_angles(qpos[3:6]), qpos[6:]]
            action = controller(np.concatenate([*pose, qvel, action, [upright, heading], way]))
            wanted = (low + high) / 2 + action * (high - low) / 2
            simulation.step(np.clip(wanted, qpos[6:] - reach, qpos[6:] + reach))
            upright, heading, way = bearings(qpos)
            yield reward(upright, heading, hypot(*way))
