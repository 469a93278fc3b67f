"""`sedem predict kafka://… --to TOPIC`."""

import json

import pytest
from confluent_kafka import KafkaError, Message, Producer

from sedem_stream.errors import Refusal
from sedem_stream.ingest.kafka.cluster import Cluster
from sedem_stream.ingest.kafka.connection import Connection
from sedem_stream.ingest.kafka.outbox import Outbox
from tests.chat_server import chat_server
from tests.reliability.fleet import eventually
from tests.reliability.kafka import table


def teach(client, rows):
    client.learn([without_label(row) for row in rows], [row["label"] for row in rows])


def without_label(row):
    return {name: cell for name, cell in row.items() if name != "label"}


def test_each_message_is_answered_under_its_key_and_can_be_labelled_later(
    kafka, client, drain, dead_letters
):
    teach(client, table(200))
    queries = {f"k{at}": without_label(row) for at, row in enumerate(table(40, seed=1))}
    others = [("gone", None), ("bad", {"x0": "twelve"}), ("alien", {"colour": "red"})]
    kafka.produce("rows", [*queries.items(), *others])
    drain("predict", "--to", "answers", "--keep")

    answers = {each.key().decode(): each.value() for each in kafka.read("answers")}
    assert answers.pop("gone") is None
    expected = client.predict(list(queries.values()))
    assert answers.keys() == queries.keys()
    for row, key in enumerate(queries):
        answer = json.loads(answers[key])
        assert (answer["id"], answer["prediction"]) == (key, expected.labels[row])
        assert abs(answer["confidence"] - expected.confidences[row]) < 0.01
    assert dead_letters().keys() == {b"bad", b"alien"}
    assert client.feedback(["k0"], ["new"]).samples_seen == 201

    drain("predict", "--to", "answers")
    assert len(kafka.read("answers")) == 41


def test_it_waits_for_a_model_and_passes_headers_on(kafka, client, follow):
    producer = Producer(kafka.config)
    producer.produce("rows", b'{"x0": 1.5}', b"\xff", headers={"trace": b"7"})
    producer.flush()
    follower = follow("predict", "--to", "answers")
    eventually(lambda: follower.events("waiting for the daemon"))
    teach(client, table(20))
    (answer,) = eventually(lambda: kafka.read("answers"), pause=0.2)
    assert (answer.key(), dict(answer.headers())["trace"]) == (b"\xff", b"7")
    assert follower.stop() == 0


def test_no_offset_passes_an_answer_that_was_not_taken(kafka, client, drain):
    teach(client, table(20))
    kafka.produce("rows", [(f"k{at}", row) for at, row in enumerate(table(20, seed=1))])
    kafka.refuse_next_produce()
    assert "topic answers cannot be" in drain("predict", "--to", "answers", status=1).output()
    drain("predict", "--to", "answers")
    assert len({each.key() for each in kafka.read("answers")}) == 20


def outbox_of(kafka, **properties):
    return Outbox(Cluster(Connection(kafka.address, "rows", properties)), "answers")


def test_answers_whose_batch_is_too_large_are_sent_again_whole(kafka):
    outbox = outbox_of(kafka, **{"linger.ms": "1000"})
    kafka.refuse_next_produce(KafkaError.MSG_SIZE_TOO_LARGE)
    for offset in range(50):
        outbox.put(Message("rows", 0, offset, b"k%d" % (offset % 10), b""), b"%d" % offset)
    outbox.flush()
    answers = kafka.read("answers")
    assert {int(each.value()) for each in answers} == set(range(50))
    assert all(each.key() == b"k" + each.value()[-1:] for each in answers)
    assert {each.key(): each.value() for each in answers} == {
        b"k%d" % n: b"4%d" % n for n in range(10)
    }


def test_an_answer_that_is_too_large_alone_is_not_emptied(kafka):
    outbox = outbox_of(kafka, **{"message.max.bytes": "1000"})
    outbox.put(Message("rows", 0, 0, b"k" * 2000, b""), b"answer")
    with pytest.raises(Refusal, match="topic answers cannot be written"):
        outbox.flush()
    assert kafka.read("answers") == []


def test_a_teacher_answers_what_is_deferred_and_the_model_learns_it(kafka, client, drain):
    teach(client, rows := table(20))
    label = str(rows[0]["label"])
    kafka.produce("rows", [(None, without_label(row)) for row in table(40, seed=1)])
    with chat_server(lambda row: label) as (url, _):
        drain("predict", "--to", "answers", "--teacher", url)

    answers = [json.loads(each.value()) for each in kafka.read("answers")]
    assert [(str(each["prediction"]), each["answered_by"]) for each in answers] == [
        (label, "teacher")
    ] * 40
    assert len(client.samples(100, source="teacher")) == 40
