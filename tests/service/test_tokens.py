import pytest

from sedem_stream.errors import InvalidInput
from sedem_stream.service.tokens import read_token_file


@pytest.mark.parametrize(
    "text",
    [
        "abc=\nxyz read-only\n",
        "\ufeffabc=\r\n\r\n  xyz\tREAD-ONLY  \r\n",
        "# people\nabc= # Sam\nxyz,readonly",
        "abc=\nxyz: read only\nxyz\n",
    ],
)
def test_a_file_as_people_type_it(tmp_path, text):
    (path := tmp_path / "tokens").write_bytes(text.encode())
    assert read_token_file(path) == {"abc=": True, "xyz": False}


@pytest.mark.parametrize("line", ["hunter2 ro", "read-only hunter2", "hunter2é"])
def test_an_unclear_line_is_refused_without_quoting_it(tmp_path, line):
    (path := tmp_path / "tokens").write_bytes(f"fine\n{line}\n".encode())
    with pytest.raises(InvalidInput, match="line 2") as caught:
        read_token_file(path)
    assert "hunter2" not in str(caught.value).replace(str(path), "")


def test_an_empty_file_does_not_open_the_daemon_to_all(tmp_path):
    (path := tmp_path / "tokens").write_text("# none yet\n")
    with pytest.raises(InvalidInput, match="no token"):
        read_token_file(path)
