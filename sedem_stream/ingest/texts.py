"""Free text: in a file of its own, and what tells a column of it from categories or paths."""

from dataclasses import dataclass, field
from pathlib import Path

from sedem_client.texts import HEAD, PHRASES, are_texts, count_words
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.photos import has_photo_suffix

SUFFIXES = [".txt", ".text", ".md", ".rst", ".eml"]
# Far more than any stem reads.
MOST_CHARACTERS = 1 << 18
SAMPLE_CELLS, SAMPLE_PATHS = 200, 16
# A column's name seldom has more.
MOST_WORDS_IN_NAME = 2


@dataclass
class TextProfile:
    """Of a column's first cells that are neither numbers nor gaps."""

    heads: list[str] = field(default_factory=list)
    photo_names: int = 0
    paths: list[str] = field(default_factory=list)
    """The first few that are named as photos are."""

    def add(self, text: str) -> None:
        if len(self.heads) == SAMPLE_CELLS:
            return
        self.heads.append(text[:HEAD])
        if has_photo_suffix(text):
            self.photo_names += 1
            self.paths += [text][: SAMPLE_PATHS - len(self.paths)]

    @property
    def names_photos(self) -> bool:
        return 2 * self.photo_names > len(self.heads)

    def is_free_text(self, *, is_alone: bool) -> bool:
        """As a table's only input, even short ones are better read as text."""
        heads, distinct = self.heads, len(set(self.heads))
        if is_alone and (words := sum(map(count_words, heads))):
            return (
                words >= 2 * len(heads)
                or distinct > max(PHRASES, len(heads) / 2)
                or are_texts(heads)
            )
        return are_texts(heads)


def is_phrase(text: str) -> bool:
    return count_words(text) > MOST_WORDS_IN_NAME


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
