"""`sedem learn` and `sedem predict`, when they are given a Kafka topic in place of a path."""

import functools
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click
import prometheus_client
import structlog

from sedem_client import Client, Status
from sedem_stream.cli.options.common import (
    EXISTING_FILE,
    log_format_option,
    prior_option,
    source_option,
)
from sedem_stream.cli.options.connection import with_connection
from sedem_stream.cli.options.input_file import pop_reading_flags, read_options, reading_options
from sedem_stream.cli.options.teacher import TeacherOptions, with_teacher
from sedem_stream.errors import InvalidInput, Refusal
from sedem_stream.extras import require_extra
from sedem_stream.ingest import ReadOptions
from sedem_stream.service.listening import Address
from sedem_stream.service.logs import configure_logging

if TYPE_CHECKING:
    from sedem_stream.ingest.kafka.job import Job, JobOptions

log = structlog.get_logger()

# A topic has no end, so the notes that are remembered in order to log each once need a bound.
MAX_NOTES = 100
# The client retries silently for this long. Then the job logs an outage, and retries by itself.
QUIET_RETRY_SECONDS = 1.0


def _topic_command(make_job: Callable[..., "Job"]) -> click.Command:
    """Make a command that runs a job on a topic, with the options that all such jobs share.

    `make_job` gives the command its name and its help. It takes a `Client`, a `JobOptions`
    and the values of its own options.
    """
    purpose = make_job.__name__
    default_group = f"sedem.{purpose}.MODEL.TOPIC"
    if purpose == "learn":
        default_group += ".DAEMON"

    @click.command(purpose)
    @click.argument("url", metavar="kafka://HOST:PORT/TOPIC")
    @click.option(
        "--properties",
        type=EXISTING_FILE,
        envvar="SEDEM_KAFKA_PROPERTIES",
        help="Read librdkafka's settings, such as for SASL and TLS, from lines of name=value.",
    )
    @click.option("--group", help=f"Join this consumer group. The default is {default_group}.")
    @click.option(
        "--key-is-id",
        is_flag=True,
        help="Take each message's key as its sample's id, as suits a compacted topic.",
    )
    @click.option("--dead-letters", metavar="TOPIC", help="Send refused messages to this topic.")
    @click.option(
        "--allow-gaps", is_flag=True, help="Go on even if the broker has deleted unread messages."
    )
    @click.option("--until-end", is_flag=True, help="Stop at the end of the topic.")
    @click.option(
        "--metrics-listen", metavar="HOST:PORT", help="Serve metrics for Prometheus here."
    )
    @log_format_option
    @reading_options(purpose)
    @functools.partial(with_connection, retry_for=QUIET_RETRY_SECONDS)
    @functools.wraps(make_job)
    def command(
        client: Client, metrics_listen: str | None, log_format: str, **options: Any
    ) -> None:
        require_extra("kafka", "Kafka")
        configure_logging(as_json=log_format == "json")
        plan = _pop_plan(purpose, options)
        job = make_job(client, plan, **options)
        if metrics_listen:
            _serve_metrics(job, Address.parse(metrics_listen))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            job.run()
        log.info("stopped", messages=job.counts["messages"], refused=job.counts["refused"])

    # Whoever writes to a topic must not be able to choose files for this command to open.
    command.params = [parameter for parameter in command.params if parameter.name != "photo"]
    return command


@_topic_command
@source_option
def learn(client: Client, plan: "JobOptions", source_name: str | None) -> "Job":
    """Teach a model each message of a topic, exactly once, until stopped.

    A message is a JSON object, either plain or as Debezium, Kafka Connect or Schema Registry wraps
    it. A tombstone erases every sample that came under its key. A message with only a label is
    feedback.
    """
    from sedem_stream.ingest.kafka.learning import LearnJob

    return LearnJob(client, plan, source_name or plan.connection.topic)


@_topic_command
@click.option("--to", required=True, metavar="TOPIC", help="Write the answers to this topic.")
@click.option("--keep", is_flag=True, help="Leave the inputs waiting for feedback.")
@prior_option
@with_teacher
def predict(
    client: Client,
    plan: "JobOptions",
    to: str,
    keep: bool,
    prior: str | None,
    teacher: TeacherOptions | None,
) -> "Job":
    """Answer each message of a topic at least once, under the same key, until stopped."""
    from sedem_stream.ingest.kafka.predicting import PredictJob

    cascade = None
    if teacher:
        cascade = teacher.cascade(client, lambda text: log.warning("note", text=text))
    return PredictJob(client, plan, to, prior, keep, cascade)


def _pop_plan(purpose: str, options: dict[str, Any]) -> "JobOptions":
    """Take the options that all jobs share out of `options`, and return them as a plan."""
    from sedem_stream.ingest.kafka.connection import Connection, topic_name
    from sedem_stream.ingest.kafka.job import JobOptions

    connection = Connection.of(options.pop("url"), options.pop("properties"))
    topics = [connection.topic]
    for written_topic in (options.get("to"), options["dead_letters"]):
        if written_topic is not None:
            topics.append(topic_name(written_topic))
    if len(set(topics)) < len(topics):
        raise InvalidInput("the topic that is read and those that are written must all differ")
    if options["key_is_id"] and options["id"]:
        raise InvalidInput("give --id or --key-is-id, and not both")

    reading_flags = pop_reading_flags(options)
    note = _note_logger()

    def read_options_for(status: Status | None) -> ReadOptions:
        return replace(read_options(purpose, status, reading_flags), note=note)

    return JobOptions(
        connection,
        options.pop("group") or connection.properties.get("group.id"),
        read_options_for,
        dead_letters=options.pop("dead_letters"),
        allow_gaps=options.pop("allow_gaps"),
        until_end=options.pop("until_end"),
        key_is_id=options.pop("key_is_id"),
    )


def _note_logger() -> Callable[[str], None]:
    """Return a function that logs each note once, though each batch repeats it at other offsets."""
    logged: set[str] = set()

    def note(text: str) -> None:
        without_numbers = re.sub(r"\d", "", text)
        if len(logged) < MAX_NOTES and without_numbers not in logged:
            logged.add(without_numbers)
            log.info("note", text=text)

    return note


def _serve_metrics(job: "Job", address: Address) -> None:
    from sedem_stream.ingest.kafka.metrics import JobMetrics

    registry = prometheus_client.CollectorRegistry()
    registry.register(JobMetrics(job))
    try:
        server, _ = prometheus_client.start_http_server(address.port, address.host, registry)
    except OSError as error:
        raise Refusal(f"cannot serve metrics on {address}: {error.strerror}") from None
    log.info("serving metrics", metrics_listen=str(replace(address, port=server.server_port)))
