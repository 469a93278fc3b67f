"""Inputs in the form that the sources read, and the fingerprints that identify duplicates."""

import zlib
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.device import Floats, Ints, take, to_host
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.hashing import normal_draws
from sedem_stream.features.stems.scaling import CATEGORY, NUMBER
from sedem_stream.features.stems.wording import Wording

# A stem's output differs by about 1e-6 from batch to batch. So features are compared by a few
# random projections, rounded to a grid that rounding errors cross once in a thousand samples.
PROJECTION_COUNT = 16
GRID_SPACING = 1 / 32


@dataclass(frozen=True)
class Queries:
    """Some samples without their labels.

    Attributes:
        features: `[samples, width]`. The stem's output, on the device.
        cells: `[samples, columns, 2]`. Each table cell's number and its category, with NaN for
            what it lacks. Inputs other than tables and narrow vectors have no columns.
        fingerprints: `[samples]`. A hash of each input, which its duplicates share.
        wording: What is known of the samples' texts, beside their features.
    """

    features: Tensor
    cells: Floats
    fingerprints: Ints
    wording: Wording

    @classmethod
    def of(
        cls, encoder: Encoder, inputs: dict[str, Tensor], features: Tensor, wording: Wording
    ) -> Self:
        cells = cells_of(encoder, inputs, features.shape[0])
        fingerprints = fingerprints_of(encoder, features, cells, wording)
        return cls(features, cells, fingerprints, wording)

    def __len__(self) -> int:
        return len(self.fingerprints)

    def __getitem__(self, rows: Ints) -> "Queries":
        features = take(self.features, rows)
        return Queries(features, self.cells[rows], self.fingerprints[rows], self.wording[rows])


def cells_of(encoder: Encoder, inputs: dict[str, Tensor], rows: int) -> Floats:
    """Copy the cells of the model's table or narrow vector, in the form of `Queries.cells`.

    A running number, such as a row's index, is left blank. In a file that is sorted by label, it
    would leak the label.
    """
    if encoder.table is None:
        return np.zeros((rows, 0, 2))
    given = inputs[encoder.table].numpy()
    if given.ndim == 3:
        cells = given.astype(float)
    else:
        cells = np.empty((*given.shape, 2))
        cells[..., NUMBER] = given
        cells[..., CATEGORY] = np.nan
    running_numbers = encoder.scalers[encoder.table].muted
    if len(running_numbers):
        cells[:, running_numbers, NUMBER] = np.nan
    return cells


def fingerprints_of(
    encoder: Encoder, features: Tensor | None, cells: Floats, wording: Wording
) -> Ints:
    """Hash each sample's cells, features and n-grams together. A table needs no `features`.

    Fingerprints are stored, so this hash must never change.
    """
    hashes = _hash_cells(cells) if cells.shape[1] else np.zeros(len(cells), np.uint64)
    salt = 2  # The cells' numbers and categories have 0 and 1.
    if spans := encoder.embedded_spans:
        assert features is not None
        hashes ^= _hash_features(features[:, : spans[-1].stop], salt)
        salt += 1
    if any(wording.ngrams):
        # An encoder gives the same features to texts that differ only in words that it lacks.
        checksums = np.array([zlib.crc32(ngrams) or np.nan for ngrams in wording.ngrams], float)
        hashes ^= _hash_rows(checksums[:, None, None], salt)[:, 0]
    return hashes.view(np.int64)


def mix_bits(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Mix each value's bits, with the finaliser of SplitMix64 (Steele et al., 2014)."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return np.asarray(values ^ (values >> 31), np.uint64)


def _hash_cells(cells: Floats) -> NDArray[np.uint64]:
    # A number is the same whether it was sent in single or in double precision.
    values = cells.copy()
    with np.errstate(over="ignore"):
        values[..., NUMBER] = cells[..., NUMBER].astype(np.float32)
    by_kind = _hash_rows(values, first_salt=0)
    return by_kind[:, NUMBER] ^ by_kind[:, CATEGORY]


def _hash_features(features: Tensor, salt: int) -> NDArray[np.uint64]:
    projected = to_host(features @ _projection(features.shape[1], features.device))
    rounded = np.floor(projected.astype(float) / GRID_SPACING + 0.5)
    return _hash_rows(rounded[..., None], salt)[:, 0]


def _hash_rows(values: Floats, first_salt: int) -> NDArray[np.uint64]:
    """Hash `[rows, columns, kinds]` to `[rows, kinds]`, each kind with the next salt.

    A missing value adds nothing, so a column that is added later changes no hash.
    """
    bits = (values + 0.0).view(np.uint64)  # Adding zero turns -0.0 into 0.0.
    _, columns, kinds = values.shape
    mixed = mix_bits(bits ^ _salts(columns, kinds, first_salt))
    mixed[np.isnan(values)] = 0
    return np.asarray(mixed.sum(1))


@lru_cache(maxsize=256)
def _salts(columns: int, kinds: int, first: int) -> NDArray[np.uint64]:
    """Make a different salt for each column and kind, as `[columns, kinds]`."""
    low_bits = np.arange(columns, dtype=np.uint64)[:, None]
    high_bits = (np.arange(kinds, dtype=np.uint64) + first + 1) << 32
    return mix_bits(low_bits + high_bits)


@cache
def _projection(width: int, device: torch.device) -> Tensor:
    """Draw the directions on which features are compared. Stored fingerprints depend on them."""
    with torch.inference_mode(False):
        return (normal_draws(range(width), 0, PROJECTION_COUNT) / width**0.5).to(device)
