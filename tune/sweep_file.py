"""Reading a sweep file's YAML."""

import re
from pathlib import Path
from typing import Any

import yaml

from mbolab.bench.errors import InputError

MAX_FILE_BYTES = 1_000_000
MAX_VALUES = 1_000_000  # in a file, counting what its YAML aliases expand to


class _Loader(yaml.SafeLoader):
    """YAML, less three traps: a repeated key hiding the first, `1e-3` read as text, and `010` read as 8."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_int(self, node: yaml.ScalarNode) -> int:
        return int(node.value) if node.value.isdigit() else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_int)
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"^\d+$"), ["0"])
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the sweep file {path}: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes, the limit for a sweep file.")
    try:
        values = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not UTF-8 text: {str(error).splitlines()[0]}.") from None
    except ValueError as error:
        raise InputError(f"{path} holds a value that cannot be read: {error}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a sweep file.") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} is not a sweep file: it needs `tasks:` and `methods:`.")
    found: list[Any] = [values]
    for value in found:
        found += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if len(found) > MAX_VALUES:
            raise InputError(f"{path} expands to more than {MAX_VALUES:,} values.")
    return values
