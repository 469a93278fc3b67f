import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream.errors import InvalidInput
from sedem_stream.notation.numerals import read_numeral
from tests.ingest.reading import read


@pytest.fixture
def column(saved):
    """Reads cells as one column of a table."""

    def column(cells, name="x", purpose="learn", **choices):
        rows = "".join(f'"{cell}",a\n' for cell in cells)
        x, _, _ = read(saved(f"{name},label\n{rows}"), purpose, **choices)
        return [row[name] for row in x]

    return column


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,362.61", "$5", "-$2.50", "$-3", "($4.00)", "$ -"], [1362.61, 5, -2.5, -3, -4, 0]),
        (["$1,200", "$950"], [1200, 950]),
        (["1.234,50 €", "1.234 €", "7 €"], [1234.5, 1234, 7]),
        (["CHF 1'200.50", "12"], [1200.5, 12]),
        (["R$ 1.200,50", "R$ 3,00"], [1200.5, 3]),
        (["₹1,23,456"], [123456]),
        (["12.5%", "7 %", "0", "-1%"], [0.125, 0.07, 0, -0.01]),
        (["1.50-", "(2)"], [-1.5, -2]),
        (["07", "12"], [7, 12]),
        (["001.5", "010"], [1.5, 10]),
    ],
)
def test_amounts_are_numbers(column, cells, numbers):
    assert column(cells) == numbers


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    cents=st.integers(-(10**11), 10**11),
    form=st.sampled_from(["{}", "${}", "{} €", "EUR {}", "{}\u00a0kr", "£ {}"]),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    negative=st.sampled_from(["-{}", "({})", "−{}"]),
)
def test_an_amount_survives_any_way_of_writing_it(cents, form, marks, negative):
    text = form.format(f"{abs(cents) / 100:,.2f}".translate(str.maketrans(",.", marks)))
    numeral = read_numeral(negative.format(text) if cents < 0 else text)
    assert numeral.value(marks[1]) == numeral.likeliest == cents / 100


@pytest.mark.parametrize("text", ["$", "$$", "%", "-%", "5-", "1$2", "$5-$10", "USD", "(a)", "5%%"])
def test_what_only_looks_like_an_amount_is_none(text):
    assert read_numeral(text) is None


@pytest.mark.parametrize(
    ("cells", "cause", "advice", "values"),
    [
        (["1.234 €", "950 €"], "line 2: .* --decimal-mark", {"decimal": ","}, [1234, 950]),
        (["$5", "6 €"], "line 3: .* give --number", {"number": ("x",)}, [5, 6]),
        (["12", "13", "A4"], "line 4: .* --category", {"category": ("x",)}, ["12", "13", "A4"]),
        (["$5", "$6", "free"], "line 4: .* --mixed", {"mixed": ("x",)}, [5, 6, "free"]),
    ],
)
def test_the_advice_of_a_refusal_works(column, cells, cause, advice, values):
    with pytest.raises(InvalidInput, match=cause):
        column(cells)
    assert column(cells, **advice) == values


@pytest.mark.parametrize("cells", [["5%", "5"], ["5 kg", "500 g"]])
def test_numbers_in_two_units_are_refused(column, cells):
    with pytest.raises(InvalidInput, match=r"line 3: .* another unit"):
        column(cells, number=("x",))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["02134", "10001"]),
        ("ZIP", ["12134", "10001"]),
        ("StockCode", ["85123", "71053", "84406B", "12E345"]),
        ("icd_code", ["250.10", "428"]),
        ("host", ["10.0.0.1", "10.0.0.2"]),
    ],
)
def test_codes_are_categories(column, name, cells):
    notes = []
    assert column(cells, name, note=notes.append) == cells
    assert "--number" in notes[0]


def test_ids_are_codes_unless_they_count_the_rows(column):
    assert column(range(100, 140), "order_id") == list(range(100, 140))
    assert column([7, 7, 8, 9] * 10, "store_id") == ["7", "7", "8", "9"] * 10


def test_the_flags_override_what_a_column_looks_like(column):
    assert column(["02134"], "zip", number=("ZIP",)) == [2134]
    assert column(["5,5 kg", "12kg"], number=("x",)) == [5.5, 12]
    assert column(["1", "$2", "2024-01-31"], category=("x",)) == ["1", "$2", "2024-01-31"]
    with pytest.raises(InvalidInput, match="'many' is not a plain one"):
        column(["many", "few", "3"], number=("x",))
    with pytest.raises(InvalidInput, match="another part already"):
        column(["1"], number=("x",), category=("x",))


def test_a_model_keeps_reading_a_column_as_it_learned_it(column):
    def model(kind):
        return {"model_columns": ("zip",), "model_inputs": {"zip": kind}}

    assert column(["02134"], "zip", **model("number")) == [2134]
    assert column(["$5"], "zip", **model("category")) == ["$5"]
    with pytest.raises(InvalidInput, match="has learned 'zip' as numbers"):
        column(["02134"], "zip", category=("zip",), **model("number"))
