"""Mail and HTML, as their readers see them."""

from email.message import EmailMessage

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.ingest.texts import read_text
from sedem_stream.reading.texts import MOST_CHARACTERS, passages, readable

BODY = "Grüße, où est mon colis?"
SHOWN = f"Größe falsch\n{BODY}\nbill.pdf\nAnn <ann@example.org>"


def mail(body=BODY, **content):
    message = EmailMessage()
    message["Received"] = "from out.example.org by mx.example.com; 4 May 2024 10:00:00 +0000"
    message["From"] = "Ann <ann@example.org>"
    message["Subject"] = "Größe falsch"
    message.set_content(body, **content)
    message.add_attachment(bytes(300_000), "application", "pdf", filename="bill.pdf")
    return message


@pytest.mark.parametrize("charset", ["utf-8", "iso-8859-1"])
@pytest.mark.parametrize("cte", ["8bit", "base64", "quoted-printable"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_mail_reads_the_same_however_it_is_encoded_or_sent(tmp_path, charset, cte, newline):
    data = bytes(mail(charset=charset, cte=cte)).replace(b"\n", newline)
    (tmp_path / "1.eml").write_bytes(data)
    assert read_text(tmp_path / "1.eml") == SHOWN
    assert readable(data.decode(charset)) == SHOWN


def test_a_mail_in_html_loses_its_markup():
    page = f"<html><style>p {{color: red}}</style><p style='margin: 0'>{BODY}</p></html>"
    assert readable(str(mail(page, subtype="html"))) == SHOWN


def test_a_mail_in_an_unknown_character_set_is_refused_by_cause():
    with pytest.raises(InvalidInput, match="unknown encoding: klingon"):
        readable(mail(cte="base64").as_string().replace('"utf-8"', "klingon"))


@pytest.mark.parametrize(
    ("page", "shown"),
    [
        ("<p>fish &amp; <b>ch</b>ips<p>peas<br>tea", "fish & chips\npeas\ntea"),
        ("<div hidden><p>no<br></div><p style='DISPLAY: none'>no</p><td>a<td>b", "a\nb"),
        ("<!DOCTYPE html><meta charset=latin-1><script>1<2</script>é<!-- no -->", "é"),
        ("Hi,<div>new</div><blockquote><p>old</p></blockquote>", "Hi,\nnew\n> old"),
        ("<div>" * 5000 + "deep", "deep"),
        ("<p></p>", ""),
    ],
    ids=["blocks", "hidden", "scripts", "quotes", "deep", "empty"],
)
def test_html_gives_what_a_browser_shows(page, shown):
    assert readable(page) == shown


@pytest.mark.parametrize(
    "text",
    [
        "why is my <div> not centred if a < b?",
        "<unknown> came back from the parser",
        "From: ann@example.org\nTo: help\nSubject: late\nMessage: my parcel is late\n",
        "Subject: late\nOrder: 12\n\nmy parcel is late",
    ],
)
def test_a_text_that_only_resembles_them_is_left_alone(text):
    assert readable(text) == text


@pytest.mark.parametrize("thread", ["> {0}\n>> {0}", "-----Original Message-----\n{0}"])
def test_a_replys_own_words_outweigh_a_longer_thread(thread):
    own, quoted = passages("Where is it?\n" + thread.format("My bill is wrong. " * 50))
    assert own == ("Where is it?", pytest.approx(2 / 3))
    assert "My bill is wrong." in quoted.text


def test_a_text_past_the_limit_is_refused_and_never_cut(tmp_path):
    text = "x" * (MOST_CHARACTERS + 1)
    assert readable(text[1:]) == text[1:]
    with pytest.raises(LimitExceeded, match="250,001 characters; the limit is 250,000"):
        readable(text)
    (tmp_path / "long.txt").write_text(text)
    with pytest.raises(InvalidInput, match="the limit is 250,000"):
        read_text(tmp_path / "long.txt")


PIECES = ["<p>", "</div>", "<blockquote>", "<", "> ", "\n", "\r\n", "\0", "é", " word", "&#0;"]
PIECES += ["From: a@\n", "Subject: =?x?b?=\n", "Content-Type: multipart/mixed; boundary=b\n", "--b"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_mixture_is_read_or_refused(text):
    try:
        parts = passages(readable(text))
    except InvalidInput as error:
        assert "a mail that cannot be read" in str(error)
    else:
        assert sum(part.weight for part in parts) == pytest.approx(1)
