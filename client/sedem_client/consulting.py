"""What the blocking cascade and the asyncio one share: everything but the waiting."""

import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from grpc import StatusCode

from sedem_client.batch import MalformedBatch
from sedem_client.encoding import checked_batch, encode_ids
from sedem_client.errors import SedemError, invalid
from sedem_client.results import Label, Prediction, Status
from sedem_client.targets import Target, as_known, labels_in
from sedem_client.values import as_batch, as_target

log = logging.getLogger("sedem_client")

AnsweredBy = Literal["model", "teacher", "fallback"]

# Rows are answered this many at a time, so that later ones gain from what the teacher has said.
CHUNK_ROWS = 32
# A teacher that has raised is asked again after this pause, which doubles each time.
FIRST_PAUSE_SECONDS = 0.5
# The model's labels are read again after this long, since they may have been renamed or forgotten.
LABELS_FRESH_SECONDS = 10.0
# This is the default of a model's setting `max_label_length`.
MAX_NEW_LABEL_LENGTH = 256


@dataclass
class Answers:
    """A cascade's answers, with one entry for each sample in each list, in input order."""

    labels: list[Target | None] = field(default_factory=list)
    """A label is None only if the teacher failed before the model had any label."""
    answered_by: list[AnsweredBy] = field(default_factory=list)
    """`fallback` is the model's answer where the teacher gave none. No promise covers it."""
    ids: list[str] = field(default_factory=list)
    """With these, a person can correct an answer through `feedback`."""

    def extend(self, more: "Answers") -> None:
        """Append the answers to a further batch.

        Args:
            more: The answers to append.
        """
        self.labels += more.labels
        self.answered_by += more.answered_by
        self.ids += more.ids


