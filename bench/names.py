"""Telling that two spellings name the same task, method or column."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

#: Design-Bench's lowest and highest score of each task (Trabucco et al. 2022), which papers normalise by.
RANGES = {
    "tfbind8": (0.0, 1.0),
    "tfbind10": (-1.8585268, 2.1287067),
    "superconductor": (0.00021, 185.0),
    "ant": (-386.90036, 590.24445),
    "dkitty": (-880.4585, 340.90985),
}
_TASK = re.compile("|".join([*RANGES, r"branin|gtopx\d|robotpush|rover|lunarlander|hopper|chembl|nas|gfp|utr"]))

_ASIDES = re.compile(r"\(ours\)|\[\d+(?:, ?\d+)*\]|\\(?:mathcal|textbf)|(?:-?exact|-?randomforest)-v\d$")
# A point inside a number and the sign of a setting's value tell entries apart, so they stay.
_PUNCTUATION = re.compile(r"[\s_'’‘`´*†‡${}()↑]|(?<!\d)\.|\.(?!\d)|(?<![=(])[-–‑]")
_SYNONYMS = {
    "antmorphology": "ant",
    "dkittymorphology": "dkitty",
    "supercon": "superconductor",
    "supercond": "superconductor",
    "tf8": "tfbind8",
    "tf10": "tfbind10",
    "grad": "gradascent",
    "gradientascent": "gradascent",
    "gradientascentmean": "gradascentmean",
    "gradientascentmin": "gradascentmin",
    "ramlistnet": "ram",
    "unisotimproved": "unisot",
    "unisonimproved": "unison",
    "randomsearch": "random",
    "bestinthedata": "dbest",
    "bestindata": "dbest",
    "databest": "dbest",
}


def key(name: str) -> str:
    """The same for `TF Bind 8`, `TF-Bind-8` and `tfbind8`."""
    plain = _PUNCTUATION.sub("", _ASIDES.sub("", unicodedata.normalize("NFKC", name).casefold()))
    return _SYNONYMS.get(plain, plain)


def is_task(name: str) -> bool:
    """Whether this names one of the field's usual tasks."""
    return _TASK.fullmatch(key(name)) is not None


def respell(names: Iterable[str], like: Iterable[str]) -> dict[str, str]:
    """For each of `names`, its spelling in `like`, or itself if that has none or the match would be a guess."""
    ours, theirs = dict.fromkeys(names), dict.fromkeys(like)
    loose = {name: key(name) for name in ours if name not in theirs}
    free = [(key(name), name) for name in theirs if name not in ours]
    uses, offers, spelling = Counter(loose.values()), Counter(k for k, _ in free), dict(free)
    matched = {name: spelling[k] for name, k in loose.items() if uses[k] == offers[k] == 1}
    return {name: matched.get(name, name) for name in ours}
