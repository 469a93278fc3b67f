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
from sedem_client.descriptions import Descriptions
from sedem_client.marks import MarkedWrite, MarkedWrites, Marks
from sedem_client.results import (
    CheckpointInfo,
    Label,
    ModelInfo,
    Prediction,
    Receipt,
    Sample,
    SourceInfo,
    Span,
    Status,
)
from sedem_client.stream import LearnStream
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.window import Window

T = TypeVar("T")


class Client(Calls):
    """One model of one daemon. Threads may share it. A refused call raises `SedemError`.

    `x` is an array of vectors or images, a data frame, or a list of texts, of JPEG or PNG bytes, or
    of dicts.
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

    def learn(
        self,
        x: Any,
        labels: Any,
        *,
        ids: Any = None,
        source: str | None = None,
        keys: Any = None,
        spans: Iterable[Span] = (),
    ) -> Receipt:
        """Return when the batch is on disk and visible to `predict`.

        A sample replaces the one in the model's history that has its id. `source` names the
        write for `undo` and `samples`. `keys` group the samples, as by customer, for `delete`.
        """
        request = self._learn_request(x, labels, ids, spans, source=source, keys=keys)
        return decoding.receipt(self._write(self._stub.Learn, request))

    def describe_labels(self, descriptions: Descriptions, *, source: str | None = None) -> Receipt:
        """Give a text model labels before it has samples, each with a description or `""`."""
        request = self._describe_request(descriptions, source)
        return decoding.receipt(self._write(self._stub.DescribeLabels, request))

    def learn_stream(
        self,
        batches: Iterable[tuple[Any, ...]],
        *,
        on_receipt: Callable[[Receipt], object] | None = None,
        producer: str | None = None,
        source: str | None = None,
    ) -> Receipt | None:
        """Learn `(x, labels)` batches in order, many in flight, and return the last receipt.

        A batch may go on with the other fields of a `StreamBatch`, such as `ids`.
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
        with self._producers.borrow(producer) as sender:
            stream.run(
                self._stream_request(batch, sender, window.added, source) for batch in batches
            )
        return window.last_receipt

    def predict(
        self,
        x: Any,
        *,
        top_k: int = 1,
        false_alarm_rate: float = 0.05,
        ids: Any = None,
        prior: str | None = None,
        similar: int = 0,
        reasons: int = 0,
        target_accuracy: float | None = None,
    ) -> Prediction:
        """Answer each sample. With `ids`, the daemon keeps the inputs for `feedback`.

        `false_alarm_rate` is the share of familiar inputs flagged as unknown. `prior`, which is
        `equal` or `observed`, replaces the model's own. `similar` lists so many of the nearest
        learned samples, and `reasons` so many of the columns that weighed most.

        With a `target_accuracy`, the answers that are not `deferred` agree with the teacher at
        that rate. Give `ids` too, and send the teacher's labels for the others as `feedback`.
        """
        replies = []
        for first, request in self._predict_requests(
            x,
            ids,
            top_k,
            similar,
            reasons,
            false_alarm_rate=false_alarm_rate,
            prior=prior,
            target_accuracy=target_accuracy,
        ):
            with rows_from(first):
                replies.append(self._call(self._stub.Predict, request))
        return decoding.prediction(replies, similar, reasons)

    def feedback(
        self,
        ids: Any,
        labels: Any,
        *,
        source: str | None = None,
        numbers: Any = None,
        keys: Any = None,
        spans: Iterable[Span] = (),
        teacher: bool | None = None,
        disputed: Any = (),
        as_of: int | None = None,
    ) -> Receipt:
        """Learn the labels of inputs that were predicted with these ids, or amend them.

        `teacher` says whether they are a teacher's, which never replace a person's. By default,
        the answer to a deferred input is the teacher's. `disputed` has other deferred ids, to which
        the teacher gave a label that is not to be learned. `as_of` is as for `relabel`.
        """
        request = self._feedback_request(
            ids, labels, spans, source, numbers, keys, teacher, disputed, as_of
        )
        return decoding.receipt(self._write(self._stub.Feedback, request))

    def relabel(
        self,
        ids: Any,
        labels: Any,
        *,
        wait: bool = False,
        source: str | None = None,
        numbers: Any = None,
        as_of: int | None = None,
    ) -> Receipt:
        """Correct learned samples. Answers follow at once; `wait` waits until they are exact.

        With the `numbers` of listed samples, it reaches those very ones, even if ids are reused.
        `as_of` is `status().history.latest_write` from before the listing. The call is then refused
        if somebody has changed the samples or their labels meanwhile.
        """
        request = self._relabel_request(ids, labels, wait, source, numbers, as_of)
        return decoding.receipt(self._write(self._stub.Relabel, request))

    def delete(
        self,
        ids: Any,
        wait: bool = True,
        *,
        numbers: Any = None,
        waiting: bool = False,
        by_key: bool = False,
        as_of: int | None = None,
        spans: Iterable[Span] = (),
    ) -> Receipt:
        """Erase samples for good. `wait` waits until the model is rebuilt and the disk scrubbed.

        `numbers` and `as_of` are as for `relabel`. With `waiting`, it reaches only inputs that have
        no label. With `by_key`, the ids are keys, and all that came under them goes.
        """
        request = self._delete_request(ids, wait, spans, numbers, waiting, by_key, as_of)
        return decoding.receipt(self._write(self._stub.Delete, request))

    def undo(
        self,
        source: str | None = None,
        wait: bool = True,
        *,
        writes: Any = None,
        force: bool = False,
    ) -> Receipt:
        """Take back every write from `source`, or the `writes` of some receipts.

        What those replaced is restored. If some have left the history, or a later write has
        relabelled a sample of `writes`, it takes `force`.
        """
        request = self._undo_request(source, wait, force, writes)
        return decoding.receipt(self._write(self._stub.Undo, request))

    def rebuild(
        self,
        preset: str | None = None,
        stem: str | None = None,
        wait: bool = True,
        *,
        text_stem: str | None = None,
        force: bool = False,
    ) -> None:
        """Learn the history again, perhaps with another preset or stem, and swap.

        `force` discards the samples that have left the history, which other settings cannot read.
        """
        request = pb.RebuildRequest(
            model=self.model, preset=preset, stem=stem, text_stem=text_stem, wait=wait, force=force
        )
        self._write(self._stub.Rebuild, request)

    def set_history(self, size: int | str) -> None:
        """Keep this much of the stream from now on, such as `2GiB`. 0 keeps none."""
        self._write(self._stub.SetHistory, self._history_request(size))

    def samples(
        self,
        limit: int = 20,
        *,
        label: Label | None = None,
        ids: Any = None,
        source: str | None = None,
        contains: str = "",
        before: int | None = None,
        inputs: bool = False,
    ) -> list[Sample]:
        """The history, newest first. For the next page, `before` is the last one's number.

        With `contains`, it lists the samples whose texts hold each of those words, in any case.
        """
        request = self._samples_request(label, ids, before, limit, inputs, source, contains)
        return self._list(self._stub.ListSamples, request)

    def sources(self, limit: int = 20) -> list[SourceInfo]:
        """The sources whose writes `undo` can take back, the latest to write first."""
        request = self._sources_request(limit)
        return decoding.sources(self._call(self._stub.ListSources, request))

    def suspects(self, limit: int = 20, *, inputs: bool = False) -> list[Sample]:
        """The learned samples whose labels look most wrong, each with a suggestion."""
        request = pb.ListSuspectsRequest(**self._listing(limit, inputs))
        return self._list(self._stub.ListSuspects, request)

    def review(self, limit: int = 20, *, ids: Any = None, inputs: bool = False) -> list[Sample]:
        """The waiting inputs that are most worth a label. Give it with `feedback`."""
        request = self._review_request(limit, inputs, ids)
        return self._list(self._stub.ListForReview, request)

    def offsets(self) -> dict[str, int]:
        """By source, the end of the last span that the model has taken."""
        request = pb.ListOffsetsRequest(model=self.model)
        return dict(self._call(self._stub.ListOffsets, request).offsets)

    def marks(self) -> MarkedWrites:
        """List the rows that the model has taken from files, as `sedem learn` marked them."""
        writes: list[MarkedWrite] = []
        while True:
            request = pb.ListMarksRequest(model=self.model, start=len(writes))
            reply = self._call(self._stub.ListMarks, request)
            if not reply.writes:
                return MarkedWrites(writes, dict(reply.file_producers))
            writes += map(decoding.marked_write, reply.writes)

    def add_marks(self, marks: Marks, *, source: str | None = None) -> None:
        """Record marks of rows that are not to be learned."""
        self._write(self._stub.Feedback, self._marks_request(marks, source))

    def forget(
        self, label: Label, *, erase: bool = False, wait: bool = True, source: str | None = None
    ) -> Receipt:
        """Remove a label at once. It can be learned again. `erase` also deletes its samples."""
        request = self._forget_request(label, erase, wait, source)
        return decoding.receipt(self._write(self._stub.Forget, request))

    def rename(self, label: Label, new_label: Label, *, source: str | None = None) -> None:
        """Rename a label, or merge it into `new_label` if that exists."""
        self._write(self._stub.Rename, self._rename_request(label, new_label, source))

    def status(self, *, target_accuracy: float = 0.95) -> Status:
        """Its confidence threshold is the one at which answers reach `target_accuracy`."""
        request = pb.StatusRequest(model=self.model, target_accuracy=target_accuracy)
        return decoding.status(self._call(self._stub.Status, request))

    def create_model(
        self,
        *,
        preset: str | None = None,
        stem: str | None = None,
        text_stem: str | None = None,
        prior: str | None = None,
        multi_label: bool = False,
    ) -> None:
        """Create this client's model. Without this, the first `learn` does, with the defaults.

        With `multi_label`, each sample is labelled with a list, and answered with a tuple.
        """
        request = pb.CreateModelRequest(
            model=self.model,
            preset=preset,
            stem=stem,
            text_stem=text_stem,
            prior=prior,
            multi_label=multi_label,
        )
        self._call(self._stub.CreateModel, request)

    def list_models(self) -> list[ModelInfo]:
        return decoding.models(self._call(self._stub.ListModels, pb.ListModelsRequest()))

    def daemon_id(self) -> str:
        """Return a name that no other writer has, and that outlasts a restart."""
        reply = self._call(self._stub.ListModels, pb.ListModelsRequest())
        return str(reply.daemon_id)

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

    def rollback(self, name: str, *, force: bool = False) -> None:
        """Return the model to a checkpoint, less the samples that have been deleted since.

        If the history cannot leave those out, it takes `force` to bring them back.
        """
        request = pb.RollbackRequest(model=self.model, name=name, force=force)
        self._write(self._stub.Rollback, request)

    def export_checkpoint(self, name: str, path: FilePath, *, with_encoders: bool = False) -> None:
        """Download a checkpoint to a file, which `Sedem.load` opens.

        `with_encoders` adds the pretrained stems' files, so that it needs no cache or network.
        """
        request = pb.ExportCheckpointRequest(
            model=self.model, name=name, with_encoders=with_encoders
        )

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

    def _list(self, method: Any, request: Any) -> list[Sample]:
        return [decoding.sample(each) for each in self._call(method, request).samples]

    def _write(self, method: Any, request: Any) -> Any:
        with self._producers.borrow() as producer:
            request.origin.MergeFrom(producer.next_origin())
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
