"""The labels of a multi-label model's rows, and whether a new model is to be one."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from sedem_client.targets import LabelSet, label_set
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.source import ReadOptions
from sedem_stream.ingest.tables import label_cells
from sedem_stream.ingest.tables.label_cells import OWN_SEPARATOR, SEPARATORS, find_joined, parts_of
from sedem_stream.ingest.tables.labels import MOST_LABELS_KEPT, LabelReader
from sedem_stream.ingest.tables.profile import brief


def label_reader(options: ReadOptions, cells: Iterable[Any], *, is_mixed: bool) -> LabelReader:
    """Choose how labels are read. `cells` are looked at only if the model leaves that open."""
    may_become_multi_label = options.is_new_model and not is_mixed
    if options.multi_label and options.label_separator:
        return LabelSetReader(options, options.label_separator)
    if not (options.multi_label or may_become_multi_label):
        return LabelReader(options, is_combined=is_mixed or not options.needs_labels)

    has_lists, texts = _survey(cells)
    joined = find_joined(texts, texts.keys() | options.model_labels)
    if options.multi_label:
        return LabelSetReader(options, joined[1] if joined else None)
    if has_lists or joined:
        example = f", as in {brief(joined[0])}" if joined else ""
        options.note(
            f"rows have several labels{example}, so the model is multi-label; to learn each "
            "combination as one label, give --mixed with the labels' column"
        )
        return LabelSetReader(options, joined[1] if joined else None)
    unclear = next((text for text in texts if len(parts_of(text)) > 1), None)
    if unclear:
        options.note(
            f"{brief(unclear)} is taken as one label; if it is several, give --multi-label"
        )
    return LabelReader(options)


def _survey(cells: Iterable[Any]) -> tuple[bool, dict[str, None]]:
    """Say whether any cell is a list of several labels, and collect the other cells' texts."""
    has_lists = False
    texts: dict[str, None] = {}
    for cell in cells:
        if isinstance(cell, str) and cell in texts:
            continue
        with suppress(InvalidInput):  # Reading the cell will name its line.
            labels = label_cells.labels_of(label_cells.unsaved(cell))
            has_lists |= len(labels) > 1
            if len(labels) == 1 and len(texts) < MOST_LABELS_KEPT:
                texts[str(labels[0])] = None
    return has_lists, texts


class LabelSetReader(LabelReader):
    """Reads a cell as a set of labels. A list's items and the model's labels are never split."""

    is_multi_label = True

    def __init__(self, options: ReadOptions, separators: str | None) -> None:
        """With no `separators`, the first cell that has one decides."""
        super().__init__(options)
        self._separators = separators

    def read(self, cell: Any) -> LabelSet | None:
        """Return None for a cell that is absent. An empty one, or an empty list, is no label."""
        if cell is None:
            return None
        if not self._is_models(cell):
            cell = label_cells.unsaved(cell)
            cell = self._split(cell) if isinstance(cell, str) else cell
        return label_set(map(self._respelled, label_cells.labels_of(cell)))

    def find_several(self) -> tuple[Any, str] | None:
        """Find a label that another separator joins, unless the user has named the separators."""
        return None if self._options.label_separator else super().find_several()

    def refusal_of(self, cell: Any) -> InvalidInput:
        return InvalidInput(
            f"{brief(cell)} is several labels, but other rows separate theirs otherwise; "
            "give --label-separator with every character that does"
        )

    def _split(self, text: str) -> list[str]:
        own = label_cells.split(text, OWN_SEPARATOR)
        if all(map(self._is_models, own)):
            return own
        if not self._separators:
            found = [each for each in SEPARATORS if _separates(each, text)]
            if len(found) > 1:
                raise InvalidInput(
                    f"{brief(text)} may be split at {' or at '.join(map(repr, found))}; "
                    "say which with --label-separator"
                )
            self._separators = "".join(found)
        return label_cells.split(text, self._separators) if self._separators else [text]


def _separates(character: str, text: str) -> bool:
    """Say whether it stands between two labels, as the `#` of `C#` and of `C#|java` does not."""
    if character not in text:
        return False
    parts = label_cells.split(text, character)
    return all(part and part[0] not in SEPARATORS for part in parts)
