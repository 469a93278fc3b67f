"""`sedem learn` and `sedem predict`, when they are given a topic in place of a path."""

import functools
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import prometheus_client
import structlog

from sedem_client import Client, Status
from sedem_stream.cli.answers import prior_option
from sedem_stream.cli.files import read_options, reading_options
from sedem_stream.cli.options import FILE, option, source_option, with_connection
from sedem_stream.cli.teacher import cascade_of, teacher_options
from sedem_stream.errors import InvalidInput, Refusal
from sedem_stream.extras import require_extra
from sedem_stream.ingest import ReadOptions
from sedem_stream.service.listening import Address
from sedem_stream.service.logs import configure_logging

if TYPE_CHECKING:
    from sedem_stream.ingest.kafka.job import Job, Plan

log = structlog.get_logger()

MOST_NOTES = 100
# After this the job goes on waiting for the daemon itself, and says so.
QUIET_RETRY_SECONDS = 1.0


def _following(make_job: Callable[..., "Job"]) -> click.Command:
    """The command that runs the job, which is made of a `Client`, a `Plan` and its own options."""
    purpose = make_job.__name__
    usual_group = f"sedem.{purpose}.MODEL.TOPIC" + ".DAEMON" * (purpose == "learn")

    @click.command(purpose)
    @click.argument("url", metavar="kafka://HOST:PORT/TOPIC")
    @click.option(
        "--properties",
        type=FILE,
        envvar="SEDEM_KAFKA_PROPERTIES",
        help="librdkafka's settings, such as for SASL and TLS, as lines of name=value.",
    )
    @click.option("--group", help=f"The consumer group. By default {usual_group}.")
    @click.option("--key-is-id", is_flag=True, help="Keys name samples, as in a compacted topic.")
    @click.option("--dead-letters", metavar="TOPIC", help="Send refused messages there.")
    @click.option("--allow-gaps", is_flag=True, help="Go on where unread messages are gone.")
    @click.option("--until-end", is_flag=True, help="Stop at the end of the topic.")
    @click.option("--metrics-listen", metavar="HOST:PORT", help="For Prometheus.")
    @option("--log-format", type=click.Choice(["text", "json"]), default="text")
    @reading_options(purpose)
    @functools.partial(with_connection, retry_for=QUIET_RETRY_SECONDS)
    @functools.wraps(make_job)
    def command(client: Client, metrics_listen: str | None, log_format: str, **flags: Any) -> None:
        require_extra("kafka", "Kafka")
        configure_logging(as_json=log_format == "json")
        plan = _plan(purpose, flags)
        job = make_job(client, plan, **flags)
        if metrics_listen:
            _serve_metrics(job, Address.parse(metrics_listen))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            job.run()
        log.info("stopped", messages=job.counts["messages"], refused=job.counts["refused"])

    # Whoever writes to a topic must not choose files for this command to open.
    command.params = [each for each in command.params if each.name != "photo"]
    return command


@_following
@source_option
def learn(client: Client, plan: "Plan", source_name: str | None) -> "Job":
    """Teach a model each message of a topic, exactly once, until stopped.

    A message is a JSON object, plain or as Debezium, Kafka Connect or Schema Registry wraps it. A
    tombstone erases all that came under its key. A message with only a label is feedback.
    """
    from sedem_stream.ingest.kafka.learning import Learning

    return Learning(client, plan, source_name or plan.connection.topic)


@_following
@click.option("--to", required=True, metavar="TOPIC", help="The topic for the answers.")
@click.option("--keep", is_flag=True, help="Leave the inputs waiting for feedback.")
@prior_option
@teacher_options
def predict(
    client: Client, plan: "Plan", to: str, keep: bool, prior: str | None, **teaching: Any
) -> "Job":
    """Write an answer to each message of a topic, with its key, at least once, until stopped."""
    from sedem_stream.ingest.kafka.predicting import Predicting

    cascade = cascade_of(client, teaching, lambda text: log.warning("note", text=text))
    return Predicting(client, plan, to, prior, keep, cascade)


def _plan(purpose: str, flags: dict[str, Any]) -> "Plan":
    """It takes its own out of `flags`."""
    from sedem_stream.ingest.kafka.connection import Connection, topic_name
    from sedem_stream.ingest.kafka.job import Plan

    properties: Path | None = flags.pop("properties")
    connection = Connection.of(flags.pop("url"), properties)
    named = flags.get("to"), flags["dead_letters"]
    written = [topic_name(name) for name in named if name is not None]
    if len({connection.topic, *written}) <= len(written):
        raise InvalidInput("the topic that is read and those that are written must all differ")
    if flags["key_is_id"] and flags["id"]:
        raise InvalidInput("give --id or --key-is-id, and not both")
    given, notes = dict(flags), set[str]()
    read_options(purpose, None, flags)

    def note(text: str) -> None:
        """Each batch brings the same findings, at other offsets."""
        if len(notes) < MOST_NOTES and (finding := re.sub(r"\d", "", text)) not in notes:
            notes.add(finding)
            log.info("note", text=text)

    def options_for(status: Status | None) -> ReadOptions:
        return replace(read_options(purpose, status, dict(given)), note=note)

    group = flags.pop("group") or connection.properties.get("group.id")
    rest = {
        name: flags.pop(name) for name in ("dead_letters", "allow_gaps", "until_end", "key_is_id")
    }
    return Plan(connection, group, options_for, **rest)


def _serve_metrics(job: "Job", address: Address) -> None:
    from sedem_stream.ingest.kafka.metrics import JobMetrics

    registry = prometheus_client.CollectorRegistry()
    registry.register(JobMetrics(job))
    try:
        server, _ = prometheus_client.start_http_server(address.port, address.host, registry)
    except OSError as error:
        raise Refusal(f"cannot serve metrics on {address}: {error.strerror}") from None
    log.info("serving metrics", metrics_listen=str(replace(address, port=server.server_port)))
