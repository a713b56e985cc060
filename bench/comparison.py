"""Two scoreboards, cell by cell."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mbolab.bench import names, stats
from mbolab.bench.layout import entry_marks
from mbolab.bench.ranking import GAPS, rank_cells
from mbolab.bench.scoreboard import Scoreboard

INCOMPARABLE = "not comparable"

_KEYS = ["variant", "label", "task"]
_SIDES = ("a", "b")
#: What may differ between the sides, and its name in a note. A difference of the first kind rules out a verdict.
_PROBLEM = {"budget": "budget", "task_version": "task version", "task_options": "task options", "protocol": "protocol"}
_CHOSEN = {"method": "method", "preset": "preset"}
_DIGESTED = {
    "code_digest": "method code",
    "settings_digest": "settings",
    "task_digest": "task code",
    "data_digest": "data",
}

COLUMNS = [
    *(*_KEYS, "mean_a", "mean_b", "difference", "verdict", "std_a", "std_b", "seeds_a", "seeds_b"),
    *("failed_a", "failed_b", "difference_low", "difference_high", "test", "p", "p_holm", "improvement", "scale"),
    *("marks_a", "marks_b", "notes"),
]


@dataclass(frozen=True, eq=False)
class Comparison:
    """B against A. A difference is B minus A, and `better` says that B is."""

    a: Scoreboard
    b: Scoreboard
    cells: pd.DataFrame  #: those that both sides have
    ranks: pd.DataFrame  #: mean ranks among the entries and tasks of both sides; a positive `move` is a climb
    unmatched: pd.DataFrame  #: cells that one side has, with `only in A` or `only in B` as their verdict

    @property
    def regressions(self) -> pd.DataFrame:
        return self.cells[self.cells["verdict"] == stats.WORSE]

    def table(self) -> pd.DataFrame:
        """All three in one, as `--out` writes it."""
        ranks = self.ranks[["variant", "label", "mean_rank_a", "mean_rank_b"]]
        cells = pd.concat([self.cells, self.unmatched], ignore_index=True)
        return cells.merge(ranks.drop_duplicates(["variant", "label"], keep=False), how="left")


def compare_scoreboards(a: Scoreboard, b: Scoreboard, ties: str = "average") -> Comparison:
    """Test every cell that both have, with one Holm correction over all of them."""
    a = a.facing(b)
    b = b.facing(a)
    pairs = _pair(a, b)
    shared = pairs[pairs["_merge"] == "both"].reset_index(drop=True)
    notes: list[list[str]] = [[] for _ in range(len(shared))]
    same_scale = _rescale(shared, notes)
    comparable = _note_differences(shared, notes) & same_scale
    shared["difference"] = (shared["mean_b"] - shared["mean_a"]).where(same_scale)
    _judge(shared, comparable, notes)
    shared["notes"] = ["; ".join(texts) for texts in notes]
    alone = pairs[pairs["_merge"] != "both"]
    alone = alone.assign(
        verdict=np.where(alone["_merge"] == "left_only", "only in A", "only in B"),
        scale=alone["scale_a"].fillna(alone["scale_b"]),
    ).reindex(columns=COLUMNS)
    alone = alone.assign(test="", notes="").fillna({"marks_a": "", "marks_b": ""}).reset_index(drop=True)
    return Comparison(a, b, shared[COLUMNS], _rank_moves(shared[comparable], ties), alone)


def _pair(a: Scoreboard, b: Scoreboard) -> pd.DataFrame:
    """An outer join in A's order. Names are spelled as mbolab's side spells them, else as A does."""
    sides = [s.cells[s.cells["mean"].notna() | (s.cells["failed"] + s.cells["pending"] > 0)] for s in (a, b)]
    lead = int(b.is_ours and not a.is_ours)
    for column in () if a.is_ours and b.is_ours else ("label", "task"):
        spelling = names.respell(sides[1 - lead][column].unique(), sides[lead][column].unique())
        sides[1 - lead] = sides[1 - lead].assign(**{column: sides[1 - lead][column].map(spelling).astype(str)})
    # A side that holds a cell at several budgets or versions is matched on those too.
    mixed = any(side.duplicated(_KEYS).any() for side in sides)
    left, right = (
        side.assign(
            order=range(len(side)), apart=_budgets(side["budget"]) + " " + side["task_version"] if mixed else ""
        )
        for side in sides
    )
    pairs = left.merge(right, how="outer", on=[*_KEYS, "apart"], suffixes=("_a", "_b"), indicator=True)
    return pairs.sort_values(["order_a", "order_b"])


def _budgets(budgets: pd.Series) -> pd.Series:
    return budgets.map("{:.0f}".format).astype(str).replace("nan", "")


def _note(notes: list[list[str]], where: pd.Series, text: str | pd.Series) -> None:
    for row in np.flatnonzero(where).tolist():
        notes[row].append(text if isinstance(text, str) else text.iat[row])


def _rescale(pairs: pd.DataFrame, notes: list[list[str]]) -> pd.Series:
    """Normalise the raw side where the other is normalised. Returns whether a cell's sides now share a scale."""
    agree = pairs["scale_a"] == pairs["scale_b"]
    pairs["scale"] = pairs["scale_a"].mask(pairs["scale_a"] == "", pairs["scale_b"])
    for own, other in (_SIDES, _SIDES[::-1]):
        low, width = pairs[f"range_low_{own}"], pairs[f"range_high_{own}"] - pairs[f"range_low_{own}"]
        scale, wanted = pairs[f"scale_{own}"], pairs[f"scale_{other}"]
        due = (scale == "raw") & (wanted == "normalised")
        done, unchanged = due & (width > 0), (low == 0) & (width == 1)
        pairs[f"mean_{own}"] = pairs[f"mean_{own}"].mask(done, (pairs[f"mean_{own}"] - low) / width)
        for name in (f"std_{own}", f"rounding_{own}"):
            pairs[name] = pairs[name].mask(done, pairs[name] / width)
        pairs.loc[done, "scale"] = "normalised"
        _note(notes, done & ~unchanged, f"scale differs: {own.upper()} was raw, and is shown normalised")
        _note(notes, due & ~done, f"scale differs: {own.upper()} is raw, and has no range to normalise by")
        unknown = (scale != "") & (wanted == "")
        harmless = unknown & (unchanged | (width.isna() & (scale == "raw")))
        _note(notes, unknown & ~harmless, f"the scale of {other.upper()} is unknown: give --scale raw or normalised")
        agree |= done | harmless
    return agree


