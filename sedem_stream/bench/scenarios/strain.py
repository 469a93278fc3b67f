"""Streams that strain a learner: wrong labels, meaningless labels, and very many labels."""

import statistics
import time

import numpy as np

from sedem_stream.bench.models import Model
from sedem_stream.bench.scoring import accuracy
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset, Labels, Samples

NOISY_SHARE = 0.1

RANDOM_SAMPLES, RANDOM_WIDTH, RANDOM_LABELS = 500_000, 16, 20

MANY_LABELS, IMAGES_PER_LABEL = 1000, 30
TIMED_PREDICTIONS = 100


def noisy_labels(trial: Trial, data: Dataset) -> None:
    """A tenth of the labels are drawn at random from all labels, beside the same stream clean."""
    order = trial.order(data.y_train)
    x, clean = data.x_train[order], data.y_train[order]
    drawn = trial.random.choice(np.unique(clean), len(clean))
    noisy = np.where(trial.random.random(len(clean)) < NOISY_SHARE, drawn, clean)
    trial.expect(2 * len(clean))
    scores = []
    for y in (clean, noisy):
        model = trial.new_model()
        trial.teach(model, x, y)
        scores.append(accuracy(model, data.x_test, data.y_test))
    trial.record(accuracy_clean=scores[0], accuracy=scores[1], noise_costs=scores[0] - scores[1])
    trial.record_growth(model)


def random_labels(trial: Trial) -> None:
    """500,000 random vectors under 20 random labels: do growth and speed hold steady?"""
    tenth = max(1, round(trial.protocol.fraction * RANDOM_SAMPLES / 10))
    model = trial.new_model()
    trial.expect(10 * tenth)
    speeds, peaks = [], []
    for part in range(1, 11):
        x = trial.random.standard_normal((tenth, RANDOM_WIDTH), np.float32)
        seconds = trial.teach(model, x, trial.random.integers(RANDOM_LABELS, size=tenth))
        speeds.append(tenth / seconds if seconds else np.nan)
        peaks.append(model.peak_megabytes())
        trial.trace(part * tenth, speed=speeds[-1], memory=peaks[-1])
    trial.record(
        speed_first_tenth=speeds[0],
        speed_last_tenth=speeds[-1],
        memory_first_tenth=peaks[0],
        memory=peaks[-1],
    )
    trial.record_growth(model)


def many_labels(trial: Trial) -> None:
    """1,000 labels of 30 generated 32×32 colour images: memory and prediction time."""
    count = max(10, round(trial.protocol.fraction * MANY_LABELS))
    patterns = trial.random.integers(256, size=(count, 4, 4, 3)).astype(np.float32)

    def images(labels: Labels) -> Samples:
        """A label's coarse pattern under coarse and fine noise, so that labels can be confused."""
        coarse = patterns[labels] + trial.random.normal(0, 60, (len(labels), 4, 4, 3))
        pixels = coarse.repeat(8, axis=1).repeat(8, axis=2)
        return (pixels + trial.random.normal(0, 20, pixels.shape)).clip(0, 255).astype(np.uint8)

    y = np.arange(count).repeat(IMAGES_PER_LABEL)
    model = trial.new_model()
    trial.expect(len(y))
    times, peaks = [], []
    for part, labels in enumerate(np.split(y[trial.order(y)], 10), start=1):
        for chunk in np.array_split(labels, 10):  # Keeps the images out of the memory figure.
            trial.teach(model, images(chunk), chunk)
        times.append(_median_milliseconds(model, images(labels[:TIMED_PREDICTIONS])))
        peaks.append(model.peak_megabytes())
        trial.trace(part * len(labels), prediction_ms=times[-1], memory=peaks[-1])
    trial.record(
        accuracy=accuracy(model, images(np.arange(count)), np.arange(count)),
        prediction_ms_first_tenth=times[0],
        prediction_ms=times[-1],
        memory_first_tenth=peaks[0],
        memory=model.peak_megabytes(),
    )
    trial.record_growth(model)


def _median_milliseconds(model: Model, x: Samples) -> float:
    seconds = []
    for sample in x:
        start = time.perf_counter()
        model.predict(sample[None])
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)
