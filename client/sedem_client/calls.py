"""What the two clients share: everything but the waiting."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from sedem_client.connection import FIRST_CONTACT_SECONDS, TLS, FilePath, RetryPolicy
from sedem_client.descriptions import Descriptions, as_descriptions
from sedem_client.encoding import (
    encode_ids,
    encode_label,
    encode_labels,
    encode_numbers,
    encode_samples,
    parts,
    refusing_malformed,
    valid_text,
)
from sedem_client.errors import SedemError, invalid
from sedem_client.marks import Marks
from sedem_client.producers import Producer, Producers
from sedem_client.results import Label, Span
from sedem_client.sizes import parse_size
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.v1.sedem_pb2_grpc import SedemServiceStub
from sedem_client.values import as_batch
from sedem_client.window import in_batch

# Within the smallest message limit that a daemon can have.
CHUNK_BYTES = 1 << 19


class StreamBatch(NamedTuple):
    """One of `learn_stream`'s batches, which may also be a plain tuple."""

    x: Any
    labels: Any
    ids: Any = None
    spans: Iterable[Span] = ()
    producer: str | None = None
    """A name for this batch alone, under which it is learned only once."""
    keys: Any = None
    marks: Marks | None = None


class Calls:
    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        model: str = "default",
        token: str | None = None,
        *,
        tls: TLS | None = None,
        retry_for: float = 60.0,
        timeout: float | None = None,
    ) -> None:
        """Connect at the first call.

        A call to a daemon that is away is sent again for `retry_for` seconds, and no write is
        applied twice. `timeout` is the deadline, in seconds, of each call that is not a stream.
        """
        if token and not (token.isascii() and token.isprintable()):
            raise invalid("the token holds a line break or another character that no token has")
        self.address, self.model = address, valid_text(model, "the model's name")
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._retry_for, self._timeout = retry_for, timeout
        self._has_answered = False
        self._producers = Producers()
        self._channel = self._open_channel(tls)
        self._stub = SedemServiceStub(self._channel)
        # An empty request and a reply of two bytes need no stubs.
        self._health = self._channel.unary_unary("/grpc.health.v1.Health/Check")

    def _open_channel(self, tls: TLS | None) -> Any:
        raise NotImplementedError

    def _retry_policy(self) -> RetryPolicy:
        limit = self._retry_for if self._has_answered else FIRST_CONTACT_SECONDS
        return RetryPolicy(self.address, min(self._retry_for, limit))

    def _stream_retry_policy(self, acknowledged: int) -> RetryPolicy:
        self._has_answered |= acknowledged > 0
        return self._retry_policy()

    def _learn_request(
        self,
        x: Any,
        labels: Any,
        ids: Any = None,
        spans: Iterable[Span] = (),
        *,
        source: str | None = None,
        keys: Any = None,
        marks: Marks | None = None,
        into: pb.LearnRequest | None = None,
    ) -> pb.LearnRequest:
        request = pb.LearnRequest() if into is None else into
        request.model = self.model
        request.source = _source(source)
        encode_samples(x, request.samples)
        request.labels.extend(encode_labels(labels))
        request.ids.extend(() if ids is None else encode_ids(ids))
        if ids is not None and not request.ids:
            raise invalid("there are no ids; give one for each row, or None")
        origin = _origin(spans, keys, marks)
        if origin.ByteSize():
            request.origin.CopyFrom(origin)
        return request

    def _describe_request(
        self, descriptions: Descriptions, source: str | None
    ) -> pb.DescribeLabelsRequest:
        with refusing_malformed():
            pairs = as_descriptions(descriptions)
        request = pb.DescribeLabelsRequest(model=self.model, source=_source(source))
        for label, text in pairs:
            description = valid_text(text, f"the description of {label!r}")
            request.descriptions.add(label=encode_label(label), description=description)
        return request

    def _stream_request(
        self, batch: tuple[Any, ...], producer: Producer, number: int, source: str | None
    ) -> pb.LearnStreamRequest:
        request = pb.LearnStreamRequest()
        x, labels, ids, spans, own, keys, marks = StreamBatch(*batch)
        try:
            self._learn_request(
                x, labels, ids, spans, source=source, keys=keys, marks=marks, into=request.batch
            )
        except SedemError as error:
            raise in_batch(number, error) from None
        request.batch.origin.MergeFrom((Producer(own) if own else producer).next_origin())
        return request

    def _feedback_request(
        self,
        ids: Any,
        labels: Any,
        spans: Iterable[Span],
        source: str | None,
        numbers: Any,
        keys: Any,
        teacher: bool | None,
        disputed: Any,
        as_of: int | None,
    ) -> pb.FeedbackRequest:
        request = pb.FeedbackRequest(
            model=self.model,
            ids=encode_ids(ids),
            labels=encode_labels(labels),
            origin=_origin(spans, keys),
            source=_source(source),
            numbers=encode_numbers(numbers),
            disputed=encode_ids(disputed),
            as_of=_as_of(as_of),
        )
        if teacher is not None:
            request.teacher = teacher
        return request

    def _marks_request(self, marks: Marks, source: str | None) -> pb.FeedbackRequest:
        origin = _origin((), marks=marks)
        return pb.FeedbackRequest(model=self.model, origin=origin, source=_source(source))

    def _relabel_request(
        self, ids: Any, labels: Any, wait: bool, source: str | None, numbers: Any, as_of: int | None
    ) -> pb.RelabelRequest:
        return pb.RelabelRequest(
            model=self.model,
            ids=encode_ids(ids),
            labels=encode_labels(labels),
            wait=wait,
            source=_source(source),
            numbers=encode_numbers(numbers),
            as_of=_as_of(as_of),
        )

    def _delete_request(
        self,
        ids: Any,
        wait: bool,
        spans: Iterable[Span],
        numbers: Any,
        waiting: bool,
        by_key: bool,
        as_of: int | None,
    ) -> pb.DeleteRequest:
        return pb.DeleteRequest(
            model=self.model,
            ids=encode_ids(ids),
            wait=wait,
            origin=_origin(spans),
            numbers=encode_numbers(numbers),
            waiting=waiting,
            by_key=by_key,
            as_of=_as_of(as_of),
        )

    def _undo_request(
        self, source: str | None, wait: bool, force: bool, writes: Any
    ) -> pb.UndoRequest:
        return pb.UndoRequest(
            model=self.model,
            source=_source(source),
            wait=wait,
            force=force,
            writes=encode_numbers(writes),
        )

    def _forget_request(
        self, label: Label, erase: bool, wait: bool, source: str | None
    ) -> pb.ForgetRequest:
        return pb.ForgetRequest(
            model=self.model,
            label=encode_label(label),
            erase=erase,
            wait=wait,
            source=_source(source),
        )

    def _rename_request(
        self, label: Label, new_label: Label, source: str | None
    ) -> pb.RenameRequest:
        return pb.RenameRequest(
            model=self.model,
            label=encode_label(label),
            new_label=encode_label(new_label),
            source=_source(source),
        )

    def _history_request(self, size: int | str) -> pb.SetHistoryRequest:
        try:
            return pb.SetHistoryRequest(model=self.model, capacity_bytes=parse_size(size))
        except ValueError as error:
            raise invalid(str(error)) from None

    def _listing(self, limit: int, inputs: bool) -> dict[str, Any]:
        """The fields that every list of samples has."""
        return {"model": self.model, "limit": _count("limit", limit, 1), "inputs": inputs}

    def _samples_request(
        self,
        label: Label | None,
        ids: Any,
        before: int | None,
        limit: int,
        inputs: bool,
        source: str | None,
        contains: str,
    ) -> pb.ListSamplesRequest:
        names = [] if ids is None else encode_ids(ids)
        return pb.ListSamplesRequest(
            label=None if label is None else encode_label(label),
            ids=names,
            source=None if source is None else _source(source),
            # No ids at all are not the same as no filter, and no sample's number is below 0.
            before=before if names or ids is None else 0,
            contains=valid_text(contains, "the words to find"),
            **self._listing(limit, inputs),
        )

    def _review_request(self, limit: int, inputs: bool, ids: Any) -> pb.ListForReviewRequest:
        names = [] if ids is None else encode_ids(ids)
        if ids is not None and not names:
            raise invalid("there are no ids; give some, or None")
        return pb.ListForReviewRequest(ids=names, **self._listing(limit, inputs))

    def _sources_request(self, limit: int) -> pb.ListSourcesRequest:
        return pb.ListSourcesRequest(model=self.model, limit=_count("limit", limit, 1))

    def _predict_requests(
        self, x: Any, ids: Any, top_k: int, similar: int, reasons: int, **options: Any
    ) -> Iterator[tuple[int, pb.PredictRequest]]:
        """The parts of a batch, each with its first row's number."""
        with refusing_malformed():
            batch, names = as_batch(x), [] if ids is None else encode_ids(ids)
        if ids is not None and len(names) != len(batch):
            raise invalid(f"the batch has {len(batch)} rows but {len(names)} ids")
        listed = _count("top_k", top_k, 1) + _count("similar", similar) + _count("reasons", reasons)
        options |= {"top_k": top_k, "similar": similar, "reasons": reasons}
        for part in parts(batch, listed):
            request = pb.PredictRequest(model=self.model, ids=names[part], **options)
            with rows_from(part.start):
                encode_samples(batch[part], request.samples)
            yield part.start, request

    def _import_requests(self, name: str, path: FilePath) -> Iterator[pb.ImportCheckpointRequest]:
        # Opened here, since gRPC would hide an error that came from inside the iterator.
        file = Path(path).open("rb")  # noqa: SIM115

        def requests() -> Iterator[pb.ImportCheckpointRequest]:
            with file:
                yield pb.ImportCheckpointRequest(model=self.model, name=name)
                while chunk := file.read(CHUNK_BYTES):
                    yield pb.ImportCheckpointRequest(chunk=chunk)

        return requests()


def _count(name: str, value: int, least: int = 0) -> int:
    if not (isinstance(value, Integral) and least <= int(value) < 2**32):
        raise invalid(f"{name} must be a whole number from {least} up, not {value}")
    return value


def _as_of(write: int | None) -> int | None:
    return None if write is None else encode_numbers([write])[0]


def _source(source: str | None) -> str:
    if not isinstance(source, str | None):
        raise invalid(f"the source is a {type(source).__name__}; give a string")
    return valid_text(source or "", "the source")


def _origin(spans: Iterable[Span], keys: Any = None, marks: Marks | None = None) -> pb.Origin:
    return pb.Origin(
        spans=[Span(*span)._asdict() for span in spans],
        keys=() if keys is None else encode_ids(keys),
        marks=None if marks is None else marks._asdict(),
    )


@contextmanager
def rows_from(first: int) -> Iterator[None]:
    """Say where a part begins, since a refusal counts its rows from 0."""
    try:
        yield
    except SedemError as error:
        if not first:
            raise
        raise SedemError(error.code, f"in the part from row {first} on, {error}") from None


@contextmanager
def writing_whole(path: FilePath) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once the block has ended well."""
    with tempfile.TemporaryDirectory(dir=Path(path).parent.resolve(strict=True)) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
