"""The words that a browser shows of some HTML."""

import re
from collections.abc import Mapping

from lxml import etree

UNSEEN_TAGS = {"script", "style", "template", "svg", "xml"}
BLOCK_TAGS = {
    *("address", "article", "aside", "blockquote", "body", "br", "center", "dd", "div", "dl", "dt"),
    *("figcaption", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "head", "header", "hr"),
    *("html", "li", "main", "nav", "ol", "option", "p", "pre", "section", "table", "td", "th"),
    *("title", "tr", "ul"),
}
_TAG = "|".join(sorted({*BLOCK_TAGS, "a", "b", "font", "meta", "span", "strong", "style"}))
_OPENING = re.compile(rf"[\s\ufeff]*<(!doctype html|({_TAG})[\s/>])", re.IGNORECASE)
_ENDING = re.compile(rf"</({_TAG})>\Z", re.IGNORECASE)
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)


def is_html(text: str) -> bool:
    """Say whether a text opens or closes with a tag. One that only mentions tags is no HTML."""
    return bool(_OPENING.match(text) or _ENDING.search(text.rstrip()[-16:]))


def visible_text(html: str) -> str:
    """Return a line for each block. Those of a blockquote begin with `>`, as in plain mail."""
    lines = _LineCollector()
    # The text is decoded already, whatever encoding the page declares.
    parser = etree.HTMLParser(target=lines, encoding="utf-8", huge_tree=True)
    parser.feed(html.encode(errors="replace") or b" ")
    parser.close()
    return "\n".join(lines.finished)


class _LineCollector:
    """The target of lxml's parser, which closes the tags that the page leaves open."""

    def __init__(self) -> None:
        self.finished: list[str] = []
        self._pieces: list[str] = []
        self._hidden_depth = 0
        self._quote_depth = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        is_hidden = "hidden" in attributes or _HIDING_STYLE.search(attributes.get("style", ""))
        if self._hidden_depth or is_hidden or tag in UNSEEN_TAGS:
            self._hidden_depth += 1
        elif tag in BLOCK_TAGS:
            self._end_line()
            self._quote_depth += tag == "blockquote"

    def end(self, tag: str) -> None:
        if self._hidden_depth:
            self._hidden_depth -= 1
        elif tag in BLOCK_TAGS:
            self._end_line()
            self._quote_depth -= tag == "blockquote"

    def data(self, text: str) -> None:
        if not self._hidden_depth:
            self._pieces.append(text)

    def close(self) -> None:
        self._end_line()

    def _end_line(self) -> None:
        line = " ".join("".join(self._pieces).split())
        self._pieces.clear()
        if line:
            self.finished.append(f"> {line}" if self._quote_depth else line)
