import uuid
from contextlib import ExitStack

import pytest

from sedem_stream.cli.options.input_file import read_options
from sedem_stream.ingest.kafka.connection import Connection
from sedem_stream.ingest.kafka.job import JobOptions
from sedem_stream.ingest.kafka.learning import LearnJob
from tests.reliability.mock_kafka import QUICK, Follower, MockKafka


@pytest.fixture
def kafka():
    with MockKafka() as kafka:
        for topic in ("rows", "dead", "answers"):
            kafka.create(topic)
        yield kafka


@pytest.fixture
def follow(kafka, client):
    """Starts `sedem COMMAND` on the topic `rows` and the test's model. Later words win."""

    def follow(command, *words, **properties):
        url = f"kafka://{kafka.address}/rows"
        ours = "--address", client.address, "--model", client.model, "--dead-letters", "dead"
        properties = {name.replace("_", "."): value for name, value in properties.items()}
        return stack.enter_context(Follower(command, url, *ours, *words, properties=properties))

    with ExitStack() as stack:
        yield follow


@pytest.fixture
def drain(follow):
    """Runs the command to the end of the topic."""

    def drain(command, *words, status=0, **properties):
        follower = follow(command, "--until-end", *words, **properties)
        assert follower.wait() == status, follower.output()
        return follower

    return drain


@pytest.fixture
def dead_letters(kafka):
    """Reads each one's cause, by its key."""
    return lambda: {
        each.key(): dict(each.headers())["sedem.error"].decode() for each in kafka.read("dead")
    }


@pytest.fixture
def learn_here(kafka, client):
    """Learns the topic `rows` to its end in this process, which spares a command's start."""

    def learn_here(flags=(), properties=(), **choices):
        def options_for(status):
            return read_options("learn", status, dict(flags))

        properties = {name: str(value) for name, value in (QUICK | dict(properties)).items()}
        # The mock holds up whoever joins a group that another has just left.
        choices = {"until_end": True, "group": uuid.uuid4().hex} | choices
        plan = JobOptions(
            Connection(kafka.address, "rows", properties), read_options=options_for, **choices
        )
        LearnJob(client, plan, "rows").run()

    return learn_here
