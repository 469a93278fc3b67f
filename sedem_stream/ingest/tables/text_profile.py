"""What tells a column of free text from one of categories, or of photos' paths."""

from dataclasses import dataclass, field

from sedem_client.texts import HEAD_CHARACTERS, MIN_DISTINCT_PHRASES, are_texts, count_words
from sedem_stream.ingest.photos import has_photo_suffix

SAMPLED_CELLS = 200
SAMPLED_PATHS = 16
# A column's name seldom has more.
MOST_WORDS_IN_NAME = 2


@dataclass
class TextProfile:
    """A sample of a column's first cells that are neither numbers nor gaps."""

    heads: list[str] = field(default_factory=list)
    """The first characters of each."""
    photo_names: int = 0
    """How many end in a photo's suffix."""
    paths: list[str] = field(default_factory=list)
    """The first few of those, whole."""

    def add(self, text: str) -> None:
        if len(self.heads) == SAMPLED_CELLS:
            return
        self.heads.append(text[:HEAD_CHARACTERS])
        if has_photo_suffix(text):
            self.photo_names += 1
            if len(self.paths) < SAMPLED_PATHS:
                self.paths.append(text)

    @property
    def names_photos(self) -> bool:
        return 2 * self.photo_names > len(self.heads)

    def is_free_text(self, *, is_only_input: bool) -> bool:
        """Say whether the cells are texts. As a table's only input, even short ones may be."""
        heads = self.heads
        words = sum(map(count_words, heads)) if is_only_input else 0
        if words:
            has_several_words = words >= 2 * len(heads)
            seldom_recurs = len(set(heads)) > max(MIN_DISTINCT_PHRASES, len(heads) / 2)
            if has_several_words or seldom_recurs:
                return True
        return are_texts(heads)


def is_phrase(text: str) -> bool:
    """Say whether a text has too many words to be a column's name."""
    return count_words(text) > MOST_WORDS_IN_NAME
