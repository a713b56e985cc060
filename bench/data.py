"""Where task data live: the user's Design-Bench folder, downloads, and arrays that are built once."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

from mbolab.bench.errors import InputError
from mbolab.bench.identity import file_sha256


def cache_folder() -> Path:
    return Path(os.environ.get("MBOLAB_CACHE") or platformdirs.user_cache_dir("mbolab")).expanduser()


@dataclass(frozen=True)
class DataFile:
    """A file at `path` in Design-Bench's layout, and the folder that serves it under the same path."""

    path: str
    sha256: str
    source: str

    def fetch(self) -> Path:
        """The file, checked: from `MBOLAB_DATA` if it is there, else from the cache, downloading it once."""
        cached = cache_folder() / "data" / self.path
        url = f"{(os.environ.get('MBOLAB_MIRROR') or self.source).rstrip('/')}/{self.path}"
        if (folder := os.environ.get("MBOLAB_DATA")) and (own := Path(folder).expanduser() / self.path).is_file():
            if file_sha256(own) != self.sha256:
                raise InputError(f"{own} is damaged: its SHA-256 is not {self.sha256}. Replace it with {url}")
            return own
        if cached.is_file() and file_sha256(cached) == self.sha256:
            return cached
        import pooch

        try:
            pooch.retrieve(url, self.sha256, fname=cached.name, path=cached.parent)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Could not download {url}: {error}\n"
                f"Save it as {cached}, or point MBOLAB_DATA at a folder that holds {self.path}."
            ) from None
        return cached


def built_once(key: str, build: Callable[[], np.ndarray]) -> np.ndarray:
    """The array that `build` returns, kept in the cache. `key` must change whenever the array would."""
    path = cache_folder() / "built" / f"{key}.npy"
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError):
        array = build()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            np.save(file, array)
        os.replace(file.name, path)
    except OSError:
        pass  # a cache that cannot be written costs only time
    return array
