"""A plugin's source code: finding all of it, naming it by a digest, and importing exactly what was digested.

A plugin is imported from the text that was read when the sweep was planned. So an edit made while a sweep runs
cannot put new results under the old name, and workers need no copy of the user's files.
"""

import ast
import importlib.abc
import importlib.util
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from mbolab.bench.errors import InputError
from mbolab.bench.identity import digest

#: The parts of mbolab that belong to the plugins that import them. The rest is covered by the protocol version.
SHARED_PACKAGES = ("mbolab.methods", "mbolab.bench.tasks")
_FOLDER = "mbolab_plugin"  # a file plugin's folder, as a package, so that relative imports work

Locate = Callable[[str], Path | None]


@dataclass(frozen=True)
class Source:
    path: str
    text: str
    local: bool  #: a user's file, as opposed to part of an installed package


@dataclass(frozen=True)
class Code:
    """One module with everything that it imports from beside it, from its own package or from `mbolab.methods`."""

    module: str
    sources: dict[str, Source]
    libraries: frozenset[str]  #: the other top-level packages that it imports
    digest: str

    def install(self) -> None:
        install(self.sources)


def install(sources: dict[str, Source]) -> None:
    """Make imports of these modules use this text."""
    _IMPORTER.install(sources)


def installed_code(module: str) -> Code:
    package = module.partition(".")[0]
    own = () if package == "mbolab" else (package,)
    sources, libraries = _follow(module, lambda name: _locate_installed(name, (*SHARED_PACKAGES, *own)), lambda _: None)
    if module not in sources:
        raise InputError(f"There is no Python source for the module {module}.")
    return Code(module, sources, libraries, digest({name: source.text for name, source in sources.items()}))


def file_code(path: Path) -> Code:
    module = f"{_FOLDER}.{path.stem.replace('.', '_')}"

    def beside(name: str) -> Path | None:
        top, *rest = name.split(".")
        if name == module:
            return path
        if top == _FOLDER:
            return _module_file(path.parent, rest) if rest else None
        if top == "mbolab" or top in sys.stdlib_module_names:
            return None
        # From project/methods/mine.py, both `helper` and `methods.helper` are beside it.
        roots = [path.parent, *(folder.parent for folder in path.parents if folder.name == top)]
        return next((found for root in roots if (found := _module_file(root, [top, *rest])) not in (None, path)), None)

    sources, libraries = _follow(module, lambda name: _locate_installed(name, SHARED_PACKAGES), beside)
    code_digest = digest({"" if name == module else name: source.text for name, source in sources.items()})
    for name, source in list(sources.items()):
        folder = Path(source.path).parent if _is_package(source) else Path(source.path)
        while source.local and (name := name.rpartition(".")[0]):
            folder = folder.parent
            sources.setdefault(name, Source(str(folder / "__init__.py"), "", True))

    def unique(name: str) -> str:
        return name.replace(_FOLDER, f"{_FOLDER}_{code_digest}", 1) if name.partition(".")[0] == _FOLDER else name

    return Code(unique(module), {unique(name): source for name, source in sources.items()}, libraries, code_digest)


def _follow(module: str, installed: Locate, local: Locate) -> tuple[dict[str, Source], frozenset[str]]:
    sources: dict[str, Source] = {}
    waiting, seen = [module], set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        if path := local(name):
            sources[name] = Source(str(path), _read(path), True)
        elif path := installed(name):
            sources[name] = Source(str(path), _read_once(path), False)
        else:
            continue
        waiting += [name.rpartition(".")[0] or name, *_imports(name, sources[name])]
    tops = {name.partition(".")[0] for name in seen} - {name.partition(".")[0] for name in sources}
    return sources, frozenset(tops - sys.stdlib_module_names - {"mbolab"})


def _read(path: Path) -> str:
    return importlib.util.decode_source(path.read_bytes())


# An installed module is never imported twice in one process, so the first reading is the code that runs.
_read_once = cache(_read)


@cache
def _imports(name: str, source: Source) -> list[str]:
    """Every name that a module imports, also inside functions, whether or not it turns out to be a module."""
    package = name if _is_package(source) else name.rpartition(".")[0]
    names = []
    for node in ast.walk(ast.parse(source.text, source.path)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import that climbs too far fails later, with its own traceback
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names


def _is_package(source: Source) -> bool:
    return Path(source.path).name == "__init__.py"


def _module_file(root: Path, parts: Sequence[str]) -> Path | None:
    base = root.joinpath(*parts)
    return next((path for path in (base / "__init__.py", base.parent / f"{base.name}.py") if path.is_file()), None)


@cache
def _locate_installed(name: str, packages: tuple[str, ...]) -> Path | None:
    for package in packages:
        inside = name.startswith(f"{package}.")
        if (inside or (name == package and package not in SHARED_PACKAGES)) and (
            spec := importlib.util.find_spec(package)
        ):
            if not inside:
                return Path(spec.origin) if spec.origin and spec.origin.endswith(".py") else None
            for root in spec.submodule_search_locations or ():
                if found := _module_file(Path(root), name.removeprefix(f"{package}.").split(".")):
                    return found
    return None


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}

    def install(self, sources: dict[str, Source]) -> None:
        changed = {name: source for name, source in sources.items() if self.sources.get(name) != source}
        local = [name for name, source in changed.items() if source.local]
        for name in local:
            loaded = getattr(sys.modules.get(name), "__file__", None)
            if loaded and name not in self.sources and Path(loaded).resolve() != Path(changed[name].path).resolve():
                raise InputError(f"{changed[name].path} has the name of the module {name} in {loaded}. Rename it.")
        self.sources.update(changed)
        if any(name in sys.modules for name in local):
            # A file was edited. Whatever imported it holds the old version, so all the user's modules start over.
            for name in [name for name, source in self.sources.items() if source.local]:
                sys.modules.pop(name, None)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (source := self.sources.get(name)) is None:
            return None
        folders = [str(Path(source.path).parent)] if _is_package(source) else None
        return importlib.util.spec_from_file_location(
            name, source.path, loader=self, submodule_search_locations=folders
        )

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        exec(compile(source.text, source.path, "exec"), module.__dict__)


_IMPORTER = _Importer()
