"""Optional dependencies of tasks."""

import importlib.util


def missing_extra(extra: str, *modules: str) -> str | None:
    """Why a task that imports `modules` cannot run, or None if it can. Nothing is imported."""
    if all(importlib.util.find_spec(module) for module in modules):
        return None
    return f"it needs the {extra} extra: pip install '.[{extra}]' in mbolab's folder"
