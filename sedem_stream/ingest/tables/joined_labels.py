"""Noticing a label such as `a|b` that was read as one, though other rows show it to be several."""

from sedem_client.targets import Target, labels_in
from sedem_stream.ingest.tables.label_cells import MOST_LABELS_KEPT, find_joined, parts_of


class JoinedLabelFinder:
    def __init__(self, model_labels: frozenset[str]) -> None:
        self._singles = set(model_labels)
        self._suspects: dict[str, int] = {}
        """The labels that may be several, each with the line where it first came."""

    def add(self, target: Target, line: int = 0) -> None:
        for text in map(str, labels_in(target)):
            is_full = len(self._singles) + len(self._suspects) > MOST_LABELS_KEPT
            if text in self._singles or is_full:
                continue
            if len(parts_of(text)) < 2:
                self._singles.add(text)
            else:
                self._suspects.setdefault(text, line)

    def first(self) -> tuple[int, str] | None:
        """Return the line and the text of the first label that is clearly several."""
        joined = find_joined(self._suspects, self._singles)
        return (self._suspects[joined.label], joined.label) if joined else None

    def judge_alone(self, target: Target) -> str | None:
        """Return a label of `target` that the earlier single labels show to be several.

        This is for a stream that goes on after a refusal, so a suspect is not held against others.
        """
        self.add(target)
        found = self.first()
        self._suspects.clear()
        return found[1] if found else None
