"""The script that the old interpreter runs. It must work on Python 3.6 and import nothing of mbolab.

Each line of input is a request in JSON, and gets one line back. Whatever else is printed goes to standard error.
"""

import glob
import hashlib
import importlib
import importlib.util
import json
import os
import random
import sys
from typing import Any


def _sha256(paths: Any) -> str:
    total = hashlib.sha256()
    for path in paths:
        with open(path, "rb") as file:
            total.update(file.read())
    return total.hexdigest()


def _seed(seed: int) -> None:
    import numpy as np

    random.seed(seed)
    np.random.seed(seed)


class Server:
    def __init__(self, name: str, arguments: Any) -> None:
        self.name, self.arguments = name, arguments
        self.task: Any = None

    def _make(self) -> Any:
        if self.task is None:
            design_bench = importlib.import_module("design_bench")
            _seed(0)  # some tasks subsample their data with the global generator
            self.task = design_bench.make(self.name, **self.arguments)
        return self.task

    def survey(self) -> Any:
        """The package's code and the state of its data files, without the seconds that importing it takes."""
        spec = importlib.util.find_spec("design_bench")
        if spec is None or spec.origin is None:
            raise ImportError("the design-bench package is not installed for this interpreter")
        package = glob.escape(os.path.dirname(os.path.abspath(spec.origin)))
        data = sorted(filter(os.path.isfile, glob.glob(os.path.join(package + "_data", "**"), recursive=True)))
        return {
            "code": _sha256(sorted(glob.glob(os.path.join(package, "**", "*.py"), recursive=True))),
            "data": [[path, os.path.getsize(path), os.path.getmtime(path)] for path in data],
        }

    def export(self, path: str) -> None:
        import numpy as np

        task = self._make()
        x, y = task.x, task.y
        task.dataset._disable_subsample = True  # the package's own way to reach its hidden rows
        whole = task.dataset.y
        task.dataset._disable_subsample = False
        resource = getattr(task.oracle, "resource", None)  # only a learned oracle has one
        np.savez(
            path,
            x=x.reshape(len(x), -1),
            y=y.reshape(len(y)),
            classes=task.num_classes if task.is_discrete else 0,
            score_range=[whole.min(), whole.max()],
            model=_sha256([resource.disk_target] if resource else []),
        )

    def score(self, x: Any, seed: int) -> Any:
        import numpy as np

        task = self._make()
        _seed(seed)
        return np.ravel(task.predict(np.array(x).astype(task.input_dtype).reshape(-1, *task.input_shape))).tolist()


def main() -> None:
    del sys.path[0]  # this folder, whose modules must not shadow the environment's
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    server = Server(*json.loads(sys.argv[1]))
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(server, method)(*arguments)), file=replies, flush=True)


if __name__ == "__main__":
    main()
