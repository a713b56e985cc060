"""The one reader of users' tables: CSV, TSV, xlsx and Parquet, as people and spreadsheets save them."""

import csv
import io
import itertools
import math
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mbolab.bench.errors import InputError, match
from mbolab.bench.space import Array
from mbolab.bench.tables import from_text

MAX_BYTES = 200_000_000  # of a file, and of what a workbook unpacks to
MAX_CELLS = 50_000_000
MAX_NUMBER = 400  # characters

_SEPARATORS = "\t;|,"  # a comma is the likeliest to stand inside a cell, so it loses a draw
_HEAD = 100  # rows that decide the separator and the header
_BLANK = re.compile(r"[-–—−/.?\s]*|#?n[./]?a\.?|nan|null|none", re.IGNORECASE)
_RULE = re.compile(r":?-{2,}:?|```\w*")  # Markdown's lines around and inside a table
_NUMERIC = re.compile(r"[-+−–]?[.,]?\d[-+−–\d\s.,eE±/()]*")
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}

Rows = list[list[str]]


def is_blank(text: str) -> bool:
    """Whether this, where a number is expected, says that there is none."""
    return _BLANK.fullmatch(text) is not None


def is_number(text: str) -> bool:
    plain = _plain(text)
    return any(form.fullmatch(plain) for form in _FORMS.values())


def _plain(text: str) -> str:
    return re.sub("[−–]", "-", unicodedata.normalize("NFKC", text[:MAX_NUMBER])).strip()


@dataclass(frozen=True, eq=False)
class Table:
    """A file's cells as text, so that a category spelled `NA` or `007` stays as it is."""

    name: str
    cells: pd.DataFrame  #: under the file's own headers, indexed by the row numbers that a spreadsheet shows
    title: str  #: what stood above the header
    separator: str  #: empty for a file that is not text

    def error(self, row: object, column: object, problem: str) -> InputError:
        return InputError(f"{self.name}, row {row}, column {column!r}: {problem}")

    def decimal(self, text: str, row: object, column: object) -> Decimal:
        """One number, with the digits that were written."""
        plain = _plain(text)
        marks = [mark for mark, form in _FORMS.items() if form.fullmatch(plain)]
        readings = {mark: Decimal(re.sub(rf"[^-+\deE{mark}]", "", plain).replace(",", ".")) for mark in marks}
        if not readings or len(text) > MAX_NUMBER or not math.isfinite(readings[marks[0]]):
            raise self.error(row, column, f"{text[:60]!r} is not a number. Correct it, or leave the cell empty.")
        if len(set(readings.values())) == 1:
            return readings[marks[0]]
        if "." in plain and (self._decimal_marks != {","} or not self.separator):
            return readings["."]
        if len(self._decimal_marks) == 1:
            return readings[min(self._decimal_marks)]
        raise self.error(row, column, f"{text!r} may be {readings[',']} or {readings['.']}. Write it as one of those.")

    def numbers(self, column: str) -> Array:
        """A column as finite numbers, NaN where it is blank. Anything else is an error that names the cell."""
        texts = self.cells[column].tolist()
        values = np.full(len(texts), np.nan)
        if "," not in self._decimal_marks:
            values[:] = [_plain_number(text) for text in texts]
        for position in np.flatnonzero(~np.isfinite(values)).tolist():
            text = texts[position]
            values[position] = math.nan if is_blank(text) else self.decimal(text, self.cells.index[position], column)
        return values

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks of those numbers in the file that can be read only one way."""
        texts = self.cells.to_numpy().ravel().tolist()
        if not any("," in text and _NUMERIC.fullmatch(text) for text in texts):
            return {"."}
        tokens = {token for text in texts if _NUMERIC.fullmatch(text) for token in re.findall(r"[\d.,]+", text)}
        fits = {"".join(mark for mark, form in _FORMS.items() if form.fullmatch(token)) for token in tokens}
        return fits & {".", ","} or ({","} if self.separator == ";" else set())


def _plain_number(text: str) -> float:
    try:
        return math.nan if "_" in text else float(text)
    except ValueError:
        return math.nan


def read_table(path: str | Path) -> Table:
    """Read a user's table. `book.xlsx#Sheet` names a sheet. Raises InputError."""
    name, sheet = str(path), None
    if found := re.fullmatch(r"(.+\.xls[xm])#(.+)", name, re.IGNORECASE):
        path, sheet = found.groups()
    path = Path(path).expanduser()
    kind = path.suffix.lower()
    if kind in (".xls", ".ods", ".numbers"):
        raise InputError(f"{name}: {kind} files cannot be read. Save it as xlsx or CSV.")
    try:
        _check_size(name, path.stat().st_size)
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)  # a pipe has no size
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    _check_size(name, len(content))
    if kind not in (".xlsx", ".xlsm", ".parquet"):
        return parse_csv(content, name)
    try:
        rows = _parquet_rows(content, name) if kind == ".parquet" else _workbook_rows(content, name, sheet)
    except InputError:
        raise
    except Exception as error:  # each library has many errors for a damaged file, and no common one
        raise InputError(f"{name} cannot be read as {kind[1:]}: {error}") from None
    return _table(name, rows, "", 0 if kind == ".parquet" else None)


