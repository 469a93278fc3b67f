"""A publisher and a replica, turn by turn, through a real folder and a real S3 server."""

import asyncio
import json
import threading
import uuid
import weakref
from dataclasses import replace
from pathlib import Path

import fsspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structlog.testing import capture_logs

from sedem_stream.errors import InvalidInput, NotFound
from sedem_stream.runtime.concurrency import periodic_task
from sedem_stream.runtime.errors import Contested, Unavailable, Unloadable
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.replication import followed as following
from sedem_stream.runtime.replication.offers import Offer
from sedem_stream.runtime.replication.publisher import Publisher
from sedem_stream.runtime.replication.replica import Replica
from sedem_stream.store.errors import Damaged, NewerFormat, StorageFailure
from sedem_stream.store.published import piece_store
from sedem_stream.store.published.index import PublishedIndex
from sedem_stream.store.published.location import INDEX_FILE, Location
from sedem_stream.store.published.pieces import SnapshotPieces
from sedem_stream.store.summary import ModelSummary
from tests.learner.teaching import CPU, clusters, small_learner, teach
from tests.streams import answers

LIMITS = Limits()
QUERIES = clusters([0, 1, 2, 3], 16, seed=9)[0]


def grow():
    learner = small_learner(memory_size=0)
    for seed, labels in enumerate([[0, 1], [2, 3], [2, 3], [2, 3]]):
        teach(learner, *clusters(labels, 256 if seed < 2 else 32, seed))
        yield learner.snapshot()


def offer(snapshot):
    summary = replace(ModelSummary.of(snapshot, 0), revision=str(id(snapshot)))
    return Offer(summary, True, lambda: (snapshot, None))


class Site:
    """A writer whose models are whatever `models` holds, and a replica of it."""

    def __init__(self, url, runner):
        self.url, self.location, self.models, self.run = url, Location(url), {}, runner.run
        self.writer, self.replica = self.new_writer(), self.new_replica()

    def new_writer(self, data_folder="ours"):
        return Publisher(Location(self.url), 1.0, data_folder, self.offers)

    def offers(self):
        return {name: snapshot and offer(snapshot) for name, snapshot in self.models.items()}

    def loaded(self, name, replica=None):
        model = (replica or self.replica).get(name)
        self.run(model.warm())
        return model

    def new_replica(self, limits=LIMITS):
        async def make():
            return Replica(Location(self.url), CPU, limits)

        return self.run(make())

    def publish(self, **models):
        self.models.update(models)
        self.writer.publish()

    def versions(self):
        return {
            name: entry.version for name, entry in PublishedIndex.read(self.location).models.items()
        }

    def serves(self, name, snapshot):
        return answers(self.loaded(name).snapshot(), QUERIES) == answers(snapshot, QUERIES)

    def overwrite(self, name, data):
        files, root = fsspec.url_to_fs(self.url, skip_instance_cache=True)
        files.pipe_file(f"{root}/{name}", data)


@pytest.fixture(scope="module")
def ages():
    """One model at four ages. From the second on, its first expert is frozen."""
    return list(grow())


@pytest.fixture(autouse=True)
def no_pause_before_a_retry(monkeypatch):
    monkeypatch.setattr(following, "RETRY_SECONDS", 0)


@pytest.fixture
def folder(tmp_path):
    with asyncio.Runner() as runner:
        yield Site(str(tmp_path / "published"), runner)


@pytest.fixture(params=["folder", "s3"])
def site(request):
    if request.param == "folder":
        yield request.getfixturevalue("folder")
        return
    with asyncio.Runner() as runner:
        yield Site(f"{request.getfixturevalue('bucket')}/{uuid.uuid4().hex}", runner)


def test_only_what_changed_is_uploaded_or_fetched(site, ages, monkeypatch):
    site.publish(a=ages[1])
    site.replica.catch_up()
    site.loaded("a")
    ledger, first = site.writer.published["a"], SnapshotPieces.of(ages[1])
    assert ledger.total_bytes == first.size == sum(site.location.piece_sizes().values())

    site.publish(a=ages[2])
    new = {
        d: data for d, data in SnapshotPieces.of(ages[2]).pieces.items() if d not in first.pieces
    }
    uploaded = ledger.total_bytes - first.size
    assert 0 < uploaded == sum(map(len, new.values())) < ledger.snapshot_bytes / 2
    fetched, read = [], Location.read_piece
    monkeypatch.setattr(Location, "read_piece", lambda s, d: fetched.append(d) or read(s, d))
    site.replica.catch_up()
    assert sorted(fetched) == sorted(new)
    assert site.serves("a", ages[2])


