"""A job's Prometheus metrics. The lag is asked of the brokers, so it grows while the job waits."""

from collections.abc import Iterator
from contextlib import suppress

from confluent_kafka import KafkaException
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from sedem_stream.ingest.kafka.job import Job

_COUNTERS = {
    "messages": "Messages learned, answered or refused since the command started.",
    "refused": "Messages refused since the command started.",
    "gaps": "Times that the command has gone on past lost messages.",
}


class JobMetrics(Collector):
    def __init__(self, job: Job) -> None:
        self._job = job

    def collect(self) -> Iterator[Metric]:
        job = self._job
        names = ["model", "topic", "group"]
        values = [job.client.model, job.topic, job.group]
        for name, text in _COUNTERS.items():
            counter = CounterMetricFamily(f"sedem_kafka_{name}", text, labels=names)
            counter.add_metric(values, job.counts[name])
            yield counter

        text = "1 while the command waits for the daemon, or for a broker."
        waiting = GaugeMetricFamily("sedem_kafka_waiting", text, labels=[*names, "peer"])
        for outage in (job.retries.outage, job.cluster.outage):
            waiting.add_metric([*values, outage.peer], outage.is_ongoing)
        yield waiting

        text = "Messages in a partition that have yet to be learned or answered."
        lag = GaugeMetricFamily("sedem_kafka_lag", text, labels=[*names, "partition"])
        positions = dict(job.positions)
        with suppress(KafkaException):
            for partition, end in job.cluster.offsets(positions, "latest").items():
                lag.add_metric([*values, str(partition)], max(end - positions[partition], 0))
        yield lag
