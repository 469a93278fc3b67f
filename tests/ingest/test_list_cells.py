import numpy as np
import pandas as pd
import pytest

from sedem_stream.errors import InvalidInput
from tests.ingest.reading import read

VECTORS = np.arange(60).reshape(2, 30) / 8 - 1


def table(tmp_path, cells, **others):
    frame = pd.DataFrame({**others, "embedding": cells, "label": "x"})
    frame.to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


@pytest.mark.parametrize(
    "spell",
    [
        lambda v: str(v.tolist()),
        lambda v: str(list(v)),
        lambda v: str(tuple(v.tolist())),
        lambda v: repr(v.astype("f4")),
        lambda v: "{" + ",".join(map(str, v)) + "}",
        lambda v: " ".join(map(str, v)),
        str,
    ],
)
def test_a_list_in_a_cell_is_a_vector(tmp_path, spell):
    assert read(table(tmp_path, list(map(spell, VECTORS))))[0] == VECTORS.tolist()


def test_a_wide_embedding_fits_a_cell(tmp_path):
    vector = np.random.default_rng(0).normal(size=8192).tolist()
    assert read(table(tmp_path, [vector]))[0] == [vector]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([str(np.arange(2000))], "line 2: 'embedding' was cut short"),
        ([[1] * 8, [1] * 7], r"line 3: 'embedding' holds lists of shape \[8\]"),
        ([[1] * 8, None], r"line 3: 'embedding' holds lists of shape \[8\]"),
        ([[1] * 8, [np.nan] * 8], r"line 3: 'embedding' holds \[nan"),
    ],
)
def test_a_faulty_list_is_refused(tmp_path, cells, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(table(tmp_path, cells))


def test_a_short_list_is_a_category_unless_it_is_the_whole_input(tmp_path):
    path = table(tmp_path, ["[10, 20]"], name="n")
    assert read(path)[0] == [{"name": "n", "embedding": "[10, 20]"}]
    assert read(path, ignore=("name",))[0] == [[10, 20]]


@pytest.mark.parametrize(
    "choices", [{"model_columns": ("name", "embedding")}, {"mixed": ("embedding",)}]
)
def test_lists_stay_categories_for_a_model_or_a_user_that_wants_them(tmp_path, choices):
    x, _, _ = read(table(tmp_path, [[1, 2, 3, 4, 5]], name="n"), **choices)
    assert x == [{"name": "n", "embedding": "[1, 2, 3, 4, 5]"}]


@pytest.mark.parametrize("gap", [None, "[]"])
def test_beside_other_columns_a_list_is_an_embedding_and_may_be_missing(tmp_path, gap):
    path = table(tmp_path, [gap, [1, 2, 3, 4, 5]], name="n")
    first, second = read(path)[0]
    assert np.isnan(first["embedding"]).tolist() == [True] * 5
    assert second == {"name": "n", "embedding": [1, 2, 3, 4, 5]}


def test_a_model_of_vectors_takes_the_list_alone(tmp_path):
    path = table(tmp_path, [[1, 2, 3, 4, 5]], name="n")
    assert read(path, model_inputs={"input": "vector"})[0] == [[1, 2, 3, 4, 5]]
