import pytest

from tests.http.calling import Api


@pytest.fixture
def api(daemon, client):
    """For the model of `client`, and so of `taught`."""
    with Api(daemon, client.model) as api:
        yield api
