import os
import pty
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from contextlib import suppress

import pytest
from conftest import COMMAND, ROOT
from plugins import FAULTY, JITTER, read_csv


def test_help_imports_nothing_heavy(cli):
    done = cli("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert all(command in done.stdout for command in ("run", "status", "debug", "tasks", "methods"))
    assert not any(name in done.stderr for name in ("numpy", "pydantic", "pandas", "torch"))


def test_options_stand_in_for_a_file(write, cli):
    write("jitter.py", JITTER)
    arguments = ["run", "--task", "branin", "--method", "jitter", "--plugin", "jitter.py", "--in-process", "--seeds"]
    assert "4 runs: 0 stored" in cli(*arguments, 2, "--dry-run").stdout
    assert not os.path.exists("results")
    cli(*arguments, 2)
    assert [(row["method"], row["seed"]) for row in read_csv("results/runs.csv")] == [
        (method, seed) for method in ("jitter", "random") for seed in "01"
    ]
    write("jitter.py", JITTER.replace("0.1", "0.2"))
    shown = cli(*arguments, 3, "--dry-run").stdout
    assert "2 stale: jitter on branin: the method's code and the settings changed" in shown
    assert "4 to run, 3 fits to train" in shown


def test_status_and_debug_explain_a_failure(write, cli):
    write("f.py", FAULTY)
    write("s.yaml", "{tasks: branin, seeds: 2, plugins: f.py, methods: [{name: faulty, set: {fault: raise}}]}")
    cli("run", "s.yaml", "--in-process", status=1)
    run_id = read_csv("results/runs.csv")[0]["run_id"]
    shown = cli("status", "results", status=1).stdout
    assert "2 failed: faulty on branin: KeyError" in shown
    assert f"mbolab debug results {run_id}" in shown
    debugged = cli("debug", "results", run_id, "--pdb", status=1, input="p stage\n")
    assert "KeyError" in debugged.stderr
    assert "(Pdb) 'propose'" in debugged.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --method gtgg", "Did you mean 'gtg'"),
        ("run absent.yaml", "absent.yaml"),
        ("run --seed 3", "--seeds"),
        ("run --task branin --method random --address 127.0.0.1:9", "No Ray cluster answers"),
        ("status .", "not a result folder"),
        ("methods scren", "Did you mean 'screen'"),
    ],
)
def test_bad_input_exits_with_2_and_no_traceback(arguments, message, cli):
    error = cli(*arguments.split(), status=2).stderr
    assert message in error
    assert "Traceback" not in error


def test_methods_are_listed_and_described(write, cli):
    assert "Gaussian steps away" in cli("methods", "--plugin", write("j.py", JITTER)).stdout
    assert "horizon, H" in cli("methods", "gtg").stdout


def test_a_terminal_gets_a_live_display(write):
    write("f.py", FAULTY)
    write("s.yaml", "{tasks: branin, seeds: 5, plugins: f.py, methods: [{name: faulty, set: {fault: slow}}]}")
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    process = subprocess.Popen(
        [*COMMAND, "run", "s.yaml", "--in-process"], stdout=terminal, stderr=terminal, env=environment
    )
    os.close(terminal)
    screen = b""
    with suppress(OSError):  # how Linux ends a terminal
        while chunk := os.read(reader, 65536):
            screen += chunk
    assert process.wait() == 0
    assert b"Running: faulty on branin" in screen
    assert b" left" in screen
    assert b"printed in" not in screen


def test_a_wheel_runs_in_any_folder_and_finds_plugins_by_entry_point(write, tmp_path):
    for name in ("bench", "methods", "tune", "cli"):
        shutil.copytree(ROOT / name, tmp_path / "source" / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    build = "from setuptools import build_meta; build_meta.build_wheel('../dist')"
    subprocess.run([sys.executable, "-c", build], cwd="source", check=True, capture_output=True)
    with zipfile.ZipFile(next((tmp_path / "dist").iterdir())) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"mbolab"}
        wheel.extractall("site")
    write("site/lab/__init__.py", "")
    write("site/lab/jitter.py", JITTER)
    write("site/lab-1.dist-info/METADATA", "Name: lab\nVersion: 1")
    write(
        "site/lab-1.dist-info/entry_points.txt", "[mbolab.methods]\njitter = lab.jitter:Jitter\nbroken = lab.absent:X"
    )
    for name in ("work/tune.py", "work/methods/__init__.py"):
        write(name, "raise RuntimeError('shadowed')")
    # -S leaves out the editable install, so that only the wheel can supply mbolab.
    paths = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    command = [
        sys.executable,
        "-S",
        "-m",
        "mbolab.cli",
        "run",
        "--task",
        "branin",
        "--method",
        "jitter",
        "--in-process",
    ]
    subprocess.run(command, cwd="work", env=os.environ | {"PYTHONPATH": paths}, check=True, capture_output=True)
    assert len(read_csv("work/results/leaderboard.csv")) == 2
