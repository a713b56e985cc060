"""`mbolab run --address` on a real Ray cluster whose nodes share nothing with the driver, and every kind of fault."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest
from cluster import cluster
from conftest import ROOT
from launch import alive, assert_loopback_only, count, launched, wait_for
from plugins import FAULTY, calls, read_csv

from mbolab.tune import load_results, run_sweep

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """Node b has a logical GPU, and claims another version of SciPy."""
    other = tmp_path_factory.mktemp("site") / "scipy-0.1.dist-info"
    other.mkdir()
    (other / "METADATA").write_text("Name: scipy\nVersion: 0.1\n")
    with cluster() as nodes:
        nodes.add("a", 1)
        nodes.add("b", 2, gpus=1, PYTHONPATH=str(other.parent))
        yield nodes


@pytest.fixture
def start(nodes, write):
    """Launch s.yaml on the cluster. Afterwards nothing may be left there."""

    def start(*arguments, env=None, **options):
        return launched("run", "s.yaml", "--address", nodes.address, *arguments, env=nodes.env | (env or {}), **options)

    write("f.py", FAULTY.replace('os.environ.get("CALLS", "calls")', repr(str(Path("calls").absolute()))))
    yield start
    wait_for(lambda: not nodes.workers() and not nodes.busy(), 30)


def finish(driver, status=0):
    output = driver.communicate(timeout=120)[0]
    assert driver.returncode == status, output
    assert "Traceback" not in output
    return output


def assert_undisturbed():
    """The leaderboard is that of a sweep in this process, which nothing interrupted."""
    Path("calls").rename("calls-on-the-cluster")
    run_sweep("s.yaml", "undisturbed", in_process=True)
    assert Path("results/leaderboard.csv").read_bytes() == Path("undisturbed/leaderboard.csv").read_bytes()


SHIPPED = """
from functools import cached_property
from pathlib import Path

import numpy as np
from kit.helper import SHIFT

from mbolab.bench import Method, Real, Settings, Space, Task, scoring


class Measured(Task):
    name = "measured"
    space = Space([Real(0, 100)])

    class Options(Settings):
        factor: Path

    @cached_property
    def offset(self):
        return float(Path(__file__).with_name("offset.txt").read_text())

    def load(self):
        x = np.loadtxt(Path(__file__).with_name("rows.txt"))
        return x[:, None], x

    def oracle(self, x, rng):
        return x[:, 0] * float(self.options.factor.read_text()) + self.offset


class Shipped(Method):
    name = "shipped"

    class FitSettings(Settings):
        weights: Path

    def decline(self, problem, fit_settings, propose_settings):
        return None if problem.name == "measured" else "it is for one task"

    def fit(self, problem, settings, context):
        return float((settings.weights / "w.txt").read_text()) + SHIFT + scoring.EDITED, bytes(2_000_000)

    def propose(self, problem, model, settings, budget, context):
        return np.full((budget, 1), model[0])
"""


def test_code_and_data_reach_nodes_that_have_neither(nodes, start, write, tmp_path):
    for part in ("bench", "methods", "tune", "cli"):
        shutil.copytree(ROOT / part, tmp_path / "checkout/mbolab" / part)
    with (tmp_path / "checkout/mbolab/bench/scoring.py").open("a") as edited:
        edited.write("EDITED = 4\n")
    files = {"p.py": SHIPPED, "kit/helper.py": "SHIFT = 2", "weights/w.txt": "1", ".gitignore": "*"}
    for name, text in (files | {"rows.txt": "1 2 3", "offset.txt": "0.5", "factor.txt": "10"}).items():
        write(f"mine/{name}", text)
    tasks = ["branin", "gtopx2"] + ["tfbind8", "tfbind10", "superconductor"] * bool(os.environ.get("MBOLAB_DATA"))
    write(
        "s.yaml",
        f"""
        tasks: [{{name: measured, factor: mine/factor.txt}}, {", ".join(tasks)}]
        seeds: 4
        plugins: mine/p.py
        methods: [{{name: shipped, set: {{weights: mine/weights}}, resources: {{cpu: 2}}}}]
        """,
    )
    # The driver's files vanish once it has shipped them, as if the nodes had never seen its disk.
    hide = """
        import os
        from pathlib import Path

        os.environ["RAY_AIR_NEW_OUTPUT"] = "0"

        from mbolab.cli import main
        from mbolab.tune.cluster.shipping import Shipper

        def pack(self, jobs, pack=Shipper.pack):
            if Path("mine").exists():
                pack(self, self.plan.jobs)
                Path("mine").rename("gone")
            return pack(self, jobs)

        Shipper.pack = pack
        main()
        """
    env = os.environ | nodes.env | {"PYTHONPATH": str(tmp_path / "checkout")}
    command = [sys.executable, write("hide/hide.py", hide), "run", "s.yaml", "--address", nodes.address]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stderr.count("has other package versions: scipy 0.1 (the driver has") == 1
    runs = load_results("results").runs
    assert set(runs.query("method == 'shipped' and task == 'measured'")["best"]) == {70.5}
    assert set(runs.query("method == 'random'")["status"]) == {"ok"}
    assert not (nodes.home / "cache").exists()
    assert_loopback_only(nodes.keeper.children(recursive=True))


PLACED = """
import os
import time

