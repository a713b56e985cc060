"""The registry, the cards, and the tasks that need neither data files nor a simulator."""

import importlib.util
import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from mbolab.bench import InputError, list_tasks, load_task
from mbolab.bench.tasks import BUILT_IN, describe_task
from mbolab.bench.tasks.chain import LINKS, highest_total
from mbolab.tune import load_sweep, run_sweep

needs_fcmaes = pytest.mark.skipif(not importlib.util.find_spec("fcmaes"), reason="fcmaes has no wheel here")


@pytest.fixture
def without(monkeypatch):
    """Make these modules look as if they were not installed."""
    return lambda *names: [monkeypatch.setitem(sys.modules, name, None) for name in names]


def test_listing_and_creating_tasks_touches_no_data_network_or_optional_dependency(tmp_path, monkeypatch):
    monkeypatch.setenv("MBOLAB_DATA", str(tmp_path / "absent"))
    monkeypatch.setenv("MBOLAB_CACHE", str(tmp_path / "cache"))
    script = """if True:
        import sys
        sys.addaudithook(lambda event, _: sys.exit(event) if event == "socket.connect" else None)
        from mbolab.bench import list_tasks, load_task
        from mbolab.bench.tasks import describe_task
        for row in list_tasks().itertuples():
            describe_task(row.name)
            row.unavailable or load_task(row.name)
        print(*sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    heavy = {"Box2D", "fcmaes", "gymnasium", "mujoco", "ray", "requests", "scipy", "sklearn", "torch"}
    assert "mbolab.bench.tasks.robots.ant" in done.stdout
    assert not heavy & set(done.stdout.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_card_is_complete(name):
    fields = set(describe_task(name)["field"])
    assert fields >= {"design", "space", "size", "oracle", "range", "source", "licence", "version", "caveat"}


def test_the_command_prints_a_card(cli):
    card = cli("tasks", "Superconductor").stdout
    for text in ("86 real", "17,014 rows", "random forest", "0.00021 to 185", "CC BY 4.0", "1-refit", "* Published"):
        assert text in card


def test_a_plugin_whose_space_depends_on_its_options_has_a_card(write):
    plugin = write(
        "sized.py",
        """
        import numpy as np
        from mbolab.bench import Real, Settings, Space, Task

        class Sized(Task):
            name = "sized"

            class Options(Settings):
                dim: int = 3

            @property
            def space(self):
                return Space([Real(0, 1)] * self.options.dim)

            def load(self):
                return np.zeros((7, self.options.dim)), np.arange(7)

            def oracle(self, x, rng):
                return x.sum(axis=1)
        """,
    )
    card = describe_task("sized", plugins=[plugin], dim=5).set_index("field")["value"]
    assert (card["space"], card["size"], card["range"]) == ("5 real", "7 rows", "none published")


@pytest.mark.parametrize(
    ("modules", "lost", "hint"),
    [
        (["fcmaes"], {"gtopx2", "gtopx3", "gtopx4", "gtopx6"}, "needs fcmaes"),
        (["mujoco"], {"ant", "dkitty"}, r"pip install '\.\[mujoco\]'"),
        (["Box2D"], {"robotpush", "lunarlander"}, r"pip install '\.\[box2d\]'"),
    ],
)
def test_a_missing_dependency_costs_only_its_tasks(without, modules, lost, hint):
    before = set(list_tasks().query("unavailable != ''")["name"])
    without(*modules)
    assert set(list_tasks().query("unavailable != ''")["name"]) == before | lost
    with pytest.raises(InputError, match=f"is unavailable: .*{hint}"):
        load_task(min(lost))
    assert len(load_task("branin").problem().y) == 4500


def test_branin_has_its_three_published_maxima():
    task = load_task("branin")
    maxima = [[-np.pi, 12.275], [np.pi, 2.275], [9.42478, 2.475]]
    assert task.score(maxima) == pytest.approx(-0.397887, abs=1e-6)
    found = minimize(lambda x: -task.score([x])[0], [1, 1], bounds=[(-5, 10), (0, 15)])
    assert -found.fun == pytest.approx(task.optimum)


@pytest.mark.parametrize(("name", "rows", "hidden"), [("branin", 4500, 500), ("chain", 4000, 4000)])
def test_generated_data_are_the_worse_rows_with_true_labels(name, rows, hidden):
    task = load_task(name)
    problem = task.problem()
    assert (len(problem.y), len(task.hidden_rows()[1])) == (rows, hidden)
    assert problem.y.max() < task.hidden_rows()[1].min()
    assert task.score(problem.x) == pytest.approx(problem.y, abs=1e-8)
    assert (problem.optimum, problem.hidden_range, problem.unlabelled) == (None, None, None)


@pytest.mark.parametrize("start", range(0, 6, 2))
def test_the_best_chain_is_the_one_that_brute_force_finds(start):
    links = LINKS[start : start + 5]
    totals = [
        sum(link[a, b] for link, a, b in zip(links, word, word[1:], strict=False))
        for word in itertools.product(range(4), repeat=6)
    ]
    assert (-highest_total(-links), highest_total(links)) == (min(totals), max(totals))


def test_chain_scores_span_zero_to_one():
    task = load_task("chain")
    for sign, extreme in [(1, 1), (-1, 0)]:
        words = np.zeros((1, 12))
        for position in range(12):  # a beam that keeps the best word for each last letter misses nothing
            words = words.repeat(4, axis=0)
            words[:, position] = np.tile(range(4), len(words) // 4)
            order = words[np.argsort(-sign * task.score(words))]
            words = order[np.unique(order[:, position], return_index=True)[1]]
        assert (sign * task.score(words)).max() == sign * extreme


@needs_fcmaes
@pytest.mark.parametrize(
    ("name", "rows", "best", "worst", "first"),
    [
        ("gtopx2", 11000, -195.585841, -842.010205, None),
        ("gtopx3", 9000, -151.189792, -1238.963871, -254.696223),
        ("gtopx4", 13000, -215.715568, -2555.087289, -334.458456),
        ("gtopx6", 11000, -112.599162, -354.387202, -352.898628),
    ],
)
def test_gtopx_data_are_those_of_soo_bench(name, rows, best, worst, first):
    options = np.get_printoptions()
    task = load_task(name)
    y = task.problem().y
    assert len(y) == rows
    assert task.card.size.startswith(f"{rows:,} rows")
    assert (y.max(), y.min(), y[0]) == pytest.approx((best, worst, first or y[0]), abs=1e-5)
    assert np.get_printoptions() == options


@needs_fcmaes
@pytest.mark.parametrize("number", [2, 3, 4, 6])
def test_gtopx_scores_match_the_original_library(golden, number):
    task, table = load_task(f"gtopx{number}"), pd.read_csv(golden / f"gtopx-{number}.csv")
    x, is_random = table.filter(regex=r"^x\d").to_numpy(), table["kind"] == "random"
    assert task.score(x[is_random]) == pytest.approx(-table["f"][is_random], rel=1e-8)
    assert task.optimum == pytest.approx(-table["f"][~is_random].item(), abs=1e-5)


@needs_fcmaes
def test_a_trajectory_that_fcmaes_cannot_find_has_no_score(monkeypatch):
    task = load_task("gtopx2")
    x = task.problem().x[:2]
    task.score(x)
    monkeypatch.setattr("fcmaes.astro.Cassini2", lambda: type("Mission", (), {"fun": staticmethod(lambda x: 1e10)}))
    with pytest.raises(ValueError, match="no score for design 0"):
        task.score(x)


def test_a_sparse_variant_with_too_few_rows_is_refused():
    with pytest.raises(InputError, match=r"Task rover: sparse-0\.01 leaves 1 of 100 rows"):
        load_task("rover").problem("sparse-0.01")


@pytest.mark.parametrize(("body", "error"), [("1 / 0", "ZeroDivisionError"), ("x[:, 0] * np.nan", "has no score")])
def test_an_oracle_that_fails_gives_a_failed_run(write, body, error):
    plugin = write(
        "faulty.py",
        f"""
        import numpy as np
        from mbolab.bench import Real, Space, Task

        class Faulty(Task):
            name = "faulty"
            space = Space([Real(0, 1)])

            def load(self):
                return [[0.0], [1.0]], [0.0, 1.0]

            def oracle(self, x, rng):
                return {body}
        """,
    )
    sweep = load_sweep({"tasks": ["faulty", "chain"], "methods": ["random"], "seeds": 1, "plugins": [plugin]})
    runs = run_sweep(sweep, "out", in_process=True).runs.set_index("task")
    assert runs["status"].to_dict() == {"faulty": "failed", "chain": "ok"}
    assert error in runs.loc["faulty", "error"]
    assert np.isnan(runs.loc["faulty", "best"])
