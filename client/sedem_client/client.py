"""The blocking client, and the documentation of every call. `calls.py` makes their requests."""

from collections.abc import Callable, Iterable
from typing import Any, Self

from sedem_client import calls
from sedem_client.connection import TLS, FilePath
from sedem_client.descriptions import Descriptions
from sedem_client.encoding import valid_text
from sedem_client.marks import MarkedWrites, Marks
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
from sedem_client.transport import BlockingTransport


class Client:
    """A client of one model of one daemon. It connects at its first call, and threads may share it.

    A write that returns is on disk and visible to `predict`, and no write is applied twice. A call
    that is refused changes nothing, and raises `SedemError`.

    Args:
        address: The daemon's `HOST:PORT`.
        model: The model's name. The first `learn` creates the model. To turn to another model,
            set the attribute `model`.
        token: A token from the daemon's token file, if it has one.
        tls: The certificates for an encrypted connection. Without them, it is not encrypted.
        retry_for: The seconds for which a call to an unavailable daemon is sent again. Until the
            daemon has answered once, they are 10 at most.
        timeout: The deadline, in seconds, of each call that is not a stream.

    Example:
        >>> with Client("127.0.0.1:50051", model="fruit") as client:
        ...     receipt = client.learn([{"grams": 150}, {"grams": 8}], ["apple", "grape"])
        ...     client.predict([{"grams": 140}]).labels
        ['apple']
    """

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
        self.address = address
        self.model = valid_text(model, "the model's name")
        self._transport = BlockingTransport(address, token, tls, retry_for, timeout)
        self._run = self._transport.run

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection, and cancel any call in progress."""
        self._transport.channel.close()

    def wait_until_ready(self, seconds: float = 60.0) -> None:
        """Return once the daemon is serving.

        Args:
            seconds: How long to wait before raising `SedemError`.
        """
        self._transport.wait_until_ready(seconds)

    # Learning and predicting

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
        """Learn one batch, whole or not at all.

        Args:
            x: The samples: an array of vectors or images, a data frame, or a list of texts, of JPEG
                or PNG bytes, or of dicts. A model's first batch fixes its kind of input.
            labels: An int or a string for each sample or, for a multi-label model, a list of them.
            ids: An id for each sample, by which it can be corrected or deleted. A sample replaces
                the one in the model's history that has its id.
            source: A name for this write, such as its file's, for `undo` and `samples`.
            keys: A group for each sample, such as its customer, for `delete(by_key=True)`.
            spans: What the write covers of outside logs. `offsets` then says where to resume.

        Example:
            >>> client = Client("127.0.0.1:50051", model="orchard")
            >>> rows = [{"grams": 150, "skin": "red"}, {"grams": 8, "skin": "green"}]
            >>> client.learn(rows, ["apple", "grape"], ids=["a", "b"]).samples_seen
            2
        """
        return self._run(calls.learn(self.model, x, labels, ids, source, keys, spans))

    def describe_labels(self, descriptions: Descriptions, *, source: str | None = None) -> Receipt:
        """Give a text model labels before it has samples.

        Args:
            descriptions: A dict of labels and their descriptions, which may be empty, or a list of
                labels. A description replaces the label's earlier one.
            source: A name for this write, for `undo`.
        """
        return self._run(calls.describe_labels(self.model, descriptions, source))

    def learn_stream(
        self,
        batches: Iterable[tuple[Any, ...]],
        *,
        on_receipt: Callable[[Receipt], object] | None = None,
        producer: str | None = None,
        source: str | None = None,
    ) -> Receipt | None:
        """Learn batches in order, with many in flight.

        A refused batch ends the stream: all before it are learned, and none after it.

        Args:
            batches: Tuples of `(x, labels)`, which may go on with the other fields of a
                `StreamBatch`, such as `ids`.
            on_receipt: A function that is given each batch's receipt. `Client` calls it from
                another thread.
            producer: A name under which the stream can resume: when it is given the same batches
                again, it skips those that the model has learned.
            source: A name for these writes, for `undo` and `samples`.

        Returns:
            The last batch's receipt, or None if there was no batch.
        """
        return self._transport.learn_stream(self.model, batches, on_receipt, producer, source)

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
        """Answer each sample. A large batch is sent in parts.

        Args:
            x: The samples, as for `learn`.
            top_k: How many of the likeliest labels to list for each sample.
            false_alarm_rate: The share of familiar inputs that may be flagged as `unknown`.
            ids: An id for each sample, under which the daemon keeps the input for `feedback`.
            prior: How common to take the labels to be, in place of the model's own setting:
                `auto`, `equal`, `observed` or, if the model has it, `recent`.
            similar: How many of the nearest learned samples to list for each sample.
            reasons: For a table, how many of the columns that weighed most to list for each row.
            target_accuracy: The rate at which the answers that are not `deferred` are to agree with
                a teacher. Give `ids` too, and send the teacher's labels for the others as
                `feedback`. `Cascade` does all of that.

        Example:
            >>> client = Client("127.0.0.1:50051", model="scales")
            >>> receipt = client.learn([{"grams": 150}, {"grams": 8}], ["apple", "grape"])
            >>> prediction = client.predict([{"grams": 140}, {"grams": 10}], top_k=2)
            >>> prediction.labels
            ['apple', 'grape']
            >>> prediction.top_labels[0]
            ['apple', 'grape']
        """
        return self._run(
            calls.predict(
                self.model,
                x,
                top_k,
                false_alarm_rate,
                ids,
                prior,
                similar,
                reasons,
                target_accuracy,
            )
        )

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
        """Learn the labels of inputs that were predicted with ids, or amend earlier feedback.

        Args:
            ids: The ids that `predict` was given.
            labels: A label for each id.
            source: A name for this write, for `undo` and `samples`.
            numbers: Each input's number in `review`. An input with another counts as expired.
            keys: A group for each input, as for `learn`.
            spans: What the write covers of outside logs, as for `learn`.
            teacher: Whether the labels are a teacher's, which never replace a person's. By default,
                the answer to a deferred input is the teacher's.
            disputed: Other deferred ids, to which the teacher gave a label that is not to be
                learned. Each counts as a disagreement.
            as_of: The latest write that the caller knew of, as for `relabel`.

        Returns:
            A receipt, whose `expired_ids` are those that the model no longer had, or never did.

        Example:
            >>> client = Client("127.0.0.1:50051", model="market")
            >>> receipt = client.learn([{"grams": 150}, {"grams": 8}], ["apple", "grape"])
            >>> prediction = client.predict([{"grams": 3000}], ids=["crate 7"])
            >>> receipt = client.feedback(["crate 7"], ["melon"])
            >>> client.status().labels
            {'apple': 1, 'grape': 1, 'melon': 1}
        """
        return self._run(
            calls.feedback(
                self.model, ids, labels, source, numbers, keys, spans, teacher, disputed, as_of
            )
        )

    def status(self, *, target_accuracy: float = 0.95) -> Status:
        """Describe the model: its labels, its estimated accuracy, its experts and its history.

        Args:
            target_accuracy: The accuracy for which to give the `confidence_threshold`.
        """
        return self._run(calls.status(self.model, target_accuracy))

    # Edits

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
        """Correct the labels of learned samples. Answers follow at once, and exactly a bit later.

        Args:
            ids: The samples' ids.
            labels: The new label for each id.
            wait: Whether to return only once the model has been rebuilt, and so is exact.
            source: A name for this write, for `undo` and `samples`.
            numbers: Each sample's number in a listing, to reach that very one if ids are reused.
            as_of: `status().history.latest_write`, from before the samples were listed. The call is
                then refused if somebody has changed the samples or their labels meanwhile.
        """
        return self._run(calls.relabel(self.model, ids, labels, wait, source, numbers, as_of))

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
        """Erase learned samples and waiting inputs for good.

        Args:
            ids: The ids of what is to go.
            wait: Whether to return only once the model has been rebuilt and the disk scrubbed.
            numbers: Each sample's number in a listing, as for `relabel`.
            waiting: Whether to reach only inputs that wait for a label.
            by_key: Whether `ids` are keys, so that all that came under them goes.
            as_of: The latest write that the caller knew of, as for `relabel`.
            spans: What the write covers of outside logs, as for `learn`.
        """
        return self._run(
            calls.delete(self.model, ids, wait, numbers, waiting, by_key, as_of, spans)
        )

    def undo(
        self,
        source: str | None = None,
        wait: bool = True,
        *,
        writes: Any = None,
        force: bool = False,
    ) -> Receipt:
        """Take back some writes, and restore what they replaced. Later writes stay.

        Args:
            source: The source whose writes are all to be taken back.
            wait: Whether to return only once the model has been rebuilt.
            writes: In place of a source, the `write` numbers of some receipts.
            force: Whether to go ahead even if some of the writes have left the history, or a later
                write has relabelled a sample of `writes`.
        """
        return self._run(calls.undo(self.model, source, wait, writes, force))

    def forget(
        self, label: Label, *, erase: bool = False, wait: bool = True, source: str | None = None
    ) -> Receipt:
        """Remove a label at once. It can be learned again.

        Args:
            label: The label to remove.
            erase: Whether also to erase its samples, as `delete` does.
            wait: With `erase`, whether to return only once they have left the model and the disk.
            source: A name for this write, for `undo`.
        """
        return self._run(calls.forget(self.model, label, erase, wait, source))

    def rename(self, label: Label, new_label: Label, *, source: str | None = None) -> None:
        """Rename a label, or merge it into another.

        Args:
            label: The label to rename.
            new_label: Its new name. If the model has that label already, the two become one.
            source: A name for this write, for `undo`.
        """
        self._run(calls.rename(self.model, label, new_label, source))

    def rebuild(
        self,
        preset: str | None = None,
        stem: str | None = None,
        wait: bool = True,
        *,
        text_stem: str | None = None,
        force: bool = False,
    ) -> None:
        """Learn the history again beside the live model, perhaps with other settings, and swap.

        Args:
            preset: Another preset, in place of the model's own.
            stem: Another image stem or, for a model that reads texts and no images, text stem.
            wait: Whether to return only once the rebuilt model answers.
            text_stem: Another text stem.
            force: Whether to discard the samples that have left the history. Other settings cannot
                read those, and so need this if there are any.
        """
        self._run(calls.rebuild(self.model, preset, stem, wait, text_stem, force))

    def set_history(self, size: int | str) -> None:
        """Set how much of its stream the model keeps for edits and rebuilds.

        Args:
            size: A number of bytes, or a size such as `2GiB`. With 0, it keeps none.
        """
        self._run(calls.set_history(self.model, size))

    # Listings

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
        """List the samples in the model's history, newest first.

        Args:
            limit: How many to list, up to 1,000.
            label: List only the samples with this label.
            ids: List only the samples with these ids.
            source: List only the samples that this source has taught or relabelled.
            contains: List only the samples whose texts hold each of these words, in any case.
            before: For the next page, the `number` of this page's last sample.
            inputs: Whether to return the stored inputs too.
        """
        return self._run(
            calls.samples(self.model, limit, label, ids, source, contains, before, inputs)
        )

    def sources(self, limit: int = 20) -> list[SourceInfo]:
        """List the sources whose writes `undo` can take back, the latest to write first.

        Args:
            limit: How many to list, up to 1,000.
        """
        return self._run(calls.sources(self.model, limit))

    def suspects(self, limit: int = 20, *, inputs: bool = False) -> list[Sample]:
        """List the learned samples whose labels look most wrong, each with a suggestion.

        Args:
            limit: How many to list, up to 65,536, or 1,000 with `inputs`.
            inputs: Whether to return the stored inputs too.
        """
        return self._run(calls.suspects(self.model, limit, inputs))

    def review(self, limit: int = 20, *, ids: Any = None, inputs: bool = False) -> list[Sample]:
        """List the waiting inputs that are most worth a label, which `feedback` then gives.

        Args:
            limit: How many to list, up to 1,000.
            ids: List only the inputs that wait under these ids.
            inputs: Whether to return the stored inputs too.
        """
        return self._run(calls.review(self.model, limit, ids, inputs))

    def offsets(self) -> dict[str, int]:
        """Return the end of the last `Span` that the model has taken from each outside log."""
        return self._run(calls.offsets(self.model))

    def marks(self) -> MarkedWrites:
        """List the rows that the model has taken from files, as `sedem learn` marked them."""
        return self._run(calls.marks(self.model))

    def add_marks(self, marks: Marks, *, source: str | None = None) -> None:
        """Record rows of a file that are not to be learned, as `sedem learn` does.

        Args:
            marks: The rows' marks.
            source: A name for this write, for `undo`.
        """
        self._run(calls.add_marks(self.model, marks, source))

    # Models and checkpoints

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

        Args:
            preset: `default`, `accurate` or `paper`, in place of the daemon's.
            stem: An image stem from the daemon's list.
            text_stem: A text stem from the daemon's list.
            prior: How common to take the labels to be: `equal`, `observed` or `recent`.
            multi_label: Whether each sample is labelled with a list, and answered with a tuple.
        """
        self._run(calls.create_model(self.model, preset, stem, text_stem, prior, multi_label))

    def list_models(self) -> list[ModelInfo]:
        """List the daemon's models that the token covers, by name."""
        return self._run(calls.list_models())

    def daemon_id(self) -> str:
        """Return a name that no other writer has, and that outlasts a restart."""
        return self._run(calls.daemon_id())

    def delete_model(self) -> None:
        """Delete this client's model, with its checkpoints."""
        self._run(calls.delete_model(self.model))

    def create_checkpoint(self, name: str) -> CheckpointInfo:
        """Save the model as it is now, for `rollback` and `export_checkpoint`.

        Args:
            name: A name that none of the model's checkpoints has.
        """
        return self._run(calls.create_checkpoint(self.model, name))

    def list_checkpoints(self) -> list[CheckpointInfo]:
        """List the model's named checkpoints, oldest first."""
        return self._run(calls.list_checkpoints(self.model))

    def delete_checkpoint(self, name: str) -> None:
        """Delete a named checkpoint.

        Args:
            name: The checkpoint's name.
        """
        self._run(calls.delete_checkpoint(self.model, name))

    def rollback(self, name: str, *, force: bool = False) -> None:
        """Return the model to a checkpoint, less the samples that have been deleted since.

        Args:
            name: The checkpoint's name.
            force: Whether to go ahead even if the history cannot leave the deleted samples out, so
                that they come back.
        """
        self._run(calls.rollback(self.model, name, force))

    def export_checkpoint(self, name: str, path: FilePath, *, with_encoders: bool = False) -> None:
        """Download a checkpoint to a file, which `Sedem.load` and `import_checkpoint` open.

        Args:
            name: The checkpoint's name.
            path: The file to write. It is replaced only once the download is whole.
            with_encoders: Whether to add the pretrained stems' files, so that it opens with no
                cache or network.
        """
        self._transport.export_checkpoint(self.model, name, path, with_encoders)

    def import_checkpoint(self, name: str, path: FilePath) -> CheckpointInfo:
        """Upload a file as a checkpoint.

        A model that does not exist yet starts from it. One that exists is unchanged until
        `rollback`.

        Args:
            name: A name that none of the model's checkpoints has.
            path: The file to read.
        """
        return self._transport.import_checkpoint(self.model, name, path)
