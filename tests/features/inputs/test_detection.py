import pytest

from sedem_client.batch import INPUT
from sedem_client.values import as_batch
from sedem_stream.features.inputs.detection import column_kinds
from sedem_stream.settings import Settings


@pytest.mark.parametrize(
    ("strings", "is_text"),
    [
        (["where is my card"], True),
        (["我的包裹到现在还没有送到"], True),
        ([f"red lamp model{number}" for number in range(16)], True),
        (["no known savings"] * 16, False),
        ([f"lamp model{number}" for number in range(16)], False),
    ],
    ids=["a sentence", "no spaces", "titles", "a repeated phrase", "two words"],
)
@pytest.mark.parametrize("current", [{}, {"note": "text"}])
def test_a_column_holds_texts_if_its_strings_have_enough_words(strings, is_text, current):
    rows = [{"plan": "free", "note": string} for string in [*strings, None]]
    table = as_batch(rows).fields[INPUT]
    expected = {"note": "text"} if is_text else {}
    assert column_kinds(current, table, table, Settings()) == expected