def _note_differences(pairs: pd.DataFrame, notes: list[list[str]]) -> pd.Series:
    """Returns whether a cell's sides faced the same problem."""
    comparable, explained = pd.Series(True, pairs.index), pd.Series(False, pairs.index)
    # The digest of the data covers all of a cell's seeds, so with other seeds it may differ anyway.
    same_seeds = [x.keys() == y.keys() for x, y in zip(pairs["by_seed_a"], pairs["by_seed_b"], strict=True)]
    for column, name in (_PROBLEM | _CHOSEN | _DIGESTED).items():
        x, y = (pairs[f"{column}_{side}"] for side in _SIDES)
        if column == "budget":
            x, y = _budgets(x), _budgets(y)
        differs = (x != y) & (x != "") & (y != "")
        if column == "method":
            differs &= x.map(names.key) != y.map(names.key)
        elif column == "task_digest":
            differs &= ~explained
        elif column == "data_digest":
            differs &= np.array(same_seeds, dtype=bool)
        if not differs.any():
            continue
        if column in _PROBLEM:
            comparable &= ~differs
            explained |= differs & column.startswith("task")
        values = ": " + x + " in A, " + y + " in B" if column in _PROBLEM | _CHOSEN else ""
        _note(notes, differs, f"different {name}" + values)
    return comparable