from mbolab.bench import Method, Settings


class OutOfMemoryError(RuntimeError):
    pass


class Placed(Method):
    name = "placed"

    class ProposeSettings(Settings):
        kind: str

    def propose(self, problem, model, settings, budget, context):
        import ray

        share = ray.util.get_current_placement_group().bundle_specs[0].get("GPU", 0)
        if settings.kind == "large" and share < 1:
            raise OutOfMemoryError("CUDA out of memory")
        began = time.time()
        while settings.kind == "shared" and len(os.listdir(os.environ["MET"])) < 2 and time.time() < began + 60:
            open(f"{os.environ['MET']}/{os.getpid()}", "w").close()
            time.sleep(0.05)
        time.sleep(0.3)
        print(os.environ["NODE"], os.environ["CUDA_VISIBLE_DEVICES"] or "none", share, began, time.time())
        return problem.space.sample(context.rng, budget)


class Eager(Placed):
    name = "eager"
    resources = {"gpu": 0.5}
"""


def most_at_once(spans):
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)


def test_runs_are_placed_as_they_ask(start, write):
    Path("met").mkdir()  # the first two runs that share the card wait for each other there
    write("p.py", PLACED.replace("class OutOf", f"os.environ['MET'] = {str(Path('met').absolute())!r}\n\nclass OutOf"))
    write(
        "s.yaml",
        """
        tasks: branin
        seeds: 4
        plugins: p.py
        methods:
          - {name: placed, label: cpu, set: {kind: cpu}, max_concurrent: 1}
          - {name: eager, label: shared, set: {kind: shared}}
          - {name: eager, label: large, set: {kind: large}}
        """,
    )
    with start() as driver:
        finish(driver)
    results, seen, spans = load_results("results"), {}, {}
    for label, run_id in results.runs.query("label != 'random'")[["label", "run_id"]].to_numpy():
        node, visible, share, *span = results.run(run_id).log.split()[-5:]
        seen.setdefault(label, set()).add((node if label != "cpu" else "", visible, float(share)))
        spans.setdefault(label, []).append(list(map(float, span)))
    assert seen == {"cpu": {("", "none", 0)}, "shared": {("b", "0", 0.5)}, "large": {("b", "0", 1)}}
    assert {label: most_at_once(each) for label, each in spans.items()} == {"cpu": 1, "shared": 2, "large": 1}


def test_a_request_that_no_node_can_meet_is_refused(start, write):
    write("s.yaml", "{tasks: branin, methods: [{name: random, resources: {cpu: 3}}]}")
    with start() as driver:
        assert "no node has that" in finish(driver, 2)
    assert not Path("results/leaderboard.csv").exists()


CHURN = """
import random, sys, time
import ray
from ray.air.execution.resources.request import ResourceRequest
from mbolab.tune.cluster.groups import Groups

ray.init(address=sys.argv[1], logging_level="CRITICAL")
groups, rng, sizes = Groups(), random.Random(0), [ResourceRequest([{"CPU": cpus}]) for cpus in (1, 2)]
for _ in range(400):
    requests = rng.choices(sizes, k=rng.randint(1, 4))
    for request in requests:
        groups.request_resources(request)
    time.sleep(rng.random() / 100)
    groups.update_state()
    for request in requests:
        if rng.random() < 0.3 and (taken := groups.acquire_resources(request)):
            groups.free_resources(taken)
        else:
            groups.cancel_resource_request(request)
groups.clear()
assert {group["state"] for group in ray.util.placement_group_table().values()} == {"REMOVED"}
"""


def test_requests_that_tune_cancels_cost_the_cluster_no_cpu(nodes):
    """With Tune's own manager in place of ours, this leaves CPUs taken until their node restarts."""
    env = os.environ | nodes.env | {"HOME": str(nodes.home)}
    subprocess.run([sys.executable, "-c", CHURN, nodes.address], env=env, check=True, timeout=100)
    wait_for(lambda: not nodes.busy(), 30)


def test_a_plugin_that_hangs_or_crashes_fails_alone_and_a_fit_is_shared_out(start, write):
    faults = ["slow", "segfault", "hang", "exit", "kill", "poison", *(f"slow {n}" for n in range(12))]
    entry = f"{{name: faulty, timeout: 3, grid: {{fault: {faults}}}}}"
    write("s.yaml", f"{{tasks: branin, seeds: 1, plugins: f.py, methods: [{entry}]}}")
    with start() as driver:
        finish(driver, 1)
    errors = ["", "Segmentation fault", "Timed out after 3 s", "SystemExit: 3", "died twice", "CUDA error", *[""] * 13]
    for row, error in zip(read_csv("results/runs.csv"), errors, strict=True):
        assert error in row["error"]
        assert row["status"] == ("failed" if error else "ok")
    assert len(calls("fit")) == 1
    assert len({call.split()[-1] for call in calls("propose slow ")}) > 1
    assert Counter(call.rpartition(" ")[0] for call in calls("propose")) == {
        f"propose {f}": 1 + (f == "kill") for f in faults
    }


