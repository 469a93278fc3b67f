"""Inputs in the form that the sources read, and the fingerprints by which copies are known."""

import zlib
from dataclasses import dataclass
from functools import cache, lru_cache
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
        cells = cells_of(encoder, inputs, features.shape[0])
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
    if given.ndim == 3:
        cells = given.astype(float)
    else:
        cells = np.empty((*given.shape, 2))
        cells[..., NUMBER], cells[..., CATEGORY] = given, np.nan
    running = encoder.scalers[encoder.table].muted
    if len(running):
        cells[:, running, NUMBER] = np.nan
    return cells


def fingerprints_of(
    encoder: Encoder, features: Tensor | None, cells: Floats, wording: Wording
) -> Ids:
    """Hash each sample, so that copies get one value. A table needs no `features`."""
    hashes = np.zeros(len(cells), np.uint64)
    if cells.shape[1]:
        # A number is the same whether it was sent in single or in double precision.
        values = cells.copy()
        with np.errstate(over="ignore"):
            values[..., NUMBER] = cells[..., NUMBER].astype(np.float32)
        by_kind = _hash_rows(values, first_salt=0)
        hashes = by_kind[:, NUMBER] ^ by_kind[:, CATEGORY]
    salt = 2
    if spans := encoder.embedded_spans:
        assert features is not None
        width = spans[-1].stop
        projected = features[:, :width] @ _projection(width, features.device)
        rounded = np.floor(to_host(projected).astype(float) / GRID + 0.5)
        hashes ^= _hash_rows(rounded[..., None], salt)[:, 0]
        salt += 1
    if any(wording.ngrams):
        # An encoder gives the same features to texts that differ only in words that it lacks.
        checksums = [[[zlib.crc32(ngrams) or np.nan]] for ngrams in wording.ngrams]
        hashes ^= _hash_rows(np.array(checksums, float), salt)[:, 0]
    return hashes.view(np.int64)


def scrambled(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Mix each value's bits, with the finaliser of SplitMix64 (Steele et al., 2014)."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return np.asarray(values ^ (values >> 31), np.uint64)


def _hash_rows(values: Floats, first_salt: int) -> NDArray[np.uint64]:
    """Hash `[rows, columns, kinds]` to `[rows, kinds]`, each kind with the next salt.

    A gap adds nothing, so a column that comes later changes no hash.
    """
    bits = (values + 0.0).view(np.uint64)  # Adding zero turns -0.0 into 0.0.
    mixed = scrambled(bits ^ _salts(*values.shape[1:], first_salt))
    mixed[np.isnan(values)] = 0
    return np.asarray(mixed.sum(1))


@lru_cache(maxsize=256)
def _salts(columns: int, kinds: int, first: int) -> NDArray[np.uint64]:
    places = np.arange(columns, dtype=np.uint64)[:, None]
    return scrambled(places + ((np.arange(kinds, dtype=np.uint64) + first + 1) << 32))


@cache
def _projection(width: int, device: torch.device) -> Tensor:
    """Draw the directions on which features are compared. Stored fingerprints depend on them."""
    with torch.inference_mode(False):
        return (normal_draws(range(width), 0, PROJECTIONS) / width**0.5).to(device)
