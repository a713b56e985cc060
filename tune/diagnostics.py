"""Looking inside a run's fitted model: its ranking of hidden rows, its embeddings and its attention.

The first needs only the method's `predict`. The others need a model that has `embed(problem, x)` and
`attention(problem, x)`, as UniSO's do. Hidden scores stay here: a method is shown only the designs.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mbolab.bench import Array, InputError, Method, Problem, Task
from mbolab.bench.identity import stream
from mbolab.tune.debug import find_job
from mbolab.tune.results import load_results
from mbolab.tune.store import write_atomically

if TYPE_CHECKING:
    import pandas as pd

_ATTENTION_ROWS = 20


@dataclass(frozen=True)
class Diagnostics:
    """A table that the method or its model cannot give is empty."""

    #: Spearman's correlation of ratings with scores, on `visible` and `hidden` rows, and on the hidden ones that are
    #: `better` than every row of the offline data.
    rank_correlation: "pd.DataFrame"
    embeddings: "pd.DataFrame"  #: `task`, `score`, and the t-SNE coordinates `u` and `v` of visible rows
    #: For each `task` and `kind` of token: the `tokens` in a design, and the `share` of attention that they receive.
    attention: "pd.DataFrame"

    def write(self, folder: str | Path) -> list[Path]:
        """Write each table as CSV, with its figure as PDF and PNG. Returns the files."""
        from mbolab.bench.tables import to_csv
        from mbolab.tune.diagnostic_figures import draw

        files = {f"{name}.csv": to_csv(table) for name, table in vars(self).items() if len(table)}
        files |= {f"{picture.name}.{kind}": picture.files[kind] for picture in draw(self) for kind in ("pdf", "png")}
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                write_atomically(Path(folder, name), content)
        except OSError as error:
            raise InputError(f"Cannot write into {folder}: {error.strerror}.") from None
        return [Path(folder, name) for name in files]


def diagnose(folder: str | Path, run_id: str, rows: int = 500) -> Diagnostics:
    """Examine the model of one run, on its task and on every other in its fit, with samples of at most `rows`."""
    import pandas as pd

    if rows < 2:
        raise InputError(f"A sample needs at least 2 rows, not {rows}.")
    run = load_results(folder).run(run_id)
    if (model := run.model()) is None:
        raise InputError(f"Run {run.run_id} has no model to examine: {run.info['method']} fits none.")
    job = find_job(folder, run.run_id)
    method, seed = job.method.load()(), run.info["seed"]
    correlations, received, scored, vectors = [], [], [], []
    for ref in {ref.task.digest: ref for ref in (*job.problems, job.proposals[0].problem)}.values():
        task = ref.task.plugin.load()(ref.task.options)
        problem, rng = task.problem(ref.variant, seed, job.setup.privileges), stream(task.name, seed, "diagnose")
        x, y = _sample(problem.x, problem.y, rows, rng)
        samples = {"visible": (x, y)} | {name: _sample(*each, rows, rng) for name, each in _hidden(task).items()}
        found = {name: _correlation(method, problem, model, *sample) for name, sample in samples.items()}
        correlations.append({"task": task.name} | found)
        if hasattr(model, "embed") and len(y):
            vectors.append(model.embed(problem, x))
            scored += [(task.name, score) for score in y]
        if hasattr(model, "attention"):
            designs = x[:_ATTENTION_ROWS] if len(y) else problem.space.sample(rng, _ATTENTION_ROWS)
            each = 1 / len(designs)
            received += [(task.name, kind, each, each * share) for kind, share in model.attention(problem, designs)]
    ranking = pd.DataFrame(correlations, columns=["task", "visible", "hidden", "better"]).set_index("task")
    embeddings = pd.DataFrame(scored, columns=["task", "score"])
    attention = pd.DataFrame(received, columns=["task", "kind", "tokens", "share"])
    result = Diagnostics(
        ranking.astype(float).dropna(how="all").reset_index(),
        embeddings.join(pd.DataFrame(_tsne(vectors), columns=["u", "v"])),
        attention.groupby(["task", "kind"], sort=False).sum().reset_index(),
    )
    if not any(map(len, vars(result).values())):
        raise InputError(f"There is nothing to examine: the model of run {run.run_id} ranks no designs.")
    return result


def _sample(x: Array, y: Array, rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
    chosen = rng.choice(len(y), min(rows, len(y)), replace=False)
    return x[chosen].astype(float), y[chosen]


def _hidden(task: Task) -> dict[str, tuple[Array, Array]]:
    if (hidden := task.hidden_rows()) is None:
        return {}
    x, y = hidden
    better = y > task.data[1].max()
    return {"hidden": hidden, "better": (x[better], y[better])}


def _correlation(method: Method, problem: Problem, model: Any, x: Array, y: Array) -> float:
    from scipy.stats import spearmanr

    ratings = method.predict(problem, model, x) if len(y) else None
    if ratings is None or not np.ptp(y) or not np.ptp(np.asarray(ratings)):
        return np.nan
    return float(spearmanr(np.asarray(ratings), y).statistic)


def _tsne(vectors: list[Array]) -> Array:
    from sklearn.manifold import TSNE

    if not vectors:
        return np.empty((0, 2))
    points = np.vstack(vectors)
    perplexity = min(30, (len(points) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=500, init="random", random_state=0).fit_transform(points)
