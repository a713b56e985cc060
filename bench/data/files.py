"""What a data file is: its place in the data folder, its checksum and its sources."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mbolab.bench.data.cache import cache_folder
from mbolab.bench.errors import InputError


@dataclass(frozen=True)
class Derived:
    """A source that makes a file out of another one, such as an archive."""

    origin: "DataFile"
    make: Callable[[Path], bytes]


@dataclass(frozen=True)
class DataFile:
    """A file at `path` in Design-Bench's layout."""

    path: str
    sha256: str | None  #: of what `read` returns; without one, the file only has to be readable
    sources: tuple[str | Derived, ...]  #: in the order in which they are tried; text is an address
    read: Callable[[Path], Any] = Path.read_bytes

    @property
    def cached(self) -> Path:
        return cache_folder() / "data" / self.path

    def locate(self) -> Path | None:
        """Where the file is, unchecked. `MBOLAB_DATA` comes before the cache."""
        places = [self.cached]
        if name := os.environ.get("MBOLAB_DATA"):
            if not os.path.isdir(folder := Path(name).expanduser()):
                raise InputError(f"MBOLAB_DATA is {name}, which is not a folder.")
            places.insert(0, folder / self.path)
        return next((place for place in places if os.path.isfile(place)), None)

    def fault(self, path: Path) -> str | None:
        """What is wrong with the copy at `path`, if anything."""
        try:
            content = self.read(path)
        except Exception as error:  # parsers fail in many ways on bytes that are not theirs
            return f"it cannot be read ({error})"
        if self.sha256 and hashlib.sha256(content).hexdigest() != self.sha256:
            return f"the SHA-256 of its contents is not {self.sha256}"
        return None

    def candidates(self) -> list[str | Derived]:
        """The sources to try. The folders that `MBOLAB_MIRROR` lists replace every built-in address."""
        if not (mirrors := os.environ.get("MBOLAB_MIRROR", "").split()):
            return list(self.sources)
        derived = [source for source in self.sources if isinstance(source, Derived)]
        return [*(f"{mirror.rstrip('/')}/{self.path}" for mirror in mirrors), *derived]

    @property
    def address(self) -> str:
        """Where a person can get the file."""
        if addresses := [source for source in self.candidates() if isinstance(source, str)]:
            return addresses[0]
        return next(f"the one in {source.origin.address}" for source in self.sources if isinstance(source, Derived))


def array_of(dtype: str, *row_shape: int) -> Callable[[Path], np.ndarray]:
    """A reader of `.npy` files. A checksum of its result does not depend on the file's header or memory order."""

    def read(path: Path) -> np.ndarray:
        with path.open("rb") as file:
            array = np.ascontiguousarray(np.lib.format.read_array(file), dtype)
        return array.reshape(len(array), *row_shape)

    return read


def list_zip(path: Path) -> list[str]:
    """A reader for an archive that has no checksum of its own."""
    with zipfile.ZipFile(path) as opened:
        return opened.namelist()


def member_of(archive: DataFile, name: str) -> Derived:
    """A member of a zip archive, as a source."""

    def extract(path: Path) -> bytes:
        with zipfile.ZipFile(path) as opened:
            return opened.read(name)

    return Derived(archive, extract)