def test_an_idle_or_restarted_writer_renews_the_time_and_nothing_else(folder, ages):
    folder.publish(a=ages[1])
    for writer in (folder.writer, folder.new_writer()):
        before = PublishedIndex.read(folder.location).models["a"]
        writer.publish()
        folder.replica.catch_up()
        entry, _ = folder.loaded("a").served
        assert (entry.version, entry.manifest) == (before.version, before.manifest)
        assert entry.as_of > before.as_of
    assert writer.published["a"].total_bytes == 0


def test_versions_rise_through_a_rollback_a_restart_and_a_deletion(folder, ages):
    folder.publish(a=ages[1], b=ages[0])
    folder.publish(a=ages[0])
    assert folder.versions() == {"a": 3, "b": 2}
    del folder.models["a"]
    folder.writer = folder.new_writer()
    folder.publish()
    folder.replica.catch_up()
    with pytest.raises(NotFound, match="'a'"):
        folder.replica.get("a")
    folder.publish(a=ages[0])
    assert folder.versions() == {"a": 4, "b": 2}


def test_a_replica_frees_a_deleted_model_at_once(folder, ages, no_collector):
    async def finish_closing():
        await asyncio.sleep(0)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    folder.publish(a=ages[1])
    folder.replica.catch_up()
    tensor = weakref.ref(folder.loaded("a").snapshot()._model.encoder.fields["input"].centre)
    del folder.models["a"]
    folder.publish()
    folder.replica.catch_up()
    folder.run(finish_closing())
    assert tensor() is None


def test_a_replica_fetches_only_the_models_that_are_used_and_keeps_to_its_budget(folder, ages):
    folder.replica = folder.new_replica(Limits(max_loaded_models=2))
    folder.publish(a=ages[0], b=ages[1], c=ages[2])
    folder.replica.catch_up()
    assert all(folder.serves(name, folder.models[name]) for name in "cab")
    folder.run(folder.replica.residency.make_room())

    folder.publish(a=ages[3], c=ages[3])
    folder.replica.catch_up()
    listed = [(each.info().samples_seen, bool(each.served)) for each in folder.replica.all()]
    assert listed == [(576, True), (512, True), (576, False)]
    assert folder.serves("c", ages[3])


def test_a_cold_model_whose_pieces_have_just_been_scrubbed_is_loaded_from_the_next(folder, ages):
    folder.publish(a=ages[0])
    folder.replica.catch_up()
    folder.writer.scrub()
    folder.publish(a=ages[1])
    assert folder.replica.get("a").entry.version == 1
    assert folder.serves("a", ages[1])


def test_pieces_are_pruned_after_their_grace_and_no_other_file_is(site, ages, monkeypatch):
    site.publish(a=ages[0])
    site.overwrite("pieces/notes.txt", b"somebody's")
    site.publish(a=ages[1])
    old, new = SnapshotPieces.of(ages[0]).pieces.keys(), SnapshotPieces.of(ages[1]).pieces.keys()
    assert site.location.piece_sizes().keys() == old | new
    monkeypatch.setattr(piece_store, "GRACE_SECONDS", 0)
    site.publish()
    assert site.location.piece_sizes().keys() == new
    with fsspec.open(f"{site.url}/pieces/notes.txt") as notes:
        assert notes.read() == b"somebody's"


def test_a_model_that_its_writer_cannot_load_stays_published(folder, ages, monkeypatch):
    monkeypatch.setattr(piece_store, "GRACE_SECONDS", 0)
    folder.publish(a=ages[1])
    before = PublishedIndex.read(folder.location).models
    folder.writer = folder.new_writer()
    folder.publish(a=None)
    folder.replica.catch_up()
    assert PublishedIndex.read(folder.location).models == before
    assert folder.serves("a", ages[1])


