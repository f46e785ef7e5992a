"""A real Ray cluster of one-core nodes on this machine, for the tests and the benchmark."""

import os
import socket
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}
# A dead node is noticed in seconds, not in a quarter of a minute.
_HEALTH_CHECKS = {"health_check_initial_delay_ms": 1000, "health_check_period_ms": 500}


def is_isolated():
    """Whether this process has all that tests/cluster/isolated gives."""
    return (
        [name for _, name in socket.if_nameindex()] == ["lo"]
        and all(os.environ.get(name) == value for name, value in SETTINGS.items())
        and os.environ.get("RAY_TMPDIR") == str(Path.home())
        and (Path.home() / "ray_bootstrap_config.yaml").exists()
    )


def require_isolation():
    if not is_isolated():
        raise RuntimeError("Ray is started only under tests/cluster/isolated: `make test-cluster`")


@contextmanager
def two_nodes():
    """With token authentication, which this process and its children are set up for."""
    require_isolation()
    from ray.cluster_utils import Cluster

    # Ray's workers would otherwise yield to every other process, and starve on a busy machine.
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
    head = {"num_cpus": 1, "include_dashboard": False, "_system_config": _HEALTH_CHECKS}
    cluster = Cluster(initialize_head=True, head_node_args=head, enable_token_auth=True)
    try:
        add_node(cluster)
        yield cluster
    finally:
        cluster.shutdown()


def add_node(cluster, cores=1, **variables):
    """`variables` go into the node's environment."""
    require_isolation()
    with mock.patch.dict(os.environ, variables):
        return cluster.add_node(num_cpus=cores)
