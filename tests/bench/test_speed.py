"""The speed benchmark runs. Its figures are never asserted: they depend on the machine."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from sedem_stream.cli import main
from tests.learner.teaching import pictures


@pytest.fixture
def speed(tmp_path):
    def speed(*arguments):
        command = ["bench", "speed", f"--out={tmp_path}", *map(str, arguments)]
        return CliRunner().invoke(main, command, catch_exceptions=False)

    return speed


def test_serving_and_tables_are_measured_beside_their_references(speed, blobs, tmp_path):
    x, y = pictures([0, 1], 3500, channels=1)
    np.savez(tmp_path / "images.npz", x=x, y=y)
    data = ["--queries", tmp_path / "images.npz", "--table", blobs, "--rows", blobs]
    result = speed("serving", "serving-rows", "tables", "rows", *data, "--fraction=0.1")
    assert result.exit_code == 0, result.output
    ratios = json.loads((tmp_path / "speed.json").read_text())["ratios"]
    assert {"A bare echo", "river's KNN", "river's adaptive random forest"} <= {
        ratio["against"] for ratio in ratios
    }
    assert all(ratio["ours"] > 0 and ratio["against"] in result.output for ratio in ratios)


def test_many_labels_are_answered_as_well_after_a_rollback(speed, tmp_path):
    assert speed("labels", "--fraction=0.04").exit_code == 0
    accuracy = json.loads((tmp_path / "speed.json").read_text())["ratios"][-1]
    assert accuracy["ours"] > accuracy["reference"] - 2 > 70


def test_the_wrong_kind_of_data_is_refused_before_any_measurement(speed, blobs):
    result = speed("tables", "learning", "--table", blobs, "--images", blobs)
    assert result.exit_code == 1
    assert "must hold images" in result.output and "Measuring" not in result.output
