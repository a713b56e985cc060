"""Matching what jobs ask for with what the nodes have."""

from collections.abc import Sequence
from dataclasses import replace

from mbolab.bench import InputError
from mbolab.tune.jobs import Job, Request

#: A node's CPUs and GPUs.
Node = tuple[float, float]


def place(jobs: Sequence[Job], nodes: Sequence[Node]) -> list[Job]:
    """The jobs, with requests that some node can meet.

    A method's wish for a GPU is dropped where there is none. Any other request that cannot be met is refused, since
    Ray would leave it pending for ever.
    """

    def fits(request: Request) -> bool:
        return any(request.cpu <= cpu and request.gpu <= gpu for cpu, gpu in nodes)

    placed: dict[Request, Request] = {}
    for job in jobs:
        if (request := job.request) in placed:
            continue
        granted = Request(request.cpu, request.gpu if request.gpu_required or fits(request) else 0)
        if not fits(granted):
            have = "; ".join(f"{cpu:g} CPU and {gpu:g} GPU" for cpu, gpu in sorted(set(nodes)))
            raise InputError(
                f"{job.method.name} asks for {granted.cpu:g} CPU and {granted.gpu:g} GPU, and no node has that "
                f"(there is {have}). Lower its `resources` in the sweep file."
            )
        placed[request] = granted
    return [replace(job, request=placed[job.request]) for job in jobs]


def count_slots(jobs: Sequence[Job], nodes: Sequence[Node]) -> int:
    """The most jobs that can run at once."""
    smallest = min(job.request.cpu for job in jobs)
    return max(1, sum(int(cpu / smallest) for cpu, _ in nodes))