CHECKPOINTED = """

class Patient(Method):
    name = "patient"
    resources = {"cpu": 4}

    def fit(self, problem, settings, context):
        values = context.restore() or []
        print("from", len(values))
        while len(values) < 4:
            values.append(context.rng.random())
            context.checkpoint(values)
            if len(values) == 3 and os.environ.get("NODE") == "doomed":
                act("wait", "hang")
        return values

    def propose(self, problem, model, settings, budget, context):
        return np.full((budget, 2), sum(model))
"""


def test_a_killed_worker_and_a_killed_node_cost_no_run(nodes, start, write):
    write("f.py", Path("f.py").read_text() + CHECKPOINTED)
    write("s.yaml", "{tasks: branin, seeds: 1, plugins: f.py, methods: patient}")
    nodes.add("scaled", 0, RAY_NODE_TYPE_NAME="group")  # as an autoscaler marks its nodes, so the request may wait
    with start() as driver:
        wait_for(lambda: count("results", "pending") or driver.poll())
        nodes.add("doomed", 4)
        wait_for(lambda: calls("wait"))
        nodes.kill("doomed")
        nodes.add("spare", 4)
        finish(driver)
    nodes.kill("spare")
    nodes.kill("scaled")
    results = load_results("results")
    assert results.run(results.runs["run_id"][0]).log == "from 3\n"

    write("f.py", Path("f.py").read_text().replace('"cpu": 4', '"cpu": 1'))
    write("s.yaml", "{tasks: branin, seeds: 6, plugins: f.py, methods: [patient, {name: faulty, set: {fault: slow}}]}")
    with start() as driver:
        wait_for(lambda: len(calls("propose")) > 1)
        os.kill(int(calls("propose")[-1].split()[-1]), signal.SIGKILL)
        finish(driver)
    assert len(calls("propose")) <= 7
    assert_undisturbed()


def test_a_driver_may_be_stopped_in_any_way_and_resumes(nodes, start, write, cli):
    write("f.py", Path("f.py").read_text().replace("sleep(0.3)", "sleep(0.5 * ('NODE' in os.environ))"))
    write("s.yaml", "{tasks: branin, seeds: 400, plugins: f.py, methods: [{name: faulty, set: {fault: slow}}]}")

    def finished():
        return sum((row["method"], row["status"]) == ("faulty", "ok") for row in load_results("results").rows)

    def fill_the_disk(driver):
        driver.rlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    stops = [
        (lambda driver: os.killpg(driver.pid, signal.SIGINT), 130),
        (psutil.Popen.terminate, 130),
        (psutil.Popen.kill, -9),
        (fill_the_disk, 1),
    ]
    for stop, status in stops:
        begun, stored = len(calls("propose")), finished() if Path("results").exists() else 0
        with start() as driver:
            wait_for(lambda: len(calls("propose")) > begun + 3)  # noqa: B023
            if status == -9:
                for options in (["--out", "results"], ["--out", "other", "--store", "results/store"]):
                    assert "Another sweep is writing" in cli("run", "s.yaml", *options, status=2).stderr
            family = driver.children(recursive=True)
            stop(driver)
            finish(driver, status)
        wait_for(lambda: not (alive(family) or nodes.workers() or nodes.busy()), 90)  # noqa: B023
        assert count("results", "failed") == 0
        # All that was begun is stored, but for the run that each of the three workers was in.
        assert len(calls("propose")) - begun - 3 <= finished() - stored
    begun, stored = len(calls("propose")), finished()
    assert stored < 400
    run_sweep("s.yaml", in_process=True)
    assert len(calls("propose")) - begun == 400 - stored
    assert_undisturbed()


def test_a_sweep_can_be_submitted_as_a_ray_job(write, tmp_path):
    """On one node: two on one machine would unpack the job's working folder over each other."""
    shutil.copytree(ROOT / "examples", "examples")
    write("examples/cluster/sweep.yaml", "{tasks: branin, seeds: 2, plugins: ../jitter.py, methods: jitter}")
    with cluster(head_cpus=1, dashboard=True) as nodes:
        command = ["sh", "examples/cluster/ray-job.sh", f"http://{nodes.dashboard}", str(tmp_path / "results")]

        def submit():
            done = subprocess.run(command, env=os.environ | nodes.env, capture_output=True, text=True, timeout=200)
            return "No available agent" not in done.stderr and done  # it starts a little after the dashboard

        done = wait_for(submit)
        assert_loopback_only(nodes.keeper.children(recursive=True))
    assert done.returncode == 0, done.stdout + done.stderr
    results, here = load_results("results"), run_sweep("examples/cluster/sweep.yaml", "here", in_process=True)
    assert np.array_equal(results.runs["best"], here.runs["best"])
