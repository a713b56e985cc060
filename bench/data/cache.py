"""The cache folder, and arrays that are built once and kept in it."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("MBOLAB_CACHE") or platformdirs.user_cache_dir("mbolab")).expanduser()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that becomes `path` if the block succeeds. No other process ever sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        yield Path(folder, path.name)
        os.replace(Path(folder, path.name), path)


def arrays_built_once(key: str, build: Callable[[], dict[str, Any]]) -> dict[str, np.ndarray]:
    """The arrays that `build` returns, kept in the cache. `key` must change whenever they would."""
    path = cache_folder() / "built" / f"{key}.npz"
    # The archive has a checksum for each array, so a damaged one fails here, in one of many ways, and is rebuilt.
    with suppress(Exception), path.open("rb") as file:
        return dict(np.load(file))
    arrays = build()
    with suppress(OSError), replacing(path) as scratch:  # a cache that cannot be written costs only time
        np.savez(scratch, **arrays)
    return arrays


def built_once(key: str, build: Callable[[], np.ndarray]) -> np.ndarray:
    """Like `arrays_built_once`, for a single array."""
    return arrays_built_once(key, lambda: {"array": build()})["array"]
