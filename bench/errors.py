"""Errors that the user can fix, worded so that they need no traceback."""

import difflib
import reprlib
from collections.abc import Iterable

from pydantic import ValidationError


class InputError(ValueError):
    """Bad input, refused before any work. The command line prints the message and exits with status 2."""


def match(kind: str, name: object, known: Iterable[str]) -> str:
    """The entry of `known` that `name` spells, in any letter case; else an error with the nearest match."""
    text, choices = str(name).strip(), sorted(known)
    if text in choices:
        return text
    same = [choice for choice in choices if choice.casefold() == text.casefold()]
    if len(same) == 1:
        return same[0]
    folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(text[:100].casefold(), folded, n=1)
    hint = f" Did you mean {folded[near[0]]!r}?" if near else ""
    listing = f"Known: {', '.join(choices)}." if choices else "There are none to choose from."
    raise InputError(f"Unknown {kind} {text[:100]!r}.{hint} {listing}")


def explain(error: ValidationError) -> str:
    """Pydantic's findings, as `key: what is wrong` without its links and type codes."""
    findings = []
    for item in error.errors()[:5]:
        where = ".".join(str(part + 1 if isinstance(part, int) else part) for part in item["loc"])
        if item["type"] == "value_error":
            what = str(item["ctx"]["error"])
        elif item["type"] == "missing":
            what = "is required"
        else:
            what = f"{item['msg']}, not {reprlib.repr(item['input'])}"
        findings.append(f"{where}: {what}" if where else what)
    return "\n".join(findings)
