"""From callers' batches, of any size, to the learner's steps of stem features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.learner.device import Ids, take
from sedem_stream.learner.encoder import Encoder
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inputs import Layout
from sedem_stream.learner.inputs.tables import TableLayout, with_missing_columns
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.state import stored


@stored
@dataclass(frozen=True)
class Rows:
    """Samples, as checked inputs or as features, and their label ids."""

    values: Tensor
    labels: Ids

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice) -> "Rows":
        return Rows(self.values[rows], self.labels[rows])

    def after(self, earlier: "Rows | None") -> "Rows":
        """A copy, so that a few rows do not keep a large batch alive."""
        parts = [earlier, self] if earlier else [self]
        return Rows(torch.cat([p.values for p in parts]), np.concatenate([p.labels for p in parts]))

    def relabelled(self, label: int, into: int | None) -> "Rows":
        if into is None:
            kept = np.flatnonzero(self.labels != label)
            return Rows(take(self.values, kept), self.labels[kept])
        return replace(self, labels=np.where(self.labels == label, into, self.labels))

    def widened(self, columns: int) -> Self:
        return replace(self, values=with_missing_columns(self.values, columns))


@stored
@dataclass
class Intake:
    settings: Settings
    layout: Layout
    encoder: Encoder
    fitted_on: int
    early: Rows | None
    """Every sample so far, until the stem is fitted for good."""
    waiting: Rows | None = None
    """Features that do not fill a step yet."""
    waiting_inputs: Rows | None = None
    """Their inputs, if the stem adapts to them."""

    @classmethod
    def begin(cls, rows: Rows, layout: Layout, settings: Settings) -> Self:
        """Fit the stem on as many of the stream's first `rows` as its schedule allows."""
        count = _fitting_size(len(rows), settings)
        return cls(
            settings, layout, Encoder.fit(rows.values[:count], layout, settings), count, None
        )

    def outgrown_by(self, rows: Rows) -> Rows | None:
        """The whole stream, if with `rows` it has doubled and the stem should be fitted again."""
        if self.early is None:
            return None
        if _fitting_size(len(self.early) + len(rows), self.settings) <= self.fitted_on:
            return None
        return rows.after(self.early)

    def steps(
        self, rows: Rows, features: Tensor | None, length_for: Callable[[Ids], int]
    ) -> Iterator[tuple[Rows, int]]:
        """The steps that `rows` complete, each with the count of rows that come after it."""
        if self.fitted_on < self.settings.warmup:
            self.early = rows.after(self.early)
        if is_encoded := self.encoder.takes_whole(len(rows)):
            rows = replace(rows, values=self.encoder(rows.values) if features is None else features)
        while len(rows):
            length = length_for(self._upcoming(rows[: self.settings.longest_step]))
            if (room := length - len(self.waiting or ())) > 0:
                taken, rows = rows[:room], rows[room:]
                self.waiting = (taken if is_encoded else self._encoded(taken)).after(self.waiting)
            if self.waiting and len(self.waiting) >= length:
                if self.waiting_inputs:
                    self.encoder = self.encoder.adapted(self.waiting_inputs.values)
                step, self.waiting, self.waiting_inputs = self.waiting, None, None
                yield step, len(rows)

    def widen(self, layout: Layout) -> list[str]:
        """Take on a table's new columns, and name them."""
        if not isinstance(layout, TableLayout) or not isinstance(self.layout, TableLayout):
            return []
        added = layout.columns[len(self.layout.columns) :]
        if added:
            self.layout, self.encoder = layout, self.encoder.widened(layout.columns)
            self.early, self.waiting_inputs = (
                None if rows is None else rows.widened(len(layout.columns))
                for rows in (self.early, self.waiting_inputs)
            )
        return list(added)

    def relabel(self, label: int, into: int | None) -> None:
        """Give the kept samples of `label` another label, or with None drop them."""
        self.early, self.waiting, self.waiting_inputs = (
            None if rows is None else rows.relabelled(label, into)
            for rows in (self.early, self.waiting, self.waiting_inputs)
        )

    def _upcoming(self, rows: Rows) -> Ids:
        """The next step's labels. A row that the stem cannot read yet is as strange as NONE."""
        if not self.encoder.adapts:
            return np.concatenate([part.labels for part in (self.waiting, rows) if part])
        rows = rows.after(self.waiting_inputs)
        return np.where(self.encoder.unreadable(rows.values), NONE, rows.labels)

    def _encoded(self, rows: Rows) -> Rows:
        if self.encoder.adapts:
            self.waiting_inputs = rows.after(self.waiting_inputs)
        return replace(rows, values=self.encoder(rows.values))


def _fitting_size(rows: int, settings: Settings) -> int:
    """The warm-up, or short of it the largest power of two."""
    return settings.warmup if rows >= settings.warmup else 1 << (rows.bit_length() - 1)
