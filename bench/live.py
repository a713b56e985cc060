"""A class from a notebook or a script as a plugin: copied whole, and named by everything that it refers to."""

import base64
import dis
import hashlib
import importlib.util
import inspect
import io
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
from pydantic import BaseModel

from mbolab.bench.code import SHARED_PACKAGES, Code, Source, installed_code
from mbolab.bench.errors import InputError

ATTRIBUTE = "plugin"

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
#: What Python and pydantic add to a class: where it was written, or something that follows from the rest.
_DERIVED = (
    *("__module__", "__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__", "__signature__"),
    *("_abc_impl", "__abstractmethods__", "__annotat", "__pydantic_", "__dataclass_"),
)
_codes: dict[str, Code] = {}


def is_own(module: str | None) -> bool:
    """Whether this is the user's script, notebook or file, and not part of a library."""
    found = sys.modules.get(module or "")
    if module == "__main__" or found is None:
        return module is not None
    file = getattr(found, "__file__", None) or _INSTALLED[0]
    return not file.startswith(_INSTALLED) and not found.__name__.startswith("mbolab.")


class Fingerprint(pickle.Pickler):
    """A digest of an object's contents that, unlike its pickle, is the same in every process and on every line.

    With `code`, that takes in the user's own functions and classes, and the globals that they use.
    """

    def __init__(self, value: object, code: bool = True) -> None:
        super().__init__(buffer := io.BytesIO(), protocol=4)
        self.fast = True  # no back-references, which depend on which equal strings happen to be one object
        self.code = code
        self.modules: set[str] = set()
        self._seen: dict[int, tuple[int, object]] = {}
        self.dump(value)
        self.digest = hashlib.sha256(buffer.getvalue())

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, str | bytes | int | float | tuple | None):
            return None
        if isinstance(value, type | FunctionType | ModuleType):
            module = value.__name__ if isinstance(value, ModuleType) else value.__module__
            self.modules.add(module)
            if not (self.code and is_own(module)):
                return f"{module}:{getattr(value, '__qualname__', '')}"
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return self._contents(value)

    def _contents(self, value: Any) -> tuple[Any, ...] | None:
        if isinstance(value, ModuleType):
            return tuple((name, item) for name, item in vars(value).items() if not name.startswith("__"))
        if isinstance(value, type):
            members = tuple((name, item) for name, item in vars(value).items() if not name.startswith(_DERIVED))
            fields = value.model_fields.items() if issubclass(value, BaseModel) else ()
            return value.__name__, value.__bases__, members, [(n, f.default, f.default_factory) for n, f in fields]
        if isinstance(value, FunctionType):
            used = dict.fromkeys(self._globals(value.__code__))
            found = tuple((name, value.__globals__[name]) for name in used if name in value.__globals__)
            cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
            return value.__code__, value.__defaults__, value.__kwdefaults__, cells, found
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        if isinstance(value, set | frozenset):
            return tuple(sorted(value, key=repr))
        if isinstance(value, property | cached_property | classmethod | staticmethod):
            return tuple(getattr(value, name, None) for name in ("fget", "func", "__func__"))
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            return str(value.dtype), tuple(value.shape), value.detach().cpu().to(torch.complex128).numpy().tobytes()
        return None

    def _globals(self, code: CodeType) -> Iterator[str]:
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield instruction.argval
            elif instruction.opname == "IMPORT_NAME":
                self.modules.add(f"import {instruction.argval}")
        for inner in filter(inspect.iscode, code.co_consts):
            yield from self._globals(inner)


def live_code(cls: type) -> Code:
    """A module that holds a copy of the class as it is now, with the functions and values that it uses."""
    try:
        found = Fingerprint(cls)
        named = sorted({name.removeprefix("import ") for name in found.modules if name})
        for name in named:
            if name.startswith(tuple(f"{package}." for package in SHARED_PACKAGES)):
                found.digest.update(installed_code(name).digest.encode())
            elif f"import {name}" in found.modules and _is_own_file(name):
                raise InputError(f"{cls.__name__} imports {name} inside a function. Import it at the top instead.")
        if (digest := found.digest.hexdigest()[:16]) not in _codes:
            own = [sys.modules[name] for name in named if name != "__main__" and name in sys.modules and is_own(name)]
            libraries = {name.partition(".")[0] for name in named if name not in sys.modules or not is_own(name)}
            if any(name.startswith("mbolab.methods.") for name in named):
                libraries.add("torch")
            text = f"import base64, pickle\n{ATTRIBUTE} = pickle.loads(base64.b64decode({_copy(cls, own)!r}))\n"
            _codes[digest] = stored_code(digest, text, libraries - sys.stdlib_module_names - {"mbolab"})
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"{cls.__name__} refers to something that cannot be sent to a worker: {error}.") from None
    return _codes[digest]


def module_name(digest: str) -> str:
    return f"mbolab_class_{digest}"


def stored_code(digest: str, text: str, libraries: set[str]) -> Code:
    module = module_name(digest)
    return Code(module, {module: Source(f"{module}.py", text, True)}, frozenset(libraries), digest)


def _is_own_file(name: str) -> bool:
    spec = None if name.startswith("mbolab") else importlib.util.find_spec(name.partition(".")[0])
    return bool(spec and spec.has_location and spec.origin and not spec.origin.startswith(_INSTALLED))


def _copy(cls: type, modules: list[ModuleType]) -> bytes:
    """cloudpickle would load this back into the user's own classes, and cut them off from later edits to globals."""
    tracked, registered = (
        cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID,
        cloudpickle.list_registry_pickle_by_value(),
    )
    before, modules = set(tracked), [module for module in modules if module.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return base64.b64encode(cloudpickle.dumps(cls))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
        for key in set(tracked) - before:
            del cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_CLASS[tracked.pop(key)]
