"""`sedem serve --follow URL --ray`: deploy the replicas, and remove them on SIGTERM or SIGINT."""

import logging
import os
import signal
import socket
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NoReturn

import structlog

from sedem_stream.on_ray import proxy
from sedem_stream.on_ray.config import ReplicaConfig
from sedem_stream.on_ray.local import local_environment, start_local
from sedem_stream.on_ray.token_relay import relay_grants
from sedem_stream.service.errors import CannotStart
from sedem_stream.service.listening import Address
from sedem_stream.service.token_file import TokenFile
from sedem_stream.service.tokens import POLL_SECONDS

log = structlog.get_logger()

LOCAL = "local"
APPLICATION = "sedem"


def launch(
    config: ReplicaConfig,
    cluster: str,
    listen: Address,
    metrics_listen: Address,
    tokens: TokenFile | None,
) -> None:
    """Run the replicas until a signal ends the process.

    On a cluster, every node's proxy listens on the port of `listen`, and Ray serves the metrics.
    """
    if cluster == LOCAL:
        if not metrics_listen.is_loopback():
            raise CannotStart("with a local Ray, --metrics-listen must be on loopback")
        listen = _with_free_port(listen)
        metrics_listen = _with_free_port(metrics_listen)
        os.environ.update(local_environment(listen, config.limits))
    elif not listen.port:
        raise CannotStart("on a cluster, --listen must name its port")
    import ray  # It reads the environment when it is imported.

    log.info("starting", follow=config.follow, ray=cluster)
    with ExitStack() as stack:
        stack.callback(log.info, "stopped")
        stack.callback(ray.shutdown)
        if cluster == LOCAL:
            cores = max(os.cpu_count() or 1, config.replicas[0] * config.threads)
            start_local(cores, metrics_listen.port)
        else:
            try:
                ray.init(cluster, logging_level=logging.WARNING)
            except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
                raise CannotStart(f"cannot join the Ray cluster at {cluster}: {error}") from error
        # This must come after Ray's start, which sets a handler of its own.
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, lambda *_: sys.exit(0))
        if tokens:
            relay_grants(tokens.grants)
        _deploy(config, listen.port, stack, is_local=cluster == LOCAL)
        if cluster == LOCAL:
            log.info("ready", listen=str(listen), metrics_listen=str(metrics_listen))
        else:
            log.info("ready", listen=f"0.0.0.0:{listen.port}", metrics_listen=None)
        _relay_token_changes(tokens)


def _relay_token_changes(tokens: TokenFile | None) -> NoReturn:
    """Wait for a signal, and meanwhile pass on each change of the token file."""
    while tokens:
        time.sleep(POLL_SECONDS)
        earlier = tokens.grants
        if tokens.poll() is not earlier:
            relay_grants(tokens.grants)
    while True:
        signal.pause()


def _deploy(config: ReplicaConfig, port: int, stack: ExitStack, *, is_local: bool) -> None:
    from ray import cluster_resources, serve

    from sedem_stream.on_ray.deployment import bind

    gpus = cluster_resources().get("GPU", 0)
    if config.needs_gpu and not gpus:
        if is_local:
            raise CannotStart(f"device {config.device} is missing: Ray finds no GPU here")
        log.warning("the cluster has no GPU; the replicas wait until it gains some")
    # With several applications, the proxy would need every call to name its application.
    if running := serve.status().applications:
        raise CannotStart(
            f"the replicas must be the only Serve application, but {min(running)!r} is running"
        )
    try:
        serve.start(
            # Serve always opens an HTTP port, for which we have no use.
            http_options={"port": 0},
            grpc_options={
                "port": port,
                "grpc_servicer_functions": [f"{proxy.__name__}.{proxy.add_services.__name__}"],
            },
            logging_config={"enable_access_log": False},
        )
        # Either way of stopping lets calls finish. On a cluster, our proxies must go as well.
        stack.callback(partial(serve.delete, APPLICATION) if is_local else serve.shutdown)
        log.info("waiting for a snapshot")
        serve.run(bind(config, gpus), name=APPLICATION)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise CannotStart(f"Ray could not start the replicas: {cause}") from error


def _with_free_port(address: Address) -> Address:
    """Check that the port is free, or pick one for port 0. Ray itself does neither clearly."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        with socket.create_server((address.host, address.port), family=family) as probe:
            return replace(address, port=probe.getsockname()[1])
    except OSError as error:
        raise CannotStart(f"cannot listen on {address}: {os.strerror(error.errno or 0)}") from None
