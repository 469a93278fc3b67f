import pytest
import torch
import torch.nn.functional as F

from sedem_stream.features.stems.wide import WideStem


def embeddings(rows=256, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return F.normalize(1 + torch.randn(rows, 128, generator=generator, dtype=torch.float64))


@pytest.mark.parametrize("unit", [1e-20, 1.0, 1e20])
def test_embeddings_keep_their_geometry_in_any_unit(unit):
    later = embeddings(50, seed=1)
    features = WideStem.fit(unit * embeddings())(unit * later)
    stretch = F.pdist(features) / F.pdist(later)
    assert stretch.max() < 1.05 * stretch.min()


def test_an_oversized_column_does_not_drown_the_others():
    vectors = embeddings()
    vectors[:, 0] *= 1e6
    spreads = WideStem.fit(vectors)(vectors).std(0)
    assert spreads[0] < 2 * spreads.median()


def test_a_column_that_was_constant_at_first_is_read_like_the_others():
    first, later = embeddings(), embeddings(seed=1)
    first[:, 0] = 0
    spreads = WideStem.fit(first)(later).std(0)
    assert 0.7 < spreads[0] / spreads.median() < 1.3
