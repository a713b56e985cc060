"""A real Ray cluster of several nodes on this machine, kept on loopback. Run as a script, this is its keeper."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil


class Nodes:
    def __init__(self, keeper, env, home):
        self.keeper, self.env, self.home = keeper, env, home
        self.address, self.dashboard = self._answer()

    def _answer(self):
        return json.loads(next(line for line in self.keeper.stdout if line.startswith("=")).removeprefix("="))

    def _ask(self, *request):
        print(json.dumps(request), file=self.keeper.stdin, flush=True)
        return self._answer()

    def add(self, name, cpus, gpus=0, **env):
        """Its workers see their node's name in NODE."""
        self._ask("add", name, cpus, gpus, env)

    def kill(self, name):
        self._ask("kill", name)

    def busy(self):
        return self._ask("busy")

    def workers(self):
        found = []
        for process in self.keeper.children(recursive=True):
            try:
                found += [process] * ("ray::ImplicitFunc" in " ".join(process.cmdline()))
            except psutil.Error:
                continue
        return found


@contextmanager
def cluster(head_cpus=0, dashboard=False):
    """The nodes have no task data, and a working folder and a cache of their own."""
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="nodes-", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks cloud-metadata addresses who hosts it
        env = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_TMPDIR": home,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        private = {"HOME": home, "MBOLAB_DATA": "", "MBOLAB_CACHE": f"{home}/cache", "RAY_worker_niceness": "0"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-P", __file__, json.dumps({"num_cpus": head_cpus, "include_dashboard": dashboard})]
        with psutil.Popen(command, cwd=home, env=os.environ | env | private, start_new_session=True, **pipes) as keeper:
            yield Nodes(keeper, env, Path(home))  # closing its input ends it


def keep():
    import ray
    from ray.cluster_utils import Cluster

    def answer(value):
        print(f"\n={json.dumps(value)}", flush=True)

    options = {"object_store_memory": 200_000_000, "node_ip_address": "127.0.0.1"}
    head = {"num_gpus": 0, "dashboard_port": 0, "dashboard_agent_listen_port": 0} | json.loads(sys.argv[1])
    nodes, named = Cluster(True, False, options | head), {}
    try:
        ray.init(address=nodes.address, logging_level="CRITICAL", log_to_driver=False)
        answer([nodes.address, nodes.webui_url])
        for verb, *arguments in map(json.loads, sys.stdin):
            if verb == "add":
                name, cpus, gpus, env = arguments
                named[name] = nodes.add_node(num_cpus=cpus, num_gpus=gpus, env_vars=env | {"NODE": name}, **options)
            elif verb == "kill":
                nodes.remove_node(named.pop(arguments[0]), allow_graceful=False)
            answer(ray.cluster_resources().get("CPU", 0) - ray.available_resources().get("CPU", 0))
    finally:
        family = psutil.Process().children(recursive=True)
        for process in family:
            try:
                process.kill()
            except psutil.Error:
                continue
        os._exit(0)


if __name__ == "__main__":
    keep()
