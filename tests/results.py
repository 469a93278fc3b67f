"""Results made by hand, to test what is done with them."""

from dataclasses import replace

import numpy as np

from sedem_client import Prediction, Status

EMPTY = Status("cpu", None, 0, {}, {}, [], 0, 0, 0, 0.0, 0.0, None, None, None, {}, {}, [])


def status_of(labels, recalls=None, **fields):
    """A model that keeps every sample, and has scored those of the labels with a recall."""
    held = sum(labels.values())
    figures = {"samples_seen": held, "memory_samples": held, "labels": labels}
    if recalls:
        counts = {label: labels[label] for label in recalls}
        right = sum(recalls[label] * counts[label] for label in recalls)
        figures |= {
            "recalls": recalls,
            "recall_counts": counts,
            "samples_scored": sum(counts.values()),
            "prequential_accuracy": right / sum(counts.values()),
            "retained_accuracy": sum(recalls.values()) / len(recalls),
        }
    return replace(EMPTY, **figures | fields)


def prediction_of(labels, probabilities, **fields):
    """Answers that list every label."""
    probabilities = np.asarray(probabilities, np.float32)
    order = np.argsort(-probabilities, 1)
    ranked = np.take_along_axis(probabilities, order, 1)
    top_labels = [[labels[column] for column in row] for row in order]
    zeros = np.zeros(len(order), np.float32)
    best = [row[0] for row in top_labels]
    experts, unknown = zeros.astype(np.int64), zeros.astype(bool)
    return Prediction(best, ranked[:, 0], experts, zeros, unknown, top_labels, ranked, **fields)
