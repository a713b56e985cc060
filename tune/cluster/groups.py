"""Placement groups for Tune, removed only when that is safe.

Ray 2.61 can lose a node's CPUs and GPUs for good if a group is removed while it is being placed. Tune risks that
whenever it reuses a worker, since it then cancels the group that it had just asked for.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import ray
from ray.air.execution.resources.placement_group import PlacementGroupResourceManager
from ray.air.execution.resources.request import ResourceRequest
from ray.tune.execution import tune_controller


class Groups(PlacementGroupResourceManager):
    """A cancelled group stays as a spare. It serves the next equal request, or is removed once it has been placed."""

    #: At the end, a group that is not placed in this time has no room, so it is not being placed.
    settle_seconds = 2.0

    def __init__(self, update_interval_s: float = 0.1) -> None:
        super().__init__(update_interval_s)
        self.spares: Counter[ResourceRequest] = Counter()

    def request_resources(self, resource_request: ResourceRequest) -> None:
        if self.spares[resource_request]:
            self.spares[resource_request] -= 1
        else:
            super().request_resources(resource_request)

    def cancel_resource_request(self, resource_request: ResourceRequest) -> None:
        self.spares[resource_request] += 1
        self._remove_placed_spares()

    def update_state(self) -> None:
        super().update_state()
        self._remove_placed_spares()

    def _remove_placed_spares(self) -> None:
        for request in self.spares:
            while self.spares[request] > len(self._request_to_staged_pgs[request]):
                self.spares[request] -= 1
                self.free_resources(self.acquire_resources(request))

    def clear(self) -> None:
        while ray.is_initialized():
            for request, placed in self._request_to_ready_pgs.items():
                while placed:
                    self.free_resources(self.acquire_resources(request))
            self.spares.clear()
            if not (waiting := self.get_resource_futures()) or not ray.wait(waiting, timeout=self.settle_seconds)[0]:
                break
            self.update_state()
        super().clear()


@contextmanager
def safe_groups(private: bool) -> Iterator[None]:
    """`Tuner` has no option for its resource manager. A `private` Ray ends with the sweep, so nothing need settle."""
    groups = Groups()
    if private:
        groups.settle_seconds = 0
    tune_controller.PlacementGroupResourceManager = lambda: groups
    try:
        yield
    finally:
        tune_controller.PlacementGroupResourceManager = PlacementGroupResourceManager
        groups.clear()  # which Tune omits when it is interrupted
