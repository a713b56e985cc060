"""What the cluster has now, and whether an autoscaler may add more."""

import json

import ray
from ray.autoscaler.v2.sdk import get_cluster_resource_state
from ray.core.generated.autoscaler_pb2 import NodeStatus
from ray.experimental.internal_kv import internal_kv_get_gcs_client

from mbolab.tune.placement import Machines, Node


def live_nodes() -> dict[str, Node]:
    return {
        n["NodeID"]: (n["Resources"].get("CPU", 0), n["Resources"].get("GPU", 0)) for n in ray.nodes() if n["Alive"]
    }


def survey(local: bool) -> Machines:
    return Machines(live_nodes(), not local and _autoscales())


def _autoscales() -> bool:
    """Ray has no call for this, but only an autoscaler gives nodes a type. Its two versions tell it in two places."""
    gcs = internal_kv_get_gcs_client()
    report = json.loads(gcs.internal_kv_get(b"__autoscaling_status", None) or "{}").get("autoscaler_report", {})
    states = get_cluster_resource_state(gcs).node_states
    types = {*report.get("active_nodes", ()), *(s.ray_node_type_name for s in states if s.status != NodeStatus.DEAD)}
    return any(name and not name.startswith("node_") for name in types)
