"""Small learners and generated streams for the learner's tests."""

import functools
import zlib

import numpy as np
import torch

from sedem_stream.learner import Learner, preset
from sedem_stream.store.format.codec import Packed

CPU = torch.device("cpu")
WIDTH = 12
SMALL = {
    "fourier_features": 192,
    "hidden_units": 24,
    "latents": 8,
    "tree_rounds": 15,
    "buffer_capacity": 96,
    "warmup": 64,
    "final_passes": 0,
    "signal_interval": 64,
    "first_expert_samples": 150,
    "expert_patience": 150,
}


def small_learner(name="default", device=CPU, **overrides):
    return Learner(preset(name, **SMALL | overrides), device)


def centre(name, width=WIDTH):
    return 2 * np.random.default_rng(zlib.crc32(str(name).encode())).normal(size=width)


def clusters(names, rows, seed=0, spread=0.5, width=WIDTH):
    """Draw shuffled samples around a fixed point for each name, and return them with labels."""
    rng = np.random.default_rng(seed)
    labels = [names[index % len(names)] for index in rng.permutation(rows)]
    points = np.stack([centre(label, width) for label in labels])
    return points + spread * rng.normal(size=points.shape), labels


def embeddings(names, rows, seed=0, spread=0.5):
    """Draw clusters that are wide enough to be read as they are, and not column by column."""
    return clusters(names, rows, seed, spread, width=128)


def as_rows(x):
    return [{f"column {index}": value for index, value in enumerate(row)} for row in x.tolist()]


def table(names, rows, seed=0):
    """Draw clusters as a table's rows, with a category that is sometimes missing."""
    x, labels = clusters(names, rows, seed)
    cells = [dict(zip("abcdefghijkl", row, strict=True)) for row in x]
    return [row | {"sign": "+" if row["c"] > 0 else None} for row in cells], labels


def pictures(names, rows, seed=0, channels=3):
    """Draw noisy 12x12 images of stripes, at an angle for each name."""
    rng = np.random.default_rng(seed)
    labels = [names[index % len(names)] for index in rng.permutation(rows)]
    angles = np.array([0.7 * label for label in labels])[:, None, None]
    down, across = np.mgrid[:12, :12]
    waves = np.sin(1.3 * (np.cos(angles) * down + np.sin(angles) * across))[..., None]
    noise = rng.normal(size=(rows, 12, 12, channels))
    return (128 + 80 * waves + 20 * noise).clip(0, 255).astype(np.uint8), labels


def correct(learner, x, labels):
    """Teach as feedback does."""
    learner.learn(learner.accept(x, labels), corrections=[True] * len(labels))


def teach(learner, x, labels, batch=50):
    """Teach in batches, and return the events that they caused."""
    events = []
    for at in range(0, len(labels), batch):
        events += learner.learn(learner.accept(x[at : at + batch], labels[at : at + batch])).events
    return events


def teach_tasks(learner, tasks, rows=256, make=clusters, seed=0):
    """Teach `rows` samples of each task's labels in turn, and return the events."""
    events = []
    for index, task in enumerate(tasks):
        events += teach(learner, *make(task, rows, seed + index))
    return events


def accuracy(learner, x, labels):
    answers = learner.snapshot().predict(x).labels
    return np.mean([answer == label for answer, label in zip(answers, labels, strict=True)])


def probabilities(learner, x, label, **options):
    """Return the probability of one label for each sample."""
    prediction = learner.snapshot().predict(x, top_k=99, **options)
    return prediction.top_probabilities[np.array(prediction.top_labels) == label]


def answers(snapshot, x):
    """Return a prediction as plain lists, so that two can be compared exactly."""
    prediction = snapshot.predict(x, top_k=3)
    return prediction.top_labels, prediction.top_probabilities.tolist(), prediction.novelty.tolist()


def mixture_of(learner):
    return pipeline_of(learner).mixture


def samples_of(learner):
    return mixture_of(learner).store.samples


def pipeline_of(learner):
    return learner.state[-1]


def exported(learner):
    return Packed.of(learner.state)


def restored(packed, device=CPU):
    return Learner.from_state(packed.unpack(device), device)


def reloaded(learner, device=CPU):
    """Copy a learner through its stored form, as a restart does."""
    return restored(exported(learner), device)


def learned_once(make_learner):
    """Run a function that teaches a learner once for each set of arguments, and hand out copies."""

    @functools.cache
    def export(*args, **kwargs):
        return exported(make_learner(*args, **kwargs))

    @functools.wraps(make_learner)
    def copy(*args, **kwargs):
        return restored(export(*args, **kwargs))

    return copy


def same_state(first, second):
    """Say whether two exports are equal, bit for bit."""
    return first.is_same_as(second)


def stored_bytes(learner):
    return sum(tensor.nbytes for tensor in exported(learner).tensors.values())
