"""RobotPush, Rover and LunarLander, against the original simulators."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import splev, splprep
from scipy.stats import qmc

from mbolab.bench import InputError, load_task
from mbolab.bench.tasks.fewshot.rover import smooth_path


def golden_rows(golden, name):
    table = pd.read_csv(golden / f"{name}.csv")
    return table.filter(regex=r"^x\d").to_numpy(), table


@pytest.mark.parametrize("name", ["robotpush", "rover", "lunarlander"])
def test_scores_match_the_original(golden, name):
    task, (x, table) = load_task(name), golden_rows(golden, name)
    assert task.score(x) == pytest.approx(table["y"], abs=1e-6)
    if "f" in table:
        assert [task.objective(u) for u in x] == pytest.approx(table["f"].tolist(), abs=1e-6)


def test_lunarlander_on_fifty_terrains(golden):
    x, table = golden_rows(golden, "lunarlander")
    assert load_task("lunarlander", terrains=50).score(x[:2]) == pytest.approx(table["y50"][:2], abs=1e-6)
    with pytest.raises(InputError, match="terrains"):
        load_task("lunarlander", terrains=0)


def test_the_well_known_heuristic_lands():
    task, weights = load_task("lunarlander"), [0.5, 1, 0.4, 0.55, 0.5, 1, 0.5, 0.5, 0, 0.5, 0.05, 0.05]
    returns = [task.fly(weights, terrain) for terrain in (4, 0, 2)]
    assert returns == pytest.approx([265.866754, 297.353059, 254.624666], abs=1e-5)


@pytest.mark.parametrize(("name", "best"), [("robotpush", -0.037), ("rover", -23.161), ("lunarlander", -98.229)])
def test_the_few_shot_data_are_ours_and_say_so(name, best):
    task = load_task(name)
    problem = task.problem()
    assert problem.x.shape == (100, task.space.dim)
    assert problem.y.max() == pytest.approx(best, abs=5e-4)
    assert problem.y.max() <= task.hidden_rows()[1].min()
    assert task.score(problem.x[:3]) == pytest.approx(problem.y[:3], abs=1e-7)
    assert "own" in task.version
    assert "our own" in task.card.caveats[0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("name", "row"), [("robotpush", 100), ("rover", 150), ("lunarlander", 100)])
def test_the_transforms_are_sobol_points(name, row):
    task = load_task(name)
    point = qmc.Sobol(task.space.dim + 1, seed=0).random(512)[row]
    scale, shift = task.transform
    assert [*shift, scale - 1] == pytest.approx(0.2 * point - 0.1, abs=1e-12)


def test_the_rover_follows_the_smoothing_spline_of_scipy():
    for waypoints in np.random.default_rng(1).uniform(-0.1, 1.1, (20, 30, 2)):
        spline = splprep(waypoints.T, k=3)[0]
        assert smooth_path(waypoints) == pytest.approx(np.transpose(splev(np.linspace(0, 1, 1000), spline)), abs=1e-8)


def test_a_rover_that_stays_put_pays_for_its_distance_from_both_ends():
    assert load_task("rover").objective(np.full(60, 0.5)) == pytest.approx(5 - 10 * 0.9 - 10 * 0.9)


@pytest.mark.parametrize("name", ["robotpush", "rover"])
def test_corners_of_the_box_have_scores_that_do_not_depend_on_order(name):
    task = load_task(name)
    corners = np.random.default_rng(2).integers(2, size=(12, task.space.dim))
    assert np.array_equal(task.score(corners), task.score(corners[::-1], seed=1)[::-1])
