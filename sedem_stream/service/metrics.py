"""Prometheus metrics. A model's are read from its status at each scrape, so the two agree.

A scrape loads no model.
"""

import heapq
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from grpc import StatusCode
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric
from prometheus_client.registry import Collector

from sedem_client.results import CascadeStatus, Status
from sedem_stream.learner import Snapshot
from sedem_stream.learner.deferral.report import with_query_counts
from sedem_stream.runtime.hosting.model import LiveModel
from sedem_stream.runtime.hosting.models import Models
from sedem_stream.runtime.hosting.residency import Model, Residency, Resident
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.querying.predictor import Predictor
from sedem_stream.runtime.replication.followed import FollowedModel
from sedem_stream.runtime.replication.publisher import Publisher
from sedem_stream.runtime.replication.replica import Replica

_BUCKET_SECONDS = (5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

# Only so many of a model's labels, the weakest, have series: 2,000 labels would make 8,000.
MOST_LABELS = 30

# This is each metric's help, by its name without `sedem_`. Names that end in `_total` are counters.
_HELP = {
    "models": "Models in the daemon, in memory or not.",
    "models_failed": "Models that could not be loaded when they were last tried.",
    "models_loaded": "Models in memory.",
    "models_loaded_bytes": "The estimated memory of those models, apart from their encoders.",
    "model_loads_total": "Times that a model came into memory since the daemon started.",
    "model_evictions_total": "Times that a model left memory to make room.",
    "model_info": "The model's device and image stem.",
    "model_up": "0 if the model's stored state could not be opened, and otherwise 1.",
    "experts": "Experts in the model.",
    "labels": "Labels in the model.",
    "parameters": "Parameters of all experts.",
    "buffer_samples": "Samples in the buffer.",
    "buffer_capacity": "Samples that the buffer can hold.",
    "memory_samples": "Samples that the model keeps in its memory.",
    "memory_bytes": "The size of those samples.",
    "misfit_input": "1 for each column, or other input, that no longer fits the stem.",
    "samples_learned_total": "Samples learned, including those of forgotten labels.",
    "samples_held": "Learned samples of the labels that the model has now.",
    "expansions_total": "Experts added after the first.",
    "expansion_signal": "The newest expert's least diversity from a frozen expert.",
    "expansion_threshold": "The diversity at which the newest expert may be frozen.",
    "prequential_accuracy": "The accuracy to expect on new samples from the same stream.",
    "retained_accuracy": "The mean of the labels' recalls.",
    "worst_recall": "The lowest recall of any label.",
    "micro_f1": "Of a multi-label model, the F1 of all labels' answers together.",
    "macro_f1": "Of a multi-label model, the mean of its labels' F1s.",
    "scored_samples": "Samples behind the accuracy, each answered as if it had not been learned.",
    "confidence_threshold": "Answers at least this confident are right 95% of the time.",
    "coverage": "The share of answers that are that confident.",
    "label_recall": f"The recall of each of the {MOST_LABELS} weakest labels.",
    "label_recall_samples": "The scored samples behind that recall.",
    "label_precision": f"The precision of each of the {MOST_LABELS} weakest labels.",
    "label_precision_answers": "The answers behind that precision.",
    "cascade_answered_total": "Samples with a target that were answered, each saving a call.",
    "cascade_deferred_total": "Samples with a target that were deferred to the teacher.",
    "cascade_target_accuracy": "The latest target that was asked for.",
    "cascade_share_answered": "The share of the latest samples that were not deferred.",
    "cascade_audits": "The audits behind the agreement.",
    "cascade_agreement": "The share of those audits in which the teacher agreed with the model.",
    "cascade_agreement_low": "The lower end of the agreement's 95% interval.",
    "cascade_agreement_high": "The upper end of the agreement's 95% interval.",
    "cascade_teacher_inconsistent": "1 if the teacher is too inconsistent for the target.",
    "loss": "The newest expert's latest loss, by part.",
    "drifts_total": "Drifts detected, by kind.",
    "predictions_total": "Samples answered since the daemon started.",
    "unknown_predictions_total": "Samples flagged as unknown since the daemon started.",
    "routed_queries_total": "Samples answered since the daemon started, by expert.",
    "queue_depth": "Requests queued or being worked on, by queue.",
    "waiting_inputs": "Inputs kept for feedback.",
    "checkpoints_total": "Automatic checkpoints written since the daemon started.",
    "checkpoint_failures_total": "Automatic checkpoints that failed since the daemon started.",
    "history_bytes": "The size of the history.",
    "history_capacity_bytes": "The size past which its oldest samples are sealed.",
    "history_samples": "Samples in the history, which can be relabelled or deleted.",
    "sealed_samples": "Samples that the model has learned, and that are not in its history.",
    "rebuilding": "1 while edits or a rebuild have been acknowledged, and are not exact yet.",
    "rebuilds_total": "Rebuilds finished since the daemon started.",
    "rebuild_failures_total": "Rebuilds that failed since the daemon started.",
    "snapshot_version": "The snapshot that a replica serves, or that a writer last published.",
    "published_bytes_total": "Bytes uploaded since the daemon started.",
    "publish_failures_total": "Rounds of publishing that failed since the daemon started.",
    "replica_lag_seconds": "Time since the writer last confirmed the served snapshot as current.",
    "follow_failures_total": "Times that the replica could not catch up, since it started.",
}

Reading = tuple[str, float | None, dict[str, str]]
"""A metric's name, its value if it has been measured, and its labels."""


class CallMetrics:
    """The counts and the durations of calls, over all models and transports."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.open_streams = Gauge("sedem_open_streams", "Streaming calls.", registry=registry)
        calls = Counter(
            "sedem_requests_total", "Finished calls.", ["method", "code"], registry=registry
        )
        seconds = Histogram(
            "sedem_request_duration_seconds",
            "Time to answer a call that is not a stream.",
            ["method"],
            buckets=_BUCKET_SECONDS,
            registry=registry,
        )
        # Finding a series by its labels costs more than adding to it.
        self._calls = cache(calls.labels)
        self._seconds = cache(seconds.labels)

    def count(self, method: str, code: StatusCode, seconds: float | None) -> None:
        """Count a finished call, with its duration unless it was a stream."""
        self._calls(method, code.name).inc()
        if seconds is not None:
            self._seconds(method).observe(seconds)


class ModelMetrics(Collector):
    """A collector that takes fresh readings of the models at each scrape."""

    def __init__(self, readings: Callable[[], Iterator[Reading]]) -> None:
        self._readings = readings

    def collect(self) -> Iterator[Metric]:
        families = {name: _family(name, text) for name, text in _HELP.items()}
        for name, value, labels in self._readings():
            if value is not None:
                families[name].add_sample(f"sedem_{name}", labels, value)
        yield from (family for family in families.values() if family.samples)


def writer_readings(models: Models, publisher: Publisher | None) -> Iterator[Reading]:
    everyone = models.all()
    failed = {model for model in everyone if model.writer.failure}
    troubled = failed | {model for model in everyone if model.writer.is_troubled}
    yield from _residency_readings(everyone, len(failed), models.residency)
    for model in _monitored(everyone, troubled, models.limits):
        yield from _labelled(model.name, _live_readings(model, str(models.device)))
        published = publisher and publisher.published.get(model.name)
        if published:
            yield "snapshot_version", published.version, {"model": model.name}
            yield "published_bytes_total", published.total_bytes, {"model": model.name}
    if publisher:
        yield "publish_failures_total", publisher.task.failures, {}


def replica_readings(replica: Replica) -> Iterator[Reading]:
    """Yield a replica's readings. None is about learning, or every replica would repeat alerts."""
    everyone = replica.all()
    failed = {model for model in everyone if model.failure}
    yield "follow_failures_total", replica.task.failures, {}
    yield from _residency_readings(everyone, len(failed), replica.residency)
    for model in _monitored(everyone, failed, replica.limits):
        yield from _labelled(model.name, _followed_readings(model, str(replica.device)))


def _monitored(models: list[Model], troubled: set[Model], limits: Limits) -> list[Model]:
    """Choose the models that get series of their own: any in trouble, then the latest used."""
    candidates = (model for model in models if model.is_loaded or model in troubled)
    return heapq.nlargest(
        limits.max_monitored_models, candidates, key=lambda each: (each in troubled, each.used_at)
    )


def _residency_readings(
    models: Sequence[Resident], failed: int, residency: Residency
) -> Iterator[Reading]:
    loaded = [model for model in models if model.is_loaded]
    yield "models", len(models), {}
    yield "models_failed", failed, {}
    yield "models_loaded", len(loaded), {}
    yield "models_loaded_bytes", sum(model.size for model in loaded), {}
    yield "model_loads_total", residency.loads, {}
    yield "model_evictions_total", residency.evictions, {}


def _labelled(model: str, readings: Iterator[Reading]) -> Iterator[Reading]:
    """Add a model's name to the labels of its readings."""
    return ((name, value, {"model": model, **labels}) for name, value, labels in readings)


def _live_readings(model: LiveModel, device: str) -> Iterator[Reading]:
    writer = model.writer
    yield "model_info", 1, {"device": device, "stem": writer.summary.stem if writer.summary else ""}
    yield "model_up", float(writer.failure is None), {}
    yield "queue_depth", len(model.writes), {"queue": "write"}
    yield "waiting_inputs", model.waiting.count, {}
    yield "checkpoints_total", writer.autosave.saves, {}
    yield "checkpoint_failures_total", writer.autosave.failures, {}
    snapshot = writer.snapshot
    yield from _serving_readings(model.predictor, snapshot)
    if snapshot:
        yield "samples_learned_total", snapshot.samples_seen + writer.samples_removed, {}
        yield from _status_readings(with_query_counts(snapshot.status, model.query_counts))
    if history := writer.history:
        yield "history_bytes", history.size_bytes, {}
        yield "history_capacity_bytes", history.capacity_bytes, {}
        yield "history_samples", history.samples, {}
        yield "sealed_samples", history.sealed_samples, {}
        yield "rebuilding", float(history.rebuilding), {}
        yield "rebuilds_total", writer.rebuilder.rebuilds, {}
        yield "rebuild_failures_total", writer.rebuilder.failures, {}


def _followed_readings(model: FollowedModel, device: str) -> Iterator[Reading]:
    entry, snapshot = model.served or (None, None)
    yield "model_up", float(snapshot is not None), {}
    yield from _serving_readings(model.predictor, snapshot)
    if entry and snapshot:
        yield "model_info", 1, {"device": device, "stem": snapshot.settings.stem}
        yield "samples_learned_total", snapshot.samples_seen, {}
        yield "snapshot_version", entry.version, {}
        yield "replica_lag_seconds", max(time.time() - entry.as_of, 0), {}


def _serving_readings(predictor: Predictor, snapshot: Snapshot | None) -> Iterator[Reading]:
    yield "queue_depth", len(predictor), {"queue": "predict"}
    yield "predictions_total", predictor.answered, {}
    yield "unknown_predictions_total", predictor.unknown, {}
    if snapshot:
        status = snapshot.status
        yield "labels", len(status.labels), {}
        yield "experts", len(status.experts), {}
        for expert in status.experts:
            yield "routed_queries_total", predictor.routed[expert.id], {"expert": str(expert.id)}


def _status_readings(status: Status) -> Iterator[Reading]:
    figures = {
        "parameters": sum(expert.parameters for expert in status.experts),
        "buffer_samples": status.buffer_size,
        "buffer_capacity": status.buffer_capacity,
        "memory_samples": status.memory_samples,
        "memory_bytes": status.memory_bytes,
        "expansions_total": status.expansions,
        "expansion_signal": status.expansion_signal,
        "expansion_threshold": status.expansion_threshold,
        "prequential_accuracy": status.prequential_accuracy,
        "retained_accuracy": status.retained_accuracy,
        "worst_recall": status.worst_recall,
        "micro_f1": status.micro_f1,
        "macro_f1": status.macro_f1,
        "samples_held": status.samples_held,
        "scored_samples": status.samples_scored,
        "confidence_threshold": status.confidence_threshold,
        "coverage": status.coverage,
    }
    yield from ((name, value, {}) for name, value in figures.items())
    yield from label_readings(status)
    if status.cascade:
        yield from _cascade_readings(status.cascade)
    for name in status.misfits:
        yield "misfit_input", 1, {"input": name}
    for part, loss in status.losses.items():
        yield "loss", loss, {"part": part}
    for kind, count in status.drifts.items():
        yield "drifts_total", count, {"kind": kind}


def _cascade_readings(cascade: CascadeStatus) -> Iterator[Reading]:
    figures = {
        "answered_total": cascade.answered,
        "deferred_total": cascade.deferred,
        "target_accuracy": cascade.target_accuracy,
        "share_answered": cascade.share_answered,
        "audits": cascade.audits,
        "agreement": cascade.agreement,
        "agreement_low": cascade.agreement_low,
        "agreement_high": cascade.agreement_high,
        "teacher_inconsistent": float(cascade.is_teacher_inconsistent),
    }
    yield from ((f"cascade_{name}", value, {}) for name, value in figures.items())


def label_readings(status: Status) -> Iterator[Reading]:
    for label in status.weakest_labels(MOST_LABELS):
        named = {"label": str(label)}
        yield "label_recall", status.recalls.get(label), named
        yield "label_recall_samples", status.recall_counts.get(label), named
        yield "label_precision", status.precisions.get(label), named
        yield "label_precision_answers", status.precision_counts.get(label), named


def _family(name: str, text: str) -> Metric:
    kind = "counter" if name.endswith("_total") else "gauge"
    return Metric(f"sedem_{name.removesuffix('_total')}", text, kind)
