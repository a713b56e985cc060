"""Writing a design into MuJoCo's XML."""

from collections.abc import Iterable, Mapping
from xml.etree import ElementTree


def numbers(values: Iterable[float]) -> str:
    return " ".join(repr(float(value)) for value in values)


def without_graphics(root: ElementTree.Element) -> ElementTree.Element:
    """Drop textures and purely visual geometry, which change no motion and take most of the time to compile."""
    for parent in list(root.iter()):
        for child in list(parent):
            child.attrib.pop("material", None)
            if child.tag in ("texture", "material") or child.get("class", "").startswith("viz_"):
                parent.remove(child)
    used = {geom.get("mesh") for geom in root.iter("geom")}
    for asset in root.iter("asset"):
        asset[:] = [child for child in asset if child.tag != "mesh" or child.get("name") in used]
    return root


def mount(leg: Mapping[str, float]) -> dict[str, str]:
    """The attributes of the body that joins a leg to the torso."""
    return {"pos": numbers(leg[name] for name in "xyz"), "euler": numbers(leg[name] for name in "abc")}


def joint_limits(leg: Mapping[str, float], joint: str, reach_of: str | None = None) -> tuple[float, float]:
    centre, reach = leg[f"{joint}_center"], leg[f"{reach_of or joint}_range"]
    return centre - reach, centre + reach
