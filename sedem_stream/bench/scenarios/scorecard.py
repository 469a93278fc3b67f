"""Compares what a daemon's Status says of its model with how the model does on the test part."""

import numpy as np

from sedem_stream.bench.scoring import as_percent, log_loss, percent
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset, Labels, Order, as_batch, shuffled_order

ORDERS = ("shuffled", "sorted", "twice")
TARGET_ACCURACY = 0.95
# Status should give a recall for every label that has this many samples.
SAMPLES_FOR_A_RECALL = 20


def scorecard(trial: Trial, data: Dataset) -> None:
    """A daemon learns a data set in one pass. Its test accuracy is set beside its own Status."""
    order = _order(trial, data.y_train)
    trial.expected_samples = len(order)
    daemon = trial.new_daemon()
    client = daemon.new_client()
    trial.teach_client(daemon, client, data.x_train[order], data.y_train[order])

    status = client.status(target_accuracy=TARGET_ACCURACY)
    prediction = client.predict(as_batch(data.x_test), top_k=len(status.labels))
    is_right = np.array(prediction.labels) == data.y_test
    common = {label for label, count in status.labels.items() if count >= SAMPLES_FOR_A_RECALL}
    trial.record(
        accuracy=percent(is_right),
        log_loss=log_loss(prediction, data.y_test),
        status_accuracy=as_percent(status.prequential_accuracy),
        missing_recalls=len(common - status.recalls.keys()),
    )
    if status.confidence_threshold is not None:
        is_above = prediction.confidences >= status.confidence_threshold
        trial.record(
            above_threshold=is_above.sum(), accuracy_above_threshold=percent(is_right[is_above])
        )


def _order(trial: Trial, labels: Labels) -> Order:
    if trial.options.order == "sorted":
        return labels.argsort(stable=True)
    passes = 2 if trial.options.order == "twice" else 1
    return np.tile(shuffled_order(labels, trial.seed), passes)
