"""`speed` and `cost`. Times depend on the machine, so tests/test_docs.py only runs each part."""

import json
import os
import subprocess
import sys

import pytest

from sedem_stream.bench.measurement import Measurement
from sedem_stream.bench.usage import process_tree
from tests.bench.running import run_bench


def test_many_labels_are_answered_as_well_after_a_rollback(tmp_path):
    assert run_bench("speed", "labels", "--fraction=0.04", "--out", tmp_path).exit_code == 0
    accuracy = json.loads((tmp_path / "speed.json").read_text())["measurements"][-1]
    assert accuracy["ours"] > accuracy["reference"] - 2 > 70


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("speed tables learning --images segments", "must hold images"),
        ("cost http texts --texts segments", "must hold one column of texts"),
        ("cost http texts", "needs --texts"),
    ],
)
def test_the_wrong_kind_of_data_is_refused_before_any_measurement(arguments, cause):
    result = run_bench(*arguments.split())
    assert result.exit_code != 0
    assert cause in result.output
    assert "Measuring" not in result.output


def test_a_target_is_for_the_ratio_if_there_is_a_reference():
    assert Measurement("Time", "s", 6, "A peer", 4, at_most=2).verdict == "≤ 2, met"
    assert Measurement("Time", "s", 6, at_most=2).verdict == "≤ 2, missed"
    assert Measurement("Rate", "rows/s", 6, "A peer", 4, at_least=2).verdict == "≥ 2, missed"
    assert Measurement("Time", "s", 6, "Too short to time", 0, at_most=2).verdict == ""


def test_a_process_tree_has_the_children_and_not_the_parent():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        assert {os.getpid(), child.pid} <= set(process_tree(os.getpid()))
        assert process_tree(child.pid) == [child.pid]
        child.communicate(b"\n")