def parse_csv(content: bytes, name: str) -> Table:
    try:
        text = _text(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from None
    csv.field_size_limit(MAX_BYTES)
    if declared := re.match(r"sep=([^\r\n\" ])(?=[\r\n])", text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _agreement(text[:1_000_000], candidate))
    rows: Rows = []
    try:
        rows.extend(_split(text, separator, strict=True))
    except csv.Error as error:
        raise InputError(f"{name}, row {len(rows) + 1}: a quotation mark is out of place ({error}).") from None
    return _table(name, rows, separator)


def _split(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)


def _agreement(text: str, separator: str) -> int:
    """How many of the first rows this separator cuts into the same number of cells."""
    widths = Counter(len(row) for row in itertools.islice(_split(text, separator), _HEAD) if len(row) > 1)
    return max(widths.values(), default=0)


def _check_size(name: str, size: int, limit: int | None = None, unit: str = "bytes") -> None:
    if size > (limit := limit or MAX_BYTES):
        raise InputError(f"{name} holds more than {limit:,} {unit}, the limit for a table.")


def _text(value: object) -> str:
    """Text that looks the same is the same: accents are composed, and a no-break space is a space."""
    return "" if value is None or value != value else unicodedata.normalize("NFC", str(value)).replace("\xa0", " ")


def _parquet_rows(content: bytes, name: str) -> Rows:
    import pyarrow.parquet  # type: ignore[import-untyped, unused-ignore]

    file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
    _check_size(name, file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS, "cells")
    columns = file.read().to_pydict()
    return [list(columns), *([_text(value) for value in row] for row in zip(*columns.values(), strict=True))]


def _workbook_rows(content: bytes, name: str, sheet: str | None) -> Rows:
    import openpyxl

    _check_size(name, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()))

    def read(page: Any) -> list[Any]:
        page.reset_dimensions()  # some programs write a wrong size
        rows, cells = [], 0
        for row in page.iter_rows():
            rows.append(row)
            _check_size(name, cells := cells + len(row), MAX_CELLS, "cells")
        return rows

    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no values
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        visible = [page.title for page in book.worksheets if page.sheet_state == "visible"]
        pages = {title: read(book[title]) for title in ([match("sheet", sheet, book.sheetnames)] if sheet else visible)}
        tables = [t for t, rows in pages.items() if sum(sum(c.value is not None for c in row) > 1 for row in rows) > 1]
        if len(tables) > 1:
            raise InputError(f"{name} has tables on the sheets {', '.join(tables)}. Name one: {name}#{tables[0]}")
        title = tables[0] if tables else max(pages, key=lambda title: len(pages[title]))
        rows = [[_text(cell.value) for cell in row] for row in pages[title]]
        # A formula that no spreadsheet has worked out has no value. It must not pass for an empty cell.
        hollow = [
            c for row in pages[title] for c in row if c.value is None and c.data_type == "n" and hasattr(c, "row")
        ]
        if hollow:
            formulas = read(openpyxl.load_workbook(io.BytesIO(content), read_only=True)[title])
            for cell in hollow:
                rows[cell.row - 1][cell.column - 1] = _text(formulas[cell.row - 1][cell.column - 1].value)
    return rows


