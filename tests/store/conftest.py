from contextlib import closing

import pytest

from sedem_stream.store.database import Database


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "log.sqlite")) as database:
        database.create()
        yield database
