"""A run that refuses everything moves no offset, and one odd message spoils nothing."""

import pytest

from sedem_stream.errors import Refusal
from tests.reliability.fleet import eventually
from tests.reliability.kafka import table

AVRO = b"\0\0\0\0\x01\x02\x08fine"


@pytest.mark.parametrize("until_end", [True, False])
def test_a_topic_in_another_format_stops_the_run(kafka, taught, learn_here, until_end):
    kafka.produce("rows", [("one key", each) for each in [AVRO] * 20 + [None]])
    with pytest.raises(Refusal, match=r"every message of topic rows was refused \(20\).*Avro"):
        learn_here(until_end=until_end, group="group", dead_letters="dead")
    assert (taught.offsets(), kafka.committed("rows", "group"), kafka.read("dead")) == ({}, 0, [])


def test_so_do_messages_that_only_the_daemon_refuses(kafka, taught, learn_here):
    kafka.produce("rows", [{"vector": [1.5, 2], "label": "cat"}] * 3)
    with pytest.raises(Refusal, match="no offset has moved"):
        learn_here(dead_letters="dead")
    assert taught.offsets() == {}


def test_what_was_passed_over_is_refused_once_a_good_message_comes(kafka, client, follow):
    kafka.produce("rows", [b"bad"])
    follower = follow("learn")
    eventually(lambda: follower.events("no message could be read so far"))
    kafka.produce("rows", table(5))
    eventually(lambda: sum(client.offsets().values()) == 6)
    assert [each.value() for each in kafka.read("dead")] == [b"bad"]


def test_stray_fields_use_up_no_columns_and_lasting_ones_are_learned(kafka, client, learn_here):
    rows = table(60)
    kafka.produce("rows", rows[:30])
    learn_here()
    columns = set(client.status().columns)
    stray = {f"stray {n}": 1 for n in range(4096 - len(columns))}
    lasting = {f"lasting {n}": 1 for n in range(100)} | {"region": "eu"}
    later = [rows[30] | stray, *(row | lasting for row in rows[31:])]
    kafka.produce("rows", [("one key", row) for row in later])
    learn_here()
    status = client.status()
    assert (status.samples_seen, set(status.columns)) == (60, columns | lasting.keys())
