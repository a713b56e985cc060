"""A process that clears up after a driver that is killed outright. Ray's agents would stay for a minute or more.

This file is also that process's script, so it imports nothing from mbolab.
"""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def janitor(scratch: Path, pids: Iterable[int]) -> Iterator[None]:
    """If this process dies inside the block, end `pids` and remove `scratch`."""
    command = [sys.executable, "-I", "-S", __file__, str(scratch), *map(str, pids)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as process:
        try:
            yield
        finally:
            process.kill()


if __name__ == "__main__":
    sys.stdin.read()  # ends when the driver does
    for pid in sys.argv[2:]:
        with suppress(OSError):
            os.kill(int(pid), getattr(signal, "SIGKILL", signal.SIGTERM))
    shutil.rmtree(sys.argv[1], ignore_errors=True)
