"""Checks that a table's columns can be read in one way only. A refusal names the first bad cell."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from sedem_stream.ingest.tables.cells import MARKED_NUMBER_TYPES, WORD_TYPES, CellType
from sedem_stream.ingest.tables.column_profile import CATEGORIES_KEPT
from sedem_stream.ingest.tables.profile import TableProfile
from sedem_stream.ingest.wording import brief
from sedem_stream.notation.numerals import PERCENT, read_numeral
from sedem_stream.notation.spellings import category_key

# In fewer rows, a column may well be empty by chance.
FEWEST_ROWS_TO_NOTE_EMPTY = 10

_ADVICE = "mend it, or give --ignore with the column"
_TIME_NAME = re.compile(r"date|day\b|time|created|updated|_at\b", re.IGNORECASE)
# This matches a spreadsheet's serial day, and Unix time in seconds or milliseconds.
_TIME_NUMBER = re.compile(r"[34]\d{4}|1\d{9}(\d{3})?")


def decimal_mark(
    profile: TableProfile, names: Iterable[str], delimiter: str | None, usual: str | None
) -> str | None:
    """Return the decimal mark that some columns show, or None if no number has a mark.

    Where the numbers could be read with either mark, take the model's `usual` one, or else refuse.
    """
    numeric = [profile.columns[name] for name in names if profile.columns[name].is_numeric]

    def count(cell_type: CellType) -> int:
        return sum(column.counts[cell_type] for column in numeric)

    points = count(CellType.POINT)
    commas = count(CellType.COMMA)
    if points or commas:
        return "," if commas > points else "."
    if usual and any(map(count, MARKED_NUMBER_TYPES)):
        return usual

    ambiguous = [CellType.DECIMALS_OR_THOUSANDS]
    if delimiter == ";":
        # Semicolons come from the regions in which a point may well mark thousands.
        ambiguous.append(CellType.POINT_OR_THOUSANDS)
    for column in numeric:
        for cell_type in ambiguous:
            if first := column.first_seen.get(cell_type):
                raise profile.error_at(
                    first.line,
                    f"{first.cell!r} could have decimals or thousands; "
                    "give --decimal-mark point or --decimal-mark comma",
                )
    return "." if count(CellType.POINT_OR_THOUSANDS) else None


def check_lists(profile: TableProfile, name: str, *, allows_gaps: bool) -> None:
    """Require a column to hold lists of numbers that all have one shape."""
    _check_usable(profile, name)
    column = profile.columns[name]
    shape = next(iter(column.shapes), None)
    for cell_type, (line, cell) in column.first_seen.items():
        if cell_type == shape or (allows_gaps and cell_type is CellType.MISSING):
            continue
        lists = f"lists of shape {list(shape)}" if shape else "lists"
        raise profile.error_at(line, f"{name!r} holds {lists}, but not {brief(cell)}; {_ADVICE}")
    if not allows_gaps and column.counts.total() < profile.rows:
        raise profile.error_at(column.absent_from, f"no list in {name!r}")


def check_scalars(profile: TableProfile, name: str) -> None:
    """Require each cell of a column to be one text, number or date."""
    for line, cell in profile.columns[name].first_seen.values():
        if cell and isinstance(cell, list | dict | bytes):
            cause = f"{name!r} holds {brief(cell)}, where a text or a number is expected"
            raise profile.error_at(line, f"{cause}; {_ADVICE}")


def check_numbers_or_categories(
    profile: TableProfile, name: str, mark: str, *, is_mixed: bool, is_declared_number: bool
) -> None:
    """Require a column that is mostly numbers to be all numbers, with one mark and one unit."""
    _check_usable(profile, name)
    check_scalars(profile, name)
    column = profile.columns[name]
    if is_mixed or not (column.is_numeric or is_declared_number):
        return
    # As categories, numbers would lose their order without anyone noticing.
    other_mark = CellType.COMMA if mark == "." else CellType.POINT
    for cell_type, (line, cell) in column.first_seen.items():
        if cell_type in WORD_TYPES or cell_type is other_mark:
            raise profile.error_at(
                line,
                f"{name!r} holds numbers, but {brief(cell)} is not a plain one; write it as "
                f"1234{mark}5 or leave it empty, or give the column to --mixed (numbers and "
                "words), --category, --text or --ignore",
            )
    _check_units(profile, name, ignores_currencies=is_declared_number)


def column_warnings(profile: TableProfile, name: str) -> Iterator[str]:
    """Yield a note on each oddity of a column that may well be meant, and so is not refused."""
    column = profile.columns[name]
    spellings: dict[str, str] = {}
    for text, line in column.categories.items():
        folded = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        first = spellings.setdefault(folded, text)
        if category_key(first) != category_key(text):
            yield f"{profile.place_of(line)}: {text!r} and {first!r} are two categories of {name!r}"
            break
    if unit := column.common_unit:
        yield (
            f"{profile.name}: {name!r} is read as categories; "
            f"for numbers of {unit!r}, give --number with the column"
        )
    elif len(column.categories) == CATEGORIES_KEPT:
        yield (
            f"{profile.name}: {name!r} has many different texts, and is read as categories; "
            "unless they recur, give --text or --ignore with the column"
        )
    number = column.first_seen.get(CellType.NUMBER)
    if number and _TIME_NAME.search(name) and _TIME_NUMBER.fullmatch(str(number.cell).strip()):
        yield f"{profile.name}: {name!r} is read as numbers; write dates as 2024-01-31"
    # A sheet's formulas are empty if no spreadsheet has ever calculated them.
    if not column.filled and profile.rows >= FEWEST_ROWS_TO_NOTE_EMPTY:
        yield f"{profile.name}: {name!r} is empty"


def _check_usable(profile: TableProfile, name: str) -> None:
    unusable = profile.columns[name].first_seen.get(CellType.UNUSABLE)
    if unusable is None:
        return
    line, cell = unusable
    if isinstance(cell, list) and ... in cell:
        raise profile.error_at(line, f"{name!r} was cut short with '...'; save whole lists")
    raise profile.error_at(
        line,
        f"{name!r} holds {brief(cell)}, which is neither text, nor a photo, nor a number "
        f"or a list of numbers within float32; {_ADVICE}",
    )


def _check_units(profile: TableProfile, name: str, *, ignores_currencies: bool) -> None:
    """Refuse two units: nothing tells a euro's worth in dollars, or if 5 among percents is 5%."""
    column = profile.columns[name]
    examples = list(column.units.values())
    if PERCENT in column.units and column.first_without_unit:
        examples.append(column.first_without_unit)
    numerals = [read_numeral(str(example.cell)) for example in examples]
    are_currencies = all(numeral is not None and numeral.is_money for numeral in numerals)
    if len(examples) < 2 or (are_currencies and ignores_currencies):
        return
    first, second, *_ = sorted(examples, key=lambda example: example.line)
    advice = "write them all in one"
    if are_currencies:
        advice += ", or give --number with the column to ignore the currencies"
    raise profile.error_at(
        second.line,
        f"{brief(second.cell)} in {name!r} has another unit than {brief(first.cell)} "
        f"({profile.row_noun} {first.line}); {advice}",
    )
