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
from sedem_stream.on_ray.local import local_environment, start_local
from sedem_stream.on_ray.recipe import Recipe
from sedem_stream.on_ray.relay import relay
from sedem_stream.service.errors import CannotStart
from sedem_stream.service.listening import Address
from sedem_stream.service.token_file import TokenFile
from sedem_stream.service.tokens import POLL_SECONDS

log = structlog.get_logger()

LOCAL = "local"
APPLICATION = "sedem"


def launch(
    recipe: Recipe, cluster: str, listen: Address, metrics_listen: Address, tokens: TokenFile | None
) -> None:
    """On a cluster, every node's proxy takes the port of `listen`, and metrics are Ray's affair."""
    if cluster == LOCAL:
        if not metrics_listen.is_loopback():
            raise CannotStart("with a local Ray, --metrics-listen must be on loopback")
        listen, metrics_listen = _vacant(listen), _vacant(metrics_listen)
        os.environ.update(local_environment(listen, recipe.limits))
    elif not listen.port:
        raise CannotStart("on a cluster, --listen must name its port")
    import ray

    log.info("starting", follow=recipe.follow, ray=cluster)
    with ExitStack() as stack:
        stack.callback(log.info, "stopped")
        stack.callback(ray.shutdown)
        if cluster == LOCAL:
            cores = max(os.cpu_count() or 1, recipe.replicas[0] * recipe.threads)
            start_local(cores, metrics_listen.port)
        else:
            try:
                ray.init(cluster, logging_level=logging.WARNING)
            except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
                raise CannotStart(f"cannot join the Ray cluster at {cluster}: {error}") from error
        # After Ray has started, since it sets a handler of its own.
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, lambda *_: sys.exit(0))
        if tokens:
            relay(tokens.grants)
        _deploy(recipe, listen.port, stack, is_local=cluster == LOCAL)
        if cluster == LOCAL:
            log.info("ready", listen=str(listen), metrics_listen=str(metrics_listen))
        else:
            log.info("ready", listen=f"0.0.0.0:{listen.port}", metrics_listen=None)
        _relay_changes(tokens)


def _relay_changes(tokens: TokenFile | None) -> NoReturn:
    while tokens:
        time.sleep(POLL_SECONDS)
        earlier = tokens.grants
        if tokens.poll() is not earlier:
            relay(tokens.grants)
    while True:
        signal.pause()


def _deploy(recipe: Recipe, port: int, stack: ExitStack, *, is_local: bool) -> None:
    from ray import cluster_resources, serve

    from sedem_stream.on_ray.deployment import bind

    gpus = cluster_resources().get("GPU", 0)
    if recipe.needs_gpu and not gpus:
        if is_local:
            raise CannotStart(f"device {recipe.device} is missing: Ray finds no GPU here")
        log.warning("the cluster has no GPU; the replicas wait until it gains some")
    # With several, the proxy would need every call to name its application.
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
        # Both let calls finish. A cluster must also be rid of our proxies.
        stack.callback(partial(serve.delete, APPLICATION) if is_local else serve.shutdown)
        log.info("waiting for a snapshot")
        serve.run(bind(recipe, gpus), name=APPLICATION)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise CannotStart(f"Ray could not start the replicas: {cause}") from error


def _vacant(address: Address) -> Address:
    """Ray can neither pick a port nor say plainly that one is taken."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        with socket.create_server((address.host, address.port), family=family) as probe:
            return replace(address, port=probe.getsockname()[1])
    except OSError as error:
        raise CannotStart(f"cannot listen on {address}: {os.strerror(error.errno or 0)}") from None
