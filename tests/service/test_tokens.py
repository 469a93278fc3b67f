"""The token file's lines, and what a change of the file does."""

import asyncio
import os

import pytest

from sedem_stream.errors import InvalidInput
from sedem_stream.service.token_file import Grant, TokenFile, digest_of, read_token_file
from sedem_stream.service.tokens import Tokens


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tokens"


@pytest.mark.parametrize(
    "text",
    [
        "abc=\nxyz read-only\n",
        "\ufeffabc=\r\n\r\n  xyz\tREAD-ONLY  \r\n",
        "# people\nabc= # the console\nxyz,readonly",
        "abc=\nxyz: read only\nxyz\n",
    ],
)
def test_a_file_as_people_type_it(path, text):
    path.write_bytes(text.encode())
    assert read_token_file(path) == {"abc=": Grant(), "xyz": Grant(may_write=False)}


@pytest.mark.parametrize("limits", ["read-only models=acme-*,a.b", "Models=acme-*,a.b\tread-only"])
def test_a_token_covers_the_names_that_it_lists(path, limits):
    path.write_text(f"t {limits} # a customer\n")
    grant = read_token_file(path)["t"]
    names = ["acme-", "acme-x", "a.b", "acme", "Acme-x", "my-acme-x", "aXb", "a.bc", "default"]
    assert [name for name in names if grant.covers(name)] == ["acme-", "acme-x", "a.b"]
    assert not grant.may_write


@pytest.mark.parametrize(
    "line",
    [
        "hunter2 ro",
        "read-only hunter2",
        "hunter2é",
        "hunter2 models=",
        "hunter2 models=a,",
        "hunter2 models=a b",
        "hunter2 models=a, read-only",
        "hunter2 models=a,read-only",
        "hunter2 models=a models=*",
        "hunter2 models=[a-z]*",
        "hunter2 models=a#,b",
        "hunter2 model=a",
        "hunter2,models=a",
        "hunter2#models=a",
        "hunter2,read-only,models=a",
        "hunter2\u00a0models=a",
        "models=a",
        "read-only",
        "read-only models=a",
        "fine models=a",
    ],
)
def test_an_unclear_line_is_refused_without_quoting_it(path, line):
    path.write_bytes(f"fine\n{line}\n".encode())
    with pytest.raises(InvalidInput, match="line 2") as caught:
        TokenFile(path)
    assert "hunter2" not in str(caught.value).replace(str(path), "")


def test_an_empty_file_does_not_open_the_daemon_to_all(path):
    path.write_text("# none yet\n")
    with pytest.raises(InvalidInput, match="no token"):
        TokenFile(path)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("a\nb models=b\nc\n", {"a": Grant(), "b": Grant(models=("b",)), "c": Grant()}),
        ("a\nb\nmodels=b\nc\n", {"a": Grant()}),
        ("b models=b\nnot understood\n", {"b": Grant(models=("b",))}),
        ("a\na models=a\n", {}),
        ("", {}),
        (None, {}),
    ],
)
def test_a_faulty_change_takes_rights_away_and_gives_none(path, text, kept):
    path.write_text("a\nb models=b\n")
    file = TokenFile(path)
    path.unlink()
    if text is not None:
        path.write_text(text)
    file.poll()
    assert file.poll() == {digest_of(token): grant for token, grant in kept.items()}


@pytest.mark.parametrize("text", ["", "a\nb models=b,\n", "a\n"])
def test_the_metrics_stay_guarded_once_a_token_has_been_limited(path, text):
    path.write_text("a\n")
    tokens = Tokens(TokenFile(path))
    assert not tokens.were_any_limited
    for content in ("a\nb models=b\n", text):
        path.write_text(content)
        for _ in range(2):
            asyncio.run(tokens.refresh())
        assert tokens.were_any_limited


def test_a_file_that_is_half_written_changes_nothing(path):
    path.write_text("a read-only\n")
    file = TokenFile(path)
    for text in ("", "a", "a read-only\n"):
        path.write_text(text)
        assert file.poll() == {digest_of("a"): Grant(may_write=False)}


def test_tokens_from_a_pipe_last(path):
    reading, writing = os.pipe()
    os.write(writing, b"a\n")
    os.close(writing)
    path.symlink_to(f"/dev/fd/{reading}")
    file = TokenFile(path)
    assert file.poll() == file.poll() == {digest_of("a"): Grant()}
    os.close(reading)
