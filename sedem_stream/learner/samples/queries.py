"""Inputs in the form that the sources read, and the fingerprints by which copies are known."""

import zlib
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.device import Floats, Ids, take, to_host
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.hashing import normal_draws
from sedem_stream.features.stems.scaling import CATEGORY, NUMBER
from sedem_stream.features.stems.wording import Wording

# A stem's output differs by about 1e-6 from batch to batch. So features are compared by a few
# random projections, rounded to a grid that rounding errors cross once in a thousand samples.
PROJECTIONS = 16
GRID = 1 / 32


@dataclass(frozen=True)
class Queries:
    """Some samples without their labels."""

    features: Tensor
    cells: Floats
    """`[rows, columns, 2]`: each table cell's number and category, or NaN. See `cells_of`."""
    fingerprints: Ids
    wording: Wording

    @classmethod
    def of(
        cls, encoder: Encoder, inputs: dict[str, Tensor], features: Tensor, wording: Wording
    ) -> Self:
        cells = cells_of(encoder, inputs, len(features))
        return cls(features, cells, fingerprints_of(encoder, features, cells, wording), wording)

    def __len__(self) -> int:
        return len(self.fingerprints)

    def __getitem__(self, rows: Ids) -> "Queries":
        features = take(self.features, rows)
        return Queries(features, self.cells[rows], self.fingerprints[rows], self.wording[rows])


def cells_of(encoder: Encoder, inputs: dict[str, Tensor], rows: int) -> Floats:
    """Copy the cells of the model's table or narrow vector. Other inputs have no columns.

    A running number is left blank, since in a file sorted by label it would pass for a signal.
    """
    if encoder.table is None:
        return np.zeros((rows, 0, 2))
    given = inputs[encoder.table].numpy()
    cells = np.full((*given.shape[:2], 2), np.nan)
    if given.ndim == 3:
        cells[:] = given
    else:
        cells[..., NUMBER] = given
    is_running = np.isinf(encoder.scalers[encoder.table].scales.numpy())
    cells[:, is_running, NUMBER] = np.nan
    return cells


def fingerprints_of(
    encoder: Encoder, features: Tensor | None, cells: Floats, wording: Wording
) -> Ids:
    """Hash each sample, so that copies get one value. A table needs no `features`."""
    with np.errstate(over="ignore"):
        # A number is the same whether it was sent in single or in double precision.
        numbers = cells[..., NUMBER].astype(np.float32).astype(float)
    parts = [numbers, cells[..., CATEGORY]]
    if width := sum(span.stop - span.start for span in encoder.embedded_spans):
        assert features is not None
        projected = features[:, :width] @ _projection(width, features.device)
        parts.append(np.floor(to_host(projected).astype(float) / GRID + 0.5))
    if wording.ngrams.any():
        # An encoder gives the same features to texts that differ only in words that it lacks.
        checksums = [[zlib.crc32(ngrams) or np.nan] for ngrams in wording.ngrams]
        parts.append(np.array(checksums, float))
    hashes = [_hash_rows(values, salt) for salt, values in enumerate(parts)]
    return np.bitwise_xor.reduce(hashes).view(np.int64)


def scrambled(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Mix each value's bits, with the finaliser of SplitMix64 (Steele et al., 2014)."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return np.asarray(values ^ (values >> 31), np.uint64)


def _hash_rows(values: Floats, salt: int) -> NDArray[np.uint64]:
    """Hash each row. A gap adds nothing, so a column that comes later changes no hash."""
    places = np.arange(values.shape[1], dtype=np.uint64) + ((salt + 1) << 32)
    bits = (values + 0.0).view(np.uint64)  # Adding zero turns -0.0 into 0.0.
    mixed = scrambled(bits ^ scrambled(places))
    return np.asarray(mixed.sum(1, where=~np.isnan(values)), np.uint64)


@cache
def _projection(width: int, device: torch.device) -> Tensor:
    """Draw the directions on which features are compared. Stored fingerprints depend on them."""
    with torch.inference_mode(False):
        return (normal_draws(range(width), 0, PROJECTIONS) / width**0.5).to(device)
