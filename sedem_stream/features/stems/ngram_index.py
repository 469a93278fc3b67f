"""Cosines between texts' sparse n-grams."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from sedem_stream.features.stems.sparse_ngrams import unpacked

# In a sparse product, an n-gram costs as the square of the share of texts that have it. Past this
# share a dense product is quicker, as measured on news articles and on short questions.
COMMON_SHARE = 1 / 12


class NgramIndex:
    """An inverted index of some texts, with their commonest n-grams in a dense matrix instead."""

    def __init__(self, texts: Sequence[bytes]) -> None:
        vectors = unpacked(texts)
        self._keys, places, counts = np.unique(
            vectors.indices, return_inverse=True, return_counts=True
        )
        shape = len(texts), len(self._keys)
        postings = csr_array((vectors.data, places, vectors.indptr), shape=shape).T.tocsr()
        is_common = counts > COMMON_SHARE * len(texts)
        self._common_places = np.flatnonzero(is_common)
        self._common = torch.from_numpy(postings[self._common_places].toarray())
        postings.data[is_common.repeat(counts)] = 0
        postings.eliminate_zeros()
        self._postings = postings

    def cosines(self, queries: Sequence[bytes]) -> Tensor:
        """Compare `[queries, texts]`, on the CPU."""
        vectors = unpacked(queries)
        places = self._keys.searchsorted(vectors.indices).clip(max=len(self._keys) - 1)
        weights = vectors.data * (self._keys[places] == vectors.indices)
        known = csr_array((weights, places, vectors.indptr), shape=(len(queries), len(self._keys)))
        of_rare = torch.from_numpy((known @ self._postings).toarray())
        common = torch.from_numpy(known[:, self._common_places].toarray())
        return of_rare.addmm_(common, self._common)
