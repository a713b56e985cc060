"""Design-Bench's policy files: pickled weights, read without running anything that the pickle names."""

import codecs
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from mbolab.bench import Array

ACTIONS = 12
Policy = list[tuple[Array, Array]]  #: each layer's weight (out, in) and bias


class _Dtype:
    """Stands in for NumPy's dtype while unpickling, and admits only floating-point numbers."""

    def __init__(self, code: str, *flags: object) -> None:
        if code not in ("f2", "f4", "f8"):
            raise pickle.UnpicklingError(f"it holds values of type {code!r}, not weights")
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = ">" if state[1] == ">" else "<"


class _Array:
    """Stands in for an array, so that NumPy's own unpickling never sees the file."""

    values: Array

    def __init__(self, *empty: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, data = state
        self.values = _from_buffer(data, dtype, shape, "F" if fortran else "C").values


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> _Array:
    array = _Array()
    array.values = np.frombuffer(data, dtype.order + dtype.code).reshape(shape, order=order).astype(float, order="C")
    return array


_ALLOWED: dict[str, Any] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": lambda text, _: codecs.encode(text, "latin-1"),  # how protocol 2 spells bytes
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (found := _ALLOWED.get(f"{module.replace('._core.', '.core.')}.{name}")) is None:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, and a policy may hold only arrays")
        return found


def read_policy(path: Path, inputs: int) -> Policy:
    with path.open("rb") as file:
        stored = _Unpickler(file).load()
    layers = []
    for index in (0, 2, 4):
        names = [f"base_network.network.{index}.{part}" for part in ("weight", "bias")]
        if not isinstance(stored, dict) or not all(isinstance(stored.get(name), _Array) for name in names):
            raise ValueError(f"it lacks the arrays {' and '.join(names)}")
        weight, bias = (stored[name].values for name in names)
        outputs = 2 * ACTIONS if index == 4 else bias.size
        if (weight.shape, bias.shape) != ((outputs, inputs), (outputs,)):
            raise ValueError(f"layer {index} has shapes {weight.shape} and {bias.shape}, not {outputs} x {inputs}")
        if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise ValueError(f"layer {index} holds values that are not finite")
        layers.append((weight, bias))
        inputs = outputs
    return layers


def act(policy: Policy, observation: Array) -> Array:
    """The mean action. The second half of the last layer is a spread that only training uses."""
    *hidden, (last_weight, last_bias) = policy
    for weight, bias in hidden:
        observation = np.maximum(0, weight @ observation + bias)
    return np.tanh((last_weight @ observation + last_bias)[:ACTIONS])
