"""A lab's table from real measurements: 500 DNA sequences of TFBind8, drawn from the whole range of scores.

python examples/binding.py write measured.csv
python examples/binding.py score measured.csv next.csv
"""

import sys

import numpy as np
import pandas as pd

from mbolab.bench import load_task

task, (action, *files) = load_task("tfbind8"), sys.argv[1:]
if action == "write":
    x = task.space.sample(np.random.default_rng(0), 500)
    sequences = ["".join("ACGT"[int(base)] for base in row) for row in x]
    pd.DataFrame({"id": range(1, 501), "sequence": sequences, "binding": task.score(x).round(4)}).to_csv(
        files[0], index=False
    )
else:
    scores = [task.score([list(map("ACGT".index, text)) for text in pd.read_csv(file)["sequence"]]) for file in files]
    print("Median measured binding of the table {:.3f}, of the proposals {:.3f}".format(*map(np.median, scores)))
