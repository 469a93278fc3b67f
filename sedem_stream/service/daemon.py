"""A daemon's life: claim the ports and the folder, serve, drain, save."""

import asyncio
import signal
import tempfile
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import prometheus_client
import structlog
import torch
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from sedem_client.v1 import sedem_pb2
from sedem_stream.errors import StemUnavailable
from sedem_stream.learner import check_stem, find_device
from sedem_stream.runtime.concurrency.threads import in_thread
from sedem_stream.runtime.hosting.catalogue import Catalogue
from sedem_stream.runtime.hosting.models import Models
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.runtime.process import tune_process
from sedem_stream.runtime.replication.lineage import Lineage
from sedem_stream.runtime.replication.offers import Offers
from sedem_stream.runtime.replication.publisher import Publisher
from sedem_stream.runtime.replication.replica import Replica
from sedem_stream.service import open_inference
from sedem_stream.service.errors import CannotStart
from sedem_stream.service.gate import Gate
from sedem_stream.service.listening import Address, ServerTLS, bind
from sedem_stream.service.metrics import CallMetrics, ModelMetrics
from sedem_stream.service.pickup import SharedPickup
from sedem_stream.service.roles import Role, as_replica, as_writer
from sedem_stream.service.scraping import MetricsPort
from sedem_stream.service.stopping import GRACE_SECONDS, Deadline
from sedem_stream.service.tokens import Tokens
from sedem_stream.store.data_folder import DataFolder
from sedem_stream.store.published.location import Location

log = structlog.get_logger()

SERVICE = sedem_pb2.DESCRIPTOR.services_by_name["SedemService"].full_name
# This is the largest value that one of gRPC's options can have.
NO_LIMIT = 2**31 - 1
# One connection may have this many calls in progress, beside every stream that is allowed.
SPARE_CALLS = 128


@dataclass(frozen=True)
class Config:
    """The options of `sedem serve`, parsed."""

    listen: Address
    metrics_listen: Address
    http_listen: Address | None
    http_hosts: tuple[str, ...]
    """The names by which browsers and proxies know the daemon."""
    data_dir: Path | None
    """With None, the daemon uses a temporary folder that goes when it does."""
    device: str
    threads: int | None
    catalogue: Catalogue
    limits: Limits
    tokens: Tokens
    tls: ServerTLS | None
    publish: Location | None
    publish_interval: float
    follow: Location | None
    """If given, the daemon is a replica, and has no data folder."""


async def serve(config: Config) -> None:
    """Run until SIGTERM or SIGINT. A failure to start is raised before anything is logged."""
    deadline = Deadline()
    stopping = _stop_on_signals(deadline)
    threads = tune_process(config.threads)
    device = find_device(config.device)
    if not config.follow:
        _check_stems(config.catalogue, device)

    async with AsyncExitStack() as stack:
        registry = prometheus_client.CollectorRegistry()
        gate = Gate(config.tokens, CallMetrics(registry), config.limits)
        following_tokens = asyncio.create_task(config.tokens.follow())
        stack.callback(following_tokens.cancel)
        metrics = MetricsPort(registry, config.tokens)
        server = _server(config, gate)
        addresses = {
            "listen": str(bind(server, config.listen, config.tls)),
            "metrics_listen": str(metrics.serve(config.metrics_listen, stack)),
        }
        http = None
        if config.http_listen:
            # It is imported only if it is needed, since that takes a while.
            from sedem_stream.service.http.server import HttpServer

            http = HttpServer(config.http_listen, config.http_hosts, config.tls, gate)
            addresses["http_listen"] = str(http.address)

        if config.follow:
            log.info("starting", follow=config.follow.url, device=str(device), threads=threads)
            replica = Replica(config.follow, device, config.limits)
            replica.start()
            stack.push_async_callback(replica.close)
            role = as_replica(replica, config.tokens, stopping)
        else:
            data = _claim_folder(config.data_dir, stack)
            log.info("starting", data_dir=str(data.path), device=str(device), threads=threads)
            models = _start_models(config, data, device, deadline, stack)
            publisher = _start_publisher(config, data, models, stack)
            role = as_writer(models, publisher, config.tokens, stopping)
        metrics.add_models(ModelMetrics(role.readings))

        transports = [_serve_grpc(server, role, addresses)]
        if http:
            transports.append(http.serve(role))
        await asyncio.gather(*transports)
    log.info("stopped")


def _stop_on_signals(deadline: Deadline) -> asyncio.Event:
    """Return an event that SIGTERM and SIGINT set. They also start the deadline."""
    stopping = asyncio.Event()

    def stop() -> None:
        stopping.set()
        deadline.start()

    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop_signal, stop)
    return stopping


