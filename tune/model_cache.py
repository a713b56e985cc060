"""Keeping a store's fitted models within a size limit. The one that was used longest ago goes first."""

from collections import Counter
from collections.abc import Iterable

from mbolab.tune.store import Store


class ModelCache:
    """A model with a `.keep` file beside it is outside the limit, and one that a waiting run needs stays for now."""

    def __init__(self, store: Store, gigabytes: float) -> None:
        self.store, self.limit = store, gigabytes * 1e9
        self.needed: Counter[str] = Counter()
        self.kept = kept_models(store)
        files = [(path.stat(), path.stem) for path in (store.folder / "models").glob("*.pkl")]
        files.sort(key=lambda file: file[0].st_mtime_ns)
        self.sizes = {fit_id: stat.st_size for stat, fit_id in files if fit_id not in self.kept}
        self.total = sum(self.sizes.values())

    def keep(self, fit_ids: Iterable[str]) -> None:
        for fit_id in set(fit_ids) - self.kept:
            keep_model(self.store, fit_id)
            self.kept.add(fit_id)
            self.total -= self.sizes.pop(fit_id, 0)

    def used(self, fit_id: str, size: int) -> None:
        """A model was stored or read."""
        if fit_id not in self.kept:
            self.store.model_path(fit_id).touch()
            self.total += size - self.sizes.pop(fit_id, 0)
            self.sizes[fit_id] = size

    def trim(self) -> None:
        doomed = []
        for fit_id, size in self.sizes.items():
            if self.total <= self.limit:
                break
            if not self.needed[fit_id]:
                doomed.append(fit_id)
                self.total -= size
        for fit_id in doomed:
            del self.sizes[fit_id]
            self.store.model_path(fit_id).unlink(missing_ok=True)


def keep_model(store: Store, fit_id: str) -> None:
    store.model_path(fit_id).with_suffix(".keep").touch()


def kept_models(store: Store) -> set[str]:
    return {path.stem for path in (store.folder / "models").glob("*.keep")}
