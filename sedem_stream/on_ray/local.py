"""A private Ray on this machine, which listens on loopback and contacts nothing else."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.service.listening import Address

_LISTEN_VARIABLE = "_SEDEM_PROXY_LISTEN"


def local_environment(listen: Address, limits: Limits) -> dict[str, str]:
    """Return the variables to set before Ray is imported. Its processes inherit them."""
    largest_message = max(limits.max_message_mib, Limits.max_message_mib) * MIB
    unproxied = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy", "")  # noqa: SIM112
    return {
        _LISTEN_VARIABLE: str(listen),
        # Otherwise Ray's workers would send their metrics to `https_proxy`, and none would arrive.
        "no_grpc_proxy": f"127.0.0.1,localhost,{unproxied}".rstrip(","),
        # Despite its name, this is the switch that keeps a node on loopback, on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Ray's ports run whatever code they are sent, so they are closed to other users as well.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
        "RAY_AUTH_SKIP_METRICS": "1",
        "RAY_SERVE_GRPC_MAX_MESSAGE_SIZE": str(min(largest_message, 2**31 - 1)),
        # Otherwise replicas would yield to every other process, and lines of their logs be dropped.
        "RAY_worker_niceness": "0",
        "RAY_DEDUP_LOGS": "0",
        # Nothing of ours blocks a loop, so these threads would only add to each call's cost.
        "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
        "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    }


def start_local(cpus: int, metrics_port: int) -> None:
    import ray

    with _without_api_server():
        ray.init(
            "local",
            num_cpus=cpus,
            include_dashboard=False,
            logging_level=logging.WARNING,
            runtime_env={"worker_process_setup_hook": f"{__name__}.{confine_to_loopback.__name__}"},
            _metrics_export_port=metrics_port,
        )


@contextmanager
def _without_api_server() -> Iterator[None]:
    """Keep Ray from starting its API server, which Serve does not need.

    Even with no dashboard and no usage statistics, that process contacts the metadata addresses of
    three clouds to learn where it is running. Ray has no setting that leaves it out.
    """
    node_class = import_module("ray._private.node").Node
    # If Ray has renamed the method, reading it fails here, before anything has started.
    start_api_server = node_class.start_api_server
    node_class.start_api_server = lambda *_, **__: None
    try:
        yield
    finally:
        node_class.start_api_server = start_api_server


def confine_to_loopback() -> None:
    """Bind a worker's gRPC ports to loopback, and the proxy's to `--listen`. Each worker runs this.

    Serve would bind its proxy and a port of each replica to every interface, and has no setting
    for either.
    """
    listen = Address.parse(os.environ[_LISTEN_VARIABLE])
    server_class = import_module("grpc.aio._server").Server
    add_port = server_class.add_insecure_port

    def add_confined_port(server: Any, address: str) -> int:
        port = Address.parse(address).port
        confined = listen if port == listen.port else Address("127.0.0.1", port)
        return int(add_port(server, str(confined)))

    server_class.add_insecure_port = add_confined_port
