"""The blocking client."""

import time
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

import grpc

from sedem_client import decoding
from sedem_client.calls import Calls, rows_from, writing_whole
from sedem_client.connection import (
    TLS,
    FilePath,
    RetryPolicy,
    channel_options,
    credentials,
    require_serving,
)
from sedem_client.encoding import encode_label
from sedem_client.results import CheckpointInfo, Label, ModelInfo, Prediction, Receipt, Status
from sedem_client.stream import LearnStream
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.window import Window

T = TypeVar("T")


class Client(Calls):
    """One model of one daemon. Threads may share it. A refused call raises `SedemError`.

    `x` is an array of vectors or images, a list of JPEG or PNG bytes, or a list of dicts.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def wait_until_ready(self, seconds: float = 60.0) -> None:
        """Return once the daemon is serving, or raise after `seconds`."""
        policy = RetryPolicy(self.address, seconds)
        self._retry(lambda: require_serving(self._health(b"", timeout=self._timeout)), policy)

    def learn(self, x: Any, labels: Any) -> Receipt:
        """Return when the batch is on disk and visible to `predict`."""
        return decoding.receipt(self._write(self._stub.Learn, self._learn_request(x, labels)))

    def learn_stream(
        self,
        batches: Iterable[tuple[Any, Any]],
        *,
        on_receipt: Callable[[Receipt], object] | None = None,
        producer: str | None = None,
    ) -> Receipt | None:
        """Learn `(x, labels)` batches in order, many in flight, and return the last receipt.

        A refused batch ends the stream: all before it are learned, and none after. `on_receipt`
        is called for each batch, from another thread. A stream with a `producer` name resumes:
        given the same batches again, it skips those that the model has learned.
        """
        window = Window(on_receipt)
        stream = LearnStream(
            lambda requests: self._stub.LearnStream(requests, metadata=self._metadata),
            lambda: self._stream_retry_policy(window.acknowledged),
            window,
        )
        with self._producers.borrow(producer) as source:
            stream.run(self._stream_request(batch, source, window.added) for batch in batches)
        return window.last_receipt

    def predict(
        self,
        x: Any,
        *,
        top_k: int = 1,
        false_alarm_rate: float = 0.05,
        ids: Any = None,
        prior: str | None = None,
    ) -> Prediction:
        """Answer each sample. With `ids`, the daemon keeps the inputs for `feedback`.

        `false_alarm_rate` is the share of familiar inputs flagged as unknown. `prior`, which is
        `equal` or `observed`, replaces the model's own.
        """
        replies = []
        for first, request in self._predict_requests(x, top_k, false_alarm_rate, ids, prior):
            with rows_from(first):
                replies.append(self._call(self._stub.Predict, request))
        return decoding.prediction(replies)

    def feedback(self, ids: Any, labels: Any) -> Receipt:
        """Learn the labels of inputs that were predicted with these ids."""
        request = self._feedback_request(ids, labels)
        return decoding.feedback_receipt(self._write(self._stub.Feedback, request))

    def forget(self, label: Label) -> None:
        """Remove a label at once. It can be learned again."""
        self._write(
            self._stub.Forget, pb.ForgetRequest(model=self.model, label=encode_label(label))
        )

    def rename(self, label: Label, new_label: Label) -> None:
        """Rename a label, or merge it into `new_label` if that exists."""
        old, new = encode_label(label), encode_label(new_label)
        self._write(self._stub.Rename, pb.RenameRequest(model=self.model, label=old, new_label=new))

    def status(self) -> Status:
        return decoding.status(self._call(self._stub.Status, pb.StatusRequest(model=self.model)))

    def create_model(
        self, *, preset: str | None = None, stem: str | None = None, prior: str | None = None
    ) -> None:
        """Create this client's model. Without this, the first `learn` does, with the defaults."""
        request = pb.CreateModelRequest(model=self.model, preset=preset, stem=stem, prior=prior)
        self._call(self._stub.CreateModel, request)

    def list_models(self) -> list[ModelInfo]:
        return decoding.models(self._call(self._stub.ListModels, pb.ListModelsRequest()))

    def delete_model(self) -> None:
        """Delete this client's model, with its checkpoints."""
        self._call(self._stub.DeleteModel, pb.DeleteModelRequest(model=self.model))

    def create_checkpoint(self, name: str) -> CheckpointInfo:
        request = pb.CreateCheckpointRequest(model=self.model, name=name)
        return decoding.checkpoint(self._call(self._stub.CreateCheckpoint, request).checkpoint)

    def list_checkpoints(self) -> list[CheckpointInfo]:
        reply = self._call(self._stub.ListCheckpoints, pb.ListCheckpointsRequest(model=self.model))
        return [decoding.checkpoint(each) for each in reply.checkpoints]

    def delete_checkpoint(self, name: str) -> None:
        request = pb.DeleteCheckpointRequest(model=self.model, name=name)
        self._call(self._stub.DeleteCheckpoint, request)

    def rollback(self, name: str) -> None:
        """Return the model to a checkpoint, discarding what it has learned since."""
        self._write(self._stub.Rollback, pb.RollbackRequest(model=self.model, name=name))

    def export_checkpoint(self, name: str, path: FilePath) -> None:
        """Download a checkpoint to a file, which `Sedem.load` opens."""
        request = pb.ExportCheckpointRequest(model=self.model, name=name)

        def download() -> None:
            with writing_whole(path) as file:
                for reply in self._stub.ExportCheckpoint(request, metadata=self._metadata):
                    file.write(reply.chunk)

        self._retry(download)

    def import_checkpoint(self, name: str, path: FilePath) -> CheckpointInfo:
        """Upload a file as a checkpoint. A model that does not exist yet starts from it."""
        upload = self._stub.ImportCheckpoint
        reply = self._retry(
            lambda: upload(self._import_requests(name, path), metadata=self._metadata)
        )
        return decoding.checkpoint(reply.checkpoint)

    def _open_channel(self, tls: TLS | None) -> grpc.Channel:
        options = channel_options(self.address)
        if tls is None:
            return grpc.insecure_channel(self.address, options)
        return grpc.secure_channel(self.address, credentials(tls), options)

    def _write(self, method: Any, request: Any) -> Any:
        with self._producers.borrow() as producer:
            request.origin.CopyFrom(producer.next_origin())
            return self._call(method, request)

    def _call(self, method: Any, request: Any) -> Any:
        return self._retry(lambda: method(request, metadata=self._metadata, timeout=self._timeout))

    def _retry(self, attempt: Callable[[], T], policy: RetryPolicy | None = None) -> T:
        policy = policy or self._retry_policy()
        while True:
            try:
                reply = attempt()
            except grpc.RpcError as failure:
                time.sleep(policy.pause_after(failure))
            else:
                self._has_answered = True
                return reply
