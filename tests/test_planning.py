"""Sweep files, and what a plan makes of them."""

import json
import subprocess
import sys

import pytest
from plugins import FAULTY, JITTER, POOLED

from mbolab.bench import InputError
from mbolab.tune import load_sweep, preview_sweep
from mbolab.tune.plan import plan_sweep


def plan(methods, tasks="branin", seeds=1, **keys):
    return preview_sweep({"tasks": tasks, "methods": methods, "seeds": seeds, **keys})


def test_the_whole_sweep_file(write):
    write("sweeps/jitter.py", JITTER)
    write("sweeps/pooled.py", POOLED)
    path = write(
        "sweeps/all.yaml",
        """
        tasks: [branin, {name: bowl, rows: 500}]
        variants: [full, sparse-0.01, noisy-0.2]
        seeds: 8
        budget: 128
        preset: quick
        plugins: [jitter.py, pooled.py]
        methods:
          - cma-es
          - name: jitter
            set: {top: 4}
          - name: gtg
            label: "GTG α={alpha}"
            per_task: {branin: {epsilon: 1e-3}}
            grid: {H: [32, 64], C: [8, 16], alpha: [0.8, 1.0]}
            resources: {cpu: 1, gpu: 0.25}
        timeout: 600
        """,
    )
    runs = preview_sweep(path)
    assert len(runs) == runs["run_id"].nunique() == 2 * 3 * 8 * (2 + 8 + 1)
    gtg = runs[runs["method"] == "gtg"]
    assert gtg["fit_id"].nunique() == 2 * 3 * 8 * 2
    assert gtg["label"].nunique() == 8
    settings = gtg[gtg["label"] == "GTG α=1.0 (H=32, C=8)"].groupby("task")["settings"].first().map(json.loads)
    assert settings["bowl"] == {"context_length": 8, "horizon": 32}
    assert settings["branin"] == settings["bowl"] | {"epsilon": 0.001}
    assert not (path.parent.parent / "results").exists()


def test_later_wins_in_either_spelling():
    entry = {"name": "gtg", "preset": "paper", "set": {"K": 3, "α": 0.1, "ε": 0.3, "blocks": 2}}
    entry |= {"per_task": {"branin": {"alpha": 0.2, "epsilon": 0.4}}, "grid": {"ALPHA": [0.5]}}
    assert json.loads(plan([entry])["settings"][0]) == {"alpha": 0.5, "epsilon": 0.4, "neighbors": 3}


def test_a_grid_over_proposing_trains_once_and_skips_what_cannot_work():
    runs = plan([{"name": "gtg", "grid": {"C": [0, 8, 16, 32, 64], "alpha": [0.2, 0.4, 0.6, 0.8, 1]}}])
    assert runs["fit_id"].nunique() == 1
    assert runs["state"].value_counts().to_dict() == {"new": 21, "skipped": 5}
    assert "C = 64 leaves nothing" in runs["reason"].max()


def test_a_name_ignores_order_labels_paths_and_resources(write):
    write("a/jitter.py", JITTER)
    write("b/other_name.py", JITTER)
    first = plan(["jitter", "screen"], "branin, bowl", 2, plugins=["a/jitter.py", write("p.py", POOLED)])
    jitter = {"name": "jitter", "label": "J", "set": {"scale": 0.1}, "resources": {"cpu": 2}}
    second = plan(["screen", jitter], "bowl, branin", [1, 0], plugins=["p.py", "b/other_name.py"], timeout=5)
    assert set(first["run_id"]) == set(second["run_id"])


def test_equal_runs_are_done_once():
    methods = ["screen", "Screen", {"name": "screen", "label": "again"}, {"name": "screen", "set": {"pool": 5}}]
    planned = plan_sweep(load_sweep({"tasks": "branin", "methods": methods, "seeds": 1}))
    assert [row["label"] for row in planned.rows] == ["screen", "again", "screen (pool=5)", "random"]
    assert [len(job.proposals) for job in planned.jobs] == [2, 1]


def test_runs_that_ask_for_more_are_marked_or_skipped(write):
    sweep = {"tasks": "branin, bowl", "methods": "gtg", "seeds": 1, "preset": "paper", "plugins": write("p.py", POOLED)}
    rows = {(row["method"], row["task"]): row for row in plan_sweep(load_sweep(sweep)).rows}
    assert (rows["gtg", "branin"]["marks"], rows["random", "branin"]["marks"]) == ("hidden_range", "")
    assert "hidden_range of bowl" in rows["gtg", "bowl"]["skip"]


def test_one_task_with_two_sets_of_options(write):
    runs = plan("random", ["bowl", {"name": "bowl", "rows": 9}], plugins=write("p.py", POOLED))
    assert runs["task"].tolist() == ["bowl", "bowl (rows=9)"]


def test_overrides_keep_what_the_file_says_of_an_entry(write):
    path = write("s.yaml", "tasks: [branin]\nmethods: [screen, {name: gtg, set: {K: 3}}]")
    sweep = load_sweep(path, methods=["gtg", "cma-es"], seeds="100-102,7", preset="paper")
    assert [(method.name, method.set) for method in sweep.methods] == [("gtg", {"K": 3}), ("cma-es", {})]
    assert (sweep.seeds, sweep.preset) == ([7, 100, 101, 102], "paper")


