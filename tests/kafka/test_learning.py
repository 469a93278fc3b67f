"""`sedem learn kafka://…` as a process, between a real daemon and librdkafka's mock cluster."""

import shutil
from contextlib import closing

from confluent_kafka import Producer

from sedem_client import Client
from sedem_stream.cli.options.input_file import read_options
from sedem_stream.store.data_folder import DataFolder
from tests.reliability.fleet import eventually
from tests.reliability.kafka import Tally, among_malformed, table, through_kills
from tests.reliability.mock_kafka import Follower, MockKafka
from tests.streams import SMALL_OPTIONS, blobs


def keyed(rows):
    return [(f"k{row['serial']}", row) for row in rows]


def labels_by_id(client):
    return {each.id: each.label for each in client.samples(1000)}


def test_each_row_is_learned_once_through_kills_and_rebalances():
    report = through_kills(3000, 3, 0, *SMALL_OPTIONS)
    assert report.passed, report


def test_of_two_consumers_that_write_the_same_messages_one_is_fenced(kafka, client, follow):
    rivals = [follow("learn", "--group", group) for group in ("one", "other")]
    eventually(lambda: all(each.events("following") for each in rivals))
    rivals[1].pause()
    kafka.produce("rows", rows := table(40))
    eventually(lambda: client.status().samples_seen == 40)
    rivals[1].resume()
    eventually(lambda: kafka.committed("rows", "other") == 40, pause=0.2)
    assert Tally.of(client, rows).passed


def test_two_daemons_with_one_model_name_each_learn_all(kafka, client, follow, writer):
    with Client(writer.address, client.model) as other:
        followers = [follow("learn", "--address", each.address) for each in (client, other)]
        eventually(lambda: all(each.events("following") for each in followers))
        kafka.produce("rows", table(40))
        eventually(lambda: client.status().samples_seen == other.status().samples_seen == 40)


def test_a_group_that_is_given_to_two_models_is_refused(follow, connect):
    followers = [follow("learn", "--group", "one", "--model", connect().model) for _ in range(2)]
    eventually(lambda: any("only part of the topic" in each.output() for each in followers))


def test_malformed_messages_go_to_the_dead_letters_and_spoil_nothing(kafka, client):
    report = among_malformed(kafka, client, 1200)
    assert report.passed, report


def test_keys_name_samples_and_later_messages_edit_them(kafka, client, drain, dead_letters):
    rows = table(60)
    first, second, third = (key for key, _ in keyed(rows)[:3])
    edits = [
        (first, rows[0] | {"label": "replaced"}),
        (second, None),
        (third, {"label": "corrected"}),
        ("never sent", None),
        ("never predicted", {"label": 1}),
        rows[3] | {"id": 7},
        (b"\xff", rows[4]),
        (None, None),
    ]
    kafka.produce("rows", keyed(rows) + edits)
    drain("learn", "--key-is-id", "--source", "stream")

    expected = {key: row["label"] for key, row in keyed(rows) if key != second}
    expected |= {
        first: "replaced",
        third: "corrected",
        "7": rows[3]["label"],
        "ff": rows[4]["label"],
    }
    assert {each.source for each in client.samples(100)} == {"stream"}
    assert labels_by_id(client) == expected
    assert dead_letters() == {
        b"never predicted": "no input waits under its id",
        None: "a tombstone needs a key",
    }
    assert sum(client.offsets().values()) == len(rows) + len(edits)
    group = f"sedem.learn.{client.model}.rows.{client.daemon_id()}"
    assert kafka.committed("rows", group) == len(rows) + len(edits)


def test_a_tombstone_that_cannot_delete_is_a_dead_letter(kafka, client, learn_here, dead_letters):
    client.create_model()
    client.set_history(0)
    messages = keyed(table(20))
    kafka.produce("rows", [*messages[:10], (messages[0][0], None), *messages[10:]])
    learn_here(dead_letters="dead")
    assert client.status().samples_seen == 20
    assert "history" in dead_letters()[messages[0][0].encode()]


