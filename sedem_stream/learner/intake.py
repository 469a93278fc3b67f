"""From callers' batches, of any size, to the learner's steps of stem features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from sedem_stream.learner.encoder import Encoder
from sedem_stream.learner.inputs import Layout
from sedem_stream.learner.inputs.tables import TableLayout, with_missing_columns
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.state import stored


@stored
@dataclass(frozen=True)
class Rows:
    """Samples, as checked inputs or as features, and their label ids."""

    values: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> "Rows":
        return Rows(self.values[rows], self.labels[rows])

    def after(self, earlier: "Rows | None") -> "Rows":
        """A copy, so that a few rows do not keep a large batch alive."""
        parts = [earlier, self] if earlier else [self]
        return Rows(torch.cat([p.values for p in parts]), torch.cat([p.labels for p in parts]))

    def relabelled(self, label: int, into: int | None) -> "Rows":
        if into is None:
            return self[self.labels != label]
        return replace(self, labels=self.labels.masked_fill(self.labels == label, into))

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
    """Inputs that do not fill a step yet."""
    waiting_features: Rows | None = None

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

    def steps(self, rows: Rows) -> Iterator[tuple[Rows, int]]:
        """The steps that `rows` complete, each with the count of rows that come after it."""
        if self.fitted_on < self.settings.warmup:
            self.early = rows.after(self.early)
        while len(rows):
            room = self.settings.step_size - len(self.waiting or ())
            taken, rows = rows[:room], rows[room:]
            features = Rows(self.encoder(taken.values), taken.labels).after(self.waiting_features)
            self.waiting, self.waiting_features = taken.after(self.waiting), features
            if len(features) == self.settings.step_size:
                self.encoder = self.encoder.adapted(self.waiting.values)
                self.waiting = self.waiting_features = None
                yield features, len(rows)

    def widen(self, layout: Layout) -> list[str]:
        """Take on a table's new columns, and name them."""
        if not isinstance(layout, TableLayout) or not isinstance(self.layout, TableLayout):
            return []
        added = layout.columns[len(self.layout.columns) :]
        if added:
            self.layout, self.encoder = layout, self.encoder.widened(layout.columns)
            self.early, self.waiting = (
                None if rows is None else rows.widened(len(layout.columns))
                for rows in (self.early, self.waiting)
            )
        return list(added)

    def relabel(self, label: int, into: int | None) -> None:
        """Give the kept samples of `label` another label, or with None drop them."""
        self.early, self.waiting, self.waiting_features = (
            None if rows is None else rows.relabelled(label, into)
            for rows in (self.early, self.waiting, self.waiting_features)
        )


def _fitting_size(rows: int, settings: Settings) -> int:
    return settings.warmup if rows >= settings.warmup else 1 << rows.bit_length() - 1
