"""Messages that are gone before they were read stop the command, unless it is told to go on."""

import json

import pytest
from confluent_kafka import Producer
from structlog.testing import capture_logs

from sedem_stream.errors import Refusal
from sedem_stream.ingest.kafka.bookmarks import Bookmark
from sedem_stream.ingest.kafka.cluster import Cluster
from tests.reliability.fleet import eventually
from tests.reliability.kafka import table
from tests.reliability.workload import metric


def in_one_partition(rows):
    return [("one key", row) for row in rows]


def test_retention_that_has_passed_the_offset(kafka, client, learn_here):
    rows = in_one_partition(table(30))
    kafka.produce("rows", rows[:10])
    learn_here()
    kafka.produce("rows", rows[10:20])
    kafka.produce("rows", rows[20:])
    partition = kafka.read("rows")[0].partition()
    kafka.delete_before("rows", partition, 20)

    lost = f"offsets 10 to 19 of partition {partition} of topic rows were deleted"
    with pytest.raises(Refusal, match=f"{lost}.*--allow-gaps"):
        learn_here()
    assert client.status().samples_seen == 10
    with capture_logs() as logs:
        learn_here(allow_gaps=True)
    assert "messages lost" in [each["event"] for each in logs]
    assert client.status().samples_seen == 20


def test_a_topic_that_is_made_again_under_a_consumer(kafka, client, follow):
    rows, follower = table(100), follow("learn")
    kafka.produce("rows", rows[:20])
    eventually(lambda: client.status().samples_seen == 20)
    # It is longer than the old one, so the old offsets would fit.
    follower.pause()
    kafka.do("topic_delete", "rows")
    kafka.create("rows")
    kafka.produce("rows", rows[20:])
    follower.resume()
    assert follower.wait() == 1
    assert "topic rows is not the one of that name that was read" in follower.output()
    assert client.status().samples_seen == 20

    follower = follow("learn", "--allow-gaps", "--metrics-listen", "127.0.0.1:0")
    eventually(lambda: client.status().samples_seen == 100)
    assert metric(follower.metrics_url, "sedem_kafka_gaps_total") == 1


def test_a_partition_that_ends_before_the_offset(kafka, client, learn_here):
    kafka.produce("rows", table(20))
    learn_here()
    source, end = max(client.offsets().items())
    client.feedback([], [], spans=[(source, end, end + 50)])

    with pytest.raises(Refusal, match="truncated or made again"):
        learn_here()
    learn_here(allow_gaps=True)
    assert (client.offsets()[source], client.status().samples_seen) == (end, 20)


def test_a_log_that_a_new_leader_has_cut_and_filled_again(client, learn_here, kafka):
    """The mock cannot cut a log. So the model is put where the old leader had taken it."""
    rows = in_one_partition(table(30))
    kafka.produce("rows", rows[:10])
    learn_here(group="first")
    last = kafka.read("rows")[-1]
    kafka.do("partition_set_leader", "rows", last.partition(), 2)
    kafka.produce("rows", rows[10:])
    (source,) = (name for name, offset in client.offsets().items() if offset)
    client.feedback([], [], spans=[(source, 10, 15)])
    kafka.commit("rows", "group", last.partition(), 15, Bookmark(epoch=last.leader_epoch()))

    with pytest.raises(Refusal, match="read up to offset 15, and then truncated by a new leader"):
        learn_here(group="group")
    assert client.status().samples_seen == 10
    learn_here(group="group", allow_gaps=True)
    assert client.status().samples_seen == 30


@pytest.mark.parametrize(("kept_ms", "is_lost"), [("1", True), ("86400000", False)])
def test_tombstones_that_compaction_may_have_removed(
    kafka, client, learn_here, monkeypatch, kept_ms, is_lost
):
    """The mock compacts nothing, but a transaction's marker leaves the same hole."""
    rows = table(3)
    kafka.produce("rows", [("one key", rows[0])])
    learn_here(group="group")
    producer = Producer(kafka.config | {"transactional.id": "writer"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("rows", json.dumps(rows[1]), "one key")
    producer.commit_transaction()
    kafka.produce("rows", [("one key", rows[2] | {"label": "last"})])

    settings = {"cleanup.policy": "compact", "delete.retention.ms": kept_ms}
    monkeypatch.setattr(Cluster, "_settings", lambda _: settings)
    if is_lost:
        with pytest.raises(Refusal, match=r"offsets 2 to 2 .* may have removed tombstones"):
            learn_here(group="group")
    learn_here(group="group", allow_gaps=is_lost)
    assert [each.label for each in client.samples()] == ["last"]
