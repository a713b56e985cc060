"""Finding methods and tasks: built in, in a file, or by package entry point."""

import ast
import importlib
import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from mbolab.bench import live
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

    @property
    def is_copy(self) -> bool:
        """Of a class from a notebook or a script."""
        return self.code.module == live.module_name(self.code.digest)

    def load(self) -> type[T]:
        self.code.install()
        return getattr(importlib.import_module(self.code.module), self.attribute)


#: A file, a class, or a class that has been made a plugin.
PluginSource = str | Path | type | Plugin[Any]


def class_plugin(cls: type) -> Plugin[Any]:
    if not issubclass(cls, Method | Task) or not isinstance(vars(cls).get("name"), str):
        raise InputError(f"{cls.__name__} must be a subclass of Method or Task with a `name` of its own.")
    if live.is_own(cls.__module__):
        return Plugin(cls.name, live.ATTRIBUTE, live.live_code(cls))
    return Plugin(cls.name, cls.__name__, installed_code(cls.__module__))


class PluginError(InputError):
    """An exception from a user's code, outside any run."""

    traceback = ""


@contextmanager
def blame(culprit: str) -> Iterator[None]:
    """Turn an exception from a user's code into an error that names the file and line."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        ours = (str(Path(__file__).parent), str(Path(importlib.__file__).parent), ast.__file__, "<frozen")
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
        frames = [frame for frame in frames if frame.name != "blame" and "contextlib" not in frame.filename]
        # A syntax error's own message has the place.
        place = (
            f" ({frames[0].filename}, line {frames[0].lineno})" if frames and not isinstance(error, SyntaxError) else ""
        )
        found = PluginError(f"{culprit}: {type(error).__name__}: {error}{place}")
        lines = ["Traceback (most recent call last):\n", *traceback.format_list(frames)]
        found.traceback = "".join(lines + traceback.format_exception_only(error))
        raise found from error


class Catalog(Generic[T]):
    """The methods, or the tasks, that can be named. An installed one is imported only when it is asked for.

    `families` gives a module for each prefix. That module has a class for any `prefix:NAME`, under that name.
    """

    def __init__(
        self,
        base: type[T],
        built_in: Mapping[str, str],
        plugins: Iterable[PluginSource] = (),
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
        self.added: list[str] = []  #: the names that came from `plugins`
        self.errors: dict[str, InputError] = {}  #: by file. A file that cannot be imported breaks nothing else.
        plugins = list(plugins)
        for path, code in self._read_files([p for p in plugins if isinstance(p, str | Path)]).items():
            self._add_file(path, code)
        for plugin in plugins:
            if not isinstance(plugin, str | Path):
                self._add_class(plugin if isinstance(plugin, Plugin) else class_plugin(plugin))

    @property
    def broken(self) -> dict[str, str]:
        """For each file that cannot be used, why, with its traceback."""
        return {path: f"{error}\n{getattr(error, 'traceback', '')}".strip() for path, error in self.errors.items()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __getitem__(self, name: str) -> Plugin[T]:
        try:
            name = self._join_family(name) or match(self.kind, name, self)
        except InputError as error:  # it may well be in a file that failed
            raise InputError("\n".join([*map(str, self.errors.values()), str(error)])) from None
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

        def failure(error: InputError) -> dict[str, str]:
            return {"unavailable": str(error), "traceback": getattr(error, "traceback", "")}

        rows = []
        for name in self:
            try:
                cls = self[name].load()
                row = {"unavailable": "", **facts(cls), "summary": (inspect.getdoc(cls) or "").partition("\n")[0]}
            except InputError as error:
                row = failure(error)
            rows.append({"name": name, **row, "origin": self.origins[name], "traceback": row.get("traceback", "")})
        rows += [{"name": Path(path).name, "origin": path, **failure(error)} for path, error in self.errors.items()]
        return pd.DataFrame(rows).fillna("")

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
        try:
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
            named = {cls: attribute for cls, attribute in named.items() if issubclass(cls, self.base)}
            for cls in named:
                self._check(cls, cls.name)
        except InputError as error:
            self.errors[str(path)] = error
            return
        for cls, attribute in named.items():
            self._add(cls.name, Plugin(cls.name, attribute, code), str(path))
            self.added.append(cls.name)

    def _add_class(self, plugin: Plugin[Any]) -> None:
        if issubclass(cls := plugin.load(), self.base):
            self._check(cls, plugin.name)
            if plugin.name not in self._entries or self[plugin.name].load() is not cls:
                self._add(plugin.name, plugin, f"the class {cls.__name__}")
            self.added.append(plugin.name)

    def _check(self, cls: type, name: str) -> None:
        if not issubclass(cls, self.base) or not isinstance(name, str) or getattr(cls, "name", None) != name.strip():
            raise InputError(f"{cls.__name__} must be a {self.base.__name__} whose `name` is the text {name!r}.")
        if missing := getattr(cls, "__abstractmethods__", ()):
            raise InputError(f"The {self.kind} {name} must define {' and '.join(sorted(missing))}.")

    def _read_files(self, files: Iterable[str | Path]) -> dict[Path, Code]:
        codes: dict[Path, Code] = {}
        paths: dict[str, str] = {}
        for path in dict.fromkeys(Path(file).expanduser().resolve() for file in files):
            if not path.is_file() or path.suffix != ".py":
                raise InputError(f"There is no Python file {path} to load as a plugin.")
            try:
                with blame(f"The plugin {path} cannot be imported"):
                    codes[path] = file_code(path)
            except PluginError as error:
                self.errors[str(path)] = error
                continue
            for name, source in codes[path].sources.items():
                if source.text and paths.setdefault(name, source.path) != source.path:
                    raise InputError(f"{paths[name]} and {source.path} would be imported under one name. Rename one.")
        for code in codes.values():
            code.install()
        return codes