def test_a_lost_manifest_of_such_a_model_does_not_stop_the_pruning(folder, ages, monkeypatch):
    monkeypatch.setattr(piece_store, "GRACE_SECONDS", 0)
    folder.publish(a=ages[1], b=ages[0])
    folder.location.delete_piece(SnapshotPieces.of(ages[1]).manifest)
    folder.writer = folder.new_writer()
    folder.publish(a=None, b=ages[2])
    assert folder.location.piece_sizes().keys() == SnapshotPieces.of(ages[2]).pieces.keys()


def test_a_store_that_has_filled_up_is_pruned_and_publishing_resumes(folder, ages, monkeypatch):
    for age in ages[:3]:
        folder.publish(a=age)
    room, write = sum(folder.location.piece_sizes().values()), Location.write_piece

    def within_room(location, digest, data):
        if sum(location.piece_sizes().values()) + len(data) > room:
            raise StorageFailure("full")
        write(location, digest, data)

    monkeypatch.setattr(Location, "write_piece", within_room)
    monkeypatch.setattr(piece_store, "GRACE_SECONDS", 0)
    with pytest.raises(StorageFailure, match="full"):
        folder.publish(a=ages[3])
    folder.replica.catch_up()
    assert folder.serves("a", ages[2])
    folder.publish()
    folder.replica.catch_up()
    assert folder.serves("a", ages[3])


def test_an_index_that_was_written_in_spite_of_an_error_keeps_its_pieces(folder, ages, monkeypatch):
    monkeypatch.setattr(piece_store, "GRACE_SECONDS", 0)
    folder.publish(a=ages[0])
    write = Location.write_index

    def losing_the_reply(location, data):
        write(location, data)
        raise StorageFailure("timed out")

    monkeypatch.setattr(Location, "write_index", losing_the_reply)
    with pytest.raises(StorageFailure, match="timed out"):
        folder.publish(a=ages[1])
    folder.replica.catch_up()
    assert folder.serves("a", ages[1])


@pytest.mark.parametrize("remedy", ["deleting", "restarting"])
def test_a_damaged_piece_is_refused_and_can_be_mended(folder, ages, remedy):
    folder.publish(a=ages[0])
    folder.replica.catch_up()
    folder.loaded("a")
    folder.publish(a=ages[1], b=ages[0])
    parcel = SnapshotPieces.of(ages[1])
    digest = min(
        parcel.pieces.keys() - SnapshotPieces.of(ages[0]).pieces.keys() - {parcel.manifest}
    )
    folder.overwrite(f"pieces/{digest}", bytes(len(parcel.pieces[digest])))

    with pytest.raises(Unloadable, match=f"model 'a': piece {digest} does not match"):
        folder.replica.catch_up()
    assert folder.serves("a", ages[0])
    assert folder.serves("b", ages[0])
    newcomer = folder.new_replica()
    newcomer.catch_up()
    with pytest.raises(Unloadable, match="checksum"):
        folder.loaded("a", newcomer).snapshot()

    if remedy == "deleting":
        folder.location.delete_piece(digest)
    else:
        folder.writer = folder.new_writer()
    folder.publish()
    folder.replica.catch_up()
    assert folder.serves("a", ages[1])


@pytest.mark.parametrize(
    ("index", "refusal"),
    [
        (b'{"format_version": 99}', NewerFormat),
        (b"", Damaged),
        (b"[]", Damaged),
        (b'{"format_version": 1, "models": {"../a": {}}}', Damaged),
    ],
)
def test_an_index_that_cannot_be_read_changes_no_replica(folder, ages, index, refusal):
    folder.publish(a=ages[0])
    folder.replica.catch_up()
    folder.overwrite(INDEX_FILE, index)
    with pytest.raises(refusal, match=INDEX_FILE):
        folder.replica.catch_up()
    assert folder.serves("a", ages[0])
    if refusal is NewerFormat:
        with pytest.raises(NewerFormat, match="format version 99"):
            folder.publish()
        assert folder.location.read_index() == index
    else:
        folder.publish()
        assert folder.versions() == {"a": 1}


def test_a_writer_with_another_data_folder_needs_the_index_deleted(folder, ages):
    folder.publish(a=ages[0])
    before, stranger = folder.location.read_index(), folder.new_writer("theirs")
    with pytest.raises(Contested, match="another data folder"):
        stranger.publish()
    assert folder.location.read_index() == before
    Path(folder.url, INDEX_FILE).unlink()
    stranger.publish()
    assert json.loads(folder.location.read_index())["data_folder"] == "theirs"


