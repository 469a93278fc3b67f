"""Learn a topic through kills, among malformed messages, and beside the same rows from a file.

python -m tests.reliability.kafka kills | malformed | rate [--rows 50000]
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.usage import cpu_seconds
from tests.reliability.fleet import eventually
from tests.reliability.mock_kafka import Follower, MockKafka
from tests.reliability.workload import LABELS, draw

Row = dict[str, Any]


def table(rows: int, seed: int = 0) -> list[Row]:
    """Make rows that have no ids, which would hide a repeat. A `serial` tells them apart."""
    rng = np.random.default_rng(seed)
    x, labels = draw(range(LABELS), rows, rng)
    serials = rng.permutation(rows).tolist()
    vectors = x.astype(float).round(3).tolist()
    made = []
    for serial, vector, label in zip(serials, vectors, labels, strict=True):
        cells = {f"x{column}": value for column, value in enumerate(vector)}
        made.append({"serial": serial, **cells, "label": label})
    return made


@dataclass(frozen=True)
class Tally:
    """The model's history and its label counts, against the rows that it should have learned."""

    rows: int
    lost: int
    repeated: int
    miscounted: int

    @classmethod
    def of(cls, client: Client, rows: list[Row]) -> "Tally":
        sent = Counter(row["serial"] for row in rows)
        learned = Counter(_serials(client))
        labels = Counter(client.status().labels)
        labels.subtract(row["label"] for row in rows)
        miscounted = sum(map(abs, labels.values()))
        return cls(len(rows), (sent - learned).total(), (learned - sent).total(), miscounted)

    @property
    def passed(self) -> bool:
        return self.lost + self.repeated + self.miscounted == 0


def _serials(client: Client) -> Iterator[int]:
    before = None
    while page := client.samples(1000, before=before, inputs=True):
        yield from (int(each.input["serial"]) for each in page)
        before = page[-1].number


@dataclass(frozen=True)
class KillsReport:
    tally: Tally
    kills: dict[str, int]
    kills_with_rows_in_flight: int
    visits: int
    """How often the second consumer joined, took partitions, and left."""
    fenced_writes: int
    """The writes that the daemon refused for their offsets."""
    uncommitted: int
    """The lag that Kafka's own tools would show in the end."""

    @property
    def passed(self) -> bool:
        return self.tally.passed and self.visits > 0 and not self.uncommitted