def test_the_demo_has_five_methods_and_is_shrunk_only_as_a_whole(write):
    assert {method.name for method in load_sweep().methods} == {"random", "screen", "grad-ascent", "cma-es", "gtg"}
    assert not load_sweep(methods=["gtg"]).methods[0].set
    assert load_sweep(plugins=[write("j.py", JITTER)]).methods[-1].name == "jitter"


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbftasks: [branin]\r\n\r\nmethods: [screen]\r\nseeds: [8, 10]\r\n",
        "tasks: [branin]\nmethods: [screen]\nseeds: [8, 10]".encode("utf-16"),
        b"Tasks: Branin\nMETHODS:\n- Name: SCREEN\n  set:\nSeeds: [08, 010]\nplugins:\n",
    ],
)
def test_files_as_people_save_them(content, write):
    (path := write("s.yaml", "")).write_bytes(content)
    assert preview_sweep(path).equals(plan("screen", seeds=[8, 10]))


BASE = "tasks: [branin]\nmethods: [screen]\n"
LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}, *a{i}]\n" for i in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tasks: [brannin]\nmethods: [screen]", "mean 'branin'"),
        ("tasks: [branin]\nmethods: [cmaes]", "mean 'cma-es'"),
        ("tasks: [branin]\nmethods: [{name: gtg, set: {alhpa: 1}}]", "Method gtg: .* mean 'alpha'"),
        ("tasks: [branin]\nmethods: [{name: gtg, grdi: {}}]", "mean 'grid'"),
        ("tasks: [branin]\nmethods: [{name: gtg, grid: {H: [8, -1]}}]", "horizon: .* not -1"),
        ("tasks: [branin]\nmethods: [{name: gtg, grid: {H: []}}]", "at least 1"),
        ("tasks: [branin]\nmethods: [{name: gtg, set: {H: 8, horizon: 9}}]", "given twice"),
        ("tasks: [branin]\nmethods: [{name: gtg, per_task: {brnin: {H: 8}}}]", "mean 'branin'"),
        ("tasks: [branin]\nmethods: [{name: gtg, per_task: {gtopx2: {horizn: 8}}}]", "mean 'horizon'"),
        ("tasks: [branin]\nmethods: [{name: gtg, label: '{alfa}'}]", "mean 'alpha'"),
        ("tasks: [branin]\nmethods: [{name: gtg, train_on: [gtopx2]}]", "several tasks"),
        ("tasks: [branin]\nmethods: [{name: gtg, resources: {gpus: 1}}]", "mean 'gpu'"),
        ("tasks: [{name: branin, rows: 5}]\nmethods: [screen]", "Task branin: Unknown setting 'rows'"),
        ("tasks: [branin]", "methods: is required"),
        (BASE + "seed: 3", "mean 'seeds'"),
        (BASE + "seeds: 0", "count of 1 or more"),
        (BASE + "seeds: [-1]", "greater than or equal to 0"),
        (BASE + "seeds: 99999999999999999999999", "more than 1,000,000 seeds"),
        (BASE + "seeds: 600000\nvariants: [full, noisy-1]", "limit is 1,000,000"),
        (BASE + "budget: 0", "budget"),
        (BASE + "preset: papr", "mean 'paper'"),
        (BASE + "variants: [sparse-0.0001]", "leaves 0 of 4,500 rows"),
        (BASE + "plugins: [absent.py]", "no Python file"),
        (BASE + "methods: [gtg]", "line 3: .* given twice"),
        (BASE + "\tseeds: 2", "line 3"),
        (BASE + "budget: 2026-13-45", "month"),
        (BASE + LAUGHS, "expands to more than"),
        ("", "not a sweep file"),
    ],
    ids=lambda text: text[-30:],
)
def test_bad_input_is_refused_with_its_cause(text, message, write):
    with pytest.raises(InputError, match=message):
        preview_sweep(write("s.yaml", text))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.py": "def f(:"}, r"SyntaxError.*line 1"),
        ({"a.py": "\nimport no_such_package"}, r"no_such_package.*a\.py, line 2"),
        ({"a.py": "raise SystemExit"}, "SystemExit"),
        ({"a.py": "x = 1"}, "defines no subclass"),
        ({"a.py": JITTER.replace("def propose", "def suggest")}, "must define propose"),
        ({"a.py": JITTER.replace('"jitter"', '"gtg"')}, "Two methods are named 'gtg'"),
        ({"a.py": JITTER, "b.py": JITTER + "\n"}, "Two methods are named 'jitter'"),
        ({"a.py": JITTER, "numpy.py": "x = 1"}, "has the name of the module numpy"),
        (
            {
                "a/a.py": "import util\n" + JITTER,
                "a/util.py": "#",
                "b/b.py": "import util\n" + FAULTY,
                "b/util.py": "#",
            },
            "one name",
        ),
    ],
)
def test_bad_plugins_are_refused(files, message, write):
    paths = [write(name, text) for name, text in files.items()]
    with pytest.raises(InputError, match=message):
        plan("jitter", plugins=[path for path in paths if len(path.stem) == 1])


def test_planning_and_listing_import_neither_torch_nor_ray(write):
    code = """
        import sys
        from mbolab.methods import list_methods
        from mbolab.tune import preview_sweep
        print(len(preview_sweep({"tasks": "branin", "methods": list(list_methods()["name"]), "preset": "paper"})))
        sys.exit(", ".join({"torch", "ray"} & set(sys.modules)) or 0)
    """
    assert int(subprocess.check_output([sys.executable, write("script.py", code)])) >= 40
