"""What one column of a user's table is, and its cells as variables of a design and back."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import numpy as np

from mbolab.bench.errors import InputError
from mbolab.bench.reader import Table, is_blank, is_number
from mbolab.bench.space import Array, Categorical, Integer, Real

Kind = Literal["real", "integer", "categorical", "sequence"]
KINDS: tuple[Kind, ...] = ("real", "integer", "categorical", "sequence")
MAX_DECIMALS = 15

_ID_HEADER = re.compile(
    r"(.*[\W_])?(id|uuid|idx|index|barcode)|#|no\.?|(row|run|sample|experiment|trial|entry)([\W_]*(no\.?|number|#|id))?"
    r"|name|well|unnamed: \d+",
    re.IGNORECASE,
)
_BASES, _RESIDUES = set("ACGTU"), set("ACDEFGHIKLMNPQRSTVWY-*")


@dataclass(frozen=True)
class Column:
    name: str
    variables: tuple[Real | Integer | Categorical, ...]  #: one, or one for each position of a sequence
    kind: Kind
    decimals: int = 0

    def encode(self, table: Table) -> Array:
        """(rows, variables), NaN where a cell is blank."""
        if self.kind in ("real", "integer"):
            return table.numbers(self.name)[:, None]
        texts, inverse = np.unique(np.array(table.cells[self.name].tolist()), return_inverse=True)
        return self.encode_texts(texts.tolist())[inverse]

    def encode_texts(self, texts: Sequence[str]) -> Array:
        width, places = len(self.variables), [{_key(c): i for i, c in enumerate(choices)} for choices in self._choices]
        if self.kind == "categorical":
            return np.array([[places[0].get(_key(text), np.nan)] for text in texts], dtype=float)
        texts = [text if len(text) == width else " " * width for text in texts]
        letters = zip(*(map(str.upper, texts) if self._upper else texts), strict=True)
        return np.array([[at.get(c, np.nan) for c in row] for at, row in zip(places, letters, strict=True)], float).T

    def decode(self, x: Array) -> list[object]:
        if self.kind in ("real", "integer"):
            return [int(value) if self.kind == "integer" else value for value in x[:, 0].tolist()]
        return ["".join(choices[int(i)] for choices, i in zip(self._choices, row, strict=True)) for row in x]

    @property
    def _choices(self) -> list[Sequence[str]]:
        return [v.choices for v in self.variables if isinstance(v, Categorical) and not isinstance(v.choices, int)]

    @property
    def _upper(self) -> bool:
        return not any(letter.islower() for choices in self._choices for letter in choices)


def _key(text: str) -> str:
    """`Water` is `water`, but `Co` is not `CO`."""
    return " ".join(text.casefold().split()) if len(text) > 3 else text


def read_column(table: Table, name: str, kind: Kind) -> Column:
    """Its variables span what the column holds."""
    texts = [text for text in dict.fromkeys(table.cells[name].tolist()) if text]
    if kind == "categorical":
        counts = Counter(filter(None, table.cells[name].tolist()))
        commonest = {_key(text): text for text, _ in reversed(counts.most_common())}
        return Column(name, (Categorical(tuple(commonest[key] for key in sorted(commonest)), name),), kind)
    if kind == "sequence":
        return Column(name, _positions(table, name, texts), kind)
    values = table.numbers(name)
    if np.isnan(values).all():
        raise InputError(f"{table.name}: the column {name!r} holds no numbers.")
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if kind == "real":
        return Column(name, (Real(low, high, name),), kind, _decimals(values[np.isfinite(values)], high - low))
    if len(broken := np.flatnonzero(values % 1 > 0)):
        raise table.error(table.cells.index[broken[0]], name, f"{values[broken[0]]} is not a whole number.")
    return Column(name, (Integer(int(low), int(high), name),), kind)


def _decimals(values: Array, span: float) -> int:
    """As many as the table uses, but enough for twenty steps across its range and no more than for a million."""
    used = max(-int(Decimal(repr(value)).normalize().as_tuple().exponent) for value in values[:2000].tolist())
    scale = -int(np.floor(np.log10(span))) if span else 0
    return max(min(used, scale + 6), scale + 1 + (span * 10.0**scale < 2))


def _positions(table: Table, name: str, texts: list[str]) -> tuple[Categorical, ...]:
    texts = [text for text in texts if not is_blank(text)] if len(set(map(len, texts))) > 1 else texts
    length = int(np.bincount(list(map(len, texts)) or [0]).argmax())
    if odd := next((text for text in texts if len(text) != length), None):
        row = table.cells.index[table.cells[name].tolist().index(odd)]
        advice = "Align the sequences to one length, or ignore the column"
        raise table.error(row, name, f"{odd[:40]!r} has {len(odd)} letters, and most have {length}. {advice}.")
    if (letters := set("".join(texts))) != set("".join(letters).lower()) and set("".join(letters).upper()) <= _BASES:
        texts = [text.upper() for text in texts]
    columns = zip(*texts, strict=True)
    return tuple(Categorical(tuple(sorted(set(at))), f"{name}_{i}") for i, at in enumerate(columns, 1))


def infer_kind(table: Table, name: str) -> Kind | Literal["identifier", "constant", "mostly empty"]:
    cells = table.cells[name].tolist()
    texts = [text for text in dict.fromkeys(cells) if text]
    filled = len(cells) - cells.count("")
    if 2 * filled < len(cells):
        return "mostly empty"
    if len(set(map(_key, texts))) == 1:
        return "constant"
    unique, stated = len(texts) == filled and filled > 2, [text for text in texts if not is_blank(text)]
    if _ID_HEADER.fullmatch(name) and 2 * len(texts) > filled and not _is_sequence(stated, strict=True):
        return "identifier"
    coded = any(re.fullmatch(r"0\d+", text) for text in stated)
    numeric = set(filter(is_number, stated[:5000]))
    if stated and not coded and len(numeric) > 0.8 * len(stated[:5000]):
        values = table.numbers(name)  # names a cell that is no number
        values = values[np.isfinite(values)]
        if len(np.unique(values)) == 1:
            return "constant" if len(stated) == len(texts) else "categorical"
        if (values % 1).any() or np.abs(values).max() > 1e15:
            return "real"
        if {"none", "na"} & {text.casefold() for text in texts} and len(texts) <= 5:
            return "categorical"  # such as None, 1, 2
        counts = unique and filled > 9 and values[0] in (0, 1) and (np.diff(values) == 1).all()
        return "identifier" if counts else "integer"
    spelled = [text for text in stated if set(text.upper()) <= _BASES | _RESIDUES]  # all but a stray cell or two
    if _is_sequence(spelled if len(spelled) >= 0.8 * len(stated) else stated) or _is_sequence(stated):
        return "sequence"
    return "identifier" if (unique and filled > 9) or len(texts) > max(50, filled / 2) else "categorical"


def _is_sequence(texts: Sequence[str], strict: bool = False) -> bool:
    """Bases or residues, or else strings of one length that are many beside their alphabet, as words are not."""
    if not texts:
        return False
    letters, shortest, even = set("".join(texts)), min(map(len, texts)), len(set(map(len, texts))) == 1
    if set("".join(letters).upper()) <= _BASES and shortest >= (2 if even and len(texts) > 4 else 4):
        return True
    if letters <= _RESIDUES and shortest >= (4 if even and len(texts) > 9 else 12):
        return True
    if not even or strict or shortest < 2:
        return False
    if letters == {"0", "1"}:
        return True
    return all(letter.isalpha() or letter in "-*" for letter in letters) and len(texts) >= 2 * len(letters)