def through_kills(rows: int, kills: int, seed: int = 0, *options: str) -> KillsReport:
    """Learn rows that come in one part for each kill, and let each kill fall within its part."""
    everything = table(rows, seed)
    moments = random.Random(seed)
    victims = Counter[str]()
    in_flight = 0
    visits = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        MockKafka() as kafka,
        DaemonProcess("--data-dir", folder, *options) as daemon,
        Client(daemon.address) as client,
    ):
        words = "learn", kafka.create("rows"), "--address", daemon.address, "--group", "learners"
        with Follower(*words) as first, Follower(*words) as second:
            for turn, victim in zip(range(kills), cycle(["consumer", "daemon", "both"])):
                if turn % 4 == 0:
                    _await_partitions(second)
                start = rows * turn // kills
                end = rows * (turn + 1) // kills
                kafka.produce("rows", everything[start:end])
                seen = _await_samples(client, moments.randint(start + 1, (start + end) // 2))
                time.sleep(moments.uniform(0, 0.02))
                if victim != "daemon":
                    first.kill()
                if victim != "consumer":
                    daemon.kill()
                victims[victim] += 1
                in_flight += seen < end
                if victim != "daemon":
                    first.start()
                if turn % 4 == 1:
                    visits += second.stop() == 0
                if victim != "consumer":
                    daemon.start()
            _await_samples(client, rows)
            # Whatever would be repeated has been, once the group's offsets are at the end.
            eventually(lambda: kafka.committed("rows", "learners") >= rows, pause=0.2)
            fenced = sum(len(e.events("the model is at other offsets")) for e in (first, second))
        uncommitted = rows - kafka.committed("rows", "learners")
        tally = Tally.of(client, everything)
    return KillsReport(tally, dict(victims), in_flight, visits, fenced, uncommitted)


def _await_samples(client: Client, count: int) -> int:
    """Wait until the model has at least so many samples, and return how many it has."""

    def samples_if_enough() -> int | None:
        seen = client.status().samples_seen
        return seen if seen >= count else None

    return eventually(samples_if_enough)


def _await_partitions(follower: Follower) -> None:
    """Start a consumer if it is not running, and wait until it has some partitions."""
    before = 0
    if not follower.is_running:
        before = len(follower.events("following"))
        follower.start()
    eventually(lambda: any(each["offsets"] for each in follower.events("following")[before:]))


def spoiled(row: Row) -> list[bytes]:
    """Return a row in each way of being wrong. The long texts pass the reader, not the daemon."""
    text = json.dumps(row)
    wrong: list[Any] = [
        row | {"x0": "twelve"},
        {"label": row["label"], "serial number": row["serial"]},
        row | {"label": None},
        row | {"label": [[row["label"]], "another"]},
        row | {"x1": {"value": 1}},
        row | {"x2": 1e300},
        [row],
        row | {"label": "long" * 1000},
        row | {"x" * 5000: 1},
    ]
    return [
        *(json.dumps(each).encode() for each in wrong),
        text[:-5].encode(),
        text.encode("utf-16"),
    ]


@dataclass(frozen=True)
class MalformedReport:
    tally: Tally
    malformed: int
    missing_letters: int
    other_letters: int
    logged: int

    @property
    def passed(self) -> bool:
        faults = self.missing_letters + self.other_letters
        return self.tally.passed and not faults and self.logged == self.malformed


def among_malformed(kafka: MockKafka, client: Client, rows: int) -> MalformedReport:
    """Learn a topic in which every hundredth message is malformed, from the very first on."""
    messages: list[Any] = table(rows)
    for nth, row in enumerate(messages[::100]):
        ways = spoiled(row)
        messages[100 * nth] = ways[nth % len(ways)]
    topic = client.model
    letters = f"{client.model}.dead"
    words = "learn", kafka.create(topic), "--address", client.address, "--model", client.model
    kafka.create(letters)
    kafka.produce(topic, messages)
    with Follower(*words, "--dead-letters", letters, "--until-end") as follower:
        if follower.wait():
            raise RuntimeError(follower.output())
        logged = {(e["partition"], e["offset"]) for e in follower.events("message refused")}
    bad = Counter(messages[::100])
    dead = Counter(each.value() for each in kafka.read(letters))
    tally = Tally.of(client, [each for each in messages if isinstance(each, dict)])
    return MalformedReport(
        tally, bad.total(), (bad - dead).total(), (dead - bad).total(), len(logged)
    )


class Rate(NamedTuple):
    """Rows a second, from the command's start to its end."""

    elapsed: float
    cpu: float
    """The rate by the CPU time of the command and the daemon, which other work disturbs less."""


def rates(daemon: DaemonProcess, rows: int, rounds: int) -> Iterator[tuple[Rate, Rate]]:
    """Yield the rate of learning from a file and from a topic, which take turns."""
    everything = table(rows)
    with tempfile.TemporaryDirectory() as folder, MockKafka() as kafka:
        file = Path(folder, "rows.jsonl")
        url = kafka.create("rows")
        file.write_text("".join(f"{json.dumps(row)}\n" for row in everything))
        kafka.produce("rows", everything)

        def cpu_used() -> float:
            times = os.times()
            return times.children_user + times.children_system + cpu_seconds(daemon.pid)

        def rate(model: str, *words: object) -> Rate:
            command = [sys.executable, "-m", "sedem_stream", "learn", *map(str, words)]
            command += ["--address", daemon.address, "--model", model]
            began = time.monotonic()
            cpu_before = cpu_used()
            subprocess.run(command, check=True, capture_output=True)
            seconds = time.monotonic() - began
            used = cpu_used() - cpu_before
            with Client(daemon.address, model) as client:
                learned = client.status().samples_seen
                client.delete_model()
            return Rate(learned / seconds, learned / used)

        for turn in range(rounds):
            yield rate(f"file{turn}", file), rate(f"topic{turn}", url, "--until-end")


def _report_rates(rows: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, DaemonProcess("--data-dir", folder) as daemon:
        measured = list(rates(daemon, rows, rounds))
    for clock in Rate._fields:
        pairs = [(getattr(file, clock), getattr(topic, clock)) for file, topic in measured]
        listed = ", ".join(f"{topic:,.0f} to {file:,.0f}" for file, topic in pairs)
        ratio = statistics.median(topic / file for file, topic in pairs)
        click.echo(f"{clock}: topic to file, rows a second: {listed}; median ratio {ratio:.2f}")


@click.command()
@click.argument("check", type=click.Choice(["kills", "malformed", "rate"]))
@click.option("--rows", default=50_000)
@click.option("--kills", default=30)
@click.option("--rounds", default=3, help="How often each rate is measured.")
@click.option("--seed", default=0)
def main(check: str, rows: int, kills: int, rounds: int, seed: int) -> None:
    report: KillsReport | MalformedReport
    if check == "rate":
        _report_rates(rows, rounds)
        return
    if check == "kills":
        report = through_kills(rows, kills, seed)
    else:
        with MockKafka() as kafka, DaemonProcess() as daemon, Client(daemon.address) as client:
            report = among_malformed(kafka, client, rows)
    click.echo(report)
    raise SystemExit(not report.passed)


if __name__ == "__main__":
    main()
