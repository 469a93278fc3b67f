"""A snapshot that has been through a store, under every preset and for every kind of input."""

import hashlib
import json

import pytest

from sedem_stream.errors import NotReady
from sedem_stream.store.errors import NewerFormat
from sedem_stream.store.published.location import Location
from sedem_stream.store.published.pieces import INLINE_BYTES, SnapshotLoader, SnapshotPieces
from tests.learner.teaching import (
    CPU,
    clusters,
    exported,
    pictures,
    small_learner,
    teach,
    teach_tasks,
)
from tests.streams import answers


def table(names, rows, seed=0):
    x, labels = clusters(names, rows, seed)
    return [{"a": row[0], "b": row[1], "sign": "+" if row[2] > 0 else None} for row in x], labels


@pytest.fixture
def location(tmp_path):
    return Location(str(tmp_path))


def put(location, snapshot):
    parcel = SnapshotPieces.of(snapshot)
    for digest, data in parcel.pieces.items():
        location.write_piece(digest, data)
    return parcel


@pytest.mark.parametrize(
    ("name", "make"),
    [("default", clusters), ("default", table), ("default", pictures), ("paper", pictures)],
)
def test_it_answers_and_describes_itself_as_the_original_does(location, name, make):
    learner = small_learner(name, warmup=32, minibatch=16)
    teach_tasks(learner, [[0, 1], [2, 3]], rows=153, make=make)
    teach(learner, *make([4], 1))  # This label is known only from a row that waits for its step.
    original = learner.snapshot()
    copy = SnapshotLoader(location, CPU).load(put(location, original).manifest)
    x = make(range(6), 40, seed=8)[0]
    assert answers(copy, x) == answers(original, x)
    assert copy.status == original.status
    assert len(copy.status.experts) > 1
    assert 4 in copy.status.experts[-1].labels


def test_a_model_with_no_label_is_one_still(location):
    copy = SnapshotLoader(location, CPU).load(put(location, small_learner().snapshot()).manifest)
    assert copy.status.samples_seen == 0
    with pytest.raises(NotReady):
        copy.predict([[1.0]])


def test_it_holds_no_buffer_and_no_waiting_sample():
    learner = small_learner()
    teach(learner, *clusters([0, 1], 205))
    assert '"Rows"' in json.dumps(exported(learner).tree)
    parcel = SnapshotPieces.of(learner.snapshot())
    state = parcel.pieces[parcel.manifest].decode()
    assert not [name for name in ("Rows", "Buffer", "Adam") if f'"{name}"' in state]


def test_a_frozen_network_is_the_same_piece_in_every_snapshot():
    learner = small_learner()
    teach_tasks(learner, [[0, 1], [2, 3]])
    before = learner.snapshot()
    teach(learner, *clusters([2, 3], 64, seed=5))
    frozen = before._model.table.experts[0].weights.values()
    large = [each.numpy().tobytes() for each in frozen if each.nbytes >= INLINE_BYTES]
    shared = (
        SnapshotPieces.of(before).pieces.keys()
        & SnapshotPieces.of(learner.snapshot()).pieces.keys()
    )
    assert large
    assert {hashlib.sha256(each).hexdigest() for each in large} <= shared


def test_only_the_end_of_the_samples_travels_again_when_more_are_learned(location, monkeypatch):
    monkeypatch.setattr("sedem_stream.store.published.pieces.PIECE_BYTES", 1 << 15)
    learner, assembler = small_learner(), SnapshotLoader(location, CPU)
    teach(learner, *clusters([0, 1], 1030), batch=1030)
    assembler.load(put(location, learner.snapshot()).manifest)
    teach(learner, *clusters([0, 1], 20, seed=1))
    parcel, fetched, read = put(location, learner.snapshot()), [], Location.read_piece
    monkeypatch.setattr(Location, "read_piece", lambda s, d: fetched.append(d) or read(s, d))
    copy, x = assembler.load(parcel.manifest), clusters([0, 1], 20, seed=2)[0]
    assert sum(len(parcel.pieces[digest]) for digest in fetched) < parcel.size / 4
    assert answers(copy, x) == answers(learner.snapshot(), x)


def test_a_class_from_a_later_release_is_refused_with_both_releases(location):
    parcel = SnapshotPieces.of(small_learner().snapshot())
    contents = json.loads(parcel.pieces[parcel.manifest]) | {"release": "9.0"}
    manifest = json.dumps(contents).replace('"Progress"', '"Later"').encode()
    location.write_piece(digest := hashlib.sha256(manifest).hexdigest(), manifest)
    with pytest.raises(NewerFormat, match=r"snapshot of release 9\.0.*upgrade the replicas"):
        SnapshotLoader(location, CPU).load(digest)
