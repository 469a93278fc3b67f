"""The two things that a process can be: the writer of some models, or a replica of them."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from open_inference.grpc.service import add_GRPCInferenceServiceServicer_to_server

from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.v1.sedem_pb2_grpc import add_SedemServiceServicer_to_server
from sedem_stream.runtime.errors import ReadOnly
from sedem_stream.runtime.models import Models
from sedem_stream.runtime.publisher import Publisher
from sedem_stream.runtime.replica import Replica
from sedem_stream.service import encoding
from sedem_stream.service.metrics import Reading, replica_readings, writer_readings
from sedem_stream.service.open_inference import OpenInference
from sedem_stream.service.reads import Reads
from sedem_stream.service.servicer import Servicer
from sedem_stream.service.tokens import Tokens


@dataclass(frozen=True)
class Role:
    models: Models | Replica
    servicer: Reads
    readings: Callable[[], Iterator[Reading]]
    ready: asyncio.Event
    stopping: asyncio.Event

    def add_to(self, server: Any) -> None:
        inference = OpenInference(
            self.models, lambda: self.ready.is_set() and not self.stopping.is_set()
        )
        add_SedemServiceServicer_to_server(self.servicer, server)
        add_GRPCInferenceServiceServicer_to_server(inference, server)


def as_writer(
    models: Models, publisher: Publisher | None, tokens: Tokens, stopping: asyncio.Event
) -> Role:
    """`models` are open already."""
    (ready := asyncio.Event()).set()
    servicer = Servicer(models, publisher, tokens, stopping)
    return Role(models, servicer, partial(writer_readings, models, publisher), ready, stopping)


def as_replica(replica: Replica, tokens: Tokens, stopping: asyncio.Event) -> Role:
    servicer = _ReplicaServicer(replica, tokens, stopping)
    return Role(replica, servicer, partial(replica_readings, replica), replica.ready, stopping)


class _ReplicaServicer(Reads):
    _models: Replica

    async def ListModels(
        self, request: pb.ListModelsRequest, context: Any
    ) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(models=map(encoding.followed_model_info, self._models.all()))

    def __getattr__(self, method: str) -> Callable[..., NoReturn]:
        """Whatever else the service has, or gains, is the writer's."""

        def refuse(request: Any, context: Any) -> NoReturn:
            raise ReadOnly(f"this is a read-only replica; send {method} to the model's writer")

        return refuse
