"""Properties of the batch decoder, and of the log's form of a batch."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from sedem_client.batch import NO_CATEGORY, MalformedBatch
from sedem_client.encoding import DTYPES, encode_labels, encode_samples
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.requests import checks
from sedem_stream.service import decoding
from sedem_stream.store.format.codec import dumps, loads

seeded = settings(derandomize=True, deadline=None, max_examples=100)

tensors = arrays.arrays(
    st.sampled_from(list(DTYPES.values())), arrays.array_shapes(min_dims=2, max_dims=4)
)
photos = st.lists(st.binary(), min_size=1)
cells = st.none() | st.floats(allow_nan=False) | st.text()
rows = st.lists(st.dictionaries(st.text(), cells, min_size=1, max_size=3), min_size=1, max_size=4)


def travelled(samples):
    """Over the wire, into the log, and out again."""
    message = pb.Samples.FromString(encode_samples(samples).SerializeToString())
    return loads(dumps(decoding.samples(message, Limits()))).fields["input"]


@seeded
@given(tensors)
def test_a_tensor_arrives_bit_for_bit(x):
    arrived = travelled(x.T).values
    assert (arrived.dtype, arrived.shape, arrived.tobytes()) == (x.dtype, x.T.shape, x.T.tobytes())


@seeded
@given(photos)
def test_photos_arrive_unchanged(files):
    assert travelled(files).files == files


@seeded
@given(rows)
def test_rows_arrive_with_absent_cells_missing(table):
    arrived = travelled(table)
    assert set(arrived.columns) == {name for row in table for name in row}
    for row, numbers, codes in zip(table, arrived.numbers, arrived.codes, strict=True):
        cells = zip(arrived.columns, numbers.tolist(), codes.tolist(), strict=True)
        present = {
            name: number if code == NO_CATEGORY else arrived.categories[code]
            for name, number, code in cells
            if code != NO_CATEGORY or not np.isnan(number)
        }
        assert present == {name: cell for name, cell in row.items() if cell not in (None, "")}


@seeded
@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.text()))
def test_labels_keep_their_type(labels):
    assert decoding.labels(encode_labels(labels), Limits()) == labels


def test_distinct_categories_are_limited(monkeypatch):
    monkeypatch.setattr(checks, "MAX_CATEGORIES", 3)
    assert travelled([{"a": text} for text in "xyzxyz"]).categories == ("x", "y", "z")
    with pytest.raises(LimitExceeded, match="limit of 3 distinct categories"):
        travelled([{"a": text} for text in "wxyz"])


@settings(seeded, max_examples=500)
@given(
    st.integers(-1, 7),
    st.lists(st.integers(0, 3) | st.integers(0, 2**32 - 1), max_size=6),
    st.integers(0, 12).map(bytes),
)
def test_any_tensor_is_refused_or_is_exactly_its_bytes(data_type, shape, data):
    message = pb.Samples(tensor=pb.Tensor(data_type=data_type, shape=shape, data=data))
    with suppress(InvalidInput, MalformedBatch, LimitExceeded):
        decoded = decoding.samples(message, Limits()).fields["input"].values
        assert (list(decoded.shape), decoded.nbytes) == (shape, len(data))
        assert np.prod(shape) > 0
