import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from boards import board, runs
from markdown_it import MarkdownIt

from mbolab.bench import InputError
from mbolab.bench.layout import layouts, number
from mbolab.bench.markup import latex_document, to_latex, to_markdown
from mbolab.tune import compare, run_sweep, write_report
from mbolab.tune.reporting import build, swept

HOSTILE = ["<b>a_b%</b>", "=1+1", r"$\bad{x}$ & #1 | ~^", "[x]*y* `z`", "_</script><img src=x>", 'é α 中 "q" --']

PLUGIN = """
import numpy as np
from mbolab.bench import Method, Real, Settings, Space, Task

class Hill(Task):
    name = "hill"
    space = Space([Real(0, 1)])
    score_range, optimum = (0.0, 10.0), 10.0

    def load(self):
        x = np.linspace(0, 0.5, 20)[:, None]
        return x, 10 * x[:, 0]

    def oracle(self, x, rng):
        return 10 * x[:, 0]

class Aim(Method):
    name = "aim"

    class ProposeSettings(Settings):
        at: float = 0.9
        width: float = 0.05
        mood: str = "calm"

        def privileges(self):
            return {"optimum"} if self.mood == "told" else set()

    def propose(self, problem, model, settings, budget, context):
        if settings.mood == "cross":
            raise RuntimeError("<i>no</i> designs")
        return problem.space.clip(context.rng.normal(settings.at, settings.width, (budget, 1)))
"""


def sweep(folder, **values):
    (folder / "plugin.py").write_text(PLUGIN)
    values = {"tasks": ["hill"], "seeds": 4, "budget": 8, "plugins": [str(folder / "plugin.py")]} | values
    return run_sweep(values, folder / "out", in_process=True)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    methods = [
        {"name": "aim", "label": "grid", "grid": {"at": [0.3, 0.6], "width": [0.01, 0.2]}},
        {"name": "aim", "label": HOSTILE[0], "set": {"mood": "told"}},
        {"name": "aim", "label": HOSTILE[2].replace("{x}", "{{x}}"), "set": {"at": 0.1}},
        {"name": "aim", "label": HOSTILE[4], "set": {"mood": "cross", "at": 0.2}},
    ]
    return sweep(tmp_path_factory.mktemp("report"), methods=methods, variants=["full", "sparse-0.5", "noisy-0.1"])


@pytest.fixture(scope="module")
def report(results):
    return write_report(results, figures=["full"])


