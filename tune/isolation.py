"""Keeping runs apart in one process: seeds, threads, torch's global state, and printed output."""

import io
import os
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from mbolab.bench.code import Code

MAX_LOG_BYTES = 200_000
_WITHOUT_TORCH = {"numpy", "scipy", "pydantic"}
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Looking for thread pools takes milliseconds, and new ones come only with new modules."""
    return ThreadpoolController()


def limit_threads(threads: int) -> AbstractContextManager[object]:
    return _thread_pools(len(sys.modules)).limit(limits=threads)


@contextmanager
def fresh_state(code: Code | None, seed: int, threads: int) -> Iterator[None]:
    """Seed the global generators and fix the number of threads, whatever ran in this process before."""
    with ExitStack() as stack:
        stack.callback(os.chdir, os.getcwd())
        # The import takes seconds, so spare the methods that cannot need it.
        if code is None or not code.libraries <= _WITHOUT_TORCH:
            import torch

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            stack.callback(torch.cuda.empty_cache)
            stack.enter_context(torch.enable_grad())
            torch.set_num_threads(threads)
            torch.set_default_dtype(torch.float32)
            torch.manual_seed(seed)
        stack.enter_context(environment(dict.fromkeys(_THREAD_VARIABLES, str(threads))))
        stack.enter_context(limit_threads(threads))
        random.seed(seed)
        np.random.seed(seed)
        yield


def global_generators(device: str) -> dict[str, Any]:
    states: dict[str, Any] = {"python": random.getstate(), "numpy": np.random.get_state()}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().numpy()
        if device == "cuda":
            states["cuda"] = torch.cuda.get_rng_state().numpy()
    return states


def restore_global_generators(states: Mapping[str, Any], device: str) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    if "torch" in states and (torch := sys.modules.get("torch")):
        torch.set_rng_state(torch.tensor(states["torch"]))
        if device == "cuda" and "cuda" in states:
            torch.cuda.set_rng_state(torch.tensor(states["cuda"]))


class Output:
    """A file that takes whatever a stage prints, from Python or from C. It outlives a worker that crashes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = path.open("ab", buffering=0)
        self._text = io.TextIOWrapper(self.file, "utf-8", "replace", write_through=True)

    @contextmanager
    def capture(self) -> Iterator[None]:
        with ExitStack() as stack:
            for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
                stream.flush()
                original = os.dup(descriptor)
                stack.callback(os.close, original)
                stack.callback(os.dup2, original, descriptor)
                stack.callback(stream.flush)
                os.dup2(self.file.fileno(), descriptor)
            stack.enter_context(redirect_stdout(self._text))
            stack.enter_context(redirect_stderr(self._text))
            yield

    def take(self) -> str:
        """What was printed since the last call."""
        if not os.fstat(self.file.fileno()).st_size:
            return ""
        text = read_tail(self.path)
        self.file.truncate(0)
        return text

    def close(self) -> None:
        self.file.close()


def read_tail(path: Path) -> str:
    with path.open("rb") as file:
        cut = file.seek(max(0, path.stat().st_size - MAX_LOG_BYTES))
        return (f"[{cut:,} earlier bytes left out]\n" if cut else "") + file.read().decode(errors="replace")
