"""Choosing between the two default text encoders by the language of a model's texts.

The English one is smaller, and better on English. Above all, it notices a sentence deep in a long
text, which the multilingual one does not. But it cannot read other languages.
"""

import numpy as np

from sedem_stream.device import Mask

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "ibm-granite/granite-embedding-107m-multilingual"

# A text is foreign if another language is likelier than English by this many nats. At most 2% of
# the training texts of five English data sets are, and all those of three in other languages.
FOREIGN_NATS = 10.0
# A longer text is judged by its middle, which is past any greeting or template.
JUDGED_CHARACTERS = 600
# The encoders differ by 2 points on English and by 20 on other languages, so they break even here.
FOREIGN_SHARE = 0.1
# It takes this many foreign texts to change a model's encoder, so that a stray one does not.
MIN_FOREIGN_TEXTS = 4
# This many of the latest texts count, so that a new language shows however old the model is.
RECENT_TEXTS = 500
# This is ISO 639's code for no language at all, as in numbers and markup.
NO_LANGUAGE = "zxx"


def is_foreign(text: str) -> bool:
    """Say whether a text is clearly in a language other than English."""
    import py3langid  # Its model takes 100 MB, and most processes never need it.

    start = max(len(text) - JUDGED_CHARACTERS, 0) // 2
    middle = text[start : start + JUDGED_CHARACTERS]
    # This settles the usual case, and is quicker than ranking all the languages.
    likeliest, _ = py3langid.classify(middle)
    if likeliest == "en":
        return False
    scores = dict(py3langid.rank(middle))
    english = scores.pop("en")
    scores.pop(NO_LANGUAGE, None)
    return bool(max(scores.values()) - english > FOREIGN_NATS)


def encoder_for(texts: list[str]) -> str:
    """Choose the encoder of a model that begins with these texts."""
    are_foreign = np.array([is_foreign(text) for text in texts], bool)
    return MULTILINGUAL if are_often_foreign(are_foreign) else ENGLISH


def need_multilingual(are_foreign: Mask) -> bool:
    """Say whether a model that has learned these texts, oldest first, should change its encoder."""
    latest = are_foreign[-RECENT_TEXTS:]
    return int(latest.sum()) >= MIN_FOREIGN_TEXTS and are_often_foreign(latest)


def are_often_foreign(are_foreign: Mask) -> bool:
    """Say whether the multilingual encoder would suit these texts better than the English one."""
    foreign = np.count_nonzero(are_foreign)
    return bool(foreign and foreign >= FOREIGN_SHARE * len(are_foreign))
