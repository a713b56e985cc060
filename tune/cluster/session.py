"""Starting Ray so that it stays on this machine, or joining a cluster."""

import logging
import os
import secrets
import signal
import site
import socket
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from mbolab.bench import InputError
from mbolab.tune.cluster.janitor import janitor
from mbolab.tune.cluster.staging import own_digest, stage, tree_digest
from mbolab.tune.isolation import environment

_ALWAYS = {
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # a trial that asks for no GPU sees none
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints a banner whatever the verbosity
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's own would make an interrupted sweep look finished
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store is the record, and Tune's state is never restored
    "TUNE_RESULT_BUFFER_LENGTH": "1",
}
_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this is what binds every listener to loopback
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_worker_niceness": "0",  # at Ray's 15, any other work starves the runs and trips their time limits
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # keeps this machine's other users out; Ray caches one per process
}


class ClusterError(ConnectionError):
    """The cluster cannot go on with the sweep. What has not run stays pending."""


@dataclass(frozen=True)
class Session:
    local: bool  #: a private Ray, whose workers share this machine's files
    scratch: Path
    #: The home and working folders that local workers take back, so that a plugin sees what it would in-process.
    home: str
    cwd: str
    code: str | None  #: the digest of the mbolab that other nodes must import


@contextmanager
def connect(address: str | None) -> Iterator[Session]:
    """A private Ray on loopback, or the cluster at `address`. A Ray that the caller has started is used as it is."""
    cwd = os.getcwd()
    if address is not None:
        _probe(address)
    with ExitStack() as stack:
        # Ray's sockets live under this folder, and a socket's path has about 100 characters.
        parent = "/tmp" if os.name == "posix" and len(tempfile.gettempdir()) > 15 else None
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(None, "mbolab-", parent, True)))
        stack.enter_context(environment(_ALWAYS | ({} if address else _LOCAL)))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        import ray

        logger = logging.getLogger("ray")
        stack.callback(logger.setLevel, logger.level)
        local = address is None and not ray.is_initialized()
        code = None if local else own_digest()
        if not ray.is_initialized():
            staged = None if local else stage(scratch / "staged")
            code = tree_digest(staged) if staged else None
            stack.callback(_shut_down)
            terminate = signal.getsignal(signal.SIGTERM)
            others = set(psutil.Process().children(recursive=True))
            _start(address, scratch, staged)
            # Not the workers, which end with their raylet. They come and go, so their ids may be another's by then.
            ours = [p for p in set(psutil.Process().children(recursive=True)) - others if not _is_worker(p)]
            stack.enter_context(janitor(scratch, [process.pid for process in ours]))
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, terminate)  # Ray replaces it
        logger.setLevel(logging.CRITICAL)
        yield Session(local, scratch, str(Path.home()), cwd, code)


def _is_worker(process: psutil.Process) -> bool:
    try:
        command = " ".join(process.cmdline())
    except psutil.Error:
        return True
    return command.startswith("ray::IDLE") or ("default_worker.py" in command and "raylet" not in process.name())


def _probe(address: str) -> None:
    """Ray retries a wrong address for minutes."""
    if address == "auto":
        return
    if "://" in address:
        raise InputError(
            f"Give the address as HOST:PORT or auto, not {address}, and run mbolab on a node of the cluster."
        )
    try:
        target = urlsplit(f"//{address}")
        if not target.hostname or not target.port:
            raise ValueError("expected HOST:PORT or auto")
        socket.create_connection((target.hostname, target.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise InputError(f"No Ray cluster answers at {address}: {error}.") from None


def _start(address: str | None, scratch: Path, staged: Path | None) -> None:
    import ray
    from ray._private import ray_constants

    quiet = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    paths = os.pathsep.join(
        os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path
    )
    # Ray puts the working folder first on its workers' import path, where a user's file could shadow any library.
    with chdir(scratch):
        if address is not None:
            try:
                ray.init(address=address, runtime_env={"py_modules": [str(staged)], "env_vars": _ALWAYS}, **quiet)
            except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
                raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
            return
        ray_constants.ENABLE_RAY_CLUSTER = False  # the loopback switch, for a caller who imported Ray before us
        # Ray asks cloud-metadata addresses who hosts it, unless this file is in the home folder.
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")
        with environment({"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase(), "PYTHONPATH": paths}):
            ray.init(address="local", include_dashboard=False, _temp_dir=str(scratch), **quiet)


def _shut_down() -> None:
    """End Ray, undisturbed: a second Ctrl-C here would leave its processes behind."""
    import ray

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        ray.shutdown()
