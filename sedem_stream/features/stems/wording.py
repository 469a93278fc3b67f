"""What is read from samples' texts beside their features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sedem_stream.device import Ids, Mask


@dataclass(frozen=True)
class Wording:
    ngrams: NDArray[np.object_]
    """For each sample, the packed n-grams of all its texts, as `bytes`."""
    is_foreign: Mask
    """Whether a text is in another language, while its encoder reads only English."""

    @classmethod
    def blank(cls, rows: int) -> Self:
        """Make that of samples with no text."""
        return cls(np.full(rows, b"", object), np.zeros(rows, bool))

    @classmethod
    def joined(cls, parts: list["Wording"]) -> Self:
        ngrams = np.concatenate([part.ngrams for part in parts])
        return cls(ngrams, np.concatenate([part.is_foreign for part in parts]))

    def __len__(self) -> int:
        return len(self.ngrams)

    def __getitem__(self, rows: Ids | slice) -> "Wording":
        return Wording(self.ngrams[rows], self.is_foreign[rows])

    @property
    def are_foreign(self) -> Mask:
        """Say which are foreign, of only those samples that have a text."""
        return self.is_foreign[self.ngrams.astype(bool)]

    def beside(self, other: "Wording") -> "Wording":
        """Add another field of the same samples."""
        return Wording(self.ngrams + other.ngrams, self.is_foreign | other.is_foreign)
