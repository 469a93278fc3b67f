"""Which of the two default encoders a model's texts need.

The English one is smaller, and better on English. Above all, it notices a sentence deep in a long
text, which the multilingual one does not. But it cannot read other languages.
"""

from collections.abc import Iterable
from dataclasses import dataclass

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "ibm-granite/granite-embedding-107m-multilingual"

# A text is foreign if another language is likelier than English by this many nats. Under 1% of the
# texts of five English data sets are, and most sentences of four words in other languages.
FOREIGN_NATS = 10.0
# A longer text is judged by its middle, which is past any greeting or template.
JUDGED_CHARACTERS = 600
# The encoders differ by 2 points on English and by 20 on other languages, so they break even here.
FOREIGN_SHARE = 0.1
# It takes this many foreign texts to change a model's encoder, so that a stray one does not.
FEWEST_FOREIGN = 4
# About this many of the latest texts count, so that a new language shows however old the model is.
RECENT_TEXTS = 500


def is_foreign(text: str) -> bool:
    """Whether it is clearly in a language other than English."""
    import py3langid  # Its model takes 100 MB, and most processes never need it.

    start = max(len(text) - JUDGED_CHARACTERS, 0) // 2
    scores = dict(py3langid.rank(text[start : start + JUDGED_CHARACTERS]))
    english = scores.pop("en")
    scores.pop("zxx", None)  # The code for no language at all, as in numbers and markup.
    return bool(max(scores.values()) - english > FOREIGN_NATS)


def encoder_for(texts: list[str]) -> str:
    """Choose the encoder of a model that begins with these texts."""
    foreign = sum(map(is_foreign, texts))
    return MULTILINGUAL if foreign and foreign >= FOREIGN_SHARE * len(texts) else ENGLISH


@dataclass(frozen=True)
class LanguageCounts:
    """Of the texts that the English encoder was given to learn. Older ones count for less."""

    texts: float = 0.0
    foreign: float = 0.0

    @property
    def need_multilingual(self) -> bool:
        return round(self.foreign) >= FEWEST_FOREIGN and self.foreign >= FOREIGN_SHARE * self.texts

    def after(self, are_foreign: Iterable[bool]) -> "LanguageCounts":
        decay = 1 - 1 / RECENT_TEXTS
        texts = self.texts
        foreign = self.foreign
        for is_one in are_foreign:
            texts = decay * texts + 1
            foreign = decay * foreign + is_one
        return LanguageCounts(texts, foreign)
