"""The CSV file that a command's --out names."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mbolab.bench import InputError
from mbolab.bench.tables import to_csv
from mbolab.tune.store import write_atomically


def check_csv_path(out: Path, inputs: Iterable[Path]) -> None:
    if out.resolve() in [path.expanduser().resolve() for path in inputs]:
        raise InputError(f"--out would write over {out}, which is being read. Choose another name.")
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out writes CSV, so {out} should end in .csv.")


def write_csv(out: Path, table: pd.DataFrame) -> None:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, to_csv(table))
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