def test_of_two_copies_of_a_data_folder_the_earlier_gives_way(folder, ages):
    folder.publish(a=ages[0])
    copy = folder.new_writer()
    copy.publish()
    with pytest.raises(Contested, match="copy of this data folder"):
        folder.publish(a=ages[1])
    assert folder.versions() == {"a": 1}


def test_before_its_first_snapshot_a_replica_says_why_it_has_none(site):
    site.replica.task._take_turn()
    with pytest.raises(Unavailable, match="no snapshot yet: nothing is published"):
        site.replica.get("a")
    site.run(asyncio.sleep(0))
    assert not site.replica.ready.is_set()


def test_a_missing_bucket_is_reported_and_not_created(bucket):
    with pytest.raises(StorageFailure, match="bucket does not exist"):
        Publisher(Location("s3://mistyped/sedem"), 1.0, "ours", dict).publish()


@pytest.mark.parametrize("url", ["s3://key:hunter2@bucket", "https://host/path?sig=hunter2"])
def test_a_url_with_a_secret_is_refused_without_being_quoted(url):
    with pytest.raises(InvalidInput, match="environment") as caught:
        Location(url)
    assert "hunter2" not in str(caught.value)


def test_a_store_that_hangs_does_not_keep_the_daemon_from_stopping(monkeypatch):
    monkeypatch.setattr(periodic_task, "STOP_SECONDS", 0.01)
    entered, released = threading.Event(), threading.Event()
    stuck = periodic_task.PeriodicTask(
        "test", lambda: (entered.set(), released.wait()), lambda: 1.0
    )
    stuck.start()
    entered.wait()
    with capture_logs() as lines:
        stuck.stop(last_turn=True)
    assert [line["event"] for line in lines] == ["test was left unfinished"]
    assert stuck._thread.is_alive()
    assert stuck._thread.daemon
    released.set()


def test_a_burst_of_milestones_does_not_publish_without_pause(monkeypatch):
    monkeypatch.setattr(periodic_task, "MIN_GAP_SECONDS", 3600)
    wake, turns = threading.Event(), threading.Semaphore(0)
    eager = periodic_task.PeriodicTask(
        "test", lambda: (wake.set(), turns.release()), lambda: 3600, wake
    )
    eager.start()
    try:
        assert turns.acquire(timeout=60)
        assert not turns.acquire(timeout=0.05)
    finally:
        eager.stop(last_turn=True)
    assert turns.acquire(blocking=False)


STEPS = st.tuples(
    st.dictionaries(st.sampled_from("ab"), st.integers(0, 3)), st.integers(0, 12), st.booleans()
)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(steps=st.lists(STEPS, min_size=1, max_size=5))
def test_wherever_a_writer_is_cut_off_a_new_replica_finds_whole_snapshots(
    ages, tmp_path_factory, steps
):
    """Each step: the models' ages, the write that is torn, and whether the writer then restarts."""
    write = Location.write_piece

    def tearing(location, digest, data):
        if next(writes_left) == 0:
            write(location, digest, data[: len(data) // 2])
            raise StorageFailure("torn")
        write(location, digest, data)

    with asyncio.Runner() as runner, pytest.MonkeyPatch.context() as patch:
        site = Site(str(tmp_path_factory.mktemp("torn")), runner)
        site.publish()
        patch.setattr(piece_store, "GRACE_SECONDS", 0)
        patch.setattr(Location, "write_piece", tearing)
        published = {}
        for chosen, torn, restarts in steps:
            writes_left = iter(range(torn, -1, -1))
            site.models.clear()
            try:
                site.publish(**{name: ages[age] for name, age in chosen.items()})
                published = chosen
            except StorageFailure:
                pass
            site.writer = site.new_writer() if restarts else site.writer
            site.replica = site.new_replica()
            site.replica.catch_up()
            assert [model.name for model in site.replica.all()] == sorted(published)
            assert all(site.serves(name, ages[age]) for name, age in published.items())


def test_a_scrub_fails_while_a_changed_model_cannot_be_loaded(site, ages):
    site.publish(shop=ages[0])
    site.writer._offers = lambda: {"shop": replace(offer(ages[1]), fetch=lambda: None)}
    scrubbed = site.writer.scrub()
    with pytest.raises(StorageFailure):
        site.writer.publish()
    assert "still published" in str(scrubbed.exception())
