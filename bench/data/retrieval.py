"""Getting checked copies of data files: from the user's folder, from the cache, or from their sources."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mbolab.bench.data.cache import cache_folder, replacing
from mbolab.bench.data.files import DataFile, Derived
from mbolab.bench.errors import InputError
from mbolab.bench.identity import digest

TIMEOUT_SECONDS = 30  # of silence from a server
_CHUNK_BYTES = 1 << 16

#: Called with the name of the file in hand and the share of all the files that is done.
Progress = Callable[[str, float], None]


def fetch_files(files: Sequence[DataFile], progress: Progress | None = None) -> list[Path]:
    """A checked copy of each file, downloading what is missing. `MBOLAB_DATA` is only ever read."""
    if progress is None and (missing := [file.path for file in files if not file.locate()]):
        more = f" and {len(missing) - 1} more files" if missing[1:] else ""
        logging.getLogger("mbolab").warning("Fetching %s%s into %s", missing[0], more, cache_folder() / "data")
    fetcher, paths = _Fetcher(len(files), progress or (lambda name, share: None)), []
    for index, file in enumerate(files):
        fetcher.done = index
        try:
            paths.append(fetcher.fetch(file))
        except _Unobtainable as error:
            rest = [other.path for other in files[index + 1 :] if not other.locate()]
            listed = ", ".join(rest[:3]) + (f" and {len(rest) - 3} more" if rest[3:] else "")
            raise InputError(f"{error}\nAlso missing: {listed}." if rest else str(error)) from None
    return paths


def load_files(files: Sequence[DataFile]) -> Iterator[Any]:
    """What each file holds, read as it is iterated over. Files are checked again only if they have changed."""
    paths = [path for file in files if (path := file.locate())]
    if len(paths) < len(files) or not _receipt(files, paths).exists():
        paths = fetch_files(files)
        with suppress(OSError), replacing(_receipt(files, paths)) as scratch:
            scratch.touch()
    return (file.read(path) for file, path in zip(files, paths, strict=True))


def _receipt(files: Sequence[DataFile], paths: Sequence[Path]) -> Path:
    """An empty file that says that these files passed their checks, in the state that they are in now."""
    states = [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, paths)]
    return cache_folder() / "checked" / digest([(file.path, file.sha256) for file in files], states)


class _Unobtainable(InputError):
    """No source gave a sound copy."""

    def __init__(self, file: DataFile, state: str, attempts: list[str]) -> None:
        super().__init__(
            "\n  ".join([f"The data file {file.path} {state}, and no source gave a sound copy:", *attempts])
            + f"\nSave it as {file.cached}, or point MBOLAB_DATA at a folder that holds {file.path}."
        )
        self.file, self.attempts = file, attempts


class _Fetcher:
    def __init__(self, total: int, progress: Progress) -> None:
        self.total, self.progress = total, progress
        self.done = 0
        self.failed: set[str] = set()  # tried last from then on, so that a dead host is waited for only once

    def fetch(self, file: DataFile) -> Path:
        self._report(file, 0)
        state = "is missing"
        if path := file.locate():
            if (fault := file.fault(path)) is None:
                return path
            if path != file.cached:
                raise InputError(f"{path} is damaged: {fault}.\nReplace it with {file.address}, or remove it.")
            state = f"is damaged: {fault}"
        attempts: list[str] = []
        for source in sorted(file.candidates(), key=lambda source: _provider(source) in self.failed):
            if not (failures := self._try(file, source)):
                return file.cached
            self.failed.add(_provider(source))
            attempts += failures
        raise _Unobtainable(file, state, attempts)

    def _try(self, file: DataFile, source: str | Derived) -> list[str]:
        """Put the file in the cache from this source, or say why not."""
        import requests

        where = source if isinstance(source, str) else source.origin.path
        try:
            with replacing(file.cached) as scratch:
                if isinstance(source, str):
                    self._download(file, source, scratch)
                else:
                    scratch.write_bytes(source.make(self.fetch(source.origin)))
                if fault := file.fault(scratch):
                    raise ValueError(fault)
        except _Unobtainable as error:
            return [f"it can also be made from {error.file.cached}:", *(f"  {line}" for line in error.attempts)]
        except requests.HTTPError as error:
            return [f"{where}: {str(error).partition(' for url')[0]}"]
        except (requests.ConnectionError, requests.Timeout):
            return [f"{where}: no answer"]
        except requests.exceptions.ChunkedEncodingError:
            return [f"{where}: the transfer broke off"]
        except Exception as error:
            return [f"{where}: {error}"]
        return []

    def _download(self, file: DataFile, url: str, target: Path) -> None:
        import requests

        with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response, target.open("wb") as output:
            response.raise_for_status()
            size = int(response.headers.get("content-length", 0))
            for chunk in response.iter_content(_CHUNK_BYTES):
                output.write(chunk)
                self._report(file, min(1, output.tell() / size) if size else 0)

    def _report(self, file: DataFile, share: float) -> None:
        self.progress(file.path, (self.done + share) / self.total)


def _provider(source: str | Derived) -> str:
    return urlsplit(source).netloc if isinstance(source, str) else source.origin.path
