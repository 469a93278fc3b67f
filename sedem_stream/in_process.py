"""The learner in process, with the same methods as the client."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from sedem_client.descriptions import Descriptions, as_descriptions
from sedem_client.results import Label, Prediction, Receipt, Sample, SourceInfo, Status
from sedem_client.sizes import parse_size
from sedem_client.values import as_label, as_numbers, as_targets, one_for_each_row
from sedem_stream import learner
from sedem_stream.errors import InvalidInput, NotFound
from sedem_stream.features.inputs import read_batch, refusing_malformed
from sedem_stream.features.stems import carried, weights
from sedem_stream.learner.deferral.report import with_query_counts
from sedem_stream.runtime import requests
from sedem_stream.runtime.local import LocalModel
from sedem_stream.runtime.querying.audits import with_audits
from sedem_stream.runtime.requests import Filter, Listing, check_ids
from sedem_stream.settings import rebased
from sedem_stream.store.changes import Forget, Learn, Rename
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.encoders import carrying_encoders, encoders_in
from sedem_stream.store.format.pickling import Pickled, pickled, unpickled

# The history is kept in memory, and so is smaller than a daemon's.
DEFAULT_HISTORY = "256MiB"

# A pickle holds the device's name, the learner, its attachments and its stems' torch modules.
_PickledModel = tuple[str, Pickled, dict[str, bytes], list[Any]]


class Sedem:
    """A classifier that learns from a stream, one batch at a time, and keeps what it learned.

    It takes what `sedem_client.Client` takes and returns what that returns. A refusal raises a
    `sedem_stream.errors.Refusal`, and changes nothing. One thread at a time may use it.

    Answers follow an edit at once, but the model is exact only after a rebuild. Nothing runs in
    the background, so an edit without `wait` stays approximate until a later rebuild.

    Args:
        preset: The name of the settings to start from: "default", "accurate" or "paper".
        device: The torch device, such as "cpu" or "cuda". "auto" takes a GPU if there is one.
        history: How much of the latest samples to keep for edits, in bytes or as a text such as
            "1GiB". With 0, samples cannot be relabelled, deleted or listed.
        **settings: Replacements for the preset's settings, such as `stem="resnet18"` or `seed=1`.
            `stem` may also be a torch module, and `text_stem` a `SentenceTransformer`.

    Example:
        >>> model = Sedem()
        >>> x = [[0.0, 0.1], [0.1, 0.0], [5.0, 5.1], [5.1, 5.0]]
        >>> model.learn(x, ["low", "low", "high", "high"], ids=["a", "b", "c", "d"]).samples_seen
        4
        >>> model.predict([[0.05, 0.05], [5.0, 5.0]]).labels
        ['low', 'high']

        A label may come after its input was predicted, and may be a new one:

        >>> answer = model.predict([[9.0, 0.0]], ids=["e"])
        >>> receipt = model.feedback(["e"], ["wide"], source="desk")
        >>> model.status().labels
        {'low': 2, 'high': 2, 'wide': 1}

        Writes can be taken back, and samples erased:

        >>> model.undo(source="desk").edited
        1
        >>> model.delete(["a"]).edited
        1
        >>> [(sample.id, sample.label) for sample in model.samples()]
        [('d', 'high'), ('c', 'high'), ('b', 'low')]
    """

    def __init__(
        self,
        preset: str = "default",
        *,
        device: str = "auto",
        history: int | str = DEFAULT_HISTORY,
        **settings: Any,
    ) -> None:
        chosen = learner.preset(preset, **weights.with_modules_named(settings))
        torch_device = learner.find_device(device)
        learner.check_stem(chosen, torch_device)
        self._model = LocalModel(learner.Learner(chosen, torch_device))
        self.set_history(history)

    def learn(self, x: Any, labels: Any, *, ids: Any = None, source: str | None = None) -> Receipt:
        """Learn one batch, whole or not at all.

        Args:
            x: The inputs: an array or tensor of vectors or images, a list of texts, a list of
                photos as bytes, or table rows as dicts or a frame. The first batch fixes the kind.
            labels: An int or a string for each input, or a list of them in a multi-label model.
            ids: An id for each sample, by which it can be edited. A sample replaces the one in the
                history that has its id. An empty id gets an automatic one.
            source: A name under which the write can be taken back with `undo`.

        Returns:
            The write's receipt, with the model's count of samples.
        """
        batch = read_batch(x, self._learner.settings)
        sample_ids = _checked_ids(ids, len(batch), may_be_blank=True)
        return self._model.write(Learn(batch, _labels(labels), sample_ids), source=source)

    def describe_labels(self, descriptions: Descriptions, *, source: str | None = None) -> Receipt:
        """Give a text model labels before it has samples of them.

        Each description is learned as one sample, which replaces the label's earlier description.

        Args:
            descriptions: Each label with a description, which may be empty.
            source: A name under which the write can be taken back with `undo`.
        """
        batch = requests.described(_descriptions(descriptions))
        return self._model.write(batch, source=source)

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
        """Predict a label for each input.

        Args:
            x: The inputs, of the kind that the model has learned.
            top_k: How many of the likeliest labels to list for each input.
            false_alarm_rate: The share of known labels' inputs that may be flagged as `unknown`.
            ids: An id for each input. The inputs are then kept for `feedback` and `review`.
            prior: "equal" or "observed", in place of the model's own prior over labels.
            similar: How many of the nearest learned samples to list for each input.
            reasons: How many of the most influential columns to list for each table row.
            target_accuracy: The rate at which the answers that are not `deferred` are to agree
                with a teacher. Give `ids` too, and send the teacher's labels for the deferred
                inputs as `feedback`.

        Returns:
            The labels, their confidences and whatever else was asked for, in the inputs' order.

        Raises:
            NotReady: The model has no label yet.
        """
        model = self._model
        snapshot = model.snapshot()
        batch = snapshot.accept(x)
        input_ids = _checked_ids(ids, len(batch))
        if input_ids:
            # The embeddings are kept with the inputs, so that feedback runs no stem again.
            batch = snapshot.embedded(batch)
        answers = snapshot.predict(
            batch,
            top_k,
            false_alarm_rate,
            prior,
            similar=similar,
            reasons=reasons,
            target_accuracy=target_accuracy,
        )
        if not input_ids:
            return answers
        model.waiting.keep(input_ids, batch, snapshot.schema)
        if not target_accuracy:
            return answers
        return with_audits(
            answers, input_ids, target_accuracy, snapshot, model.store, model.waiting
        )

    def feedback(
        self,
        ids: Any,
        labels: Any,
        *,
        source: str | None = None,
        numbers: Any = None,
        teacher: bool | None = None,
        disputed: Any = (),
        as_of: int | None = None,
    ) -> Receipt:
        """Label inputs that were predicted with ids, or amend such labels.

        Args:
            ids: The ids that were given to `predict`.
            labels: A label for each id.
            source: A name under which the write can be taken back with `undo`.
            numbers: Each input's `number` from `review`, so that no later input under its id gets
                the label.
            teacher: Whether the labels are a teacher's, which never replace a person's. By default
                they are if they answer deferred inputs.
            disputed: Further deferred ids, to which the teacher gave a label that is not to be
                learned. They count as disagreements.
            as_of: The `latest_write` of the history when the caller last looked at it.

        Returns:
            The write's receipt, whose `expired_ids` name no input.

        Raises:
            Stale: A write after `as_of` has changed one of the inputs or labels.
        """
        feedback = requests.Feedback(
            _ids(ids), _labels(labels), _numbers(numbers), teacher, _ids(disputed)
        )
        return self._model.write(feedback, source=source, as_of=as_of)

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
        """Give other labels to samples in the history.

        Args:
            ids: The samples' ids. An id that names several samples means the latest.
            labels: A label for each id.
            wait: Whether to rebuild now, which makes the edit exact.
            source: A name under which the write can be taken back with `undo`.
            numbers: Each sample's `number` from a list, to reach only that very sample.
            as_of: The `latest_write` of the history when the caller last looked at it.

        Returns:
            The write's receipt, whose `unknown_ids` and `sealed_ids` could not be reached.

        Raises:
            Stale: A write after `as_of` has changed one of the samples or labels.
        """
        relabel = requests.Relabel(_ids(ids), _labels(labels), _numbers(numbers))
        return self._model.write(relabel, wait=wait, source=source, as_of=as_of)

    def delete(
        self,
        ids: Any,
        wait: bool = True,
        *,
        numbers: Any = None,
        waiting: bool = False,
        as_of: int | None = None,
    ) -> Receipt:
        """Erase samples and waiting inputs for good. No undo brings them back.

        Args:
            ids: The ids to erase, each with all its samples and its waiting input.
            wait: Whether to rebuild now. Otherwise traces remain until the next rebuild or `save`.
            numbers: Each sample's `number` from a list, to reach only that very sample.
            waiting: Whether to erase only waiting inputs, and no learned sample.
            as_of: The `latest_write` of the history when the caller last looked at it.

        Returns:
            The write's receipt, whose `unknown_ids` and `sealed_ids` could not be reached.

        Raises:
            Stale: A write after `as_of` has changed one of the samples.
        """
        delete = requests.Delete(_ids(ids), _numbers(numbers), waiting)
        return self._model.write(delete, wait=wait, as_of=as_of)

    def undo(
        self,
        source: str | None = None,
        wait: bool = True,
        *,
        writes: Any = None,
        force: bool = False,
    ) -> Receipt:
        """Take writes back. The labels and the inputs that they replaced return.

        Args:
            source: The source all of whose writes are to be taken back.
            wait: Whether to rebuild now, which makes the undo exact.
            writes: In place of a source, the `write` numbers of some receipts.
            force: Whether to go ahead even if some of the writes have left the history, or a later
                write has relabelled their samples.

        Returns:
            The undo's receipt, whose `edited` counts the samples that changed.

        Raises:
            NotFound: There is nothing to take back.
        """
        undo = requests.Undo(source or "", force, _numbers(writes))
        return self._model.write(undo, wait=wait)

    def rebuild(
        self,
        preset: str | None = None,
        stem: Any = None,
        wait: bool = True,
        *,
        force: bool = False,
        **settings: Any,
    ) -> None:
        """Learn the history again, perhaps with other settings. That makes every edit exact.

        Args:
            preset: Another preset. The settings that were given for this model carry over.
            stem: Another stem, by name or as a torch module. In a text model it is the text stem.
            wait: It is ignored, and is there to match the client. The call always waits.
            force: Whether to discard the samples that have left the history. Other settings need
                that, unless the history has all samples.
            **settings: Further settings to change.
        """
        if stem not in (None, ""):
            settings[self._learner.snapshot().stem_setting] = stem
        overrides = weights.with_modules_named(settings)
        chosen = rebased(self._learner.settings, preset or "", **overrides)
        learner.check_stem(chosen, self._learner.device)
        self._model.write(requests.CheckedRebuild(chosen, force), wait=True)

    def set_history(self, size: int | str) -> None:
        """Set how much of the latest samples the model keeps for edits.

        Args:
            size: Bytes, or a text such as "1GiB". 0 turns the history off. Samples that were
                learned while it was off can never be edited.
        """
        try:
            capacity = parse_size(size)
        except ValueError as error:
            raise InvalidInput(str(error)) from None
        self._model.write(requests.SetHistory(capacity))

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
        """List the samples in the history, newest first.

        Args:
            limit: The most samples to list.
            label: A label that they must have.
            ids: The ids to list, each for its latest sample.
            source: A source that must have labelled them.
            contains: Words that their texts and categories must all hold, in any letter case.
            before: A sample's `number`, to list the page that follows that sample.
            inputs: Whether to include each sample's `input`.
        """
        sample_ids = _checked_ids(ids)
        if ids is not None and not sample_ids:
            before = 0  # An empty list of ids matches no sample, but a filter would ignore it.
        only = Filter(label, sample_ids, before, source, contains=contains)
        return self._model.listings.samples(Listing(limit, inputs), only)

    def sources(self, limit: int = 20) -> list[SourceInfo]:
        """List the sources that have something to undo, the latest to write first.

        Args:
            limit: The most sources to list.
        """
        return self._model.listings.sources(Listing(limit))

    def suspects(self, limit: int = 20, *, inputs: bool = False) -> list[Sample]:
        """List the samples whose labels are likeliest to be wrong, each with a `suggested` label.

        Args:
            limit: The most samples to list.
            inputs: Whether to include each sample's `input`.
        """
        return self._model.listings.suspects(Listing(limit, inputs))

    def review(self, limit: int = 20, *, ids: Any = None, inputs: bool = False) -> list[Sample]:
        """List the waiting inputs that are most worth a label (active learning).

        Args:
            limit: The most inputs to list.
            ids: The ids to choose among. By default, they are some recent and some random ones.
            inputs: Whether to include each `input`.
        """
        return self._model.listings.review(Listing(limit, inputs), _checked_ids(ids))

    def forget(
        self, label: Label, *, erase: bool = False, wait: bool = True, source: str | None = None
    ) -> Receipt:
        """Remove a label, so that it is never answered.

        Args:
            label: The label to remove.
            erase: Whether to erase its samples as `delete` does. Otherwise an undo restores them.
            wait: With `erase`, whether to rebuild now.
            source: A name under which the write can be taken back with `undo`.

        Raises:
            NotFound: The model has no such label.
        """
        return self._model.write(Forget(_label(label), erase), wait=erase and wait, source=source)

    def rename(self, label: Label, new_label: Label, *, source: str | None = None) -> None:
        """Rename a label, or merge it into `new_label` if that exists.

        Args:
            label: The label to rename.
            new_label: Its new name.
            source: A name under which the write can be taken back with `undo`.

        Raises:
            NotFound: The model has no such label.
        """
        self._model.write(Rename(_label(label), _label(new_label, "the new label")), source=source)

    def status(self, *, target_accuracy: float = 0.95) -> Status:
        """Describe the model: its labels, its history, and how accurate it is.

        Args:
            target_accuracy: The accuracy for which to give `confidence_threshold` and `coverage`.
        """
        snapshot = self._model.snapshot()
        store = self._model.store
        status = with_query_counts(
            snapshot.status_for(target_accuracy), store.referrals.query_counts()
        )
        # The snapshot caches its status, which the caller must not be able to change.
        return replace(copy.deepcopy(status), history=store.history.status(snapshot.samples_held))

    def save(self, path: str | PathLike[str], *, with_encoders: bool = False) -> None:
        """Write the model to one file, whole or not at all. A daemon can also import that file.

        Any erasure is finished first. The file holds the history and the waiting inputs too, if
        any sample or input was given an id or a source.

        Args:
            path: The file to write, in a folder that exists.
            with_encoders: Whether to add the pretrained stems' files, so that `load` needs no
                cache or network.
        """
        # If the folder is missing, this error names it, rather than a temporary file inside it.
        Path(path).parent.stat()
        attachments = self._model.attachments()
        checkpoint = Checkpoint.of(self._learner, **attachments)
        if with_encoders:
            checkpoint = carrying_encoders(checkpoint, self._learner.device)
        checkpoint.write(Path(path))

    @classmethod
    def load(
        cls, path: str | PathLike[str], *, device: str = "auto", modules: Iterable[Any] = ()
    ) -> Self:
        """Open a file that `save` or a daemon's export wrote.

        Args:
            path: The file to read.
            device: The torch device, which need not be the one that saved the model.
            modules: The torch modules that the model has as stems, since a file holds none.

        Raises:
            NotFound: There is no such file.
        """
        for module in modules:
            weights.register(module)
        if not Path(path).is_file():
            raise NotFound(f"there is no checkpoint file at {path}")
        checkpoint = Checkpoint.read(Path(path))
        with carried.unpacking(encoders_in(checkpoint)):
            restored = checkpoint.restore(learner.find_device(device))
        model = cls.__new__(cls)
        model._model = LocalModel(restored, checkpoint.attachments)
        return model

    def __getstate__(self) -> _PickledModel:
        attachments = self._model.attachments()
        settings = self._learner.settings
        modules = weights.modules_among(settings.stem, settings.text_stem)
        return str(self._learner.device), pickled(self._learner), attachments, modules

    def __setstate__(self, state: _PickledModel) -> None:
        device, stored, attachments, modules = state
        for module in modules:
            weights.register(module)
        self._model = LocalModel(unpickled(stored, learner.find_device(device)), attachments)

    @property
    def _learner(self) -> learner.Learner:
        return self._model.learner


@refusing_malformed()
def _ids(ids: Any) -> list[str]:
    return [] if ids is None else [str(id_) for id_ in one_for_each_row(ids, "ids")]


def _checked_ids(ids: Any, rows: int | None = None, *, may_be_blank: bool = False) -> list[str]:
    """Read ids that must be distinct, and as many as `rows` if that is given."""
    texts = _ids(ids)
    if ids is not None and rows not in (None, len(texts)):
        raise InvalidInput(f"the batch has {rows} rows but {len(texts)} ids")
    check_ids(texts, may_be_blank=may_be_blank)
    return texts


# These are the client's conversions, with their errors turned into refusals.
_label = refusing_malformed()(as_label)
_labels = refusing_malformed()(as_targets)
_numbers = refusing_malformed()(as_numbers)
_descriptions = refusing_malformed()(as_descriptions)
