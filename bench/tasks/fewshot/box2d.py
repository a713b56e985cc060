"""Importing Box2D safely."""

import warnings
from types import ModuleType

CAVEAT = "Box2D works in single precision, so some designs score differently on other processors than x86-64."


def import_box2d() -> ModuleType:
    # Its bindings raise deprecation warnings from C, and crash the interpreter if warnings are errors.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        import Box2D
    return Box2D
