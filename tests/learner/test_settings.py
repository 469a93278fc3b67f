"""Checking settings, changing presets, and choosing a device."""

from dataclasses import replace

import pytest
import torch

from sedem_stream.errors import InvalidInput
from sedem_stream.learner import find_device, preset
from sedem_stream.settings import rebased
from tests.learner.teaching import accuracy, clusters, small_learner, teach_tasks


@pytest.mark.parametrize(
    ("name", "overrides", "cause"),
    [
        ("fast", {}, "unknown preset 'fast'; choose from default, accurate, paper"),
        ("default", {"lambda": 3}, "unknown setting 'lambda'"),
        ("default", {"buffer_capacity": 0}, "buffer_capacity must be a whole number from 1 up"),
        ("default", {"ridge": float("nan")}, "ridge must be a number"),
        ("default", {"ridge": True}, "ridge must be a number"),
        ("default", {"seed": 2**64}, "seed must be a whole number that fits 64 bits"),
        ("paper", {"selection": "best"}, "selection must be one of novelty, "),
    ],
)
def test_bad_settings_are_named(name, overrides, cause):
    with pytest.raises(InvalidInput, match=cause):
        preset(name, **overrides)


@pytest.mark.parametrize(
    "overrides",
    [
        {"mask_head_start": 3, "ridge": 0, "direction_weight": 1},
        {"buffer_capacity": 1, "latents": 1, "minibatch": 1, "memory_size": 1},
        {"step_size": 1, "longest_step": 1, "sketch_capacity": 1, "mask_parents": 0},
        {"step_size": 100, "longest_step": 10, "buffer_capacity": 8, "selection": "mir"},
    ],
    ids=["whole numbers for floats", "least room", "shortest steps", "steps past the buffer"],
)
def test_settings_at_their_limits_still_learn(overrides):
    learner = small_learner(**{"warmup": 256} | overrides)
    teach_tasks(learner, [[0, 1], [2, 3]], rows=150)
    assert accuracy(learner, *clusters(range(4), 100, seed=9)) > 0.95


def test_a_change_of_preset_keeps_what_the_user_chose_and_nothing_else():
    chosen = preset("default", stem="mirrored", fourier_features=2048, warmup=256)
    assert rebased(chosen, "default") == chosen
    moved = rebased(preset("default", stem="patches"), "accurate")
    assert (moved.stem, moved.fourier_features) == ("patches", 2048)
    assert rebased(preset("accurate"), "default") == preset("default")


def test_a_migrated_model_keeps_its_preprocessing_until_a_preset_is_named():
    migrated = replace(preset(), preprocessing="basic")
    with_stem = rebased(migrated, "", stem="resnet18")
    assert with_stem.preprocessing == "basic"
    assert rebased(with_stem, "default") == preset(stem="resnet18")
    assert rebased(preset(preprocessing="basic"), "accurate").preprocessing == "basic"


def test_auto_takes_cuda_where_there_is_one():
    assert find_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")


@pytest.mark.parametrize(("name", "cause"), [("cuda:99", "is missing"), ("tpu", "unknown device")])
def test_a_missing_device_is_named(name, cause):
    with pytest.raises(InvalidInput, match=cause):
        find_device(name)
