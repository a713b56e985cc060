"""Writing tables that are safe to open in a spreadsheet."""

import re

import pandas as pd

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def as_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def to_csv(table: pd.DataFrame) -> bytes:
    text = {str(name): table[name].map(as_text) for name in table if not pd.api.types.is_numeric_dtype(table[name])}
    return table.assign(**text).to_csv(index=False, lineterminator="\n").encode(errors="replace")
