"""The installed command on a real, local Ray."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from launch import alive, assert_loopback_only, count, launched, wait_for
from plugins import FAULTY, JITTER, MESSY, POOLED, calls, read_csv

from mbolab.tune import load_results, run_sweep


def test_ray_gives_the_same_designs_as_one_process_and_prints_only_our_own_lines(write, cli):
    for name in ("tune.py", "methods/__init__.py", "threadpoolctl.py"):  # the user's own, which must shadow nothing
        write(name, "raise RuntimeError('shadowed')")
    plugins = {"jitter": JITTER, "messy": MESSY, "pooled": POOLED}
    for name, text in plugins.items():
        write(f"methods/{name}.py", text)
    write(
        "s.yaml",
        """
        tasks: [branin, slope]
        variants: [full, noisy-0.1]
        seeds: 2
        budget: 16
        plugins: [methods/jitter.py, methods/messy.py, methods/pooled.py]
        methods:
          - {name: jitter, label: "[bold]={scale}", grid: {scale: [0.1, 1]}}
          - {name: messy, grid: {shift: [[0], [1]]}}
          - pooled
          - {name: gtg, set: {steps: 3, proxy_steps: 3, N: 8, H: 8, C: 4, samples: 8, sampling_steps: 2}}
        """,
    )
    done = cli("run", "s.yaml", "--out", "ray")
    assert all(" runs, 0 failed, " in line for line in done.stderr.splitlines())
    assert done.stdout.startswith("full")
    assert "[bold]=0.1" in done.stdout
    assert "best in the data" in done.stdout
    here, there = run_sweep("s.yaml", "here", in_process=True), load_results("ray")
    assert Path("here/leaderboard.csv").read_bytes() == Path("ray/leaderboard.csv").read_bytes()
    for run_id in here.runs["run_id"]:
        assert np.array_equal(here.run(run_id).designs, there.run(run_id).designs)

    again = cli("run", "s.yaml", "--out", "ray", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert again.stdout == done.stdout
    imported = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    assert "numpy" in imported
    assert not {"ray", "torch"} & imported


def test_a_worker_that_dies_fails_only_the_stage_that_it_was_in(write, cli):
    write("f.py", FAULTY)
    write(
        "s.yaml",
        """
        tasks: branin
        seeds: 1
        plugins: f.py
        timeout: 2
        methods:
          - {name: faulty, grid: {fault: [a, segfault, b, hang, c, exit]}}
          - {name: faulty, grid: {in_fit: kill, fault: [a, b]}}
        """,
    )
    assert "Timed out after 2 s" in cli("run", "s.yaml", status=1).stdout
    errors = [
        "",
        "Segmentation fault",
        "",
        "Timed out after 2 s",
        "",
        "SystemExit: 3",
        "In fit: The",
        "In fit: The",
        "",
    ]
    rows = read_csv("results/runs.csv")
    for row, error in zip(rows, errors, strict=True):
        assert error in row["error"]
        assert row["status"] == ("failed" if error else "ok")
    assert (len(calls("fit")), len(calls("propose"))) == (3, 6)  # a killed fit gets a second attempt
    for row in rows[1], rows[3]:
        log = load_results("results").run(row["run_id"]).log
        assert "printed in propose" in log
        assert "in act" in log


#: Notes every address that any of the sweep's Python processes looks up or connects to, and lets only loopback through.
WATCHER = """
import os
import sys


def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        target = arguments if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(target, tuple) and (address := target[0]):
            with open(os.environ["CONTACTS"], "a") as contacts:
                contacts.write(f"{address}\\n")
            if address not in ("127.0.0.1", "::1", "localhost"):
                raise OSError("refused by the test")


sys.addaudithook(watch)
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_local_sweep_stays_on_loopback_and_resumes_after_it_is_stopped(stop, write, cli, tmp_path):
    write("f.py", FAULTY)
    write("s.yaml", "{tasks: branin, seeds: 24, plugins: f.py, methods: [{name: faulty, set: {fault: slow}}]}")
    write("watcher/sitecustomize.py", WATCHER)
    contacts, home = write("contacts", ""), tmp_path / "home"
    home.mkdir()
    with launched(
        "run", "s.yaml", env={"PYTHONPATH": "watcher", "CONTACTS": str(contacts), "HOME": str(home)}
    ) as driver:
        wait_for(lambda: len(calls("propose")) > 3)
        family = [driver, *driver.children(recursive=True)]
        assert_loopback_only(family)
        if stop == signal.SIGINT:
            os.killpg(driver.pid, stop)  # as Ctrl-C does
        else:
            driver.kill()
        assert driver.wait(60) == (130 if stop == signal.SIGINT else -9)
        wait_for(lambda: not alive(family))
        assert "Traceback" not in driver.stdout.read()
    assert set(contacts.read_text().split()) <= {"127.0.0.1", "::1", "localhost"}
    assert not list(home.iterdir())

    finished = {
        row["run_id"] for row in load_results("results").rows if (row["method"], row["status"]) == ("faulty", "ok")
    }
    assert 0 < len(finished) < 24
    assert count("results", "failed") == 0
    assert "pending" in cli("status", "results").stdout
    before = len(calls("propose"))
    cli("run", "s.yaml", "--in-process")
    assert len(calls("propose")) - before == 24 - len(finished)
    assert count("results", "ok") == 48
