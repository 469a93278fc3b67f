"""Cosines between texts' sparse n-grams."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from sedem_stream.device import to_device

# In a sparse product, an n-gram costs as the square of the share of texts that have it. Past this
# share a dense product is used. On news and on questions, any from 1/30 to 1/6 was about as quick.
COMMON_SHARE = 1 / 12


class NgramIndex:
    """An inverted index of some texts, with their commonest n-grams in a dense matrix instead."""

    def __init__(self, vectors: csr_array, device: torch.device) -> None:
        texts = vectors.shape[0]
        self._keys, places, counts = np.unique(
            vectors.indices, return_inverse=True, return_counts=True
        )
        shape = texts, len(self._keys)
        postings = csr_array((vectors.data, places, vectors.indptr), shape=shape).T.tocsr()
        is_common = counts > COMMON_SHARE * texts
        self._common_places = np.flatnonzero(is_common)
        # This copy waits for its end, so work on any of a GPU's streams may read it afterwards.
        self._common = torch.from_numpy(postings[self._common_places].toarray()).to(device)
        postings.data[is_common.repeat(counts)] = 0
        postings.eliminate_zeros()
        self._postings = postings

    def cosines(self, vectors: csr_array) -> Tensor:
        """Compare queries with the texts, as `[queries, texts]` on the device."""
        places = self._keys.searchsorted(vectors.indices).clip(max=len(self._keys) - 1)
        weights = vectors.data * (self._keys[places] == vectors.indices)
        shape = vectors.shape[0], len(self._keys)
        known = csr_array((weights, places, vectors.indptr), shape=shape)
        of_rare = to_device((known @ self._postings).toarray(), self._common.device)
        common = to_device(known[:, self._common_places].toarray(), self._common.device)
        return of_rare.addmm_(common, self._common)
