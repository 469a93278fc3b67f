"""How alike a text is to each label's name, as in dataless classification (Chang et al., 2008).

A name is no sample. It is read from the label whenever the sources are fitted, so it goes when the
label does, and the combiner learns to ignore names that say nothing of their texts.
"""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_client.batch import Texts
from sedem_client.descriptions import description_id, words_of
from sedem_client.results import Label
from sedem_stream.device import Floats, Ids, Mask, to_host
from sedem_stream.features.inputs.texts import TextLayout
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.sources import Weight
from sedem_stream.learner.sources.points import FeaturePoints
from sedem_stream.learner.sources.targets import Targets
from sedem_stream.settings import Settings

# Both were chosen on six sets of texts, with 1 to 10 samples a label, and hardly matter within a
# factor of two. A name counts half once its label has this many samples.
HALF_WEIGHT_SAMPLES = 16
NAME_WEIGHT = Weight(20.0, 8.0)
# Unicode's general categories: letters, marks, punctuation and spaces.
LETTER = "L"
KINDS_IN_WORDS = {LETTER, "M", "P", "Z"}


@dataclass(frozen=True)
class NameSimilarity:
    space: FeaturePoints
    labels: Ids
    directions: Tensor
    """For each label, how its name differs from the others'. It shrinks as samples come."""

    @property
    def weights(self) -> list[Weight]:
        return [NAME_WEIGHT]

    def scores(self, queries: Queries, left_out: Ids | None) -> Floats:
        similarities = to_host(self.space(queries) @ self.directions.T)
        return (similarities * self.space.has_field(queries)[:, None])[..., None]


@dataclass
class LabelNames:
    """A model's labels at one moment, with the means to read them as its texts are read."""

    labels: Mapping[int, Label]
    layouts: Mapping[int, TextLayout]
    """By the place of each text among a sample's fields."""

    def __post_init__(self) -> None:
        self._vectors: dict[int, dict[str, Tensor]] = {}

    def with_labels(self, labels: Mapping[int, Label]) -> "LabelNames":
        """Share what has been read so far, so that a stem reads each name once."""
        names = LabelNames(labels, self.layouts)
        names._vectors = self._vectors
        return names

    def fit(
        self, space: FeaturePoints, targets: Targets, settings: Settings
    ) -> NameSimilarity | None:
        """Compare a field with the targets' names, if it is a text and two of them are words."""
        if space.field not in self.layouts:
            return None
        names = [plain_words(self.labels[label]) for label in targets.labels.tolist()]
        places = np.flatnonzero(list(map(bool, names)))
        if len(places) < 2:
            return None
        points = F.normalize(self._read(space.field, list(filter(None, names)), settings))
        shares = HALF_WEIGHT_SAMPLES / (HALF_WEIGHT_SAMPLES + targets.counts[places, None])
        directions = (points - points.mean(0)) * torch.from_numpy(shares).float()
        return NameSimilarity(space, targets.labels[places], directions.to(space.centre.device))

    def _read(self, place: int, names: list[str], settings: Settings) -> Tensor:
        earlier = self._vectors.get(place, {})
        vectors = {name: earlier[name] for name in names if name in earlier}
        if unread := [name for name in names if name not in vectors]:
            read = self.layouts[place].embed(Texts(unread), settings, 0)
            vectors.update(zip(unread, read, strict=True))
        self._vectors[place] = vectors
        return torch.stack([vectors[name] for name in names])


def plain_words(label: Label) -> str:
    """Spell out a label that is made of words. A number or a code gives an empty string.

    >>> [plain_words(label) for label in ("CARD_LOST", "खेल", "class_3", "B", 7)]
    ['card lost', 'खेल', '', '', '']
    """
    words = words_of(label).lower()
    kinds = {unicodedata.category(character)[0] for character in words}
    is_initial = len(words) == 1 and words.isascii()
    return words if LETTER in kinds and kinds <= KINDS_IN_WORDS and not is_initial else ""


def are_descriptions(samples: Samples, labels: Mapping[int, Label]) -> Mask:
    """Say which samples are their labels' descriptions. No query is like those."""
    present = labels.keys() & samples.labels.tolist()
    ids = {label: description_id(labels[label]) for label in present}
    return np.asarray(samples.ids == np.array(list(map(ids.get, samples.labels.tolist())), object))
