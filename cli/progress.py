"""The live display of a running sweep."""

import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from mbolab.tune.recorder import Status

LINE_SECONDS = 15  # between lines, where the output is a file and cannot be redrawn


class _Display:
    def __init__(self) -> None:
        self.started = time.monotonic()
        self.status: Status | None = None
        self.updated = self.started

    def line(self, status: Status) -> str:
        now, done = time.monotonic(), status.ok + status.failed
        parts = [f"{done}/{status.total} runs", f"{status.failed} failed", f"{_clock(now - self.started)} elapsed"]
        if done < status.total:
            left = status.seconds_left
            parts.append(
                "time left unknown" if left is None else f"about {_clock(max(1, left - now + self.updated))} left"
            )
        return ", ".join(parts)

    def __rich__(self) -> Group | Text:
        if (status := self.status) is None:
            return Text(f"Starting, {_clock(time.monotonic() - self.started)} elapsed")
        top = Table.grid(padding=(0, 1))
        top.add_row(ProgressBar(status.total, status.ok + status.failed, width=16), Text(self.line(status)))
        names = [name if count == 1 else f"{name} x{count}" for name, count in Counter(status.running).items()]
        return Group(
            top, Text(f"Running: {', '.join(names)}" if names else "", "dim", no_wrap=True, overflow="ellipsis")
        )


class _Notices(logging.Handler):
    """Prints warnings above the display."""

    def __init__(self, console: Console) -> None:
        super().__init__(logging.WARNING)
        self.console = console

    def emit(self, record: logging.LogRecord) -> None:
        self.console.print(f"Warning: {record.getMessage()}", soft_wrap=True)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")


@contextmanager
def progress_display() -> Iterator[Callable[[Status], None]]:
    # Its own descriptor, because a run in this process has the usual ones redirected into its log.
    with os.fdopen(os.dup(sys.stderr.fileno()), "w", encoding=sys.stderr.encoding, errors="replace") as stream:
        console, display = Console(file=stream, markup=False, highlight=False), _Display()
        printed = -float("inf")

        def update(status: Status) -> None:
            nonlocal printed
            display.status, display.updated = status, time.monotonic()
            if not console.is_interactive and display.updated - printed > LINE_SECONDS:
                printed = display.updated
                console.print(display.line(status), soft_wrap=True)

        with ExitStack() as stack:
            logger, handler = logging.getLogger("mbolab"), _Notices(console)
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
            if console.is_interactive:
                stack.enter_context(
                    Live(display, console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
                )
            yield update
        console.print(display.line(display.status) if display.status else "Nothing to run.", soft_wrap=True)
