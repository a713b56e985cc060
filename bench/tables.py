"""Keeping users' text as text: in a spreadsheet, and wherever it is shown on one line."""

import re

import pandas as pd

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def as_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def from_text(text: str) -> str:
    """Undo `as_text`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def one_line(text: object) -> str:
    """Line breaks become spaces, and other control characters their escapes, so that nothing acts on them."""
    return _CONTROL.sub(lambda found: " " if found[0].isspace() else ascii(found[0])[1:-1], str(text))


def to_csv(table: pd.DataFrame) -> bytes:
    shown, header = table.copy(deep=False), [str(as_text(name)) for name in table]
    for name in table:
        if not pd.api.types.is_numeric_dtype(table[name]):
            shown[name] = table[name].map(as_text)
    return shown.to_csv(index=False, header=header, lineterminator="\n").encode(errors="replace")
