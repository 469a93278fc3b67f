import json

import numpy as np
import pytest
from click.testing import CliRunner

from sedem_stream.cli import main

SMALL = ["--set=fourier_features=64", "--set=hidden_units=32", "--set=buffer_capacity=64"]


@pytest.fixture(scope="session")
def blobs(tmp_path_factory):
    """Six well separated labels of 200 vectors each."""
    random = np.random.default_rng(0)
    y = np.tile(np.arange(6), 200)
    path = tmp_path_factory.mktemp("data") / "blobs.npz"
    np.savez(path, x=8 * np.eye(6)[y] + random.standard_normal((len(y), 6)), y=y)
    return path


@pytest.fixture
def invoke(tmp_path):
    def invoke(scenario, *arguments):
        command = [scenario, "--seeds=0", f"--out={tmp_path}", *SMALL, *map(str, arguments)]
        return CliRunner().invoke(main, ["bench", *command], catch_exceptions=False)

    return invoke


@pytest.fixture
def measure(invoke, tmp_path):
    """Run a scenario, and return its JSON result."""

    def measure(scenario, *arguments):
        result = invoke(scenario, *arguments)
        assert result.exit_code == 0, result.output
        return json.loads(next(tmp_path.glob("*.json")).read_text())

    return measure
