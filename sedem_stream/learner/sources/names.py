"""How similar a text is to each label's name, as in dataless classification (Chang et al., 2008).

A name is not stored as a sample. It is read from the label whenever the sources are fitted, so it
goes when the label does. The combiner learns to ignore names that say nothing of their texts.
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
from sedem_stream.device import Floats, Ints, Mask, to_host
from sedem_stream.features.inputs.texts import TextLayout
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.sources import WeightPrior
from sedem_stream.learner.sources.points import FeaturePoints
from sedem_stream.learner.sources.targets import Targets
from sedem_stream.settings import Settings

# A name counts half once its label has this many samples. This and the weight were chosen on six
# sets of texts, with 1 to 10 samples a label, and hardly matter within a factor of two.
HALF_WEIGHT_SAMPLES = 16
NAME_WEIGHT = WeightPrior(20.0, 8.0)
# These are Unicode's general categories of letters, marks, punctuation and spaces.
LETTER = "L"
CATEGORIES_IN_WORDS = {LETTER, "M", "P", "Z"}


@dataclass(frozen=True)
class NameSimilarity:
    """Scores a label by the product of a text's embedding with that of the label's name."""

    space: FeaturePoints
    labels: Ints
    directions: Tensor
    """Each name's embedding less the mean of all names, shrunk as its label gains samples."""

    @property
    def weights(self) -> list[WeightPrior]:
        return [NAME_WEIGHT]

    def scores(self, queries: Queries, excluded_rows: Ints | None) -> Floats:
        similarities = to_host(self.space(queries) @ self.directions.T)
        similarities[~self.space.has_field(queries)] = 0
        return similarities[..., None]


@dataclass
class LabelNames:
    """A model's labels at one moment, with the layouts that can embed them as texts."""

    labels: Mapping[int, Label]
    layouts: Mapping[int, TextLayout]
    """The layout of each text field, by the field's index."""

    def __post_init__(self) -> None:
        self._embeddings: dict[int, dict[str, Tensor]] = {}

    def with_labels(self, labels: Mapping[int, Label]) -> "LabelNames":
        """Return names for other labels that share this cache, so each name is embedded once."""
        names = LabelNames(labels, self.layouts)
        names._embeddings = self._embeddings
        return names

    def fit(
        self, space: FeaturePoints, targets: Targets, settings: Settings
    ) -> NameSimilarity | None:
        """Make the source for a field. Return None unless it is a text and two labels are words."""
        if space.field not in self.layouts:
            return None
        names = [plain_words(self.labels[label]) for label in targets.labels.tolist()]
        indices = [index for index, name in enumerate(names) if name]
        if len(indices) < 2:
            return None
        embeddings = self._embed(space.field, [names[index] for index in indices], settings)
        points = F.normalize(embeddings)
        shrinkage = HALF_WEIGHT_SAMPLES / (HALF_WEIGHT_SAMPLES + targets.counts[indices, None])
        directions = (points - points.mean(0)) * torch.from_numpy(shrinkage).float()
        return NameSimilarity(space, targets.labels[indices], directions.to(space.centre.device))

    def _embed(self, field: int, names: list[str], settings: Settings) -> Tensor:
        """Embed names, and cache only those, so that a forgotten label's name does not linger."""
        cached = self._embeddings.get(field, {})
        embeddings = {name: cached[name] for name in names if name in cached}
        missing = [name for name in names if name not in embeddings]
        if missing:
            vectors = self.layouts[field].embed(Texts(missing), settings, 0)
            embeddings.update(zip(missing, vectors, strict=True))
        self._embeddings[field] = embeddings
        return torch.stack([embeddings[name] for name in names])


def plain_words(label: Label) -> str:
    """Spell out a label that is made of words. A number or a code gives an empty string.

    >>> [plain_words(label) for label in ("CARD_LOST", "खेल", "class_3", "B", 7)]
    ['card lost', 'खेल', '', '', '']
    """
    words = words_of(label).lower()
    categories = {unicodedata.category(character)[0] for character in words}
    is_made_of_words = LETTER in categories and categories <= CATEGORIES_IN_WORDS
    is_initial = len(words) == 1 and words.isascii()
    return words if is_made_of_words and not is_initial else ""


def are_descriptions(samples: Samples, labels: Mapping[int, Label]) -> Mask:
    """Say which samples are their labels' descriptions, and so are unlike any real query."""
    sample_labels = samples.labels.tolist()
    id_by_label = {label: description_id(labels[label]) for label in labels.keys() & sample_labels}
    ids_if_descriptions = np.array([id_by_label.get(label) for label in sample_labels], object)
    return np.asarray(samples.ids == ids_if_descriptions)
