from datetime import date, datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_client.dates import date_cells, date_columns
from sedem_stream.errors import InvalidInput
from tests.ingest.reading import read

PARTS = tuple(date_columns("day"))
LAST_OF_JANUARY = {
    "day (weekday)": "Wed",
    "day (day of month)": 31,
    "day (month)": "Jan",
    "day (year)": 2024,
    "day (hour)": 0,
}
DAYS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y"),
    *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%d%b%Y", "%d. %m. %Y"),
]
TIMES = ["", "T%H:%M:%S", " %H:%M", " %I:%M %p", "T%H:%M:%S.%fZ", " %H:%M:%S +0000"]


@pytest.fixture
def days(saved):
    def days(*cells, **choices):
        text = "day;label\n" + "".join(f"{cell};x\n" for cell in cells)
        return read(saved(text), **choices)[0]

    return days


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    moments=st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)), max_size=4),
    day=st.sampled_from(DAYS),
    time=st.sampled_from(TIMES),
)
def test_every_spelling_gives_the_same_cells(tmp_path_factory, moments, day, time):
    moments = [*moments, datetime(2024, 1, 31, 12, 30)]
    path = tmp_path_factory.getbasetemp() / "days.csv"
    path.write_text("day;label\n" + "".join(f"{each:{day}{time}};x\n" for each in moments))
    assert read(path)[0] == [date_cells("day", each if time else each.date()) for each in moments]


@pytest.mark.parametrize(
    "cell", ["2024-01-31", "Jan 31st, 2024", "2024-01-31T05:30+05:30", "2024-01-30 19:00-05"]
)
def test_a_date_is_its_parts_in_utc(days, cell):
    assert days(cell, "NA") == [LAST_OF_JANUARY, dict.fromkeys(PARTS)]


def test_compact_dates_are_told_from_amounts(days):
    assert days(*[20240131] * 5) == [LAST_OF_JANUARY] * 5
    assert days(*[20240131] * 5, 20249999)[0] == {"day": 20240131}


@pytest.mark.parametrize("cell", [date(2024, 1, 31), pd.Timestamp("2024-01-31")])
@pytest.mark.parametrize(("name", "save"), [("a.parquet", "to_parquet"), ("a.xlsx", "to_excel")])
def test_typed_dates_are_dates(tmp_path, cell, name, save):
    getattr(pd.DataFrame({"day": [cell, None], "label": "x"}), save)(tmp_path / name)
    assert read(tmp_path / name)[0] == [LAST_OF_JANUARY, dict.fromkeys(PARTS)]


def test_pandas_missing_time_is_a_gap():
    assert date_cells("day", pd.NaT) == dict.fromkeys(PARTS)


@pytest.mark.parametrize(("order", "month"), [("dmy", "Feb"), ("mdy", "Jan")])
def test_an_open_order_is_asked_for(days, order, month):
    with pytest.raises(InvalidInput, match=r"line 3: '01/02/2024' .* --date-order dmy"):
        days("03/03/2024", "01/02/2024")
    assert days("01/02/2024", date_order=order)[0]["day (month)"] == month


def test_a_short_year_is_last_unless_told(days):
    notes = []
    assert days("24/01/31", note=notes.append)[0]["day (year)"] == 2031
    assert "read as 2031-01-24" in notes[0]
    assert days("24/01/31", date_order="ymd") == [LAST_OF_JANUARY]


@pytest.mark.parametrize(
    ("cells", "choices", "cause"),
    [
        (["31/01/2024", "01/31/2024"], {}, r"line 3: .* another order than '31/01/2024' \(line 2"),
        (["31/01/2024"], {"date_order": "mdy"}, "line 2: .* does not fit --date-order mdy"),
        (["2024-01-31", "2024-02-30", "2024-03-01"], {}, "line 3: .* '2024-02-30' is not one"),
        (["45322"], {"model_columns": PARTS}, "line 2: 'day' holds dates, but '45322'"),
    ],
)
def test_dates_that_do_not_fit_are_refused(days, cells, choices, cause):
    with pytest.raises(InvalidInput, match=cause):
        days(*cells, **choices)


def test_mixed_keeps_the_text_among_dates(days):
    x = days("2024-01-31", "2024-01-31", "never", mixed=("day",))
    assert x[1:] == [LAST_OF_JANUARY, dict.fromkeys(PARTS) | {"day (weekday)": "never"}]


@pytest.mark.parametrize("cell", ["10-19", "May", "12:30", "12-34-56", "2024-01", "3 mice 24"])
def test_other_text_stays_a_category(days, cell):
    assert days(cell) == [{"day": cell}]


def test_serial_days_are_noted(days):
    notes = []
    assert days(45322, note=notes.append) == [{"day": 45322}]
    assert "'day' is read as numbers" in notes[0]


def test_a_model_that_learned_dates_as_categories_still_gets_them(days):
    assert days("01/02/2024", model_columns=("Day",)) == [{"Day": "01/02/2024"}]


def test_a_model_of_dates_gets_their_parts_from_any_file(saved):
    x, _, _ = read(saved("DAY,a\n,1\n"), "predict", model_columns=(*PARTS, "a"))
    assert x == [dict.fromkeys(PARTS) | {"a": 1}]
    assert read(saved("day\n20240131\n"), "predict", model_columns=PARTS)[0] == [LAST_OF_JANUARY]
