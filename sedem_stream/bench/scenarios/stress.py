"""Streams that stress a learner: wrong labels, meaningless labels, and very many labels."""

import statistics
from functools import partial

import numpy as np

from sedem_stream.bench.measurement import wall_seconds
from sedem_stream.bench.models.model import Model
from sedem_stream.bench.scoring import accuracy
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset, Labels, Samples

NOISY_SHARE = 0.1

RANDOM_SAMPLES = 500_000
RANDOM_WIDTH = 16
RANDOM_LABELS = 20

MANY_LABELS = 1000
IMAGES_PER_LABEL = 30
TIMED_PREDICTIONS = 100


def noisy_labels(trial: Trial, data: Dataset) -> None:
    """A tenth of the labels are drawn at random. Another model learns the same stream clean."""
    order = trial.task_order(data.y_train)
    x = data.x_train[order]
    clean = data.y_train[order]
    drawn = trial.random.choice(np.unique(clean), len(clean))
    noisy = np.where(trial.random.random(len(clean)) < NOISY_SHARE, drawn, clean)
    trial.expected_samples = 2 * len(clean)

    clean_model = trial.new_model()
    trial.teach(clean_model, x, clean)
    clean_accuracy = accuracy(clean_model, data.x_test, data.y_test)

    noisy_model = trial.new_model()
    trial.teach(noisy_model, x, noisy)
    noisy_accuracy = accuracy(noisy_model, data.x_test, data.y_test)
    trial.record(
        accuracy_clean=clean_accuracy,
        accuracy=noisy_accuracy,
        noise_costs=clean_accuracy - noisy_accuracy,
    )
    trial.record_growth(noisy_model)


def random_labels(trial: Trial) -> None:
    """500,000 random vectors have 20 random labels. Growth and speed should hold steady."""
    tenth = max(1, round(trial.options.fraction * RANDOM_SAMPLES / 10))
    model = trial.new_model()
    trial.expected_samples = 10 * tenth
    speeds = []
    peaks = []
    for number in range(1, 11):
        x = trial.random.standard_normal((tenth, RANDOM_WIDTH), np.float32)
        y = trial.random.integers(RANDOM_LABELS, size=tenth)
        seconds = trial.teach(model, x, y)
        speeds.append(tenth / seconds if seconds else np.nan)
        peaks.append(model.peak_megabytes())
        trial.trace(number * tenth, speed=speeds[-1], memory=peaks[-1])
    trial.record(
        speed_first_tenth=speeds[0],
        speed_last_tenth=speeds[-1],
        memory_first_tenth=peaks[0],
        memory=peaks[-1],
    )
    trial.record_growth(model)


def many_labels(trial: Trial) -> None:
    """1,000 labels have 30 generated 32×32 colour images each. Memory and latency are traced."""
    label_count = max(10, round(trial.options.fraction * MANY_LABELS))
    patterns = trial.random.integers(256, size=(label_count, 4, 4, 3)).astype(np.float32)

    def images_of(labels: Labels) -> Samples:
        """Add coarse and fine noise to each label's pattern, so that labels can be confused."""
        coarse = patterns[labels] + trial.random.normal(0, 60, (len(labels), 4, 4, 3))
        pixels = coarse.repeat(8, axis=1).repeat(8, axis=2)
        pixels += trial.random.normal(0, 20, pixels.shape)
        return pixels.clip(0, 255).astype(np.uint8)

    all_labels = np.arange(label_count)
    y = all_labels.repeat(IMAGES_PER_LABEL)
    model = trial.new_model()
    trial.expected_samples = len(y)
    latencies = []
    peaks = []
    for number, tenth in enumerate(np.split(y[trial.task_order(y)], 10), start=1):
        # The images are made a few at a time, so that they take little memory.
        for labels in np.array_split(tenth, 10):
            trial.teach(model, images_of(labels), labels)
        latencies.append(_median_latency_ms(model, images_of(tenth[:TIMED_PREDICTIONS])))
        peaks.append(model.peak_megabytes())
        trial.trace(number * len(tenth), prediction_ms=latencies[-1], memory=peaks[-1])
    trial.record(
        accuracy=accuracy(model, images_of(all_labels), all_labels),
        prediction_ms_first_tenth=latencies[0],
        prediction_ms=latencies[-1],
        memory_first_tenth=peaks[0],
        memory=model.peak_megabytes(),
    )
    trial.record_growth(model)


def _median_latency_ms(model: Model, x: Samples) -> float:
    seconds = [wall_seconds(partial(model.predict, sample[None])) for sample in x]
    return 1000 * statistics.median(seconds)