def test_a_first_message_of_the_wrong_width_does_not_shape_the_model(
    kafka, client, learn_here, dead_letters
):
    x, labels = blobs(["cat", "dog"], 30)
    rows = [{"vector": each, "label": y} for each, y in zip(x.tolist(), labels, strict=True)]
    odd = {"vector": [1, 2, 3, 4, 5], "label": "cat"}
    kafka.produce("rows", [("one key", odd), *(("one key", row) for row in rows)])
    learn_here(flags={"id": "serial"}, dead_letters="dead")
    assert client.status().samples_seen == 30
    assert "shape [8]" in dead_letters()[b"one key"]


def test_a_dead_letter_that_is_too_large_still_says_where_it_is(kafka, learn_here):
    kafka.produce("rows", [("large", b"x" * 5000), *table(8)])
    learn_here(properties={"message.max.bytes": 2000}, dead_letters="dead")
    (letter,) = kafka.read("dead")
    (original,) = (each for each in kafka.read("rows") if each.key() == b"large")
    headers = dict(letter.headers())
    assert (letter.key(), letter.value(), headers["sedem.topic"]) == (b"large", b"", b"rows")
    place = int(headers["sedem.partition"]), int(headers["sedem.offset"])
    assert place == (original.partition(), original.offset())


def test_a_running_consumer_follows_the_models_offsets(kafka, client, follow, tmp_path):
    rows, follower = table(90), follow("learn")

    def learns(messages, offsets, samples):
        kafka.produce("rows", messages)
        eventually(lambda: sum(client.offsets().values()) == offsets)
        # A commit shows in the offsets a moment before it does in the status.
        eventually(lambda: client.status().samples_seen >= samples)
        assert client.status().samples_seen == samples

    learns(rows[:30], 30, 30)
    client.create_checkpoint("backup")
    client.export_checkpoint("backup", tmp_path / "backup")
    learns(rows[30:60], 60, 60)
    # What a rollback discards is not read again.
    client.rollback("backup")
    learns(rows[60:], 90, 60)
    # A backup has offsets of its own, and no new message is needed for that to be seen.
    follower.pause()
    client.delete_model()
    client.import_checkpoint("backup", tmp_path / "backup")
    follower.resume()
    learns([], 90, 90)
    assert follower.stop() == 0


def test_offsets_pass_the_markers_of_transactions(kafka, client, learn_here):
    producer = Producer(kafka.config | {"transactional.id": "writer"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("rows", b'{"x": 1.5, "y": 2, "label": "a"}', partition=0)
    producer.commit_transaction()
    learn_here()
    assert (client.status().samples_seen, sum(client.offsets().values())) == (1, 2)


def test_a_cluster_that_gives_no_topic_ids_is_followed_too(client):
    with MockKafka(has_controller=False) as kafka:
        words = "learn", kafka.create("rows"), "--address", client.address, "--model", client.model
        kafka.produce("rows", rows := table(20))
        with Follower(*words, "--until-end") as follower:
            assert follower.wait() == 0, follower.output()
    assert Tally.of(client, rows).passed


def test_a_daemon_keeps_its_group_and_one_on_a_copy_gets_another(tmp_path):
    def id_of(path):
        with closing(DataFolder(path)) as folder:
            return folder.copy_id()

    original = id_of(tmp_path / "data")
    shutil.copytree(tmp_path / "data", tmp_path / "copy")
    assert id_of(tmp_path / "data") == original != id_of(tmp_path / "copy")


def test_messages_with_lists_of_labels_make_a_multi_label_model(kafka, client, learn_here):
    sets = [["a"], ["b", "a"], [], "b|c"]
    kafka.produce("rows", [(None, {"id": n, "x": n, "label": own}) for n, own in enumerate(sets)])
    learn_here()
    assert labels_by_id(client) == {"0": ("a",), "1": ("a", "b"), "2": (), "3": ("b", "c")}
    assert read_options("learn", client.status(), {}).usual_label_separator == "|"
