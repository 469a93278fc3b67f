"""A stream that is answered in front of a teacher, by any kind of model."""

import uuid

import numpy as np


def ask(model, x, teacher, target=0.95, source="llm"):
    """Send the teacher's labels for what is deferred. Returns the prediction and its ids."""
    ids = np.array([uuid.uuid4().hex for _ in teacher])
    result = model.predict(x, ids=ids, target_accuracy=target)
    if result.deferred.any():
        model.feedback(ids[result.deferred], np.array(teacher)[result.deferred], source=source)
    return result, ids


def run(model, x, teacher, target=0.95, step=200):
    """Say for each sample whether the model answered it, and whether its answer agrees."""
    parts = [slice(start, start + step) for start in range(0, len(x), step)]
    results = [ask(model, x[part], teacher[part], target)[0] for part in parts]
    labels = np.concatenate([each.labels for each in results])
    return ~np.concatenate([each.deferred for each in results]), labels == np.array(teacher)


def overlapping(rows, seed, noise=0.0):
    """Three classes, which the best model tells apart about 88% of the time."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 3, rows)
    x = rng.normal(size=(rows, 4)) + 2.1 * np.eye(3, 4)[labels]
    return x, np.where(rng.random(rows) < noise, rng.integers(0, 3, rows), labels)
