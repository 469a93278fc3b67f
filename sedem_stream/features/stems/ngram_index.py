"""Cosine similarities between the sparse n-gram vectors of texts."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from sedem_stream.device import to_device

# In a sparse product, an n-gram costs as the square of the share of texts that have it. Past this
# share a dense product is used. On news and on questions, any from 1/30 to 1/6 was about as quick.
COMMON_SHARE = 1 / 12


class NgramIndex:
    """An inverted index of some texts' rare n-grams, and a dense matrix of their common ones."""

    def __init__(self, vectors: csr_array, device: torch.device) -> None:
        texts = vectors.shape[0]
        self._keys, key_indices, counts = np.unique(
            vectors.indices, return_inverse=True, return_counts=True
        )
        shape = (texts, len(self._keys))
        postings = csr_array((vectors.data, key_indices, vectors.indptr), shape=shape).T.tocsr()

        self._is_common = counts > COMMON_SHARE * texts
        self._row_in_common = self._is_common.cumsum() - 1
        common = postings[np.flatnonzero(self._is_common)].toarray()
        # This copy is synchronous, so work on any of a GPU's streams may read it afterwards.
        self._common = torch.from_numpy(common).to(device)

        postings.data[self._is_common.repeat(counts)] = 0
        postings.eliminate_zeros()
        self._rare = postings

    def cosines(self, vectors: csr_array) -> Tensor:
        """Compare queries with the texts, as `[queries, texts]` on the device."""
        queries = vectors.shape[0]
        key_indices = np.minimum(self._keys.searchsorted(vectors.indices), len(self._keys) - 1)
        is_known = self._keys[key_indices] == vectors.indices

        entries = (vectors.data * is_known, key_indices, vectors.indptr)
        known = csr_array(entries, shape=(queries, len(self._keys)))
        cosines = to_device((known @ self._rare).toarray(), self._common.device)

        # NumPy fills this matrix, since SciPy is slow to select columns.
        is_common = is_known & self._is_common[key_indices]
        rows = np.arange(queries).repeat(np.diff(vectors.indptr))[is_common]
        columns = self._row_in_common[key_indices[is_common]]
        common = np.zeros((queries, len(self._common)), np.float32)
        common[rows, columns] = vectors.data[is_common]
        return cosines.addmm_(to_device(common, self._common.device), self._common)
