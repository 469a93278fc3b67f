"""From a text as it was sent to the passages that a person would read in it."""

import re
from typing import NamedTuple

from sedem_stream.errors import LimitExceeded
from sedem_stream.reading.html import is_html, visible_text
from sedem_stream.reading.mail import is_mail, message_text

# This is about 100 pages, which take the default encoder some 25 seconds on one core.
MOST_CHARACTERS = 250_000
# Markup and attachments are only parsed, which is far quicker.
MOST_SENT_CHARACTERS = 8_000_000
# What a reply quotes is its context, and so counts for at most this much of its own words.
QUOTED_SHARE = 0.5

# Outlook marks no quoted line, but puts one of these above them all.
_THREAD = re.compile(r"^(-{3,} ?Original Message ?-{3,}|From: [^\n]*+\nSent: )", re.MULTILINE)


class Passage(NamedTuple):
    text: str
    weight: float
    """The weights of a text's passages add up to 1."""


def readable(text: str) -> str:
    """Remove the headers and the markup of mail or HTML, or refuse a text that is too long."""
    _require_length(text, MOST_SENT_CHARACTERS)
    if is_mail(text):
        text = message_text(text)
    elif is_html(text):
        text = visible_text(text)
    _require_length(text, MOST_CHARACTERS)
    return text


def passages(text: str) -> list[Passage]:
    """Split a readable text into its writer's own words and those that it quotes, with weights."""
    thread = _THREAD.search(text)
    end = thread.start() if thread else len(text)
    lines = text[:end].split("\n")
    own = "\n".join(line for line in lines if not line.startswith(">")).strip()
    marked = [line.lstrip("> ") for line in lines if line.startswith(">")]
    quoted = "\n".join([*marked, text[end:]]).strip()
    if not own or not quoted:
        return [Passage(text, 1.0)]
    share = min(len(quoted) / len(own), QUOTED_SHARE)
    return [Passage(own, 1 / (1 + share)), Passage(quoted, share / (1 + share))]


def _require_length(text: str, most: int) -> None:
    if len(text) > most:
        raise LimitExceeded(f"a text of {len(text):,} characters; the limit is {most:,}")
