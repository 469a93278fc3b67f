"""Reading a cell as one label or as a set of them, and choosing which a model is to get."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from sedem_client.targets import Label, LabelSet, label_set
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.tables.label_cells import (
    MOST_LABELS_KEPT,
    OUTPUT_SEPARATOR,
    SEPARATORS,
    JoinedLabel,
    find_joined,
    labels_of,
    parse_list,
    parts_of,
    split,
)
from sedem_stream.ingest.tables.label_spelling import LabelRespeller
from sedem_stream.ingest.wording import brief


class SingleLabelReader:
    """Reads a cell as one label."""

    is_multi_label = False
    found_separator = None

    def __init__(self, options: ReadOptions, *, combines: bool = False) -> None:
        """With `combines`, several labels in a cell are read as one, in whatever order."""
        self.allows_joined = combines
        """Whether a label that looks like several is known to be meant as one."""
        self._options = options
        self._respeller = LabelRespeller(options, ignores_order=combines)

    def read(self, cell: Any) -> Label | None:
        """Return a cell's label, or None if it has none. Refuse a list of several."""
        if not _is_model_label(cell, self._options):
            cell = parse_list(cell)
        labels = labels_of(cell)
        if not labels:
            return None
        if len(labels) == 1:
            return self._respeller.respell(labels[0])
        if not self.allows_joined:
            raise self.refusal_of_several(cell)
        return self._respeller.respell("#".join(map(str, labels)))

    def refusal_of_several(self, cell: Any) -> InvalidInput:
        return InvalidInput(
            f"{brief(cell)} is several labels, and the model gives each sample one; teach a new "
            "model with --multi-label, or give --mixed with the labels' column to learn each "
            "combination as a label"
        )


class LabelSetReader:
    """Reads a cell as a set of labels. A list's items and the model's labels are never split."""

    is_multi_label = True

    def __init__(
        self, options: ReadOptions, cells: Iterable[Any] = (), found_separator: str | None = None
    ) -> None:
        """Prepare to read sets.

        Args:
            options: How the table is to be read.
            cells: All the labels' cells. Reading them is another pass over the file, so that is
                done only if neither the user nor the model has a separator that fits.
            found_separator: The separator, if the cells have been surveyed already.
        """
        self.allows_joined = bool(options.label_separator)
        """Whether a label that looks like several is known to be meant as one."""
        self.found_separator = found_separator
        self._options = options
        self._unsurveyed = cells
        self._respeller = LabelRespeller(options)

    def read(self, cell: Any) -> LabelSet | None:
        """Return a cell's labels, or None if it is absent. An empty cell is the empty set."""
        if cell is None:
            return None
        if not _is_model_label(cell, self._options):
            cell = parse_list(cell)
            if isinstance(cell, str):
                cell = self._split(cell)
        return label_set(map(self._respeller.respell, labels_of(cell)))

    def refusal_of_several(self, cell: Any) -> InvalidInput:
        return InvalidInput(
            f"{brief(cell)} is several labels, but other rows separate theirs otherwise; "
            "give --label-separator with every character that does"
        )

    def _split(self, text: str) -> list[str]:
        as_predicted = split(text, OUTPUT_SEPARATOR)
        if all(_is_model_label(part, self._options) for part in as_predicted):
            return as_predicted
        if self._options.label_separator:
            return split(text, self._options.label_separator)
        if not self.found_separator and any(each in text for each in SEPARATORS):
            self.found_separator = self._find_separator(text)
        return split(text, self.found_separator) if self.found_separator else [text]

    def _find_separator(self, text: str) -> str | None:
        """Choose the separator at the first cell that may have one.

        It is the model's usual one if only that fits the cell, or else the one that all the cells
        clearly show, or else the only one that fits.
        """
        fitting = [each for each in SEPARATORS if _separates(each, text)]
        if fitting == [self._options.usual_label_separator]:
            return fitting[0]

        cells = self._unsurveyed
        self._unsurveyed = ()
        joined = _survey(cells, self._options).joined
        if joined:
            return joined.separator
        if len(fitting) > 1:
            raise InvalidInput(
                f"{brief(text)} may be split at {' or at '.join(map(repr, fitting))}; "
                "say which with --label-separator"
            )
        return fitting[0] if fitting else None


LabelReader = SingleLabelReader | LabelSetReader


def label_reader(options: ReadOptions, cells: Iterable[Any], *, is_mixed: bool) -> LabelReader:
    """Choose how labels are read. The `cells` decide whether a new model is to be multi-label."""
    if options.multi_label:
        return LabelSetReader(options, cells)
    if is_mixed or not options.is_new_model:
        return SingleLabelReader(options, combines=is_mixed or not options.needs_labels)

    survey = _survey(cells, options)
    joined = survey.joined
    if survey.has_lists or joined:
        example = f", as in {brief(joined.label)}" if joined else ""
        options.note(
            f"rows have several labels{example}, so the model is multi-label; to learn each "
            "combination as one label, give --mixed with the labels' column"
        )
        return LabelSetReader(options, found_separator=joined.separator if joined else None)
    unclear = next((text for text in survey.texts if len(parts_of(text)) > 1), None)
    if unclear:
        options.note(
            f"{brief(unclear)} is taken as one label; if it is several, give --multi-label"
        )
    return SingleLabelReader(options)


class _Survey(NamedTuple):
    has_lists: bool
    """Whether any cell is a list of several labels."""
    texts: list[str]
    """The different texts of the other cells."""
    joined: JoinedLabel | None
    """The first of those that is clearly several labels."""


def _survey(cells: Iterable[Any], options: ReadOptions) -> _Survey:
    has_lists = False
    texts: dict[str, None] = {}
    # A faulty line or cell is reported, with its number, when its turn comes to be read.
    with suppress(InvalidInput):
        for cell in cells:
            if isinstance(cell, str) and cell in texts:
                continue
            with suppress(InvalidInput):
                labels = labels_of(parse_list(cell))
                has_lists |= len(labels) > 1
                if len(labels) == 1 and len(texts) < MOST_LABELS_KEPT:
                    texts[str(labels[0])] = None
    joined = find_joined(texts, texts.keys() | options.model_labels)
    return _Survey(has_lists, list(texts), joined)


def _is_model_label(cell: Any, options: ReadOptions) -> bool:
    return isinstance(cell, str) and cell.strip() in options.model_labels


def _separates(character: str, text: str) -> bool:
    """Say whether a character stands between two labels, as the `#` of `C#|java` does not."""
    if character not in text:
        return False
    return all(part and part[0] not in SEPARATORS for part in split(text, character))
