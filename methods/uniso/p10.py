"""P10 (Charton 2022): a number as a sign, the digits of its mantissa and a power of ten. 1.31 is `+ 1 3 1 E-2`."""

import numpy as np
from numpy.typing import NDArray

from mbolab.bench import Array

MAX_EXPONENT = 100
VOCABULARY = ["<s>", "+", "-", *"0123456789", *(f"E{power}" for power in range(-MAX_EXPONENT, MAX_EXPONENT + 1))]
START, PLUS, MINUS, ZERO, UNIT = map(VOCABULARY.index, ["<s>", "+", "-", "0", "E0"])


def encode(values: Array, digits: int) -> NDArray[np.int64]:
    """Token ids (n, digits + 2), keeping `digits` significant digits. Sizes beyond the exponents' reach saturate."""
    tokens = np.empty((len(values), digits + 2), dtype=np.int64)
    tokens[:, 0] = np.where(values < 0, MINUS, PLUS)
    for row, size in zip(tokens, np.abs(values).tolist(), strict=True):
        mantissa, _, power = f"{size:.{digits - 1}e}".replace(".", "").partition("e")
        exponent = int(power) - digits + 1
        if not size or exponent < -MAX_EXPONENT:
            mantissa, exponent = "0" * digits, 0
        elif exponent > MAX_EXPONENT:
            mantissa, exponent = "9" * digits, MAX_EXPONENT
        row[1:] = [*(ZERO + int(digit) for digit in mantissa), UNIT + exponent]
    return tokens


def decode(tokens: NDArray[np.int64]) -> Array:
    mantissa = (tokens[:, 1:-1] - ZERO) @ 10.0 ** np.arange(tokens.shape[1] - 3, -1, -1)
    return np.where(tokens[:, 0] == MINUS, -mantissa, mantissa) * 10.0 ** (tokens[:, -1] - UNIT)


def grammar(digits: int) -> NDArray[np.bool_]:
    """Which tokens may stand at each position: (digits + 2, vocabulary). Whatever obeys this is a number."""
    allowed = np.zeros((digits + 2, len(VOCABULARY)), dtype=bool)
    allowed[0, [PLUS, MINUS]] = allowed[1:-1, ZERO : ZERO + 10] = allowed[-1, UNIT - MAX_EXPONENT :] = True
    return allowed
