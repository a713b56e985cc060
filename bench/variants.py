"""Variants: ways to make any task's offline data scarcer or less reliable."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from mbolab.bench.errors import InputError, match

MIN_ROWS = 2
MAX_NOISE = 1000


@dataclass(frozen=True)
class Variant:
    kind: str  #: full, sparse, noisy or zero-shot
    level: Decimal | None = None

    @classmethod
    def parse(cls, text: str) -> "Variant":
        found = re.fullmatch(r"(.*?)[-_ ]?(-?(?:\d+\.?\d*|\.\d+)(?:[eE]-?\d{1,2})?)?", str(text).strip(), re.DOTALL)
        assert found is not None
        word, number = found.groups()
        if number is None:
            kind = match("variant", word, ["full", "zero-shot", "sparse-0.1", "noisy-0.1"])
            return cls(kind)
        if not word.isalpha():
            raise InputError(f"Cannot read the variant {text!r}. Write full, zero-shot, sparse-0.1 or noisy-0.1.")
        kind, level = match("kind of variant", word, ["sparse", "noisy"]), Decimal(number).normalize()
        most = 1 if kind == "sparse" else MAX_NOISE
        if not 0 < level <= most:
            raise InputError(f"Variant {text!r}: the number must be above 0 and at most {most}; 20% is {kind}-0.2.")
        return cls(kind, level)

    def __str__(self) -> str:
        return self.kind if self.level is None else f"{self.kind}-{self.level:f}"

    def rows(self, n: int, rng: np.random.Generator) -> NDArray[np.intp] | slice:
        """Which of `n` rows stay visible. For one seed, a smaller fraction is a subset of a larger one."""
        if self.kind != "sparse":
            return slice(0 if self.kind == "zero-shot" else n)
        assert self.level is not None
        count = math.floor(self.level * n)
        if count < MIN_ROWS:
            raise InputError(f"{self} leaves {count} of {n:,} rows, and a method needs at least {MIN_ROWS}.")
        return np.sort(rng.permutation(n)[:count])

    @property
    def noise(self) -> float:
        """The standard deviation of the noise on y, as a share of the range of scores."""
        return float(self.level or 0) if self.kind == "noisy" else 0.0
