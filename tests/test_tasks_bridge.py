"""`design-bench:NAME`, against a stand-in with the package's interface."""

import os
import subprocess
import sys

import numpy as np
import pytest

from mbolab.bench import InputError, load_task
from mbolab.bench.tasks import describe_task
from mbolab.bench.tasks.bridge.client import BridgeError
from mbolab.tune import load_sweep, run_sweep

PACKAGE = """
import os
import numpy as np

print("chatter at import")
with open("imports.log", "a") as log:
    log.write(f"{os.getpid()}\\n")


class Dataset:
    _disable_subsample = False

    def __init__(self, x, max_samples=None):
        self.all_x, self.all_y = x, x.reshape(len(x), -1).sum(axis=1, keepdims=True).astype(np.float32)
        lower = np.flatnonzero(self.all_y <= np.median(self.all_y))
        self.rows = np.sort(np.random.permutation(lower)[:max_samples])

    y = property(lambda self: self.all_y if self._disable_subsample else self.all_y[self.rows])


class Task:
    def __init__(self, x, dataset_kwargs, oracle_kwargs):
        self.dataset, self.oracle = Dataset(x, **dataset_kwargs), object()
        self.x, self.y = x[self.dataset.rows], self.dataset.y
        self.input_shape, self.input_dtype = x.shape[1:], x.dtype
        self.is_discrete, self.num_classes = x.dtype == np.int32, 3
        self.noise_std = oracle_kwargs.get("noise_std", 0)

    def predict(self, x):
        assert x.shape[1:] == self.input_shape and x.dtype == self.input_dtype
        os.write(1, b"chatter from C\\n")
        if (x == 666).any():
            raise RuntimeError("the simulator broke")
        return x.reshape(len(x), -1).sum(axis=1, keepdims=True) + np.random.normal(0, self.noise_std, (len(x), 1))


def make(name, dataset_kwargs, oracle_kwargs, relabel):
    if name == "Tokens-Exact-v0":
        return Task(np.indices((3, 3, 3), dtype=np.int32).reshape(3, -1).T, dataset_kwargs, oracle_kwargs)
    if name == "Grid-Exact-v0":
        return Task(np.arange(40, dtype=np.float32).reshape(10, 2, 2), dataset_kwargs, oracle_kwargs)
    raise ValueError(f"No registered task with name: {name}")
"""
TOKENS, GRID = "design-bench:Tokens-Exact-v0", "design-bench:Grid-Exact-v0"


@pytest.fixture
def package(write, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "old"))
    monkeypatch.setenv("MBOLAB_DESIGN_BENCH_PYTHON", sys.executable)
    monkeypatch.setenv("MBOLAB_CACHE", str(tmp_path / "cache"))
    return write("old/design_bench/__init__.py", PACKAGE)


def imports():
    with open("imports.log") as log:
        return log.read().split()


def test_a_discrete_task_has_the_data_range_and_oracle_of_the_package(package):
    task = load_task("Design-Bench: Tokens-Exact-v0")
    problem = task.problem()
    assert (task.name, str(problem.space), problem.space.size) == (TOKENS, "3 categorical", 27)
    assert (len(problem.y), problem.y.max(), task.score_range) == (17, 3, (0, 6))
    assert task.score([[2, 2, 1], [0, 0, 1]]).tolist() == [5, 1]
    assert len(imports()) == 1
    assert describe_task(TOKENS).set_index("field")["value"]["size"] == "17 rows"


def test_a_continuous_task_is_flattened_and_recovers_from_an_oracle_error(package):
    task = load_task(GRID)
    assert task.problem().x.shape == (5, 4)
    with pytest.raises(BridgeError, match="failed: RuntimeError: the simulator broke"):
        task.score([[666, 0, 0, 0]])
    assert task.score([[-100, 0.5, 0, 0]]).tolist() == [-99.5]


def test_subsamples_and_noise_are_seeded(package, monkeypatch):
    options = {"dataset_kwargs": {"max_samples": 5}, "oracle_kwargs": {"noise_std": 1}}
    task = load_task(TOKENS, **options)
    x = task.problem().x
    monkeypatch.setenv("MBOLAB_CACHE", "another")
    assert len(x) == 5
    assert np.array_equal(load_task(TOKENS, **options).problem().x, x)
    assert task.score(x, seed=1).tolist() == task.score(x, seed=1).tolist() != task.score(x, seed=2).tolist()


def test_a_finished_sweep_does_not_import_the_package_again_until_it_changes(package, monkeypatch):
    monkeypatch.delenv("MBOLAB_DESIGN_BENCH_PYTHON")
    sweep = load_sweep({"tasks": [{"name": TOKENS, "python": sys.executable}], "methods": ["random"], "seeds": 2})
    runs, count = run_sweep(sweep, "out", in_process=True).runs, len(imports())
    assert runs[["task", "status", "best"]].to_numpy().tolist() == [[TOKENS, "ok", 6]] * 2
    assert run_sweep(sweep, "out", in_process=True).runs["run_id"].equals(runs["run_id"])
    assert len(imports()) == count
    package.write_text(PACKAGE.replace("+ np.random.normal", "+ 10 + np.random.normal"))
    assert run_sweep(sweep, "out", in_process=True).runs["best"].tolist() == [16, 16]


def test_the_interpreter_ends_with_the_program(package):
    subprocess.run(
        [sys.executable, "-c", f"from mbolab.bench import load_task; t = load_task({GRID!r}); t.data"], check=True
    )
    with pytest.raises(ProcessLookupError):
        os.kill(int(imports()[0]), 0)


@pytest.mark.parametrize(
    ("name", "variables", "message"),
    [
        ("design-bench:Nope-v0", {}, "No registered task with name: Nope-v0"),
        ("design-bench", {}, "as design-bench:NAME"),
        (TOKENS, {"MBOLAB_DESIGN_BENCH_PYTHON": ""}, "Set MBOLAB_DESIGN_BENCH_PYTHON"),
        (TOKENS, {"MBOLAB_DESIGN_BENCH_PYTHON": "no python; here"}, "no python; here cannot be started"),
        (TOKENS, {"PYTHONPATH": ""}, "package is not installed for this interpreter"),
    ],
)
def test_a_wrong_name_or_environment_is_refused_before_any_run(package, monkeypatch, name, variables, message):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=message):
        run_sweep(load_sweep({"tasks": [name], "methods": ["random"]}), "out", in_process=True)
