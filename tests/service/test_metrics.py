"""What an operator sees: the metrics and the log, beside Status."""

from functools import partial

import numpy as np
import pytest

from tests.reliability.workload import metric
from tests.streams import blobs, refused


@pytest.fixture
def read(daemon, client):
    return partial(metric, daemon.metrics_url, model=client.model)


def logged(daemon, client, event):
    return [line for line in daemon.events(event) if line["model"] == client.model]


def test_metrics_and_log_agree_with_status(daemon, client, read):
    for task in ([0, 1], [2, 3], [4, 5]):
        client.learn(*blobs(task, 400))
    prediction = client.predict(blobs([0, 5, 5, "stranger"], 40, seed=1)[0])
    status = client.status()

    assert status.expansions == len(logged(daemon, client, "expansion")) > 0
    expected = {
        "sedem_experts": len(status.experts),
        "sedem_labels": 6,
        "sedem_buffer_samples": status.buffer_size,
        "sedem_buffer_capacity": 64,
        "sedem_memory_samples": status.memory_samples,
        "sedem_memory_bytes": status.memory_bytes,
        "sedem_samples_learned_total": 1200,
        "sedem_samples_held": 1200,
        "sedem_scored_samples": status.samples_scored,
        "sedem_expansions_total": status.expansions,
        "sedem_expansion_signal": status.expansion_signal,
        "sedem_prequential_accuracy": status.prequential_accuracy,
        "sedem_retained_accuracy": status.retained_accuracy,
        "sedem_worst_recall": min(status.recalls.values()),
        "sedem_predictions_total": 40,
        "sedem_unknown_predictions_total": prediction.unknown.sum(),
        "sedem_queue_depth": 0,
    }
    assert None not in expected.values()
    assert {name: read(name) for name in expected} == expected
    assert read("sedem_model_info", device=status.device) == 1
    assert read("sedem_loss", part="classifier") == status.losses["classifier"]
    for label in status.labels:
        assert read("sedem_label_recall", label=str(label)) == status.recalls.get(label)
        assert read("sedem_label_precision", label=str(label)) == status.precisions.get(label)
    for expert in status.experts:
        routed = read("sedem_routed_queries_total", expert=str(expert.id))
        assert routed == (prediction.experts == expert.id).sum()


def test_drift_is_reported_in_status_metrics_and_log(daemon, client, read):
    awkward = 'say "hi"\n\x1b[31m'
    x, _ = blobs(["a", "b"], 1000)
    client.learn(x, [awkward, "b"] * 500)
    client.learn(blobs(["a", "b"], 1000, seed=1)[0], ["b", awkward] * 500)
    status = client.status()

    assert status.drifts["new_answer"] == read("sedem_drifts_total", kind="new_answer") > 0
    in_status = [event.label for event in status.events if event.kind == "new_answer"]
    in_log = [e["label"] for e in logged(daemon, client, "drift") if e["kind"] == "new_answer"]
    assert awkward in in_status
    assert in_log == in_status


def test_calls_are_counted_by_method_and_code_and_timed(daemon, taught):
    def readings():
        read = partial(metric, daemon.metrics_url, method="Forget")
        return [
            read("sedem_requests_total", code="OK") or 0,
            read("sedem_requests_total", code="NOT_FOUND") or 0,
            read("sedem_request_duration_seconds_count") or 0,
        ]

    before = readings()
    taught.forget("cat")
    with refused("NOT_FOUND"):
        taught.forget("cat")
    assert [now - then for now, then in zip(readings(), before, strict=True)] == [1, 1, 2]


def test_a_deleted_model_leaves_the_metrics(taught, read):
    assert read("sedem_model_up") == 1
    taught.delete_model()
    assert read("sedem_model_up") is None


def test_a_column_that_changes_its_unit_shows_in_status_metrics_and_log(daemon, client, read):
    def rows(unit):
        values = np.random.default_rng(0).normal(5, 1, (400, 2))
        return [{'price "net"': unit * a, "size": b} for a, b in values], [0, 1] * 200

    client.learn(*rows(1))
    assert client.status().misfits == ()
    client.learn(*rows(1000))
    client.learn(*rows(1000))

    assert client.status().misfits == ('price "net"',)
    assert read("sedem_misfit_input", input='price "net"') == 1
    (line,) = logged(daemon, client, "inputs no longer fit the stem")
    assert line["inputs"] == ['price "net"']
