"""Writing the first version of a plugin."""

import importlib.util
import keyword
import re
from pathlib import Path

from mbolab.bench import InputError
from mbolab.methods import method_catalog

_METHOD = '''\
import numpy as np

from mbolab.bench import Method, Settings


class {cls}(Method):
    """Redraws a few variables of the best rows."""

    name = "{name}"

    class FitSettings(Settings):
        top: int = 16
        """How many of the best rows to start from."""

    class ProposeSettings(Settings):
        rate: float = 0.25
        """The chance that a variable is redrawn."""

    def fit(self, problem, settings, context):
        return problem.top(settings.top)  # the model: anything that can be pickled

    def propose(self, problem, model, settings, budget, context):
        starts = context.rng.choice(model, size=budget)
        redrawn = context.rng.random(starts.shape) < settings.rate
        return np.where(redrawn, problem.space.sample(context.rng, budget), starts)
'''
_PROJECT = """\
[build-system]
requires = ["setuptools>=77"]
build-backend = "setuptools.build_meta"

[project]
name = "{name}"
version = "0.1.0"
dependencies = ["mbolab"]

[project.entry-points."mbolab.methods"]
"{name}" = "{module}:{cls}"
"""
_TEST = """\
from mbolab.tune import assert_contract


def test_it_keeps_the_contract():
    assert_contract("{name}")
"""


def new_plugin(name: str, folder: str | Path = ".", package: bool = False) -> list[Path]:
    """Write a working method as `NAME.py`, or as an installable package in `NAME/`. Returns the files."""
    name = name.removesuffix(".py")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name) or len(name) > 100:
        raise InputError(f"{name[:100]!r} cannot name a method. Use letters, digits, - and _, and start with a letter.")
    if name.casefold() in map(str.casefold, method_catalog()):
        raise InputError(f"There is already a method named {name}. Choose another name.")
    root, module = Path(folder, name if package else f"{name}.py"), name.replace("-", "_").lower()
    if root.exists():
        raise InputError(f"{root} already exists. Move it, or choose another name.")
    if keyword.iskeyword(module) or module == "mbolab" or importlib.util.find_spec(module):
        raise InputError(f"{module} is already a word of Python or one of its modules. Choose another name.")
    cls = "".join(part.capitalize() for part in module.split("_"))
    cls = f"My{cls}" if cls in ("Method", "Settings", "None", "True", "False") else cls
    texts = {root: _METHOD}
    if package:
        texts = {root / "pyproject.toml": _PROJECT, root / f"src/{module}/__init__.py": _METHOD}
        texts[root / "tests/test_contract.py"] = _TEST
    try:
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.format(name=name, module=module, cls=cls), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {root}: {error.strerror}.") from None
    return list(texts)