def _table(name: str, raw: Rows, separator: str, header: int | None = None) -> Table:
    numbered = {}
    for number, row in enumerate(raw, 1):
        row = [text.strip() for text in row]
        if any(row) and not all(_RULE.fullmatch(text) for text in row if text):
            numbered[number] = [from_text(text) for text in row] if "'" in "".join(row) else row
    numbers, rows = list(numbered), list(numbered.values())
    if len(rows) < 2:
        raise InputError(f"{name} has no rows of data{' below its header' if rows else ''}.")
    width = max(map(len, rows))
    _check_size(name, width * len(rows), MAX_CELLS, "cells")
    lengths = [len(row) for row in rows]
    for row in rows:
        row += [""] * (width - len(row))
    start = _find_header(rows[:_HEAD], numbers) if header is None else header
    if start == len(rows) - 1:
        raise InputError(f"{name} has no rows of data below its header, row {numbers[start]}.")
    for number, row in zip(numbers[start:], rows[start:], strict=True):
        if separator and any(row[lengths[start] :]):
            advice = f"Name every column, and put quotes around a cell that holds {separator!r}."
            raise InputError(f"{name}, row {number} has more cells than the header, row {numbers[start]}. {advice}")
    names = _column_names(rows[start], rows[start - 1] if start else [])
    body = [(number, row) for number, row in zip(numbers, rows, strict=True) if row != rows[start]][start:]
    grid = np.array([row for _, row in body], dtype=object).reshape(len(body), width)
    kept = [index for index in range(width) if names[index] or grid[:, index].any()]
    columns = [names[index] or f"column {index + 1}" for index in kept]
    if repeated := [column for column, count in Counter(columns).items() if count > 1]:
        raise InputError(f"{name}, row {numbers[start]}: two columns are named {repeated[0]!r}. Rename one.")
    cells = pd.DataFrame(grid[:, kept], [number for number, _ in body], columns, dtype=object)
    return Table(name, cells, " ".join(text for row in rows[:start] for text in row if text), separator)


def _find_header(rows: Rows, numbers: Sequence[int]) -> int:
    """The first row that fills the columns in use. The first column may lack a name, as a corner often does."""
    filled = np.array([[bool(text) for text in row] for row in rows])
    wide = filled[filled.sum(axis=1) > 1]
    if not len(wide):
        return 0
    used = np.flatnonzero(2 * wide.sum(axis=0) >= len(wide))
    used = used[1:] if len(used) > 1 else np.flatnonzero(wide.any(axis=0))[1:]
    counts = filled[:, used].sum(axis=1)
    wordy = [not any(_NUMERIC.fullmatch(row[index]) for index in used) for row in rows]
    start = int(counts.argmax())
    if len(used) == 1:  # export details above the table are two cells wide as well, but an empty row follows them
        after_gap = [i for i in range(1, len(rows) - 1) if numbers[i] > numbers[i - 1] + 1 and counts[i] and wordy[i]]
        start = next((i for i in after_gap if not wordy[i + 1] and not is_blank(rows[i][used[0]])), start)
    if not wordy[start]:  # a row of data, below a header that leaves a column unnamed
        above = [i for i in range(start) if wordy[i] and 2 * counts[i] >= len(used)]
        start = above[-1] if above else start
    return start


def _column_names(header: Sequence[str], above: Sequence[str]) -> list[str]:
    """A name that is repeated or absent takes that of its group, from the row above."""
    header, counts = [" ".join(name.split()) for name in header], Counter(header)
    if sum(map(bool, above)) < 2:
        return list(header)
    groups = pd.Series([group or None for group in above]).ffill().fillna("")
    return [
        (f"{group} {name}".strip() if counts[name] > 1 else name) if name else own
        for name, own, group in zip(header, above, groups, strict=True)
    ]