def _start_models(
    config: Config,
    data: DataFolder,
    device: torch.device,
    deadline: Deadline,
    stack: AsyncExitStack,
) -> Models:
    models = Models(data, config.catalogue, device, config.limits)
    deadline.is_saving = models.is_saving
    deadline.temporary = None if config.data_dir else data.path
    stack.push_async_callback(models.close, save=config.data_dir is not None)
    models.open()
    models.start()
    return models


def _check_stems(catalogue: Catalogue, device: torch.device) -> None:
    """Refuse a mistyped stem. One that is only out of reach is tried again when it is needed."""
    try:
        check_stem(catalogue.settings(), device)
    except StemUnavailable as error:
        log.warning("starting without a stem", cause=str(error))


async def _serve_grpc(server: grpc.aio.Server, role: Role, addresses: dict[str, str]) -> None:
    """Serve gRPC until the daemon is told to stop, and then let the calls in progress finish."""
    services = SharedPickup(server)
    role.add_to(services)
    health_service = _add_standard_services(services)
    await _set_health(health_service, role.ready.is_set())
    await server.start()

    async def announce() -> None:
        if not role.ready.is_set():
            log.info("waiting for a snapshot", **addresses)
        await role.ready.wait()
        await _set_health(health_service, True)
        log.info("ready", **addresses)

    announcing = asyncio.create_task(announce())
    await role.stopping.wait()
    announcing.cancel()
    log.info("stopping")
    await health_service.enter_graceful_shutdown()
    await server.stop(GRACE_SECONDS)


def _start_publisher(
    config: Config, data: DataFolder, models: Models, stack: AsyncExitStack
) -> Publisher | None:
    if not config.publish:
        return None
    log.info("publishing", url=config.publish.url, interval=config.publish_interval)
    publisher = Publisher(
        config.publish,
        config.publish_interval,
        data.identity(),
        Offers(models.all),
        models.milestone,
        Lineage(data.deletions, models.has_passed),
    )
    publisher.task.start()
    stack.push_async_callback(in_thread, lambda: publisher.task.stop(last_turn=True))
    return publisher


def _server(config: Config, gate: Gate) -> grpc.aio.Server:
    options = [
        # Otherwise a second daemon would share the port in silence.
        ("grpc.so_reuseport", 0),
        ("grpc.max_receive_message_length", min(config.limits.max_message_mib * MIB, NO_LIMIT)),
        # Otherwise a client's pings would be taken for abuse, and its idle stream closed.
        ("grpc.http2.min_ping_interval_without_data_ms", 1000),
        ("grpc.http2.max_ping_strikes", 0),
        ("grpc.keepalive_permit_without_calls", 1),
        # A vanished client's streams would otherwise count against the limit for two hours.
        ("grpc.keepalive_time_ms", 60_000),
        # Calls are picked up in order, so the rest of a burst must wait in its client.
        ("grpc.max_concurrent_streams", min(config.limits.max_streams + SPARE_CALLS, NO_LIMIT)),
        # gRPC cancels calls once 1,000 wait to be picked up, or after 30 seconds. No client retries
        # that, and no metric sees it. The queues behind the gate refuse a flood properly.
        ("grpc.server.max_pending_requests", NO_LIMIT),
        ("grpc.server.max_pending_requests_hard_limit", NO_LIMIT),
        ("grpc.server_max_unrequested_time_in_server", 3600),
    ]
    return grpc.aio.server(interceptors=[gate], options=options)


def _add_standard_services(server: Any) -> health.aio.HealthServicer:
    health_service = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    # `enable_server_reflection` would take a `SharedPickup` for a blocking server.
    names = [SERVICE, open_inference.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection_service = reflection.aio.ReflectionServicer(names)
    reflection_pb2_grpc.add_ServerReflectionServicer_to_server(reflection_service, server)
    return health_service


async def _set_health(health_service: health.aio.HealthServicer, is_ready: bool) -> None:
    statuses = health_pb2.HealthCheckResponse
    for name in (health.OVERALL_HEALTH, SERVICE):
        await health_service.set(name, statuses.SERVING if is_ready else statuses.NOT_SERVING)


def _claim_folder(path: Path | None, stack: AsyncExitStack) -> DataFolder:
    try:
        if path is None:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sedem-")))
        return stack.enter_context(closing(DataFolder(path.absolute())))
    except OSError as error:
        raise CannotStart(f"cannot use {path} as the data folder: {error.strerror}") from None
