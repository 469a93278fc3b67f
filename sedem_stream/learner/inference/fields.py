"""What each field of a mixed row says of its label, if it is read alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from sedem_stream.device import Floats, Ids, take
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.selectors import Scores
from sedem_stream.learner.selectors.decoders import Decoders


class LeftOut(NamedTuple):
    """Of learned samples that are to be answered as if they were not."""

    components: Ids
    ordinals: Ids


class FieldAnswers(NamedTuple):
    rows: Ids
    """The samples that have the field."""
    samples: Activations
    logits: Floats
    """`[rows, known labels]`, before calibration."""


def field_answers(
    decoders: Decoders, table: ComponentTable, features: Tensor, left_out: LeftOut | None
) -> Iterator[FieldAnswers]:
    for own, (rows, part) in zip(decoders.fields, decoders.by_field(features), strict=True):
        elbos = np.full((len(rows), len(table.labels)), -np.inf, np.float32)
        if len(rows) and len(counts := own.centres.counts):
            scores = own.score(Activations(part), table)
            if left_out:
                scores = _leaving_out(own, scores, LeftOut(*(each[rows] for each in left_out)))
            elbos[:, : len(counts)] = scores.elbos
        logits = _logits(table.by_label.reduce(np.maximum, elbos))
        yield FieldAnswers(rows, Activations(part), logits)


def _leaving_out(decoders: Decoders, scores: Scores, left_out: LeftOut) -> Scores:
    """A sample that is all that its component has of the field leaves nothing to judge by."""
    (components, ordinals), counts = left_out, decoders.centres.counts
    others = np.pad(counts, (0, components.max()))[components] - 1
    if len(rows := np.flatnonzero(others > 0)):
        some = Scores(scores.elbos[rows], scores.recency[rows], take(scores.whitened, rows))
        scores.elbos[rows] = decoders.leaving_out(some, components[rows], ordinals[rows]).elbos
    scores.elbos[others == 0, components[others == 0]] = -np.inf
    return scores


def _logits(elbos: Floats) -> Floats:
    """Gaps count for less in a sample that is far from everything.

    A label that has never come with the field is neither favoured nor ruled out.
    """
    is_known = np.isfinite(elbos)
    best = np.where(is_known.any(1), elbos.max(1), 0)[:, None]
    magnitudes = np.maximum(-best, 1)
    logits = -magnitudes / 2 * np.log1p(np.where(is_known, best - elbos, 0) / magnitudes)
    usual = logits.sum(1, keepdims=True) / np.maximum(is_known.sum(1, keepdims=True), 1)
    return np.where(is_known, logits, usual).astype(np.float32)
