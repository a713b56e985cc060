"""One side of a comparison, read from a `leaderboard.csv` or from a table that someone typed."""

import json
import math
import re
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache
from typing import Any

import pandas as pd

from mbolab.bench import names
from mbolab.bench.errors import InputError, match
from mbolab.bench.layout import match_scale
from mbolab.bench.ranking import GAPS, METRICS, TABLE, rank_cells
from mbolab.bench.reader import Table, is_blank
from mbolab.bench.variants import Variant

DIGESTS = ("code_digest", "settings_digest", "task_digest", "data_digest")
SPREADS = ("std", "se")
MAX_CELLS = 1_000_000

_TEXTS = ("method", "marks", "preset", "task_version", "task_options", "protocol", "scale", *DIGESTS)
_NUMBERS = ("seeds", "budget", "data_best", "range_low", "range_high", *GAPS)
_EMPTY: dict[str, Any] = dict.fromkeys(_TEXTS, "") | dict.fromkeys(("mean", "std", *_NUMBERS), math.nan)
_EMPTY |= dict.fromkeys(GAPS, 0) | {"rounding": 0.0, "by_seed": {}}
_COLUMNS = ["variant", "label", "task", *_EMPTY]

_METHOD_WORDS = ("label", "method", "methods", "algorithm", "algorithms", "model", "approach", "optimizer", "entry")
_TASK_WORDS = ("task", "tasks", "dataset", "datasets", "benchmark", "problem")
_SEED_WORDS = ("seeds", "n", "runs", "nseeds")
_STD_WORDS, _SE_WORDS = ("std", "sd", "stdev", "stddev", "spread"), ("se", "sem", "stderr")
#: Rows and columns of a paper's table that are neither a task nor a method.
_ASIDE = re.compile(
    r"(mean|avg|average|median)?ranks?(mean|median)?|mean|avg|average|totals?|sum|venue|year|notes?|optim(um|a)"
)
_CELL = re.compile(r"(.+?)(?:(?:±|\+/?[-−]|\\pm)(.+)|\((.+)\))?", re.DOTALL)
_DECORATION = re.compile(r"\\(?:textbf|mathbf|underline|emph)|[*_${}†‡↑↓≈]")
_FAILURE = re.compile(r"fail(ed|s)?|oom|time-?out|crash(ed)?|diverged", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Scoreboard:
    name: str
    cells: pd.DataFrame  #: variant, label, task, mean, std, seeds, scale and whatever else the source tells
    notes: tuple[str, ...] = ()  #: how it was read
    is_ours: bool = False  #: written by mbolab, so that its names are exact
    oriented: bool = True  #: false if nothing in the table says which names are tasks

    def ranks(self, ties: str = "average") -> pd.DataFrame:
        """Each entry's mean rank over all its tasks, best first."""
        cells = self.cells.assign(mean_rank=rank_cells(self.cells, self.cells["mean"], ties)["mean_rank"])
        entries = cells.drop_duplicates([*TABLE, "label"]).sort_values([*TABLE, "mean_rank"], kind="stable")
        return entries[[*TABLE, "label", "marks", "mean_rank"]].reset_index(drop=True)

    def facing(self, other: "Scoreboard") -> "Scoreboard":
        """With tasks and methods swapped, if the table left that open and `other` shows them to be."""

        def shared(ours: str, theirs: str) -> int:
            return len({*map(names.key, self.cells[ours].unique())} & {*map(names.key, other.cells[theirs].unique())})

        if self.oriented or shared("label", "task") <= shared("task", "task"):
            return self
        return replace(self, cells=self.cells.rename(columns={"label": "task", "task": "label"}), oriented=True)


def read_scoreboard(
    table: Table,
    by: str = "best",
    *,
    seeds: int | None = None,
    spread: str | None = None,
    scale: str | None = None,
    variant: str = "full",
) -> Scoreboard:
    """The keywords tell what a typed table leaves unsaid. A `leaderboard.csv` says all of that itself."""
    if seeds is not None and seeds < 1:
        raise InputError(f"The number of seeds must be at least 1, not {seeds}.")
    title = table.title.casefold()
    if scale is None and (said := re.search(r"\b(un-?|non-?|not )?normali[sz]ed|\braw\b", title)):
        scale = "normalised" if said[0].startswith("normali") else "raw"
    spread = match("spread", spread or ("se" if "standard error" in title else "std"), SPREADS)
    reader = _Reader(table, match("score", by, METRICS), spread == "se", str(Variant.parse(variant)))
    return reader.read(seeds, match_scale(scale) if scale else "")


@dataclass
class _Reader:
    table: Table
    by: str
    standard_errors: bool
    variant: str
    notes: list[str] = field(default_factory=list)
    oriented: bool = True

    def __post_init__(self) -> None:
        self.columns = {names.key(str(column)): str(column) for column in reversed(self.table.cells.columns)}
        self.is_ours = "bestmean" in self.columns and "taskversion" in self.columns

    def find(self, *words: str) -> str | None:
        return next((self.columns[k] for word in words if (k := names.key(word)) in self.columns), None)

    def read(self, seeds: int | None, scale: str) -> Scoreboard:
        name = self.table.name
        if self.find("run_id", "seed"):
            raise InputError(f"{name} has a row for each run. Give the leaderboard.csv beside it, or its folder.")
        label, task = self.find(*_METHOD_WORDS), self.find(*_TASK_WORDS)
        if (len(self.table.cells) * (1 if label and task else self.table.cells.shape[1])) > MAX_CELLS:
            raise InputError(f"{name} has more than {MAX_CELLS:,} cells, the limit for a comparison.")
        if self.is_ours and (lost := [column for column in ("variant", "label", "task") if not self.find(column)]):
            raise InputError(f"{name} is a leaderboard without its column {lost[0]}.")
        records = list(self._listed(label, task) if label and task else self._crossed(label, task))
        for record in records:
            if seeds and math.isnan(record["seeds"]):
                record["seeds"] = seeds
            if record.pop("se", False):
                record["std"] *= math.sqrt(record["seeds"])
        cells = pd.DataFrame(records, columns=[*_COLUMNS, "row"])
        if not self.is_ours:
            cells = self._with_scale(self._without_asides(cells), scale)
        if cells.empty:
            wanted = "Name the methods down one side and the tasks along the other, with cells such as 0.97 ± 0.02"
            raise InputError(f"{name} holds no scores. {wanted}.")
        if (twice := cells.duplicated(["variant", "label", "task", "budget", "task_version"])).any():
            cell = cells[twice].iloc[0]
            raise InputError(f"{name}, row {cell['row']}: {cell['label']!r} on {cell['task']!r} is listed twice.")
        return Scoreboard(name, cells[_COLUMNS].reset_index(drop=True), tuple(self.notes), self.is_ours, self.oriented)

    def _rows(self) -> Iterator[tuple[Any, dict[Any, str]]]:
        cells = self.table.cells
        columns = list(cells.columns)
        return ((row, dict(zip(columns, texts, strict=True))) for row, *texts in cells.itertuples(name=None))

    def _listed(self, label: str, task: str) -> Iterator[dict[str, Any]]:
        """A row for each cell, as in `leaderboard.csv`."""
        table, by = self.table, self.by
        mean = self.find(f"{by}_mean", *(() if self.is_ours else (by, "mean", "score", "value", "result")))
        if mean is None:
            raise InputError(f"{table.name} lists methods and tasks, but has no column `{by}_mean` or `mean`.")
        std, se = self.find(f"{by}_std", *_STD_WORDS), self.find(*_SE_WORDS)
        found = {name: self.find(*(_SEED_WORDS if name == "seeds" else [name])) for name in (*_NUMBERS, *_TEXTS)}
        numbers = {name: table.numbers(column).tolist() for name in _NUMBERS if (column := found[name])}
        texts = {name: column for name in _TEXTS if (column := found[name])}
        by_seed, variant = self.find(f"{by}_by_seed"), self.find("variant")
        for index, (row, values) in enumerate(self._rows()):
            if not (values[label] and values[task]) and self._is_footer(row, values, mean, label, task):
                continue
            record: dict[str, Any] = _EMPTY | {"label": values[label], "task": values[task], "row": row}
            record |= {name: column[index] for name, column in numbers.items() if not math.isnan(column[index])}
            record |= {name: _tidy(name, values[column]) for name, column in texts.items()}
            record |= self._score(row, values, mean, std or se, bool(se and not std))
            record["variant"] = self._variant(row, values, variant)
            if self.is_ours:
                record["scale"] = "raw"
                if by_seed and values[by_seed]:
                    record |= self._seeds(row, by_seed, values[by_seed], record)
            if self.is_ours or not math.isnan(record["mean"]) or record["failed"]:
                yield record

    def _is_footer(self, row: object, values: Mapping[str, str], mean: str, *keys: str) -> bool:
        """A total or a remark below the table. A score that lacks its name is an error."""
        first = next(text for text in values.values() if text)
        if values[mean] and not _ASIDE.fullmatch(names.key(first)):
            raise self.table.error(row, next(key for key in keys if not values[key]), "the name is missing.")
        return True

    def _variant(self, row: object, values: Mapping[str, str], column: str | None) -> str:
        try:
            return _variant_name(values[column]) if column and values[column] else self.variant
        except InputError as error:
            raise self.table.error(row, column, str(error)) from None

    def _seeds(self, row: object, column: str, text: str, record: Mapping[str, Any]) -> dict[str, Any]:
        """Each seed's score outlasts a spreadsheet's rounding. It is dropped if someone has changed the mean."""
        try:
            scores = {int(seed): float(score) for seed, score in json.loads(text).items()}
            mean = statistics.fmean(scores.values()) if scores else math.nan
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            raise self.table.error(
                row, column, f"{text[:40]!r} is damaged. Clear it, or use the original file."
            ) from None
        if not scores:
            return {}
        if not abs(mean - record["mean"]) <= 2 * record["rounding"] + 1e-12 * abs(mean):
            self.notes.append(f"Row {row}: the mean is not that of `{column}`, so the seeds' scores were left out.")
            return {}
        std = math.dist(list(scores.values()), [mean] * len(scores)) / math.sqrt(len(scores) - 1 or math.nan)
        return {"by_seed": scores, "mean": mean, "std": std, "seeds": len(scores), "rounding": 0.0}

    def _score(
        self, row: object, values: Mapping[str, str], column: str, spread: str | None, se: bool
    ) -> dict[str, Any]:
        text = _DECORATION.sub("", values[column]).strip()
        if _FAILURE.fullmatch(text):
            return {"failed": 1}
        if is_blank(text):
            return {}
        parts = _CELL.fullmatch(text) if len(text) < 1000 else None
        mean = self.table.decimal(parts[1] if parts else text, row, column)
        width = (parts and (parts[2] or parts[3])) or (values[spread].lstrip("± ") if spread else "")
        std = math.nan if is_blank(width) else float(self.table.decimal(width, row, spread or column))
        if std < 0:
            raise self.table.error(row, spread or column, f"a spread cannot be negative, and this one is {width}.")
        rounding = float(Decimal(5).scaleb(int(mean.as_tuple().exponent) - 1))
        se = se or (self.standard_errors and not self.is_ours)
        return {"mean": float(mean), "std": std, "rounding": rounding, "se": se}

    def _crossed(self, label: str | None, task: str | None) -> Iterator[dict[str, Any]]:
        """Methods down and tasks across, or the reverse."""
        cells, variant, seeds = self.table.cells, self.find("variant"), self.find(*_SEED_WORDS)
        free = [str(column) for column in cells if column not in (variant, seeds)]
        side = label or task or next((c for c in free if not cells[c].str.isdigit().all()), str(cells.columns[0]))
        if not (label or task) and all(re.fullmatch(r"[-+−\d\s.,±]*", text) for text in cells[side].tolist()):
            raise InputError(f"{self.table.name}: the first column, {side!r}, should name methods or tasks.")
        columns = self._score_columns([column for column in free if column != side])
        across, down = sum(map(names.is_task, columns)), sum(map(names.is_task, cells[side].unique()))
        methods_down = across > down if across != down else not task
        self.oriented = across != down or bool(label or task)
        counts = self.table.numbers(seeds) if seeds else [math.nan] * len(cells)
        for (row, values), count in zip(self._rows(), counts, strict=True):
            if _ASIDE.fullmatch(names.key(values[side])):
                continue
            for heading, (column, spread, se) in columns.items():
                if not (score := self._score(row, values, column, spread, se)):
                    continue
                if not values[side]:
                    raise self.table.error(row, side, "the name is missing.")
                pair = (values[side], heading) if methods_down else (heading, values[side])
                place = {"label": pair[0], "task": pair[1], "variant": self._variant(row, values, variant), "row": row}
                yield _EMPTY | score | place | {"seeds": count}

    def _score_columns(self, columns: list[str]) -> dict[str, tuple[str, str | None, bool]]:
        """By heading: the column of means, that of spreads if they have their own, and whether those are errors."""
        found: dict[str, tuple[str, str | None, bool]] = {}
        ignored = []
        for column in columns:
            stem, _, word = re.sub(r"[\s_()]+", " ", column).strip().rpartition(" ")
            last = next(reversed(found), None)
            if last and word.casefold() in (*_STD_WORDS, *_SE_WORDS, "±"):
                heading = re.sub(r"[\s_(]+mean\)?$", "", last, flags=re.IGNORECASE)
                if names.key(stem) in ("", names.key(heading), names.key(last)):
                    mean = found.pop(last)[0]
                    found[last if names.key(stem) == names.key(last) else heading] = (
                        mean,
                        column,
                        word.casefold() in _SE_WORDS,
                    )
                    continue
            texts = [_DECORATION.sub("", text) for text in self.table.cells[column].tolist()]
            scored = any(re.match(r"\s*[-+−–(]?[.,]?\d", text) or _FAILURE.fullmatch(text) for text in texts)
            if _ASIDE.fullmatch(names.key(column)) or not scored:
                ignored.append(column)
            elif re.fullmatch(r"column \d+", column):
                raise InputError(f"{self.table.name}: {column} holds scores and has no name. Add its heading.")
            else:
                found[column] = (column, None, False)
        if ignored:
            self.notes.append(f"Not read as scores: {', '.join(ignored)}.")
        return found

    def _without_asides(self, cells: pd.DataFrame) -> pd.DataFrame:
        """The best score in the data is no entry, but it tells the scale."""
        data = cells["label"].map(names.key) == "dbest"
        best = cells[data].groupby("task")["mean"].first()
        cells = cells.assign(data_best=cells["data_best"].fillna(cells["task"].map(best)))
        return cells[~data & (cells["task"].map(names.key) != "dbest")]

    def _with_scale(self, cells: pd.DataFrame, scale: str) -> pd.DataFrame:
        """Where nothing states the scale, it is told from the tasks whose two scales lie far apart."""
        ranges = {task: names.RANGES.get(names.key(task), (math.nan, math.nan)) for task in cells["task"].unique()}
        low, high = (cells["task"].map({task: ends[side] for task, ends in ranges.items()}) for side in (0, 1))
        cells = cells.assign(range_low=cells["range_low"].fillna(low), range_high=cells["range_high"].fillna(high))
        if not scale and len(cells):
            large = cells.groupby("task")["mean"].transform("median").abs() > 3
            # The best row of TFBind10's data is 0.005 raw and 0.467 normalised.
            data = cells.loc[cells["task"].map(names.key) == "tfbind10", "data_best"].dropna()
            votes = {*large[(high - low > 100) & cells["mean"].notna()], *(data < 0.2)}
            agreed = ("raw" if votes.pop() else "normalised") if len(votes) == 1 else ""
            guess = pd.Series(agreed, cells.index).where(low.notna(), "").mask(large, "raw")
            if agreed and (cells["scale"] == "").any():
                self.notes.append(f"By their size, its Design-Bench scores are {agreed}.")
            return cells.assign(scale=cells["scale"].mask(cells["scale"] == "", guess))
        return cells.assign(scale=cells["scale"].mask(cells["scale"] == "", scale))


@cache
def _variant_name(text: str) -> str:
    return str(Variant.parse(text))


def _tidy(name: str, text: str) -> str:
    """Undo what a spreadsheet does to text that looks like a number. A digest that it has rounded is unknown."""
    if name in DIGESTS:
        return text.lower() if re.fullmatch(r"[0-9a-fA-F]{16}", text) else ""
    if name in ("task_version", "protocol") and re.fullmatch(r"\d[.,]\d+E\+00|\d{1,9}[.,]\d+", text):
        return re.sub(r"\.0+$", "", text.replace(",", ".").removesuffix("E+00"))
    return match_scale(text) if name == "scale" and text else text
