"""Ant and D'Kitty: real simulation, on generated designs, labels and policies in Design-Bench's formats."""

import os
import pickle
import shutil
from collections import OrderedDict
from math import pi
from pathlib import Path
from xml.etree.ElementTree import SubElement

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mbolab.bench import InputError, load_task
from mbolab.bench.audit import audit_task
from mbolab.bench.tasks.robots import ant, dkitty
from mbolab.bench.tasks.robots.policy import act, read_policy
from mbolab.bench.tasks.robots.simulation import Simulation
from mbolab.tune import load_sweep, run_sweep

OBSERVATIONS = {"ant": 179, "dkitty": 108}
#: The robots as their authors built them.
STANDARD = {
    "ant": [[0, 0, 0, 0, 0, turn, 0, 5, 0, 30, 50, 20, 0.2, 0.2, 0.4] for turn in (0, 90, 180, -90)],
    "dkitty": [
        [0.09 * x, 0.122 * y, 0, 0, -3.14 * x, 0, -0.1105 * x, 0.3895, pi / 4, pi / 4, -1, 1, 0.0965, 0.0945]
        for x, y in [(1, 1), (-1, 1), (-1, -1), (1, -1)]
    ],
}
#: What the environments of morphing-agents 1.5.1 return for `generated`, with MuJoCo 2.2.0 as their engine.
ORIGINAL = {
    "ant": [65.02, 66.16, 71.59, 69.29, 45.06, 77.27, 62.46, 72.51, 64.95, 67.64, 65.11, 73.97],
    "dkitty": [-28.8, -501.5, -501.07, -502.09, -499.6, 11.0, -501.59, -44.54, -33.88, -506.87, 8.05, -627.88],
}


def random_policy(rng, inputs, width=64):
    policy = OrderedDict()
    for index, (before, after) in zip((0, 2, 4), [(inputs, width), (width, width), (width, 24)], strict=True):
        policy[f"base_network.network.{index}.weight"] = (rng.normal(size=(after, before)) / before**0.5).astype("f4")
        policy[f"base_network.network.{index}.bias"] = (rng.normal(size=after) * 0.1).astype("f4")
    return policy


