"""Named checkpoints: undo, export and import."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from sedem_client import SedemError
from sedem_stream import Sedem
from sedem_stream.store import checkpoint as checkpoint_format
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.format.codec import Packed
from tests.streams import SMALL, accuracy, blobs, in_batches, refused

QUERIES = blobs(["cat", "dog", "bird"], 30, seed=9)[0]


def answers(model):
    prediction = model.predict(QUERIES)
    return prediction.labels, prediction.confidences.tolist(), prediction.novelty.tolist()


@pytest.fixture
def saved(tmp_path):
    model = Sedem(**SMALL)
    model.learn(*blobs(["cat", "bird"], 50))
    model.save(path := tmp_path / "model.safetensors")
    return path


def test_rollback_undoes_bad_labels(taught):
    before = answers(taught), taught.status()
    taught.create_checkpoint("good")
    taught.learn(blobs(["cat", "dog"], 600, seed=1)[0], ["junk"] * 600)
    assert answers(taught) != before[0]
    taught.rollback("good")
    assert (answers(taught), taught.status()) == before


def test_save_at_seven_classes_learn_an_eighth_restore_and_learn_it_again(client):
    client.learn(*blobs(range(7), 280))
    client.create_checkpoint("seven")
    client.learn(*blobs([7], 100))
    first_time = answers(client)
    client.rollback("seven")
    assert list(client.status().labels) == list(range(7))
    client.learn(*blobs([7], 100))
    assert answers(client) == first_time
    assert accuracy(client, *blobs(range(8), 80, seed=1)) == 1


def test_checkpoints_along_the_way_change_nothing(connect):
    plain, interrupted = connect(), connect()
    stream = in_batches(*blobs(["cat", "dog"], 150), 50) + in_batches(*blobs(["bird"], 150), 50)
    for number, batch in enumerate(stream):
        plain.learn(*batch)
        interrupted.learn(*batch)
        interrupted.create_checkpoint(str(number))
        if number % 2:
            interrupted.rollback(str(number))
    assert answers(interrupted) == answers(plain)


def test_checkpoints_taken_at_once_under_load_are_whole(taught, tmp_path):
    def create(name):
        try:
            return taught.create_checkpoint(name)
        except SedemError as error:
            return error.code.name

    with ThreadPoolExecutor(5) as pool:
        pool.submit(taught.learn_stream, in_batches(*blobs(["bird"], 1000), 10))
        results = list(pool.map(create, ["a", "a", "b", "c"]))
    assert results.count("ALREADY_EXISTS") == 1
    assert sorted(info.name for info in taught.list_checkpoints()) == ["a", "b", "c"]
    for info in taught.list_checkpoints():
        taught.export_checkpoint(info.name, tmp_path / info.name)
        status = Sedem.load(tmp_path / info.name).status()
        assert status.samples_seen == sum(status.labels.values()) == info.samples_seen


def test_an_export_opens_in_process(taught, tmp_path):
    info = taught.create_checkpoint("now")
    taught.export_checkpoint("now", path := tmp_path / "export")
    assert path.stat().st_size == info.size_bytes
    local, remote = Sedem.load(path, device="cpu").predict(QUERIES), taught.predict(QUERIES)
    assert local.labels == remote.labels
    assert np.allclose(local.confidences, remote.confidences, atol=1e-3)


def test_a_failed_export_leaves_an_earlier_file_alone(taught, tmp_path):
    (path := tmp_path / "backup").write_text("earlier")
    with refused("NOT_FOUND", "'absent'"):
        taught.export_checkpoint("absent", path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_import_starts_a_new_model_and_leaves_an_existing_one_alone(taught, connect, saved):
    new = connect()
    for client in (new, taught):
        assert client.import_checkpoint("in", saved).samples_seen == 50
    assert list(new.status().labels) == ["cat", "bird"]
    assert list(taught.status().labels) == ["cat", "dog"]
    taught.rollback("in")
    taught.delete_checkpoint("in")
    assert (answers(taught), taught.list_checkpoints()) == (answers(new), [])


def test_a_damaged_import_is_refused(client, saved):
    saved.write_bytes(saved.read_bytes()[:-4] + b"oops")
    with refused("INVALID_ARGUMENT", "checksum"):
        client.import_checkpoint("in", saved)
    with refused("NOT_FOUND"):
        client.status()


def test_a_sound_file_that_holds_no_model_is_refused(client, saved):
    replace(Checkpoint.read(saved), state=Packed({"tuple": [1, 2]}, {})).write(saved)
    with refused("INVALID_ARGUMENT", "does not hold a model"):
        client.import_checkpoint("in", saved)


def test_an_import_from_a_newer_release_is_refused_by_version(client, saved, monkeypatch):
    checkpoint = Checkpoint.read(saved)
    monkeypatch.setattr(checkpoint_format, "VERSION", 99)
    checkpoint.write(saved)
    with refused("FAILED_PRECONDITION", "format version 99.*upgrade"):
        client.import_checkpoint("in", saved)


@pytest.mark.parametrize("stored, field", [("Settings", "stem"), ("PretrainedStem", "name")])
def test_an_import_cannot_name_a_stem_of_its_own(client, saved, tmp_path, stored, field):
    checkpoint = Checkpoint.read(saved)
    naming = {"class": stored, "fields": {field: str(tmp_path / "weights")}}
    replace(
        checkpoint, state=replace(checkpoint.state, tree=[checkpoint.state.tree, naming])
    ).write(saved)
    with refused("INVALID_ARGUMENT", "not on this daemon's list"):
        client.import_checkpoint("in", saved)
