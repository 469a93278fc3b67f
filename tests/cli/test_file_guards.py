"""What `learn`, `predict` and `evaluate` say of a file that went badly, against a real daemon."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.cli.output.similar_labels import similar_labels
from tests.photos import write_photos
from tests.streams import blobs


def as_csv(x, labels):
    return pd.DataFrame(x).add_prefix("f").assign(label=labels).to_csv(index=False)


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_file_that_is_mostly_unknown_is_noted(run, command):
    run("learn", "-", input=as_csv(*blobs(["a", "b"], 600)))
    x, labels = blobs(["a", "b"], 300, seed=1)
    assert "unknown" not in run(command, "-", input=as_csv(x, labels)).stderr
    assert run(command, "-", input=as_csv(x * 100, labels)).stderr.count("most samples are") == 1


@pytest.mark.parametrize("command", ["learn", "evaluate"])
def test_a_label_like_one_of_the_models_is_noted(run, taught, command):
    result = run(command, "-", input=as_csv(*blobs(["Cat.", "dog"], 4)))
    assert "punctuation: 'cat' and 'Cat.'" in result.stderr


def test_labels_are_similar_by_case_spacing_and_punctuation_alone():
    alike = [["hex nut", "Hex-Nut", "hex_nut"], [">50K", ">50K."], ["1", "1.0"], ["1-9", "1 - 9"]]
    distinct = ["<=50K", "-1", "1.5", "15", "19", "a", "A", "A-", "C", "C#", "C++", "?", "!"]
    assert similar_labels([*distinct, *(label for group in alike for label in group)]) == alike


def test_a_photo_that_the_daemon_refuses_is_named(run, tmp_path):
    folder = write_photos(tmp_path / "photos", ["a", "b"], 2)
    with DaemonProcess("--set", "max_image_pixels=20000", "--set", "stem=pixels") as daemon:
        run("learn", folder, "--address", daemon.address)
        Image.new("RGB", (200, 200)).save(folder / "b/large.png")
        for command in ("learn", "predict", "evaluate"):
            error = run(command, folder, "--address", daemon.address, status=1).stderr
            assert f"{folder / 'b/large.png'} has 40000 pixels" in error


def test_the_weekday_is_learned_in_one_spelling_and_asked_in_another(run):
    def table(spelling, seed):
        offsets = np.random.default_rng(seed).integers(0, 360, 900)
        days = pd.Timestamp("2024-01-01") + pd.to_timedelta(offsets, "D")
        frame = pd.DataFrame({"day": days.strftime(spelling), "label": days.day_of_week > 4})
        return frame.to_csv(index=False)

    run("learn", "-", input=table("%d.%m.%Y", 0))
    iso, named = (run("evaluate", "-", "--json", input=table(s, 1)) for s in ("%F", "%d %b %Y"))
    assert iso.stdout == named.stdout
    assert json.loads(iso.stdout)["accuracy"] > 0.85


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_file_answered_under_the_prior_recent_is_noted(run, client, tmp_path, command):
    run("model", "create", client.model, "--prior", "recent")
    (path := tmp_path / "rows.csv").write_text(as_csv(*blobs(["a", "b"], 100)))
    run("learn", path)
    assert "add --prior observed" in run(command, path).stderr
    assert "prior" not in run(command, path, "--prior", "observed").stderr


def test_a_column_that_no_longer_fits_is_named(run):
    x, labels = blobs(["a", "b"], 600)
    assert "no longer fit" not in run("learn", "-", input=as_csv(x, labels)).stderr
    x[:, 0] *= 1000
    assert "no longer fit" in run("learn", "-", input=as_csv(x, labels)).stderr
    assert "no longer fits the stem" in run("status").stdout
