"""From callers' batches, of any size, to the learner's steps of stem features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from sedem_stream.device import Ids, Names, to_device
from sedem_stream.features.inputs import Schema
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.settings import Settings


@dataclass
class StepBatcher:
    settings: Settings
    schema: Schema
    encoder: Encoder
    fitted_on: int
    warmup: Rows | None = None
    """Every sample so far, until the stem is fitted for good."""
    waiting: Rows | None = None
    """Samples that do not fill a step yet. Those of a table are encoded only once they do."""

    @classmethod
    def begin(cls, rows: Rows, schema: Schema, settings: Settings, device: torch.device) -> Self:
        """Fit the stem on as many of the stream's first `rows` as its schedule allows."""
        count = _fitting_size(len(rows), settings)
        inputs = {name: to_device(values, device) for name, values in rows[:count].inputs.items()}
        return cls(settings, schema, schema.fit_encoder(inputs, settings), count)

    @property
    def is_undecided(self) -> bool:
        """Whether the samples so far could still be read again, under another schema."""
        is_kept = not self.warmup or self.warmup.table is not None
        return self.fitted_on < self.settings.warmup and is_kept

    @property
    def waiting_labels(self) -> Ids:
        """A row that the stem cannot read yet is as strange as a new label, and so has NONE."""
        if not self.waiting:
            return np.zeros(0, np.int64)
        # Such a row would have ended a long step, and begun a short one.
        is_long = len(self.waiting) >= self.settings.step_size
        return self.waiting.labels if is_long else self._readable_labels(self.waiting)

    def start_with(self, warmup: Rows | None) -> None:
        """Fit the stem again when the next samples come, on `warmup` and on those."""
        self.fitted_on, self.warmup, self.waiting = 0, warmup, None

    def outgrown_by(self, rows: Rows) -> Rows | None:
        """The whole stream, if with `rows` it has doubled and the stem should be fitted again."""
        if self.warmup is None and self.fitted_on:
            return None
        if _fitting_size(len(self.warmup or ()) + len(rows), self.settings) <= self.fitted_on:
            return None
        return replace(rows, features=None).after(self.warmup)

    def steps(self, rows: Rows, length_for: Callable[[Ids], int]) -> Iterator[tuple[Rows, int]]:
        """The steps that `rows` complete, each with the count of rows that come after it."""
        if self.fitted_on < self.settings.warmup:
            self.warmup = replace(rows, features=None).after(self.warmup)
        if self.encoder.takes_whole(len(rows)):
            rows = self.encoded(rows)
        start = 0
        while start < len(rows):
            length = length_for(self._upcoming(rows[start : start + self.settings.longest_step]))
            if (room := length - len(self.waiting or ())) > 0:
                taken = rows[start : (start := min(start + room, len(rows)))]
                self.waiting = self._to_wait(taken).after(self.waiting)
            if self.waiting and len(self.waiting) >= length:
                step, self.waiting = self.encoded(self.waiting), None
                self.encoder = self.encoder.adapted(step.inputs)
                yield step, len(rows) - start

    def encoded(self, rows: Rows) -> Rows:
        """With their features, and the inputs that a scaler will adapt to."""
        features = self.encoder(rows.inputs) if rows.features is None else rows.features
        inputs = {name: rows.inputs[name] for name in self.encoder.scalers}
        return replace(rows, inputs=inputs, features=features, table=None)

    def widen(self, schema: Schema) -> tuple[str, ...]:
        """Take on the columns that `schema` adds, and name them."""
        if schema is self.schema:
            return ()
        added: tuple[str, ...] = ()
        for name, layout in schema.fields.items():
            if new := layout.columns[len(self.schema.fields[name].columns) :]:
                scaler = self.encoder.scalers[name].widened(layout.columns)
                self.encoder = self.encoder.with_scalers({name: scaler})
                self._edit_kept(Rows.widened, name, len(layout.columns))
                added += new
        self.schema = schema
        return added

    def relabel(self, label: int, into: int | None) -> None:
        """Give the kept samples of `label` another label, or with None drop them."""
        self._edit_kept(Rows.relabelled, label, into)

    def relabel_sets(self, label: int, into: int | None) -> None:
        """Put `into` in the place of `label` in the kept samples' sets, or leave it out."""
        self._edit_kept(Rows.with_sets_relabelled, label, into)

    def amend(self, ids: Names, into: Rows | None) -> None:
        """Give the kept samples of `ids` other labels, or with None drop them."""
        self._edit_kept(Rows.amended, ids, into)

    def _edit_kept(self, edit: Callable[..., Rows], *arguments: object) -> None:
        self.warmup, self.waiting = (
            None if rows is None else edit(rows, *arguments) for rows in (self.warmup, self.waiting)
        )

    def _to_wait(self, rows: Rows) -> Rows:
        if not self.encoder.is_table:
            return self.encoded(rows)
        return replace(rows, table=None) if rows.table else rows

    def _upcoming(self, rows: Rows) -> Ids:
        return np.concatenate([self.waiting_labels, self._readable_labels(rows)])

    def _readable_labels(self, rows: Rows) -> Ids:
        if not self.encoder.scalers:
            return rows.labels
        return np.where(self.encoder.unreadable(rows.inputs), NONE, rows.labels)


def _fitting_size(rows: int, settings: Settings) -> int:
    """The warm-up, or short of it the largest power of two."""
    return settings.warmup if rows >= settings.warmup else 1 << (rows.bit_length() - 1)
