"""Taking a run's fitted model out of the store, as a file that a later sweep can name."""

from pathlib import Path

from mbolab.bench import InputError
from mbolab.tune.results import load_results


def save_model(folder: str | Path, run_id: str, path: str | Path) -> None:
    """Write the model of one run to `path`. The model must have `save(path)`, as UniSO's do."""
    if Path(path).exists():
        raise InputError(f"{path} exists already. Move it, or choose another name.")
    if not Path(path).parent.is_dir():
        raise InputError(f"There is no folder {Path(path).parent}.")
    run = load_results(folder).run(run_id)
    if not hasattr(model := run.model(), "save"):
        raise InputError(f"The method {run.info['method']} has no model that can be saved.")
    model.save(path)
