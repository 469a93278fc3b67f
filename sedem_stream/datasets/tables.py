"""CSV files as samples and labels. What could be read in two ways is refused, with its line."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from sedem_stream.datasets.dataset import Labels, Samples
from sedem_stream.errors import InvalidInput

Row = dict[str, float | str | None]

_MISSING = ["", "?", "#n/a", "n/a", "na", "nan", "null"]
# Only these survive a round trip through int, so "007" and "+7" stay text.
_INTEGER = r"0|-?[1-9][0-9]{0,17}"
# A decimal comma, a thousands mark, a currency or a percent sign around digits.
_FORMATTED_NUMBER = r"[-+−(]?[$€£]?\s?-?\d[\d,.'’\s]*[%$€£)]?"


@dataclass(frozen=True)
class Table:
    """A file's cells as text, under their column names and indexed by line number."""

    path: Path
    cells: pd.DataFrame

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read UTF-8 text whose first line names the columns. Empty rows are skipped."""
        try:
            lines = pd.read_csv(
                path,
                sep=None,
                engine="python",
                header=None,
                dtype=str,
                keep_default_na=False,
                skip_blank_lines=False,
                encoding="utf-8-sig",
            )
        except UnicodeError as error:
            raise InvalidInput(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
        except OSError as error:
            raise InvalidInput(f"cannot read {path}: {error.strerror or error}") from error
        except (ValueError, csv.Error) as error:
            raise InvalidInput(
                f"{path} is not a table with its header on the first line: {error}"
            ) from error
        lines = lines.apply(lambda column: column.str.strip())
        lines.index += 1
        filled = lines.fillna("") != ""
        lines = lines.loc[filled.any(axis="columns"), filled.any(axis="index")]
        if len(lines) < 2:
            raise InvalidInput(f"{path} has no rows under a header")
        names = lines.iloc[0].fillna("").tolist()
        _check_header(path, names)
        cells = lines.iloc[1:].set_axis(names, axis="columns")
        if (short := cells.isna().any(axis="columns")).any():
            raise InvalidInput(f"{path}, line {short.idxmax()}: fewer fields than the header")
        if (repeated := (cells == names).all(axis="columns")).any():
            raise InvalidInput(f"{path}, line {repeated.idxmax()}: the header again; remove it")
        return cls(path, cells)

    def label_column(self, name: str | None) -> str:
        """The column called `name`, in any letter case, or else the last one."""
        names: list[str] = list(self.cells.columns)
        if name is None or name in names:
            return name or names[-1]
        matches = [column for column in names if column.casefold() == name.casefold()]
        if len(matches) != 1:
            raise InvalidInput(f"{self.path} has no column {name!r}; it has {', '.join(names)}")
        return matches[0]

    def labels(self, column: str) -> Labels:
        """Integers if every label is a plain one, and otherwise the text as written."""
        text = self.cells[column]
        if (empty := text == "").any():
            raise InvalidInput(f"{self.path}, line {empty.idxmax()}: no label in {column!r}")
        return text.to_numpy(np.int64 if text.str.fullmatch(_INTEGER).all() else np.str_)

    def rows(self, without: str | None = None) -> list[Row]:
        """One dict for each row: numbers, category strings, and None for a missing value."""
        features = self._features(without).astype(object)
        values = features.where(features.notna(), None).to_numpy().tolist()
        return [dict(zip(features.columns, row, strict=True)) for row in values]

    def samples(self, without: str | None = None) -> Samples:
        """A matrix if every cell is a number, and otherwise the rows."""
        features = self._features(without)
        if (features.dtypes == np.float64).all() and features.notna().all(axis=None):
            return np.ascontiguousarray(features.to_numpy())
        return np.array(self.rows(without), dtype=object)

    def _features(self, without: str | None) -> pd.DataFrame:
        names = [name for name in self.cells.columns if name != without]
        if not names:
            raise InvalidInput(f"{self.path} has no column but its label, {without!r}")
        return pd.DataFrame({name: self._parse(name) for name in names})

    def _parse(self, name: str) -> "pd.Series[float] | pd.Series[str]":
        column = self.cells[name]
        text = column[~column.str.lower().isin(_MISSING)]
        numbers = pd.to_numeric(text, errors="coerce").astype(np.float64)
        plain = numbers.abs() < np.inf
        if plain.all():
            return numbers.reindex(column.index)
        # As categories, numbers would lose their order without anyone noticing.
        if (plain | text.str.fullmatch(_FORMATTED_NUMBER)).mean() > 0.5:
            line = int(plain.index[~plain][0])
            raise InvalidInput(
                f"{self.path}, line {line}: {name!r} holds numbers, but {text[line]!r} is not a "
                "plain one; write it as 1234.5 or leave it empty"
            )
        return text.reindex(column.index)


def _check_header(path: Path, names: list[str]) -> None:
    if "" in names:
        raise InvalidInput(
            f"{path}: column {names.index('') + 1} has no name; the first line must be the header"
        )
    numbers = [name for name in names if not np.isnan(pd.to_numeric(name, errors="coerce"))]
    # pandas and NumPy number unnamed columns from zero.
    if len(numbers) * 2 > len(names) and numbers != [str(n) for n in range(len(numbers))]:
        raise InvalidInput(f"{path}: the first line holds numbers; add a header above it")
    if (twice := pd.Index(names).duplicated()).any():
        raise InvalidInput(f"{path}: two columns are called {names[twice.argmax()]!r}")
