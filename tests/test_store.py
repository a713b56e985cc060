"""The store under strain: killed writers, the limit on models, and merging."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from plugins import FAULTY, JITTER, calls

from mbolab.bench import InputError
from mbolab.tune import debug_run, load_results, merge_results, run_sweep, write_report
from mbolab.tune.database import Database

TABLES = {"t": "key TEXT PRIMARY KEY, value BLOB"}


def test_what_a_killed_writer_put_is_read_and_then_committed(tmp_path):
    path = tmp_path / "a.sqlite"
    script = f"""
import os, pathlib
from mbolab.tune import database
database.COMMIT_SECONDS = 1e9
db = database.Database(pathlib.Path({str(path)!r}), {TABLES}, True)
db.put([("t", "0", b"old")])
db.commit()
for key in range(50):
    db.put([("t", str(key), bytes([key]))])
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    with path.with_suffix(".recent").open("ab") as log:
        log.write(b'[["t", "cut short", {"by')
    expected = {str(key): bytes([key]) for key in range(50)}
    for write in (False, True):
        with closing(Database(path, TABLES, write)) as db:
            assert sorted(db.select("SELECT * FROM t")) == sorted(expected.items())
    with closing(sqlite3.connect(path)) as plain:
        assert dict(plain.execute("SELECT * FROM t")) == expected
    assert path.with_suffix(".recent").read_bytes() == b""


def run(out, methods="jitter", **keys):
    sweep = {"tasks": "branin", "methods": methods, "seeds": 2, "plugins": "p.py", "budget": 4, **keys}
    return run_sweep(sweep, out, in_process=True)


def test_models_keep_within_the_limit_unless_they_are_kept(write):
    write("p.py", FAULTY.replace("else problem.top(1)", "else bytes(1000)"))

    def fits(faults, keep=False):
        methods = [
            {"name": "faulty", "grid": {"fault": faults}, "set": {"in_fit": "kept"}, "keep_models": keep},
            {"name": "faulty", "grid": {"fault": faults}},
        ]
        before = len(calls("fit"))
        results = run("r", methods, seeds=3, model_cache_gb=2500e-9)
        assert set(results.runs["status"]) == {"ok"}
        return len(calls("fit")) - before, len(list(Path("r/store/models").glob("*.pkl")))

    assert fits(["a", "b"], keep=True) == (6, 3 + 2)
    assert fits(["c"]) == (1, 3 + 2)  # a kept model stays kept, and one that a waiting run needs is not dropped
    run("r", "random", model_cache_gb=0)
    assert len(list(Path("r/store/models").glob("*.pkl"))) == 3


def test_merged_parts_equal_the_whole(write, cli):
    write("p.py", JITTER)
    grid = [{"name": "jitter", "grid": {"scale": [0.1, 1]}}]
    whole = run("whole", grid, seeds=4, tasks="branin, chain")
    run("a", grid, seeds=[2, 3], tasks="branin")
    run("b", grid, seeds=3, tasks="branin")
    run("c", grid, seeds=4, tasks="chain")
    cli("merge", "a", "b", "--out", "all")
    merged = merge_results(["c", "all"], "all")
    assert Path("all/leaderboard.csv").read_bytes() == Path("whole/leaderboard.csv").read_bytes()
    for name in ("a", "b", "c"):
        Path(name).rename(f"old-{name}")
    run_id = whole.runs.query("method == 'jitter' and task == 'chain'")["run_id"].iloc[-1]
    assert np.array_equal(merged.run(run_id).model(), whole.run(run_id).model())
    assert np.array_equal(debug_run("all", run_id)["score"], whole.run(run_id).scores)
    assert any("jitter" in path.name for path in write_report("all").files)
    seen = []
    run_sweep(whole.manifest["sweeps"][0]["values"], "all", in_process=True, progress=seen.append)
    assert not seen


def test_a_success_fills_the_place_of_a_failure(write):
    write("p.py", FAULTY)
    methods = [{"name": "faulty", "set": {"fault": "once"}}]
    run("failed", methods)
    write("mended", "")
    run("ok", methods)
    for order in (["failed", "ok"], ["ok", "failed"]):
        assert set(merge_results(order, "-".join(order)).runs["status"]) == {"ok"}


@pytest.mark.parametrize(
    ("edit", "keys", "message"),
    [
        (("0.1", "0.2"), {"seeds": [5]}, "label jitter: different method code"),
        (("", ""), {"seeds": [5], "methods": [{"name": "jitter", "set": {"top": 2}}]}, "different settings"),
        (("", ""), {"tasks": [{"name": "chain", "label": "branin"}]}, "different task code or options"),
    ],
)
def test_two_things_under_one_name_are_refused(write, edit, keys, message):
    write("p.py", JITTER)
    run("a")
    write("p.py", JITTER.replace(*edit))
    run("b", **keys)
    with pytest.raises(InputError, match=message):
        merge_results(["a", "b"], "out", prefer_first=True)
    assert not Path("out").exists()


def test_one_run_with_two_scores_is_refused_unless_one_is_preferred(write):
    write("p.py", JITTER.replace("context.rng.normal", "np.random.default_rng().normal"))
    first, _ = run("a"), run("b")
    with pytest.raises(InputError, match="different scores"):
        merge_results(["a", "b"], "out")
    with pytest.raises(InputError, match="holds other results"):
        merge_results(["a"], "b")
    merge_results(["a", "b"], "out", prefer_first=True)
    assert load_results("out").leaderboard.equals(first.leaderboard)