def generated(name):
    """Twelve designs around the standard robot, and an untrained policy."""
    space, rng = load_task(name).space, np.random.default_rng(0)
    noise = rng.normal(size=(24, space.dim)) * (space.high - space.low) / 2 * rng.choice([0.02, 0.05, 0.1], (24, 1))
    rng.random(24)
    return space.clip(np.ravel(STANDARD[name]) + noise)[:12].astype("f4"), random_policy(rng, OBSERVATIONS[name])


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a data folder with a robot's model, and with generated files whose labels are the original's scores."""
    if not os.environ.get("MBOLAB_ROBOTS"):
        pytest.skip("set MBOLAB_ROBOTS to a folder with the packages morphing_agents and robel")
    folder = tmp_path / "data"
    monkeypatch.setenv("MBOLAB_DATA", str(folder))
    monkeypatch.chdir(tmp_path)

    def install(name, **replaced):
        designs, labels, weights, *model = (folder / file.path for file in load_task(name).data_files)
        for path in [designs, *model]:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path in model:
            shutil.copy(Path(os.environ["MBOLAB_ROBOTS"], path.relative_to(folder)), path)
        x, policy = generated(name)
        np.save(designs, replaced.get("x", x))
        np.save(labels, np.float32(replaced.get("y", ORIGINAL[name]))[:, None])
        weights.write_bytes(pickle.dumps(replaced.get("policy", policy), protocol=3))
        return load_task(name)

    return install


def own_labels(install, name):
    task = install(name)
    return task.score(task.table[0])


def test_dkitty_scores_what_the_original_environment_does(install):
    assert own_labels(install, "dkitty") == pytest.approx(ORIGINAL["dkitty"], abs=0.5)


def test_ant_scores_what_the_original_environment_does(install, monkeypatch):
    def exact_capsule(body, size):  # as in MuJoCo 2.2.0
        SubElement(body, "geom", type="capsule", size="0.08", fromto=f"0 0 0 {size} {size} 0")

    monkeypatch.setattr(ant, "add_capsule", exact_capsule)
    assert np.median(np.abs(own_labels(install, "ant") - ORIGINAL["ant"])) < 0.2  # contacts amplify rounding


def test_the_standard_ant_has_the_masses_of_gym_on_mujoco_2_0(install):
    task = install("ant")
    legs = [dict(zip(task.fields, leg, strict=True)) for leg in STANDARD["ant"]]
    masses = Simulation(ant.build_ant(task.assets["base.xml"], legs), {}, 5).model.body_mass
    assert masses == pytest.approx([0, 0.32724923, *[0.03647693, 0.03647693, 0.06491138] * 4], abs=1e-8)


@pytest.mark.parametrize("name", ["ant", "dkitty"])
def test_a_sweep_ranks_methods_when_the_oracle_reproduces_the_labels(install, name):
    y = own_labels(install, name) if name == "ant" else np.array(ORIGINAL[name])
    task = install(name, y=y)
    sweep = load_sweep({"tasks": [name], "methods": ["random"], "seeds": 1, "budget": 3})
    results = run_sweep(sweep, "out", in_process=True)
    [run] = results.runs.itertuples()
    assert run.status == "ok"
    assert run.best == task.score(results.run(run.run_id).designs).max()
    assert task.problem().y == pytest.approx(y[y <= np.percentile(y, 40)])


def test_labels_that_the_oracle_does_not_reproduce_stop_a_sweep_but_not_an_audit(install):
    task = install("ant", y=-np.array(ORIGINAL["ant"]))
    sweep = load_sweep({"tasks": ["ant"], "methods": ["random"]})
    with pytest.raises(InputError, match=r"ant refuses to rank.*Spearman correlation is -0\.9\d+, and 0\.95 is needed"):
        run_sweep(sweep, "out", in_process=True)
    task.oracle = lambda x, rng: x[:, 0]  # the verdict is stored, so nothing needs simulating again
    assert "refuses to rank" in audit_task(task, rows=2, draws=1)["finding"].iloc[-1]


def test_the_policy_is_part_of_what_names_a_result(install, monkeypatch):
    monkeypatch.setattr(ant.Ant, "distrust", lambda self: None)
    digest = install("ant").instance().digest
    assert install("ant").instance().digest == digest
    assert install("ant", policy=random_policy(np.random.default_rng(1), 179)).instance().digest != digest


def test_an_unstable_simulation_has_no_score_and_leaves_no_log(install, monkeypatch):
    task = install("ant")
    step = Simulation.step

    def explode(self, controls):
        self.data.qvel[0] = 1e20
        step(self, controls)

    monkeypatch.setattr(Simulation, "step", explode)
    with pytest.raises(ValueError, match="no score for design 0"):
        task.score(task.table[0][:1])
    assert os.listdir() == ["data"]


def test_stored_designs_on_a_limit_are_legal(install):
    space = load_task("dkitty").space
    task = install("dkitty", x=np.float32([space.low, space.high]), y=[0, 1])
    assert task.score(task.table[0]).shape == (2,)


@pytest.mark.parametrize(
    ("replaced", "message"),
    [
        ({"y": [1, 2, 3]}, r"x-0\.npy and .*y-0\.npy are damaged"),
        ({"y": [np.nan] * 12}, "are damaged"),
        ({"x": np.zeros((15, 56))}, r"x-0\.npy is damaged"),
        ({"policy": {}}, r"(?s)ant_oracle\.pkl is damaged.*lacks.*http://127\.0\.0\.1:9/ant_morphology/ant_oracle"),
    ],
)
def test_damaged_files_are_named(install, replaced, message):
    with pytest.raises(InputError, match=message):
        install("ant", **replaced).problem()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_policy_file_computes_what_its_arrays_do(tmp_path, protocol):
    rng = np.random.default_rng(protocol)
    stored = random_policy(rng, 7, width=5)
    w0, b0, w1, b1, w2, b2 = stored.values()
    stored["base_network.network.0.weight"] = np.asfortranarray(w0.astype(">f8"))
    pickled = pickle.dumps(stored, protocol)
    # Before protocol 4 names end with their line, so this is the file that NumPy 1 would write.
    (tmp_path / "p").write_bytes(pickled.replace(b"numpy._core", b"numpy.core") if protocol < 4 else pickled)
    observation = rng.normal(size=7)
    expected = np.tanh(w2 @ (w1 @ (w0 @ observation + b0).clip(0) + b1).clip(0) + b2)[:12]
    assert act(read_policy(tmp_path / "p", 7), observation) == pytest.approx(expected)


def test_a_policy_file_runs_no_code(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for content, message in [(Call(), "may hold only arrays"), (np.array([None]), "not weights")]:
        (tmp_path / "p").write_bytes(pickle.dumps({"base_network.network.0.weight": content}))
        with pytest.raises(pickle.UnpicklingError, match=message):
            read_policy(tmp_path / "p", 7)
    assert not (tmp_path / "made").exists()


def test_a_policy_for_another_robot_is_refused(tmp_path):
    (tmp_path / "p").write_bytes(pickle.dumps(random_policy(np.random.default_rng(0), 108)))
    with pytest.raises(ValueError, match="not 64 x 179"):
        read_policy(tmp_path / "p", 179)


def test_dkitty_reads_its_pose_as_scipy_does():
    for qpos in np.random.default_rng(0).uniform(-4, 4, (100, 6)):
        rotation = Rotation.from_euler("XYZ", qpos[3:])
        matrix, way = rotation.as_matrix(), np.subtract([0, 2], qpos[:2])
        heading = matrix[:2, 1] @ way / np.linalg.norm(matrix[:2, 1]) / np.linalg.norm(way)
        assert dkitty.canonical_angles(qpos[3:]) == pytest.approx(rotation.as_euler("XYZ"))
        assert dkitty.bearings(qpos)[:2] == pytest.approx((matrix[2, 2], heading))


@pytest.mark.parametrize(
    ("upright", "heading", "distance", "reward"), [(1, 1, 0, 18), (1, 1, 2, 0), (1, 0, 0, -12), (0.8, 0.9, 1, -505)]
)
def test_dkitty_rewards(upright, heading, distance, reward):
    assert dkitty.reward(upright, heading, distance) == pytest.approx(reward)
