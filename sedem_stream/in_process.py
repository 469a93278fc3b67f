"""The learner in process, with the client's verbs."""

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
from sedem_stream.learner.deferral.report import with_tally
from sedem_stream.runtime import requests
from sedem_stream.runtime.audits import audited
from sedem_stream.runtime.local import LocalModel
from sedem_stream.runtime.requests import Filter, Listing, check_ids
from sedem_stream.settings import rebased
from sedem_stream.store.changes import Forget, Learn, Rename
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.encoders import carrying_encoders, encoders_in
from sedem_stream.store.format.pickling import Pickled, pickled, unpickled

# It is kept in memory, and so is smaller than a daemon's.
HISTORY = "256MiB"

_State = tuple[str, Pickled, dict[str, bytes], list[Any]]


class Sedem:
    """A classifier that learns from a stream, one batch at a time, and keeps what it learned.

    It takes what `sedem_client.Client` takes and returns what that returns. A refusal raises a
    `sedem_stream.errors.Refusal`, and changes nothing. One thread at a time may use it.

    >>> model = Sedem()
    >>> x = [[0.0, 0.1], [0.1, 0.0], [5.0, 5.1], [5.1, 5.0]]
    >>> model.learn(x, ["low", "low", "high", "high"]).samples_seen
    4
    >>> model.predict([[0.05, 0.05], [5.0, 5.0]]).labels
    ['low', 'high']
    """

    def __init__(
        self,
        preset: str = "default",
        *,
        device: str = "auto",
        history: int | str = HISTORY,
        **settings: Any,
    ) -> None:
        """`settings` replace the preset's, such as `stem="resnet18"` or `seed=1`.

        `stem` may also be a torch module, and `text_stem` a `SentenceTransformer`.
        """
        chosen = learner.preset(preset, **weights.with_modules_named(settings))
        place = learner.find_device(device)
        learner.check_stem(chosen, place)
        self._model = LocalModel(learner.Learner(chosen, place))
        self.set_history(history)

    def learn(self, x: Any, labels: Any, *, ids: Any = None, source: str | None = None) -> Receipt:
        """A sample replaces the one in the history that has its id."""
        batch = read_batch(x, self._learner.settings)
        names = _ids(ids, len(batch), may_be_blank=True)
        return self._model.write(Learn(batch, _labels(labels), names), source=source)

    def describe_labels(self, descriptions: Descriptions, *, source: str | None = None) -> Receipt:
        """Give a text model labels before it has samples, each with a description or `""`."""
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
        """With `ids`, the inputs are kept for `feedback` and `review`.

        With a `target_accuracy`, the answers that are not `deferred` agree with the teacher at
        that rate. Give `ids` too, and send the teacher's labels for the others as `feedback`.
        """
        model = self._model
        snapshot = model.snapshot()
        batch = snapshot.accept(x)
        if names := _ids(ids, len(batch)):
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
        if names:
            model.waiting.keep(names, batch, snapshot.schema)
        if names and target_accuracy:
            return audited(answers, names, target_accuracy, snapshot, model.store, model.waiting)
        return answers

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
        feedback = requests.Feedback(
            _names(ids), _labels(labels), _numbers(numbers), teacher, _names(disputed)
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
        """Answers follow at once. Nothing runs in the background, so only a rebuild is exact."""
        relabel = requests.Relabel(_names(ids), _labels(labels), _numbers(numbers))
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
        """Without `wait`, the samples are erased by the next rebuild or `save`."""
        delete = requests.Delete(_names(ids), _numbers(numbers), waiting)
        return self._model.write(delete, wait=wait, as_of=as_of)

    def undo(
        self,
        source: str | None = None,
        wait: bool = True,
        *,
        writes: Any = None,
        force: bool = False,
    ) -> Receipt:
        """Take back every write from `source`, or the `writes` of some receipts."""
        return self._model.write(requests.Undo(source or "", force, _numbers(writes)), wait=wait)

    def rebuild(
        self,
        preset: str | None = None,
        stem: Any = None,
        wait: bool = True,
        *,
        force: bool = False,
        **settings: Any,
    ) -> None:
        """Learn the history again, perhaps with other settings. It always waits."""
        settings |= {self._learner.snapshot().stem_setting: stem} if stem not in (None, "") else {}
        chosen = rebased(
            self._learner.settings, preset or "", **weights.with_modules_named(settings)
        )
        learner.check_stem(chosen, self._learner.device)
        self._model.write(requests.Refit(chosen, force), wait=True)

    def set_history(self, size: int | str) -> None:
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
        names = _ids(ids)
        only = Filter(
            label, names, before if names or ids is None else 0, source, contains=contains
        )
        return self._model.listings.samples(Listing(limit, inputs), only)

    def sources(self, limit: int = 20) -> list[SourceInfo]:
        return self._model.listings.sources(Listing(limit))

    def suspects(self, limit: int = 20, *, inputs: bool = False) -> list[Sample]:
        return self._model.listings.suspects(Listing(limit, inputs))

    def review(self, limit: int = 20, *, ids: Any = None, inputs: bool = False) -> list[Sample]:
        return self._model.listings.review(Listing(limit, inputs), _ids(ids))

    def forget(
        self, label: Label, *, erase: bool = False, wait: bool = True, source: str | None = None
    ) -> Receipt:
        return self._model.write(Forget(_label(label), erase), wait=erase and wait, source=source)

    def rename(self, label: Label, new_label: Label, *, source: str | None = None) -> None:
        """Rename a label, or merge it into `new_label` if that exists."""
        self._model.write(Rename(_label(label), _label(new_label, "the new label")), source=source)

    def status(self, *, target_accuracy: float = 0.95) -> Status:
        snapshot, store = self._model.snapshot(), self._model.store
        status = with_tally(snapshot.status_for(target_accuracy), store.referrals.tally())
        return replace(copy.deepcopy(status), history=store.history.status(snapshot.samples_held))

    def save(self, path: str | PathLike[str], *, with_encoders: bool = False) -> None:
        """Write one file, whole or not at all, which a daemon can also import.

        It holds the history and the waiting inputs too, if any was given an id or a source.
        `with_encoders` adds the pretrained stems' files, so that `load` needs no cache or network.
        """
        Path(path).parent.stat()  # Names a missing folder, and not a draft inside it.
        attachments = self._model.attachments()
        checkpoint = Checkpoint.of(self._learner, **attachments)
        if with_encoders:
            checkpoint = carrying_encoders(checkpoint, self._learner.device)
        checkpoint.write(Path(path))

    @classmethod
    def load(
        cls, path: str | PathLike[str], *, device: str = "auto", modules: Iterable[Any] = ()
    ) -> Self:
        """Open what `save` or a daemon's export wrote, on any device.

        A file holds no torch module, so give any `modules` that the model has as stems.
        """
        for module in modules:
            weights.register(module)
        if not Path(path).is_file():
            raise NotFound(f"there is no checkpoint file at {path}")
        model, checkpoint = cls.__new__(cls), Checkpoint.read(Path(path))
        with carried.unpacking(encoders_in(checkpoint)):
            restored = checkpoint.restore(learner.find_device(device))
        model._model = LocalModel(restored, checkpoint.attachments)
        return model

    def __getstate__(self) -> _State:
        attachments = self._model.attachments()
        modules = weights.modules_among(
            self._learner.settings.stem, self._learner.settings.text_stem
        )
        return str(self._learner.device), pickled(self._learner), attachments, modules

    def __setstate__(self, state: _State) -> None:
        for module in state[3]:
            weights.register(module)
        self._model = LocalModel(unpickled(state[1], learner.find_device(state[0])), state[2])

    @property
    def _learner(self) -> learner.Learner:
        return self._model.learner


@refusing_malformed()
def _names(ids: Any) -> list[str]:
    return [] if ids is None else [str(id_) for id_ in one_for_each_row(ids, "ids")]


def _ids(ids: Any, rows: int | None = None, *, may_be_blank: bool = False) -> list[str]:
    names = _names(ids)
    if ids is not None and rows not in (None, len(names)):
        raise InvalidInput(f"the batch has {rows} rows but {len(names)} ids")
    check_ids(names, may_be_blank=may_be_blank)
    return names


_label, _labels = refusing_malformed()(as_label), refusing_malformed()(as_targets)
_numbers = refusing_malformed()(as_numbers)
_descriptions = refusing_malformed()(as_descriptions)
