"""Spaces, tasks, variants, the method contract, plugin discovery, scoring and leaderboards."""

from mbolab.bench.errors import InputError
from mbolab.bench.method import Context, Method
from mbolab.bench.problem import Problem
from mbolab.bench.settings import Privilege, Settings
from mbolab.bench.space import Array, Categorical, Integer, Real, Space
from mbolab.bench.task import Task
from mbolab.bench.tasks import list_tasks, load_task

__all__ = [
    "Array",
    "Categorical",
    "Context",
    "InputError",
    "Integer",
    "Method",
    "Privilege",
    "Problem",
    "Real",
    "Settings",
    "Space",
    "Task",
    "list_tasks",
    "load_task",
]
