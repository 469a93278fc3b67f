"""What tells a column of free text from one of categories, or of photos' paths."""

from dataclasses import dataclass, field

from sedem_client.texts import HEAD, PHRASES, are_texts, count_words
from sedem_stream.ingest.photos import has_photo_suffix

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
