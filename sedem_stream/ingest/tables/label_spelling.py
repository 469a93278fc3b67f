"""Giving each label of a file the one spelling that the model knows it by."""

import unicodedata

from sedem_client.targets import Label
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.source import label_of
from sedem_stream.ingest.tables.label_cells import MOST_LABELS_KEPT, parts_of
from sedem_stream.notation.spellings import LabelSpellings


class LabelRespeller:
    """Gives a label the model's spelling, or else the spelling in which it first came."""

    def __init__(self, options: ReadOptions, *, ignores_order: bool = False) -> None:
        """Start from the model's labels. With `ignores_order`, `a|b` and `b|a` are one label."""
        self._model_labels = options.model_labels
        self._note = options.note
        self._ignores_order = ignores_order
        known = sorted(options.model_labels)
        self._spellings = LabelSpellings(label_of(label) or label for label in known)
        self._combinations = {frozenset(parts_of(label)): label for label in known}
        self._noted = set[str]()

    def respell(self, label: Label) -> Label:
        if str(label) in self._model_labels:
            return label
        if not isinstance(label, str):
            return self._spellings.first(label)

        label = unicodedata.normalize("NFC", label)
        if self._ignores_order and len(parts_of(label)) > 1:
            label = self._combinations.setdefault(frozenset(parts_of(label)), label)
        first = self._spellings.first(label)
        if first != label and label not in self._noted and len(self._noted) < MOST_LABELS_KEPT:
            self._noted.add(label)
            self._note(f"the label {label!r} is taken as {first!r}")
        return first
