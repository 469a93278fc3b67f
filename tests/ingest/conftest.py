import pytest


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="table.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return saved
