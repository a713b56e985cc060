"""UniSO in the harness: shared fits, zero-shot runs, saved models, diagnostics and the sweep files of the tables."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import spearmanr

from mbolab.bench import InputError, load_task
from mbolab.bench.settings import spell
from mbolab.cli import mbolab
from mbolab.methods import method_catalog
from mbolab.methods.uniso.method import UnisoT
from mbolab.tune import load_results, load_sweep, run_sweep
from mbolab.tune.diagnostics import diagnose
from mbolab.tune.saving import save_model

ROOT = Path(__file__).parent.parent


def sweep(folder, methods, tasks=("branin", "chain"), **more):
    values = {"tasks": list(tasks), "methods": methods, "seeds": 1, "budget": 8, "preset": "smoke"}
    run_sweep(values | more, folder, in_process=True)
    results = load_results(folder)
    assert set(results.runs["status"]) <= {"ok", "skipped"}, results.runs["error"].tolist()
    return results


def run_of(results, **wanted):
    (run_id,) = results.runs.query(" and ".join(f"{key} == {value!r}" for key, value in wanted.items()))["run_id"]
    return results.run(run_id)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("uniso"), ["uniso-t", "bn-expert"])


def test_one_fit_serves_every_task(results):
    first, second = (run_of(results, method="uniso-t", task=task) for task in ("branin", "chain"))
    assert first.info["fit_id"] == second.info["fit_id"]
    assert [each.name for each in first.model().seen] == ["branin", "chain"]
    assert {"token_loss", "contrastive_loss", "lipschitz_loss"} <= set(first.metrics)


@pytest.mark.parametrize("name", ["uniso-t", "uniso-n"])
def test_a_zero_shot_tasks_rows_reach_neither_the_fit_nor_the_search(name, write, tmp_path):
    plugin = """
        import numpy as np
        from mbolab.bench import Real, Settings, Space, Task

        class Bowl(Task):
            name, space = "bowl", Space([Real(0, 1)] * 3)

            class Options(Settings):
                draw: int = 0

            def load(self):
                x = np.random.default_rng(self.options.draw).random((20, 3))
                return x, self.oracle(x, None)

            def oracle(self, x, rng):
                return -(x**2).sum(axis=1)
    """
    tasks = [{"name": "bowl", "draw": draw, "label": f"bowl{draw}"} for draw in (0, 1)]
    more = {"plugins": [write("bowl.py", plugin)], "variants": ["zero-shot", "full"]}
    found = sweep(tmp_path / "out", [{"name": name, "train_on": ["branin"]}], tasks, **more)
    zero, few = ([run_of(found, method=name, variant=v, task=t["label"]) for t in tasks] for v in more["variants"])
    assert np.array_equal(zero[0].designs, zero[1].designs)
    assert not np.array_equal(few[0].designs, few[1].designs)
    assert len({run.info["fit_id"] for run in zero + few}) == 1
    assert [each.name for each in zero[0].model().seen] == ["branin"]


def test_a_saved_model_gives_the_same_designs_and_skips_runs_that_hide_its_rows(results, tmp_path):
    run, path = run_of(results, method="uniso-t", task="branin"), tmp_path / "model.safetensors"
    done = CliRunner().invoke(mbolab, ["save-model", str(results.folder), run.run_id, "--out", str(path)])
    assert done.exit_code == 0, done.output
    methods, variants = [{"name": "uniso-t", "set": {"weights": str(path)}}], ["full", "sparse-0.5", "noisy-0.1"]
    later = sweep(tmp_path / "later", methods, ["branin"], variants=variants)
    runs = later.runs.query("method == 'uniso-t'")
    assert runs["status"].tolist() == ["ok", "skipped", "skipped"]
    assert "2,250 rows of branin" in runs["error"].iloc[1]
    assert np.array_equal(later.run(runs["run_id"].iloc[0]).designs, run.designs)
    with pytest.raises(InputError, match="exists already"):
        save_model(results.folder, run.run_id, path)
    with pytest.raises(InputError, match="no model that can be saved"):
        save_model(results.folder, run_of(results, method="bn-expert", task="branin").run_id, tmp_path / "new")


def test_rank_correlation_is_on_the_hidden_rows_and_works_for_any_predictor(results):
    run, task = run_of(results, method="bn-expert", task="branin"), load_task("branin")
    found, (x, y) = diagnose(results.folder, run.run_id, rows=1000), task.hidden_rows()
    assert found.rank_correlation["hidden"].tolist() == pytest.approx([spearmanr(run.model().rate(x), y)[0]], abs=1e-4)
    assert found.embeddings.empty
    assert found.attention.empty
    with pytest.raises(InputError, match="fits none"):
        diagnose(results.folder, run_of(results, method="random", task="branin").run_id)


def test_diagnose_writes_the_three_figures_and_shows_the_method_no_hidden_score(results, tmp_path, monkeypatch):
    import pandas as pd

    shown, predict = [], UnisoT.predict
    monkeypatch.setattr(UnisoT, "predict", lambda self, *given: shown.append(given[0]) or predict(self, *given))
    run_id = run_of(results, method="uniso-t", task="chain").run_id
    done = CliRunner().invoke(mbolab, ["diagnose", str(results.folder), run_id, "--rows", "15", "--out", str(tmp_path)])
    assert done.exit_code == 0, done.output
    assert len(shown) == 6
    assert all(np.array_equal(problem.y, load_task(problem.name).problem().y) for problem in shown)
    assert sorted(path.stem for path in tmp_path.glob("*.png")) == ["attention", "embeddings", "rank_correlation"]
    attention, embeddings = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("attention", "embeddings"))
    assert attention.groupby("task")["share"].sum().tolist() == pytest.approx([1, 1])
    points = embeddings[["u", "v"]].to_numpy()
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1]
    assert (embeddings["task"].to_numpy()[nearest] == embeddings["task"]).mean() > 0.8


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/uniso/*.yaml")), ids=lambda path: path.stem)
def test_the_sweep_files_name_real_tasks_and_valid_settings(path):
    from mbolab.bench.tasks import BUILT_IN

    found, problem = load_sweep(path), load_task("branin").problem()
    assert {task.name for entry in found.methods for task in [*found.tasks, *(entry.train_on or [])]} <= set(BUILT_IN)
    for entry in found.methods:
        method = method_catalog()[entry.name].load()
        stages = method.FitSettings, method.ProposeSettings
        for point in [{}, *({name: value} for name, values in entry.grid.items() for value in values)]:
            values = spell(method.preset(found.preset, problem) | entry.set | point, *stages)
            parsed = [s.parse({k: v for k, v in values.items() if k in s.model_fields}, path.parent) for s in stages]
            assert method().decline(problem, *parsed) is None
