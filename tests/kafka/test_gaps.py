"""Messages that are gone before they were read stop the command, unless it is told to go on."""

from reliability.fleet import eventually
from reliability.kafka import table
from reliability.workload import metric


def in_one_partition(rows):
    return [("one key", row) for row in rows]


def test_retention_that_has_passed_the_offset(kafka, client, drain):
    rows = in_one_partition(table(30))
    kafka.produce("rows", rows[:10])
    drain("learn", "--id", "none")
    kafka.produce("rows", rows[10:20])
    kafka.produce("rows", rows[20:])
    partition = kafka.read("rows")[0].partition()
    kafka.delete_before("rows", partition, 20)

    output = drain("learn", "--id", "none", status=1).output()
    assert f"offsets 10 to 19 of partition {partition} of topic rows were deleted" in output
    assert "--allow-gaps" in output
    assert client.status().samples_seen == 10
    assert drain("learn", "--id", "none", "--allow-gaps").events("messages lost")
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


def test_a_partition_that_ends_before_the_offset(kafka, client, drain):
    kafka.produce("rows", table(20))
    drain("learn")
    source, end = max(client.offsets().items())
    client.feedback([], [], spans=[(source, end, end + 50)])

    assert "truncated or made again" in drain("learn", status=1).output()
    drain("learn", "--allow-gaps")
    assert (client.offsets()[source], client.status().samples_seen) == (end, 20)
