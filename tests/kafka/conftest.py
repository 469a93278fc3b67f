from contextlib import ExitStack

import pytest

from reliability.mock_kafka import Follower, MockKafka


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
