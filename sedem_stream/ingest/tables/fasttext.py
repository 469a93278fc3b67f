"""fastText's format: a text on each line, with a word such as `__label__billing` for its label."""

import re
from collections.abc import Iterator

from sedem_stream.ingest.tables.cells import Record
from sedem_stream.ingest.tables.lines import Lines

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


class FastText:
    row_noun = "line"

    def __init__(self, lines: Lines) -> None:
        self._lines = lines

    def __iter__(self) -> Iterator[Record]:
        for number, line in enumerate(self._lines, 1):
            if line.strip():
                # fastText's own scripts put a comma between the label and the text.
                text = _LABEL.sub("", line).strip().removeprefix(",").lstrip()
                labels = [label.removesuffix(",") for label in _LABEL.findall(line)]
                yield number, {"text": text, "label": labels}


def is_fasttext(lines: Lines) -> bool:
    """Say whether the first line has a label. In any other table it is a header or an object."""
    first = next(filter(str.strip, lines.opening), "")
    return bool(_LABEL.search(first)) and not first.lstrip().startswith("{")