def _samples(pairs: pd.DataFrame) -> list[stats.Samples]:
    values = np.split(stats.seed_matrix([*pairs["by_seed_a"], *pairs["by_seed_b"]]), 2)
    summaries = ([pairs[f"{name}_{side}"].to_numpy(float) for name in ("mean", "std", "seeds")] for side in _SIDES)
    return [stats.Samples(mean, std, count, seeds) for (mean, std, count), seeds in zip(summaries, values, strict=True)]


def _judge(pairs: pd.DataFrame, comparable: pd.Series, notes: list[list[str]]) -> None:
    """The scores of a cell with failed runs are those of its luckier seeds, so its failures decide instead."""
    a, b = _samples(pairs)
    test = stats.difference(a, b)
    shares = [(pairs[f"failed_{s}"] / (pairs[f"failed_{s}"] + pairs[f"seeds_{s}"].fillna(0))).fillna(0) for s in _SIDES]
    failing = shares[0] + shares[1] > 0
    tested = comparable & ~failing & np.isfinite(test.p)
    for name, values in zip(("p", "difference_low", "difference_high"), (test.p, *test.interval()), strict=True):
        pairs[name] = np.where(tested, values, np.nan)
    pairs["p_holm"] = stats.holm(pairs["p"])
    pairs["test"] = np.select([~tested, test.paired], ["", "paired t"], "Welch")
    pairs["improvement"] = np.where(comparable & ~failing, list(map(stats.improvement, b.values, a.values)), np.nan)
    # Within the rounding of a printed figure there is no difference, nor where the unshared seeds reverse it.
    real = pairs["difference"] * np.sign(test.estimate) > pairs["rounding_a"] + pairs["rounding_b"]
    finished = pairs[[f"{name}_b" for name in GAPS]].sum(axis=1) == 0
    pairs["verdict"] = np.select(
        [~comparable, shares[1] > shares[0], failing & finished, tested & ~real],
        [INCOMPARABLE, stats.WORSE, stats.BETTER, stats.SAME],
        stats.verdicts(test.estimate, pairs["p_holm"]),
    )
    for side in _SIDES:
        seeds, letter = pairs[f"seeds_{side}"], side.upper()
        for name in GAPS:
            if (count := pairs[f"{name}_{side}"]).any():
                _note(notes, count > 0, count.map(f"{{:.0f}} {name} in {letter}".format))
        open_ = comparable & ~failing & ~tested
        _note(notes, open_ & seeds.isna(), f"no test: the number of seeds in {letter} is unknown")
        _note(notes, open_ & (seeds == 1), f"no test: {letter} has one seed")
        _note(notes, open_ & (seeds > 1) & pairs[f"std_{side}"].isna(), f"no test: {letter} gives no spread")


def _rank_moves(pairs: pd.DataFrame, ties: str) -> pd.DataFrame:
    """Both sides are ranked over the same cells, so that an added entry or task moves nobody."""
    place = pairs[_KEYS].assign(budget=pairs["budget_a"], task_version=pairs["task_version_a"])
    moves = place.assign(marks=pairs["marks_a"] + " " + pairs["marks_b"] if len(pairs) else "")
    for side in _SIDES:
        cells = place.assign(**{name: pairs[f"{name}_{side}"] for name in GAPS})
        moves[f"mean_rank_{side}"] = rank_cells(cells, pairs[f"mean_{side}"], ties)["mean_rank"]
    moves["marks"] = moves["label"].map(entry_marks(moves))
    moves["move"] = moves["mean_rank_a"] - moves["mean_rank_b"]
    moves = moves.drop_duplicates(["variant", "budget", "label"]).drop(columns=["task", "task_version"])
    order = moves.assign(variant=pd.factorize(moves["variant"])[0]).sort_values(["variant", "budget", "mean_rank_b"])
    return moves.loc[order.index].reset_index(drop=True)
