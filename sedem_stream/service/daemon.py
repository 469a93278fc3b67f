"""A daemon's life: claim the ports and the folder, load, serve, drain, save."""

import asyncio
import signal
import tempfile
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import grpc
import prometheus_client
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from open_inference.grpc.service import add_GRPCInferenceServiceServicer_to_server

from sedem_client.v1 import sedem_pb2, sedem_pb2_grpc
from sedem_stream.learner import check_stem, find_device
from sedem_stream.runtime.catalogue import Catalogue
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.runtime.models import Models
from sedem_stream.runtime.process import tune_process
from sedem_stream.service import open_inference
from sedem_stream.service.errors import CannotStart
from sedem_stream.service.gate import Gate
from sedem_stream.service.listening import Address, ServerTLS, bind
from sedem_stream.service.metrics import CallMetrics, ModelMetrics
from sedem_stream.service.servicer import Servicer
from sedem_stream.service.tokens import Tokens
from sedem_stream.store.data_folder import DataFolder

log = structlog.get_logger()

SERVICE = sedem_pb2.DESCRIPTOR.services_by_name["SedemService"].full_name
# How long calls in progress get to finish once the daemon is told to stop.
GRACE_SECONDS = 15.0


@dataclass(frozen=True)
class Config:
    listen: Address
    metrics_listen: Address
    data_dir: Path | None
    """None for a temporary folder that goes when the daemon does."""
    device: str
    threads: int | None
    catalogue: Catalogue
    limits: Limits
    tokens: Tokens
    tls: ServerTLS | None


async def serve(config: Config) -> None:
    """Run until SIGTERM or SIGINT. A failure to start is raised before anything is logged."""
    stopping = asyncio.Event()
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop_signal, stopping.set)
    threads, device = tune_process(config.threads), find_device(config.device)
    check_stem(config.catalogue.settings(), device)

    async with AsyncExitStack() as stack:
        registry = prometheus_client.CollectorRegistry()
        server = _server(config, CallMetrics(registry))
        address = bind(server, config.listen, config.tls)
        metrics_address = _serve_metrics(registry, config.metrics_listen, stack)
        data = _claim_folder(config.data_dir, stack)
        log.info("starting", data_dir=str(data.path), device=str(device), threads=threads)

        models = Models(data, config.catalogue, device, config.limits)
        stack.push_async_callback(models.close, save=config.data_dir is not None)
        await models.open()
        registry.register(ModelMetrics(models))
        inference = open_inference.OpenInference(models, stopping)
        add_GRPCInferenceServiceServicer_to_server(inference, server)
        health_service = await _add_services(server, Servicer(models, config.tokens, stopping))
        await server.start()
        log.info("ready", listen=str(address), metrics_listen=str(metrics_address))

        await stopping.wait()
        log.info("stopping")
        await health_service.enter_graceful_shutdown()
        await server.stop(GRACE_SECONDS)
    log.info("stopped")


def _server(config: Config, metrics: CallMetrics) -> grpc.aio.Server:
    options = [
        # Otherwise a second daemon would share the port in silence.
        ("grpc.so_reuseport", 0),
        ("grpc.max_receive_message_length", min(config.limits.max_message_mib * MIB, 2**31 - 1)),
        # Otherwise a client's pings would be taken for abuse, and its idle stream closed.
        ("grpc.http2.min_ping_interval_without_data_ms", 1000),
        ("grpc.http2.max_ping_strikes", 0),
        ("grpc.keepalive_permit_without_calls", 1),
        # A vanished client's streams would otherwise count against the limit for two hours.
        ("grpc.keepalive_time_ms", 60_000),
    ]
    gate = Gate(config.tokens, metrics, config.limits.max_streams)
    return grpc.aio.server(interceptors=[gate], options=options)


async def _add_services(server: grpc.aio.Server, servicer: Servicer) -> health.aio.HealthServicer:
    sedem_pb2_grpc.add_SedemServiceServicer_to_server(servicer, server)
    health_service = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    await health_service.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection(
        [SERVICE, open_inference.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    return health_service


def _serve_metrics(
    registry: prometheus_client.CollectorRegistry, address: Address, stack: AsyncExitStack
) -> Address:
    prometheus_client.disable_created_metrics()
    prometheus_client.ProcessCollector(registry=registry)
    try:
        http, _ = prometheus_client.start_http_server(address.port, address.host, registry)
    except OSError as error:
        raise CannotStart(f"cannot serve metrics on {address}: {error.strerror}") from None
    stack.callback(http.shutdown)
    return replace(address, port=http.server_port)


def _claim_folder(path: Path | None, stack: AsyncExitStack) -> DataFolder:
    try:
        path = path or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sedem-")))
        return stack.enter_context(closing(DataFolder(path.absolute())))
    except OSError as error:
        raise CannotStart(f"cannot use {path} as the data folder: {error.strerror}") from None
