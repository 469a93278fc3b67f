"""Free text: in a file of its own, and what tells a column of it from categories or paths."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.photos import has_photo_suffix

SUFFIXES = [".txt", ".text", ".md", ".rst", ".eml"]
# Far more than any stem reads.
MOST_CHARACTERS = 1 << 18
SAMPLE_CELLS, SAMPLE_CHARACTERS, SAMPLE_PATHS = 200, 200, 16
# With fewer cells, it is chance whether any of them recurs.
FEWEST_FOR_VARIETY = 20
# A category's name is seldom a sentence, and a phrase that never recurs is no category.
PHRASE_WORDS, SENTENCE_WORDS = 3, 5
# Thai, Japanese and Chinese have no spaces; about two of their characters make a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W\d_][^\s{_UNSPACED}]*")


@dataclass
class TextProfile:
    """Of a column's first cells that are neither numbers nor gaps."""

    count: int = 0
    words: int = 0
    hashes: set[int] = field(default_factory=set)
    photo_names: int = 0
    paths: list[str] = field(default_factory=list)
    """The first few that are named as photos are."""

    def add(self, text: str) -> None:
        if self.count == SAMPLE_CELLS:
            return
        self.count += 1
        self.words += count_words(text)
        self.hashes.add(hash(text))
        if has_photo_suffix(text):
            self.photo_names += 1
            self.paths += [text][: SAMPLE_PATHS - len(self.paths)]

    @property
    def names_photos(self) -> bool:
        return 2 * self.photo_names > self.count

    def is_free_text(self, *, is_alone: bool) -> bool:
        """As a table's only input, even short ones are better read as text."""
        words = self.words / max(self.count, 1)
        is_varied = 2 * len(self.hashes) > self.count >= FEWEST_FOR_VARIETY
        if is_alone:
            return words >= 2 or (is_varied and words > 0)
        return words >= (PHRASE_WORDS if is_varied else SENTENCE_WORDS)


def count_words(text: str) -> int:
    return len(_WORD.findall(text[:SAMPLE_CHARACTERS]))


def may_be_text_file(path: Path) -> bool:
    """Mail and news are often kept under a bare name or a number."""
    return path.suffix.lower() in SUFFIXES or not path.suffix.strip(".0123456789")


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_CHARACTERS).strip()
    except OSError as error:
        raise InvalidInput(error.strerror) from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InvalidInput("not UTF-8 text; save it as that")
    if not text:
        raise InvalidInput("empty")
    return text
