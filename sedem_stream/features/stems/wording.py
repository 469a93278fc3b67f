"""What is extracted from samples' texts besides their features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sedem_stream.device import Ints, Mask


@dataclass(frozen=True)
class Wording:
    """The sparse n-grams of each sample's texts, and whether their language is foreign."""

    ngrams: NDArray[np.object_]
    """For each sample, the packed n-grams of all its texts, as `bytes`."""
    is_foreign: Mask
    """Whether a text is in another language, while its encoder reads only English."""

    @classmethod
    def blank(cls, rows: int) -> Self:
        """Make the wording of samples that have no text."""
        return cls(np.full(rows, b"", object), np.zeros(rows, bool))

    @classmethod
    def joined(cls, parts: list["Wording"]) -> Self:
        ngrams = np.concatenate([part.ngrams for part in parts])
        is_foreign = np.concatenate([part.is_foreign for part in parts])
        return cls(ngrams, is_foreign)

    def __len__(self) -> int:
        return len(self.ngrams)

    def __getitem__(self, rows: Ints | slice) -> "Wording":
        return Wording(self.ngrams[rows], self.is_foreign[rows])

    @property
    def are_foreign(self) -> Mask:
        """The values of `is_foreign` for only those samples that have a text."""
        return self.is_foreign[self.ngrams.astype(bool)]

    def beside(self, other: "Wording") -> "Wording":
        """Combine this with the wording of another field of the same samples."""
        return Wording(self.ngrams + other.ngrams, self.is_foreign | other.is_foreign)
