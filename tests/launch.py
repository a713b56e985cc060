"""Starting `mbolab run` in the background, and watching it from outside."""

import ipaddress
import os
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
from conftest import COMMAND

from mbolab.bench import InputError
from mbolab.tune import load_results


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)
    return value


def count(folder, status):
    with suppress(InputError):
        return sum(row["status"] == status for row in load_results(folder).rows)
    return 0


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@contextmanager
def launched(*arguments, env=None, **options):
    """The command in a process group of its own, as a shell would start it."""
    driver = psutil.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        env=os.environ | (env or {}),
        **options,
    )
    try:
        yield driver
    finally:
        if driver.poll() is None:
            for process in [*driver.children(recursive=True), driver]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        driver.wait()
        driver.stdout.close()


def assert_loopback_only(processes):
    listeners = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for connection in process.net_connections("inet"):
                listeners += connection.status == psutil.CONN_LISTEN
                for end in filter(None, (connection.laddr, connection.raddr)):
                    assert ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback, (process, connection)
    assert listeners >= 3
