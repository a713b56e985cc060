"""Runs and leaderboards with chosen scores."""

from mbolab.bench.leaderboard import leaderboard
from mbolab.bench.tables import to_csv


def runs(label, scores, task="t", *, first_seed=0, medians=None, score_range=None, **changes):
    """A run for each score. In place of a score, a status (failed, skipped, pending), or None for no run at all."""

    def norm(value):
        return (
            None if value is None or not score_range else (value - score_range[0]) / (score_range[1] - score_range[0])
        )

    rows = []
    for index, score in enumerate(scores):
        best = None if isinstance(score, str | None) else float(score)
        median = None if best is None else best - 1 if medians is None else float(medians[index])
        row = {
            **{"variant": "full", "task": task, "method": label, "label": label, "settings": "{}", "marks": ""},
            **{"seed": first_seed + index, "status": score if isinstance(score, str) else "ok"},
            **{"best": best, "median": median, "best_norm": norm(best), "median_norm": norm(median)},
            **{"data_best": 0.0, "data_best_norm": norm(0.0), "diversity": None, "novelty": None},
            **{"budget": 128, "preset": "quick", "task_version": "1", "task_options": "{}", "protocol": 1},
            **{f"{name}_digest": "0123456789abcdef" for name in ("code", "settings", "task", "data")},
            "score_range": score_range,
        }
        if score is not None:
            rows.append(row | changes)
    return rows


def board(*groups, **options):
    return leaderboard([row for group in groups for row in group], **options)


def save(path, *groups):
    path.write_bytes(to_csv(board(*groups)))
    return path