def test_every_figure_and_table_is_written(report):
    own = ["ranks", "improvement", "distributions", "budgets", "compute", "settings-aim"]
    for name in ["sparsity", "noise", *(f"full-{name}" for name in own)]:
        assert (report.page.parent / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (report.page.parent / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
    tables = {path.name for path in report.files if path.parent.name == "tables"}
    assert tables == {
        "all.tex",
        *(f"{v}.{kind}" for v in ("full", "sparse-0.5", "noisy-0.1") for kind in ("md", "tex")),
    }
    assert report.undrawn == ["sparse-0.5", "noisy-0.1"]


def test_budget_curves_come_from_the_stored_designs(results, report):
    own = results.runs.query("label == 'random' and variant == 'full'")
    expected = np.mean([results.run(run_id).scores[:2].max() for run_id in own["run_id"]])
    for curves in (results.budget_curves(), pd.read_csv(report.page.parent / "figures/full-budgets.csv")):
        assert curves.query("label == 'random' and variant == 'full' and k == 2")["best_mean"].item() == pytest.approx(
            expected
        )


def test_a_folder_compares_as_its_leaderboard_file(results):
    result = compare(results.folder, results.folder / "leaderboard.csv")
    assert (len(result.cells), len(result.unmatched)) == (len(results.leaderboard), 0)
    assert set(result.cells["difference"].dropna()) == {0}


def test_a_heat_map_puts_each_mean_in_its_place(results, monkeypatch):
    monkeypatch.setattr(swept.Canvas, "save", lambda canvas, name: canvas)
    cells = build._plotted(
        results.leaderboard.query("variant == 'full'"), build.Options("median", "normalised", "", "", "")
    )
    (grid,) = swept.find_grids(results)
    (canvas,) = swept.pictures(grid, cells, "median", "full")
    (axes,) = canvas.axes
    assert (axes.get_ylabel(), [tick.get_text() for tick in axes.get_yticklabels()]) == ("at", ["0.3", "0.6"])
    np.testing.assert_allclose(axes.collections[0].get_array()[:, 0], [0.3, 0.6], atol=0.01)


def test_each_of_three_settings_gets_a_curve_and_listed_entries_count_as_a_grid(tmp_path, monkeypatch):
    monkeypatch.setattr(swept.Canvas, "save", lambda canvas, name: canvas)
    grid = {"at": [0.6, 0.2], "width": [0.001, 0.002], "mood": ["calm", "$x^$"]}
    listed = [{"name": "aim", "set": {"at": at}} for at in (0.7, 0.8)]
    found = sweep(tmp_path, seeds=2, methods=[{"name": "aim", "grid": grid}, *listed])
    cells = build._plotted(found.leaderboard, build.Options("best", "raw", "", "", ""))
    drawn = [
        canvas.axes[0] for grid in swept.find_grids(found) for canvas in swept.pictures(grid, cells, "best", "full")
    ]
    assert [axes.get_xlabel() for axes in drawn] == ["at", "width", "mood", "at"]
    means = [axes.lines[0].get_ydata().astype(float) for axes in drawn]
    np.testing.assert_allclose(means, [[2, 6], [4, 4], [4, 4], [7, 8]], rtol=0.15)


def test_the_command_with_options_on_a_sweep_with_no_score(cli, tmp_path):
    sweep(tmp_path, seeds=1, methods=[{"name": "aim", "set": {"mood": "cross"}}])
    shutil.move(tmp_path / "out/store", tmp_path / "gone")
    (tmp_path / "out/store").mkdir()
    cli("report", "out", "--out", "paper", "--by", "median", "--methods", "across", "--scale", "normalized")
    assert "| hill | 0.500 | 1 pending | 1 pending |" in (
        tmp_path / "paper/tables/full-median-normalised-across.md"
    ).read_text("utf-8")
    assert "not a result folder" in cli("report", "paper", status=2).stderr


def test_bad_input_is_refused_and_nothing_is_lost(results, tmp_path):
    for options, message in [({"by": "mean"}, "Unknown score"), ({"figures": ["noisy-0.3"]}, "Unknown variant")]:
        with pytest.raises(InputError, match=message):
            write_report(results, tmp_path, **options)
    (tmp_path / "report.html").write_text("mine")
    for out, message in [(tmp_path, "not written by mbolab"), (tmp_path / "report.html", "Cannot write")]:
        with pytest.raises(InputError, match=message):
            write_report(results, out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("value", "size", "text"),
    [
        (0.9764, 0.9, "0.976"),
        (-80.944, 80, "-80.94"),
        (12345.6, 9e4, "12346"),
        (-1e-9, 1, "0.000"),
        (3e-9, 3e-9, "3.00e-09"),
    ],
)
def test_numbers(value, size, text):
    assert number(value, size) == text


def hostile_layout(tasks=2, extra=0, **options):
    groups = [
        runs(label, [-e, 1 - e], f"t_{t}", score_range=(-10, 10) if t else None, marks="oracle-tuned" * (e == 1))
        for t in range(tasks)
        for e, label in enumerate([*HOSTILE, *(f"m{index}" for index in range(extra))])
    ]
    (layout,) = layouts(board(*groups, runs("random", [1e9, "failed"], "t_0")), **options)
    return layout


@pytest.mark.parametrize("methods", ["down", "across"])
def test_markdown_renders_names_as_text(methods):
    html = MarkdownIt("commonmark").enable("table").render(to_markdown(hostile_layout(scale="normalised"), methods))
    page = ElementTree.fromstring(f"<div>{html}</div>")
    grid = np.array([["".join(cell.itertext()) for cell in row] for row in page.iter("tr")])
    grid = grid if methods == "down" else grid.T
    assert list(grid[2:-1, 0]) == [HOSTILE[0], "=1+1 [oracle-tuned]", *HOSTILE[2:]]
    assert list(grid[0, 1:]) == ["t_0 (raw)", "t_1", "Mean rank"]
    assert list(grid[-1, 1:]) == ["1.00e+09 (1 failed)", "not run", "-"]
    assert [element.text for element in page.iter("strong")] == ["0.500 ± 0.707", "0.525 ± 0.035", "1.00"]
    assert [element.text for element in page.iter("em")] == ["-0.500 ± 0.707", "0.475 ± 0.035", "2.00"]
    assert "normalised scale, mean ± standard deviation over 2 seeds" in page[0].text


def test_a_table_can_show_the_interval():
    layout = hostile_layout(spread="ci")
    assert (layout.lines[0].cells[0].spread, "95% t interval" in layout.caption) == ("6.353", True)  # 12.706 / 2


def typeset(folder, name):
    found = all(map(shutil.which, ["pdflatex", "pdftotext", "kpsewhich"]))
    if not (found and subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True).stdout):
        pytest.skip("needs pdflatex with booktabs, and pdftotext")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", f"{name}.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    text = subprocess.run(["pdftotext", "-layout", f"{name}.pdf", "-"], cwd=folder, capture_output=True).stdout.decode()
    return done.stdout, text


def test_latex_compiles_with_booktabs_alone_and_keeps_names(tmp_path):
    source = to_latex(hostile_layout())
    assert re.findall(r"(boldmath|underline)\W*?\$(-?0.500)", source)[::2] == [
        ("boldmath", "0.500"),
        ("underline", "-0.500"),
    ]
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{source}\end{{document}}", "utf-8"
    )
    text = typeset(tmp_path, "t")[1]
    for part in ("<b>a", "b%</b>", "=1+1 [oracle-tuned]", r"$\bad{x}$ & #1 |", "[x]*y*", "α [U+4E2D]", "1 failed"):
        assert part in text


