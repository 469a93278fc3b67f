"""Numbers as people write them: with either decimal mark, a currency, a percent sign or brackets.

Babel and `locale` must be told the region, which a file does not name. Here a text gives its value
under each decimal mark, and its column chooses between them.
"""

import re
from functools import lru_cache
from typing import NamedTuple

PERCENT = "%"
# No number that a person or a program writes is longer, and longer texts must not fill the cache.
MOST_NUMERAL_CHARACTERS = 400

# This is a fast path for most numbers. Three decimals could also be a group of thousands.
_PLAIN = re.compile(r"-?[0-9]+(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?")
_GROUP_MARKS = " \u00a0\u202f'’"
# This matches a percent sign, Unicode's currency symbols, and the commonest currencies in letters.
_UNIT = re.compile(
    r"[%％]|(?:[A-Z]{1,3})?\$|[¢-¥֏৳฿\u20a0-\u20c0＄￠￡￥￦元円]|kr\.?|zł|Kč|Rs\.?"
    r"|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|ZAR|KRW|SGD|HKD"
)
# Where these come first, a comma marks thousands.
_POINT_CURRENCIES = ("$", "£", "¥", "₹", "US$")


class Numeral(NamedTuple):
    """A written number, with its value under each decimal mark that can read it."""

    by_point: float | None
    by_comma: float | None
    unit: str = ""
    """A currency, PERCENT, or an empty string."""
    is_bare: bool = True
    """Whether it has neither a unit nor an accountant's minus."""

    def value(self, mark: str) -> float | None:
        return self.by_point if mark == "." else self.by_comma

    @property
    def is_money(self) -> bool:
        return self.unit not in ("", PERCENT)

    @property
    def likeliest(self) -> float:
        """The value to take where there is no column to show the decimal mark."""
        if self.by_point is not None and not self.is_money:
            return self.by_point
        # Money seldom has three decimals, so its mark more likely separates thousands.
        values = [each for each in (self.by_point, self.by_comma) if each is not None]
        return max(values, key=abs)


def read_numeral(text: str) -> Numeral | None:
    """Return what a text means as a number, or None. A percentage is a fraction, as in Excel.

    >>> [read_numeral(text).likeliest for text in ("$1,362.61", "(1.200,50 €)", "12.5%")]
    [1362.61, -1200.5, 0.125]
    """
    if len(text) > MOST_NUMERAL_CHARACTERS:
        return None
    if _PLAIN.fullmatch(text):
        value = float(text)
        return Numeral(value, None if "." in text else value)
    return _read_numeral(text)


@lru_cache(maxsize=4096)
def _read_numeral(text: str) -> Numeral | None:
    text = text.strip()
    bare = _read_bare(text)
    if bare is not None:
        return bare

    unit = ""
    is_unit_first = False
    found = _UNIT.search(text)
    if found:
        before = text[: found.start()].strip()
        after = text[found.end() :].strip()
        is_unit_first = not _has_digit(before)
        if _has_digit(before) and _has_digit(after):
            return None
        unit = PERCENT if found[0] in "%％" else found[0]
        text = before + after
        # Excel's accounting format shows zero as a dash.
        if text == "-" and unit != PERCENT:
            text = "0"

    signed = _with_leading_sign(text, unit)
    # A percentage is scaled in its decimal form, so that it equals the fraction to the bit.
    bare = _read_bare(f"{signed}e-2" if unit == PERCENT else signed)
    if bare is None:
        return None
    if is_unit_first and unit in _POINT_CURRENCIES and "," in text and bare.by_point is not None:
        return Numeral(bare.by_point, None, unit, is_bare=False)
    return Numeral(bare.by_point, bare.by_comma, unit, is_bare=False)


def _with_leading_sign(text: str, unit: str) -> str:
    """Rewrite the accountants' `(5)` and `5.00-`. A plain `5-` is more likely a range."""
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1].strip()
    if text.endswith("-") and (unit or "." in text or "," in text):
        return "-" + text[:-1].strip()
    return text


def _read_bare(text: str) -> Numeral | None:
    by_point = _value(text, ".")
    by_comma = _value(text, ",")
    return None if by_point is None and by_comma is None else Numeral(by_point, by_comma)


def _value(text: str, mark: str) -> float | None:
    if _PATTERNS[mark].fullmatch(text):
        return float(text.translate(_TO_PYTHON[mark]))
    return None


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    """Match a number whose decimal mark is `mark`, and whose thousands `other` may separate."""
    in_thousands = rf"[1-9][0-9]{{0,2}}(?:[{other}{_GROUP_MARKS}][0-9]{{3}})+"
    in_lakhs = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
    whole = f"[0-9]+|{in_thousands}"
    if mark == ".":
        whole += f"|{in_lakhs}"
    return re.compile(
        rf"[-+−]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("−", "-", "," + _GROUP_MARKS),
    ",": str.maketrans(",−", ".-", "." + _GROUP_MARKS),
}
