"""Regrouping callers' batches into the learner's steps, and encoding them on the way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from sedem_stream.device import Ints, SampleIds, to_device
from sedem_stream.features.inputs import Schema
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.settings import Settings


@dataclass
class StepBatcher:
    """Holds the encoder, and the samples that have not had their step yet.

    The encoder is fitted on the stream's first `settings.warmup` samples. Until that many have
    come, it is fitted again, and the whole stream learned again, each time the stream doubles.
    """

    settings: Settings
    schema: Schema
    encoder: Encoder
    fitted_on: int
    """How many samples the encoder was fitted on."""
    warmup: Rows | None = None
    """Every sample so far, until the encoder is fitted for good."""
    waiting: Rows | None = None
    """The samples that do not fill a step yet. Those of a table are encoded only once they do."""

    @classmethod
    def begin(cls, rows: Rows, schema: Schema, settings: Settings, device: torch.device) -> Self:
        """Fit the encoder on as many of the stream's first `rows` as its schedule allows."""
        count = _fitting_size(len(rows), settings)
        inputs = {name: to_device(values, device) for name, values in rows[:count].inputs.items()}
        return cls(settings, schema, schema.fit_encoder(inputs, settings), count)

    def steps(self, rows: Rows, length_for: Callable[[Ints], int]) -> Iterator[tuple[Rows, int]]:
        """Yield the steps that `rows` complete, each with the count of rows that come after it.

        `length_for` chooses a step's length from the labels that it would start with.
        """
        if self.is_warming_up:
            self.warmup = replace(rows, features=None).after(self.warmup)
        if self.encoder.can_encode_at_once(len(rows)):
            rows = self._encoded(rows)
        start = 0
        while start < len(rows):
            next_labels = self._labels_if_readable(rows[start : start + self.settings.longest_step])
            length = length_for(np.concatenate([self.waiting_labels, next_labels]))
            room = length - len(self.waiting or ())
            if room > 0:
                end = min(start + room, len(rows))
                self.waiting = self._ready_to_wait(rows[start:end]).after(self.waiting)
                start = end
            if self.waiting and len(self.waiting) >= length:
                step = self._encoded(self.waiting)
                self.waiting = None
                self.encoder = self.encoder.adapted(step.inputs)
                yield step, len(rows) - start

    @property
    def waiting_labels(self) -> Ints:
        """Return the waiting samples' labels, as `length_for` is to see them."""
        if not self.waiting:
            return np.zeros(0, np.int64)
        # An unreadable row would have ended a long step, so a long one has none.
        if len(self.waiting) >= self.settings.step_size:
            return self.waiting.labels
        return self._labels_if_readable(self.waiting)

    @property
    def is_warming_up(self) -> bool:
        return self.fitted_on < self.settings.warmup

    @property
    def is_undecided(self) -> bool:
        """Say whether the samples so far could still be read again, under another schema."""
        has_raw_cells = not self.warmup or self.warmup.table is not None
        return self.is_warming_up and has_raw_cells

    def stream_to_relearn(self, rows: Rows) -> Rows | None:
        """Return the whole stream, if with `rows` it has doubled and the encoder is outdated."""
        if self.warmup is None and self.fitted_on:
            return None
        stream_length = len(self.warmup or ()) + len(rows)
        if _fitting_size(stream_length, self.settings) <= self.fitted_on:
            return None
        return replace(rows, features=None).after(self.warmup)

    def start_with(self, warmup: Rows | None) -> None:
        """Have the encoder fitted again when the next samples come, on `warmup` and on those."""
        self.fitted_on = 0
        self.warmup = warmup
        self.waiting = None

    def widen(self, schema: Schema) -> tuple[str, ...]:
        """Take on the columns that `schema` adds, and name them."""
        if schema is self.schema:
            return ()
        added: tuple[str, ...] = ()
        for name, layout in schema.fields.items():
            known_columns = len(self.schema.fields[name].columns)
            if len(layout.columns) > known_columns:
                scaler = self.encoder.scalers[name].widened(layout.columns)
                self.encoder = self.encoder.with_scalers({name: scaler})
                self._edit_rows(Rows.widened, name, len(layout.columns))
                added += layout.columns[known_columns:]
        self.schema = schema
        return added

    def relabel(self, label: int, into: int | None) -> None:
        """Give its samples of `label` another label, or with None drop them."""
        self._edit_rows(Rows.relabelled, label, into)

    def relabel_sets(self, label: int, into: int | None) -> None:
        """Put `into` in the place of `label` in its samples' sets, or with None leave it out."""
        self._edit_rows(Rows.with_sets_relabelled, label, into)

    def amend(self, ids: SampleIds, into: Rows | None) -> None:
        """Give its samples of `ids` other labels, or with None drop them."""
        self._edit_rows(Rows.amended, ids, into)

    def _edit_rows(self, edit: Callable[..., Rows], *arguments: object) -> None:
        if self.warmup is not None:
            self.warmup = edit(self.warmup, *arguments)
        if self.waiting is not None:
            self.waiting = edit(self.waiting, *arguments)

    def _encoded(self, rows: Rows) -> Rows:
        """Add the rows' features, and keep only the inputs that a scaler will adapt to."""
        features = self.encoder(rows.inputs) if rows.features is None else rows.features
        inputs = {name: rows.inputs[name] for name in self.encoder.scalers}
        return replace(rows, inputs=inputs, features=features, table=None)

    def _ready_to_wait(self, rows: Rows) -> Rows:
        if not self.encoder.is_table:
            return self._encoded(rows)
        return replace(rows, table=None) if rows.table else rows

    def _labels_if_readable(self, rows: Rows) -> Ints:
        """Give NONE to a row that the encoder has no scale for, so it counts as a new label."""
        if not self.encoder.scalers:
            return rows.labels
        return np.where(self.encoder.unreadable(rows.inputs), NONE, rows.labels)


def _fitting_size(rows: int, settings: Settings) -> int:
    """Count the rows to fit an encoder on: the warm-up, or else the largest power of two."""
    return settings.warmup if rows >= settings.warmup else 1 << (rows.bit_length() - 1)