def test_large_latex_tables_fit_their_pages(tmp_path, report):
    layout = hostile_layout(tasks=13, extra=40)
    for methods in ("down", "across"):
        (tmp_path / f"{methods}.tex").write_text(to_latex(layout, methods), "utf-8")
    (tmp_path / "t.tex").write_text(latex_document(["down.tex", "across.tex"]))
    log, text = typeset(tmp_path, "t")
    assert not re.search("Overfull|too large", log)
    assert text.count("m39") == 3
    assert "Variant noisy-0.1" in typeset(report.page.parent / "tables", "all")[1]


@pytest.fixture(scope="module")
def browser(report, tmp_path_factory):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-sync"]
    flags += ["disable-component-update", "host-resolver-rules=MAP * ~NOTFOUND", "remote-debugging-pipe"]
    flags += [f"user-data-dir={tmp_path_factory.mktemp('profile')}"]
    for flag in flags + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Alone in another folder, the page has nothing to lean on.
    page = shutil.copy(report.page, tmp_path_factory.mktemp("alone"))
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.get(f"file://{page}")
        yield browser


def shown(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
    return browser.execute_script(script, selector)


def texts(browser, selector):
    return [element.text for element in shown(browser, selector)]


def test_the_page_is_whole_and_keeps_names_as_text(browser):
    browser.refresh()
    assert {f"{HOSTILE[0]} [optimum]", HOSTILE[2], HOSTILE[4]} < set(texts(browser, ".board tbody th"))
    assert texts(browser, "#failures article > pre") == ["RuntimeError: <i>no</i> designs"]
    assert "4 failed" in texts(browser, ".board tbody tr")[-1]
    assert "numpy" in texts(browser, "#provenance")[0]
    images = shown(browser, "img")
    assert len(images) == 8
    assert all(image.get_property("naturalWidth") > 300 for image in images)
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


def test_the_page_sorts_and_switches(browser, results):
    def choose(name, value):
        browser.find_element("css selector", f"select[name={name}] option[value='{value}']").click()

    browser.refresh()
    choose("by", "median")
    choose("scale", "normalised")
    choose("variant", "sparse-0.5")
    expected = results.ranked("median").query("variant == 'sparse-0.5'")
    assert [name.removesuffix(" [optimum]") for name in texts(browser, ".board tbody th")] == list(expected["label"])
    means = [f"{mean:.3f}" for mean in expected["median_norm_mean"].dropna()]
    for order in (means, means[::-1]):
        shown(browser, ".board thead button")[2].click()
        assert texts(browser, ".board tbody td:nth-child(3) b") == [*order, ""]
    assert len(shown(browser, "img")) == 2
    assert "--figures sparse-0.5" in texts(browser, "#figures p")[0]


def test_grids_over_two_greek_settings_each_keep_their_figure(tmp_path):
    entries = [{"name": "gtg", "grid": {name: [0.5, 0.9]}} for name in "αε"]
    run_sweep({"tasks": "branin", "methods": entries, "seeds": 1, "preset": "smoke"}, tmp_path, in_process=True)
    write_report(tmp_path)
    assert len(list((tmp_path / "figures").glob("*settings*.png"))) == 2
