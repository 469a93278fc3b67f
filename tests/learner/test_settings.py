import pytest
import torch

from sedem_stream.errors import InvalidInput
from sedem_stream.learner import find_device, preset


@pytest.mark.parametrize(
    ("name", "overrides", "cause"),
    [
        ("fast", {}, "unknown preset 'fast'; choose from default, accurate, paper"),
        ("default", {"lambda": 3}, "unknown setting 'lambda'"),
        ("default", {"buffer_capacity": 0}, "buffer_capacity must be a whole number from 1 up"),
        ("default", {"ridge": float("nan")}, "ridge must be a number"),
        ("paper", {"selection": "best"}, "selection must be one of novelty, "),
    ],
)
def test_bad_settings_are_named(name, overrides, cause):
    with pytest.raises(InvalidInput, match=cause):
        preset(name, **overrides)


def test_auto_takes_cuda_where_there_is_one():
    assert find_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")


@pytest.mark.parametrize(("name", "cause"), [("cuda:99", "is missing"), ("tpu", "unknown device")])
def test_a_missing_device_is_named(name, cause):
    with pytest.raises(InvalidInput, match=cause):
        find_device(name)