class CascadeBase:
    """A cascade's state and rules. `Cascade` documents the arguments."""

    def __init__(
        self,
        client: Any,
        teacher: Any,
        target_accuracy: float = 0.95,
        *,
        source: str = "teacher",
        new_labels: bool | None = None,
        attempts: int = 3,
        concurrency: int = 1,
    ) -> None:
        if not callable(teacher):
            raise invalid(f"the teacher is a {type(teacher).__name__}; give a function")
        if not 0 < target_accuracy < 1:
            raise invalid(f"target_accuracy must lie between 0 and 1, not {target_accuracy}")
        if min(attempts, concurrency) < 1:
            raise invalid("attempts and concurrency must each be at least 1")
        self.client = client
        self.teacher = teacher
        self.target_accuracy = target_accuracy
        self.source = source
        self._new_labels = new_labels
        self._attempts = attempts
        self._concurrency = concurrency
        self._labels: dict[str, Label] = {}
        """The model's labels, by their texts."""
        self._labels_read_at = 0.0
        self._is_multi_label = False
        self._is_teacher_down = False

    def _chunks(self, x: Any, ids: Any) -> Iterator[tuple[Any, list[str]]]:
        """Yield the samples and their ids, `CHUNK_ROWS` at a time."""
        batch = checked_batch(x)
        rows = range(len(batch))
        names = [uuid.uuid4().hex for _ in rows] if ids is None else encode_ids(ids)
        if len(names) != len(batch):
            raise invalid(f"the batch has {len(batch)} rows but {len(names)} ids")
        # A list stays one, so that the teacher is given the caller's own items.
        samples = x if isinstance(x, list | tuple) else batch
        for start in rows[::CHUNK_ROWS]:
            yield samples[start : start + CHUNK_ROWS], names[start : start + CHUNK_ROWS]

    # These three return what the client does, which an asyncio cascade then awaits.

    def _ask_model(self, x: Any, ids: list[str]) -> Any:
        return self.client.predict(x, ids=ids, target_accuracy=self.target_accuracy)

    def _send_feedback(
        self, ids: list[str], replies: dict[int, Target], taught: dict[int, Target]
    ) -> Any:
        return self.client.feedback(
            [ids[row] for row in taught],
            list(taught.values()),
            source=self.source,
            teacher=True,
            disputed=[ids[row] for row in replies if row not in taught],
        )

    def _send_first_samples(self, x: Any, ids: list[str], taught: dict[int, Target]) -> Any:
        return self.client.learn(
            as_batch(x).take(list(taught)),
            list(taught.values()),
            ids=[ids[row] for row in taught],
            source=self.source,
        )

    @contextmanager
    def _allowing_no_model(self) -> Iterator[None]:
        """Take a model that does not exist yet for one with no labels."""
        try:
            yield
        except SedemError as error:
            if error.code is not StatusCode.NOT_FOUND:
                raise
            self._take_labels(None)

    def _take_labels(self, status: Status | None) -> None:
        self._labels = {str(label): label for label in (status.labels if status else ())}
        self._labels_read_at = time.monotonic()
        self._is_multi_label = bool(status and status.multi_label)
        if self._new_labels is None:
            self._new_labels = not self._labels

    def _needs_labels(self, replies: dict[int, Target]) -> bool:
        """Say whether to read the model's labels again before judging the teacher's replies."""
        is_stale = time.monotonic() - self._labels_read_at > LABELS_FRESH_SECONDS
        given = (label for reply in replies.values() for label in labels_in(reply))
        return any(is_stale or str(label) not in self._labels for label in given)

    def _accepted(self, replies: dict[int, Target]) -> dict[int, Target]:
        """Return the teacher's replies that the model may learn, by row."""
        accepted = {}
        for row, reply in replies.items():
            is_refused = isinstance(reply, tuple) and not self._is_multi_label
            if not is_refused and all(map(self._may_teach, labels_in(reply))):
                reply = as_known(reply, self._labels)
                accepted[row] = labels_in(reply) if self._is_multi_label else reply
        if ignored := len(replies) - len(accepted):
            log.warning(
                "%d of the teacher's replies are no label of the model, and count as "
                "disagreements; to learn such labels, describe them or set new_labels",
                ignored,
            )
        return accepted

    def _may_teach(self, label: Label) -> bool:
        is_allowed = bool(self._new_labels) and 0 < len(str(label)) <= MAX_NEW_LABEL_LENGTH
        return is_allowed or str(label) in self._labels

    def _pauses(self) -> list[float]:
        """List the pause before each attempt. A teacher that is down gets one attempt a sample."""
        retries = 0 if self._is_teacher_down else self._attempts - 1
        return [0.0, *(FIRST_PAUSE_SECONDS * 2**retry for retry in range(retries))]

    def _note_reply(self, reply: object) -> Target | None:
        """Note that the teacher is up. Return its reply as a label, or None if it is none."""
        self._is_teacher_down = False
        try:
            return as_target(reply)
        except MalformedBatch:
            return None

    def _note_failure(self, error: Exception) -> None:
        if not self._is_teacher_down:
            # Only the error's type is logged, since its text may quote the sample.
            log.warning("the teacher raised %s, so the model answers", type(error).__name__)
        self._is_teacher_down = True


def deferred_rows(prediction: Prediction | None, count: int) -> list[int]:
    """List the rows for the teacher. A model with no label makes no prediction, and defers all."""
    return [row for row in range(count) if prediction is None or prediction.deferred[row]]


def samples_at(x: Any, rows: list[int]) -> list[Any]:
    """Return a list's own items, or the rows of an array or a frame as one would send them."""
    if isinstance(x, list | tuple):
        return [x[row] for row in rows]
    return list(map(as_batch(x).row, rows))


def merged(ids: list[str], prediction: Prediction | None, taught: dict[int, Target]) -> Answers:
    """Combine the model's answers with the teacher's labels for the deferred rows."""
    answers = Answers([None] * len(ids), ["model"] * len(ids), list(ids))
    if prediction:
        answers.labels = list(prediction.labels)
    for row in deferred_rows(prediction, len(ids)):
        answers.labels[row] = taught.get(row, answers.labels[row])
        answers.answered_by[row] = "teacher" if row in taught else "fallback"
    return answers
