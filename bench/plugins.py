"""Finding methods and tasks: built in, in a file, or by package entry point."""

import importlib
import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from mbolab.bench.code import Code, file_code, installed_code
from mbolab.bench.errors import InputError, match
from mbolab.bench.method import Method
from mbolab.bench.task import Task

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T", Method, Task)


@dataclass(frozen=True)
class Plugin(Generic[T]):
    """A method or task class with its source, in a form that can be sent to a worker."""

    name: str
    attribute: str
    code: Code

    def load(self) -> type[T]:
        self.code.install()
        return getattr(importlib.import_module(self.code.module), self.attribute)


@contextmanager
def blame(culprit: str) -> Iterator[None]:
    """Turn an exception from a user's code, outside any run, into an error that names the file and line."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        ours = (str(Path(__file__).parent), str(Path(importlib.__file__).parent), "<frozen")
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
        place = f" ({frames[0].filename}, line {frames[0].lineno})" if frames else ""
        if isinstance(error, SyntaxError):
            place = ""  # its own message has the place
        raise InputError(f"{culprit}: {type(error).__name__}: {error}{place}") from error


class Catalog(Generic[T]):
    """The methods, or the tasks, that can be named. An installed one is imported only when it is asked for.

    `families` gives a module for each prefix. That module has a class for any `prefix:NAME`, under that name.
    """

    def __init__(
        self,
        base: type[T],
        built_in: Mapping[str, str],
        files: Iterable[str | Path] = (),
        families: Mapping[str, str] = {},
    ) -> None:
        self.base: type[T] = base
        self._families = families
        self.kind = base.__name__.lower()
        self.origins: dict[str, str] = {}
        self._entries: dict[str, Plugin[T] | str] = {}
        for name, target in built_in.items():
            self._add(name, target, "built in")
        for point in entry_points(group=f"mbolab.{self.kind}s"):
            self._add(point.name, f"{point.module}:{point.attr}", f"package {point.dist.name if point.dist else ''}")
        for path, code in _read_files(files).items():
            self._add_file(path, code)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __getitem__(self, name: str) -> Plugin[T]:
        name = self._join_family(name) or match(self.kind, name, self)
        if isinstance(entry := self._entries[name], str):
            module, _, attribute = entry.partition(":")
            with blame(f"The {self.kind} {name} cannot be imported"):
                entry = Plugin(name, attribute, installed_code(module))
                self._check(entry.load(), entry.name)
            self._entries[name] = entry
        return entry

    def table(self, facts: Callable[[type[T]], dict[str, str]] = lambda _: {}) -> "pd.DataFrame":
        """A row for each entry. One that cannot be imported stays listed, with the reason under `unavailable`."""
        import pandas as pd

        rows = []
        for name in self:
            try:
                cls = self[name].load()
                row = {"unavailable": "", **facts(cls), "summary": (inspect.getdoc(cls) or "").partition("\n")[0]}
            except InputError as error:
                row = {"unavailable": str(error)}
            rows.append({"name": name, **row, "origin": self.origins[name]})
        return pd.DataFrame(rows).fillna("")

    @property
    def from_files(self) -> list[str]:
        return [name for name, origin in self.origins.items() if origin.endswith(".py")]

    def _join_family(self, name: str) -> str | None:
        prefix, _, member = (part.strip() for part in str(name).partition(":"))
        if (prefix := prefix.casefold()) not in self._families or name in self._entries:
            return None
        if not member:
            raise InputError(f"Say which {self.kind} of {prefix} is meant, as {prefix}:NAME.")
        if (name := f"{prefix}:{member}") not in self._entries:
            self._add(name, f"{self._families[prefix]}:{name}", "built in")
        return name

    def _add(self, name: str, entry: Plugin[T] | str, origin: str) -> None:
        if name in self._entries:
            raise InputError(f"Two {self.kind}s are named {name!r}: {self.origins[name]}, and {origin}. Rename one.")
        self._entries[name], self.origins[name] = entry, origin

    def _add_file(self, path: Path, code: Code) -> None:
        with blame(f"The plugin {path} cannot be imported"):
            module = importlib.import_module(code.module)
        classes = {
            value: attribute
            for attribute, value in vars(module).items()
            if inspect.isclass(value) and issubclass(value, Method | Task) and value.__module__ == code.module
        }
        named = {cls: attribute for cls, attribute in classes.items() if "name" in vars(cls)}
        if not named:
            raise InputError(f"The plugin {path} defines no subclass of Method or Task with a `name` of its own.")
        for cls, attribute in named.items():
            if issubclass(cls, self.base):
                self._check(cls, cls.name)
                self._add(cls.name, Plugin(cls.name, attribute, code), str(path))

    def _check(self, cls: type, name: str) -> None:
        if not issubclass(cls, self.base) or not isinstance(name, str) or getattr(cls, "name", None) != name.strip():
            raise InputError(f"{cls.__name__} must be a {self.base.__name__} whose `name` is the text {name!r}.")
        if missing := getattr(cls, "__abstractmethods__", ()):
            raise InputError(f"The {self.kind} {name} must define {' and '.join(sorted(missing))}.")


def _read_files(files: Iterable[str | Path]) -> dict[Path, Code]:
    codes: dict[Path, Code] = {}
    paths: dict[str, str] = {}
    for path in dict.fromkeys(Path(file).expanduser().resolve() for file in files):
        if not path.is_file() or path.suffix != ".py":
            raise InputError(f"There is no Python file {path} to load as a plugin.")
        with blame(f"The plugin {path} cannot be imported"):
            codes[path] = file_code(path)
        for name, source in codes[path].sources.items():
            if source.text and paths.setdefault(name, source.path) != source.path:
                raise InputError(f"{paths[name]} and {source.path} would be imported under one name. Rename one.")
    for code in codes.values():
        code.install()
    return codes
