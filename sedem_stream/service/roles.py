"""The two things that a process can be: the writer of some models, or a replica of them."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from open_inference.grpc.service import add_GRPCInferenceServiceServicer_to_server

from sedem_client.v1.sedem_pb2_grpc import add_SedemServiceServicer_to_server
from sedem_stream.runtime.core import ReadCore, ReplicaCore, WriterCore
from sedem_stream.runtime.hosting.models import Models
from sedem_stream.runtime.replication.publisher import Publisher
from sedem_stream.runtime.replication.replica import Replica
from sedem_stream.service.metrics import Reading, replica_readings, writer_readings
from sedem_stream.service.open_inference import OpenInference
from sedem_stream.service.servicer import ReadServicer, ReplicaServicer, WriterServicer
from sedem_stream.service.tokens import Tokens


@dataclass(frozen=True)
class Role:
    """What the transports need of a writer or a replica."""

    core: ReadCore
    servicer: ReadServicer
    readings: Callable[[], Iterator[Reading]]
    ready: asyncio.Event
    stopping: asyncio.Event

    @property
    def inference(self) -> OpenInference:
        return OpenInference(self.core, lambda: self.ready.is_set() and not self.stopping.is_set())

    def add_to(self, server: Any) -> None:
        """Add the role's two gRPC services to a server."""
        add_SedemServiceServicer_to_server(self.servicer, server)
        add_GRPCInferenceServiceServicer_to_server(self.inference, server)


def as_writer(
    models: Models, publisher: Publisher | None, tokens: Tokens, stopping: asyncio.Event
) -> Role:
    """Make the role of a writer, whose `models` are open already, so that it is ready at once."""
    ready = asyncio.Event()
    ready.set()
    core = WriterCore(models, publisher)
    servicer = WriterServicer(core, tokens, stopping)
    return Role(core, servicer, partial(writer_readings, models, publisher), ready, stopping)


def as_replica(replica: Replica, tokens: Tokens, stopping: asyncio.Event) -> Role:
    core = ReplicaCore(replica)
    servicer = ReplicaServicer(core, tokens, stopping)
    return Role(core, servicer, partial(replica_readings, replica), replica.ready, stopping)
