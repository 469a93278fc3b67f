"""Samples that have any number of labels."""

from collections import Counter
from itertools import chain

import numpy as np

from sedem_client import Client
from sedem_stream.bench.scoring import as_percent, f1_scores
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset, Labels, Samples, as_batch
from sedem_stream.errors import InvalidInput


def multi_label(trial: Trial, data: Dataset) -> None:
    """A daemon learns a CSV whose cells join several labels, as in `billing|urgent`.

    The rows come in the file's order. Further models learn them with one label a sample, and with
    a third of the labels appearing only from halfway on.
    """
    x, label_sets = data.x_train, data.y_train
    if label_sets.dtype != object:
        raise InvalidInput(f"multi-label needs a CSV, which {data.name} is not")
    counts = Counter(chain.from_iterable(label_sets))
    labels = sorted(counts, key=str)
    half = len(x) // 2
    queries = as_batch(data.x_test)
    truths = data.y_test.tolist()
    trial.expected_samples = 4 * len(x)
    daemon = trial.new_daemon()

    def new_model(x: Samples, y: Labels, *, multi_label: bool = True) -> tuple[Client, float]:
        client = daemon.new_client()
        client.create_model(multi_label=multi_label)
        return client, trial.teach_client(daemon, client, x, y)

    # These two come first, so that the timed models find the encoder and the libraries loaded.
    late_labels = labels[::3]
    held_back = label_sets.copy()
    for row in range(half):
        held_back[row] = tuple(label for label in label_sets[row] if label not in late_labels)
    with_late_labels, _ = new_model(x, held_back)
    second_half_only, _ = new_model(x[half:], label_sets[half:])
    late_f1, _ = f1_scores(with_late_labels.predict(queries).labels, truths, late_labels)
    second_half_f1, _ = f1_scores(second_half_only.predict(queries).labels, truths, late_labels)
    trial.record(late_labels_f1=late_f1, second_half_f1=second_half_f1)

    whole, multi_label_seconds = new_model(x, label_sets)
    status = whole.status()
    prediction = whole.predict(queries, top_k=len(labels))
    micro_f1, macro_f1 = f1_scores(prediction.labels, truths, labels)
    trial.record(
        micro_f1=micro_f1,
        macro_f1=macro_f1,
        status_micro_f1=as_percent(status.micro_f1),
        status_macro_f1=as_percent(status.macro_f1),
        probability_ratio=prediction.top_probabilities.sum() / sum(map(len, truths)),
    )

    rarest_labels = [min(each, key=counts.__getitem__, default="none") for each in label_sets]
    _, single_label_seconds = new_model(x, np.array(rarest_labels), multi_label=False)
    if single_label_seconds:
        trial.record(multi_label_cost=multi_label_seconds / single_label_seconds)
