"""The URL and the properties file, and what is said of them."""

import pytest
from confluent_kafka import Producer
from structlog.testing import capture_logs

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.kafka.connection import Connection
from tests.reliability.fleet import eventually

SECRET = "hunter2"


@pytest.fixture
def connection(kafka, tmp_path):
    def connection(text):
        (file := tmp_path / "kafka.properties").write_bytes(text.encode())
        return Connection.of(f"kafka://{kafka.address}/rows", file)

    return connection


def test_a_url_may_name_several_brokers():
    found = Connection.of("kafka://a.example:9092,[::1]:9093,b/my.topic-1")
    assert (found.brokers, found.topic) == ("a.example:9092,[::1]:9093,b", "my.topic-1")


@pytest.mark.parametrize(
    "url",
    [
        f"kafka://ann:{SECRET}@host:9092/rows",
        f"kafka://host:9092/rows?password={SECRET}",
        f"kafka://host:9092/rows;password={SECRET}",
        "kafka://host:9092",
        "kafka://host:9092/a/b",
        "kafka://host:9092/^pattern",
    ],
)
def test_a_wrong_url_is_not_repeated(url):
    with pytest.raises(InvalidInput, match="kafka://HOST:PORT/TOPIC") as caught:
        Connection.of(url)
    assert SECRET not in str(caught.value)


def test_properties_are_read_as_people_save_them(connection):
    text = "\ufeff# A note\r\n! Another\r\n\r\n sasl.username = ann \r\nsasl.password=a=b:#\\c\r\n"
    found = connection(f"{text}enable.auto.commit: true\r\ndebug=all")
    assert found.properties == {"sasl.username": "ann", "sasl.password": "a=b:#\\c"}
    assert "a=b" not in repr(found)


def test_a_quoted_value_is_kept_and_warned_of(connection):
    with capture_logs() as logs:
        assert connection(f'sasl.password="{SECRET}"').properties["sasl.password"] == f'"{SECRET}"'
    assert logs[0]["names"] == ["sasl.password"] and SECRET not in str(logs)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"sasl.password=\n{SECRET}", "line 2: not a property"),
        (f"sasl.password=\n{SECRET}==", "line 2: not a property"),
        (f'sasl.jaas.config=Plain required password="{SECRET}";', "give sasl.username"),
        (f"sasl.pasword={SECRET}", 'No such configuration property: "sasl.pasword"'),
        (f"sasl.password={SECRET}\nsecurity.protocol={SECRET}", "security.protocol"),
    ],
)
def test_a_mistake_in_the_properties_is_named_without_the_secret(connection, text, cause):
    with pytest.raises(InvalidInput, match=cause) as caught:
        connection(text).open(Producer, {}, {})
    assert SECRET not in str(caught.value)


def test_sasl_settings_reach_the_broker_and_not_the_log(follow):
    # The mock cluster speaks no SASL, so the handshake fails, and is complained about.
    sasl = {"sasl_mechanism": "PLAIN", "sasl_username": "ann", "sasl_password": SECRET}
    follower = follow("learn", security_protocol="sasl_plaintext", debug="all", **sasl)
    eventually(lambda: not follower.is_running)
    assert follower.wait() == 1
    assert "SASL" in follower.output().splitlines()[-1]
    assert SECRET not in follower.output()


def test_a_topic_is_not_written_to_itself(drain):
    assert "must all differ" in drain("predict", "--to", "rows", status=1).output()
