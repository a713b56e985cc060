"""The connection to the old interpreter."""

import json
import subprocess
import tempfile
import weakref
from contextlib import ExitStack, suppress
from typing import IO, Any

from mbolab.bench.tasks.bridge import server

LOG_LINES = 12


class BridgeError(RuntimeError):
    pass


class Interpreter:
    """One process, started on first use and kept, since the package takes long to import. It restarts after a fault."""

    def __init__(self, python: str, name: str, arguments: dict[str, Any]) -> None:
        self.command = [python, server.__file__, json.dumps([name, arguments])]
        self._running: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None
        self._cleanup = ExitStack()
        weakref.finalize(self, self._cleanup.close)

    def call(self, method: str, *arguments: object) -> Any:
        process, log = self._running = self._running or self._start()
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            with suppress(BrokenPipeError):  # it has ended, and its output says why
                process.stdin.write(json.dumps([method, arguments]).encode() + b"\n")
                process.stdin.flush()
            with suppress(ValueError):
                return json.loads(process.stdout.readline())
            log.seek(0)
            *earlier, last = log.read().decode(errors="replace").strip().splitlines()[-LOG_LINES:] or ["no output"]
            context = "\n    ".join(["\n  Before that:", *earlier]) if earlier else ""
            raise BridgeError(f"{self.command[0]} failed: {last}{context}")
        except BaseException:  # also a time limit, after which the late reply must not answer the next request
            self.close()
            raise

    def close(self) -> None:
        self._running = None
        with suppress(BrokenPipeError):
            self._cleanup.close()

    def _start(self) -> tuple["subprocess.Popen[bytes]", IO[bytes]]:
        log = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        try:
            process = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        except OSError as error:
            raise BridgeError(f"{self.command[0]} cannot be started: {error.strerror}") from None
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process, log
