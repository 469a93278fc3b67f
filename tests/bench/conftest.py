import json

import numpy as np
import pytest

from tests.bench.running import run_bench

SMALL = [
    "--set=fourier_features=64",
    "--set=hidden_units=32",
    "--set=buffer_capacity=64",
    "--set=tree_rounds=15",
]


@pytest.fixture(scope="session")
def blobs(tmp_path_factory):
    """Write six well separated labels of 200 vectors each."""
    random = np.random.default_rng(0)
    y = np.tile(np.arange(6), 200)
    path = tmp_path_factory.mktemp("data") / "blobs.npz"
    np.savez(path, x=8 * np.eye(6)[y] + random.standard_normal((len(y), 6)), y=y)
    return path


@pytest.fixture
def invoke(tmp_path):
    """Run a scenario on a small model, and return click's result."""

    def invoke(scenario, *arguments, **options):
        return run_bench(scenario, "--seeds=0", f"--out={tmp_path}", *SMALL, *arguments, **options)

    return invoke


@pytest.fixture
def measure(invoke, tmp_path):
    """Run a scenario, and return its JSON result."""

    def measure(scenario, *arguments, **options):
        result = invoke(scenario, *arguments, **options)
        assert result.exit_code == 0, result.output
        return json.loads(next(tmp_path.glob("*.json")).read_text())

    return measure
