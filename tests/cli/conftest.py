import pytest
from click.testing import CliRunner

from sedem_stream.cli import main


@pytest.fixture
def run(client):
    """Runs a command on `client`'s model, and returns click's result."""

    def run(*words, status=0, input=None):
        variables = {"SEDEM_ADDRESS": client.address, "SEDEM_MODEL": client.model}
        result = CliRunner().invoke(main, [*map(str, words)], input, variables, False)
        assert result.exit_code == status, result.output
        return result

    return run
