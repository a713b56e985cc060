"""This mbolab as one folder, since Ray cannot ship an editable install, and a digest that tells it from others."""

import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from mbolab.bench.identity import digest

_PARTS = ("bench", "methods", "tune")


def _folder(part: str) -> Path:
    spec = find_spec(f"mbolab.{part}")
    assert spec is not None
    assert spec.origin is not None
    return Path(spec.origin).parent


def stage(scratch: Path) -> Path:
    for part in _PARTS:
        shutil.copytree(_folder(part), scratch / "mbolab" / part, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    return scratch / "mbolab"


def tree_digest(staged: Path | None = None) -> str:
    folders = {part: staged / part if staged else _folder(part) for part in _PARTS}
    return digest(
        {f"{part}/{f.relative_to(at).as_posix()}": f for part, at in folders.items() for f in at.rglob("[!.]*.py")}
    )


own_digest = cache(tree_digest)
