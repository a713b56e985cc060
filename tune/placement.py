"""Matching what jobs ask for with what the nodes have."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from mbolab.bench import InputError
from mbolab.tune.jobs import Job, Request

#: A node's CPUs and GPUs.
Node = tuple[float, float]


@dataclass
class Machines:
    nodes: dict[str, Node]  #: by id
    autoscales: bool = False  #: nodes of unknown sizes may be added
    _granted: dict[Request, Request] = field(default_factory=dict)

    def can_meet(self, request: Request) -> bool:
        return any(request.cpu <= cpu and request.gpu <= gpu for cpu, gpu in self.nodes.values())

    def grant(self, job: Job) -> Request:
        """A method's wish for a GPU is dropped where there is none.

        Any other request that cannot be met is refused, since Ray would leave it pending for ever.
        """
        if (request := job.request) not in self._granted:
            granted = Request(request.cpu, request.gpu if request.gpu_required or self.can_meet(request) else 0)
            if not (self.can_meet(granted) or self.autoscales):
                have = "; ".join(f"{cpu:g} CPU and {gpu:g} GPU" for cpu, gpu in sorted(set(self.nodes.values())))
                raise InputError(
                    f"{job.method.name} asks for {granted.cpu:g} CPU and {granted.gpu:g} GPU, and no node has that "
                    f"(there is {have}). Lower its `resources` in the sweep file."
                )
            if self.autoscales and granted.gpu < request.gpu:
                advice = "To have the autoscaler add one, give the entry `resources: {gpu: 1}`"
                logging.getLogger("mbolab").warning(f"{job.method.name} runs on CPUs, as no GPU node is up. {advice}.")
            self._granted[request] = granted
        return self._granted[request]

    def slots(self) -> int:
        """The most jobs that can run at once."""
        smallest = min((request.cpu for request in self._granted.values()), default=1)
        return max(1, sum(int(cpu / smallest) for cpu, _ in self.nodes.values()))


def find_node(nodes: Mapping[str, Node], taken: Iterable[tuple[str, Request]], request: Request) -> str | None:
    """A node with room for the request beside what is `taken`, and with as few idle GPUs as can be."""
    free = {name: list(node) for name, node in nodes.items()}
    for name, other in taken:
        if name in free:
            free[name][0] -= other.cpu
            free[name][1] -= other.gpu
    roomy = [
        name for name, (cpu, gpu) in free.items() if request.cpu <= cpu + 1e-6 and request.gpu <= max(gpu, 0) + 1e-6
    ]
    return min(roomy, key=lambda name: free[name][1], default=None)
