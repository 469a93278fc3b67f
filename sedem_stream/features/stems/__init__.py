"""Stems: the frozen feature extractors whose output every expert reads.

`encoder` puts a model's stems together. The others, by their input:

- Tables and narrow vectors: `fourier`, after `scaling` and `hashing`.
- Wide vectors: `wide`.
- Images: `images` picks `patches` (made of `filters` and `pooling`) or `pretrained` (`backbones`).
- Texts: `sentences` or `ngrams`. `wording` holds a text's `sparse_ngrams` and its language.

Pretrained stems share `weights`, `hub`, `carried` and `conversion`.
"""

from typing import Protocol, TypeVar

from torch import Tensor

Values = TypeVar("Values", contravariant=True)


class Stem(Protocol[Values]):
    def __call__(self, values: Values, /) -> Tensor:
        """Return a row of float32 features for each sample, which depends on that sample alone."""
