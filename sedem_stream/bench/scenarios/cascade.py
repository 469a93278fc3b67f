"""A daemon in front of a teacher, such as a language model, whose calls it is to save."""

import numpy as np

from sedem_client import Client
from sedem_stream.bench.scoring import Mask, as_percent, percent
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset, Labels, Samples, as_batch
from sedem_stream.errors import InvalidInput

LATEST_QUERIES = 1000


def cascade(trial: Trial, data: Dataset) -> None:
    """A daemon answers what it is sure of, and learns the teacher's label for the rest.

    The teacher is the data's own labels, of which some are made random. A text model starts from
    the labels' names, and any other from one batch of the teacher's labels.
    """
    options = trial.options
    truths = data.y_train
    labels = trial.random.permutation(np.unique(truths))
    if options.late_labels >= len(labels):
        raise InvalidInput(f"--late-labels must be below the {len(labels)} labels of {data.name}")
    late_labels, early_labels = np.split(labels, [options.late_labels])
    first_half, second_half = np.array_split(trial.random.permutation(len(truths)), 2)
    first_half = first_half[~np.isin(truths[first_half], late_labels)]
    order = np.concatenate([first_half, second_half])
    is_noisy = trial.random.random(len(truths)) < options.teacher_noise
    teacher_labels = np.where(is_noisy, trial.random.choice(early_labels, len(truths)), truths)

    daemon = trial.new_daemon()
    client = daemon.new_client()
    cpu_at_start = daemon.cpu_seconds()
    if data.has_texts:
        client.describe_labels(early_labels.tolist())
        sample = order[:LATEST_QUERIES]
        from_names = client.predict(as_batch(data.x_train[sample])).labels
        trial.record(accuracy_from_names=percent(np.array(from_names) == truths[sample]))
    else:
        first_batch, order = np.split(order, [options.batch_size])
        if not len(order):
            raise InvalidInput(f"cascade needs more than one batch, which {data.name} lacks")
        client.learn(as_batch(data.x_train[first_batch]), teacher_labels[first_batch])

    agrees, is_answered = _serve(trial, client, data.x_train[order], teacher_labels[order])
    trial.learning_seconds = daemon.cpu_seconds() - cpu_at_start
    status = client.status()
    assert status.cascade is not None
    trial.record(
        answered=percent(is_answered),
        answered_lately=percent(is_answered[-LATEST_QUERIES:]),
        agreement=percent(agrees[is_answered]),
        agreement_second_half=percent(agrees[is_answered & np.isin(order, second_half)]),
        agreement_by_audits=as_percent(status.cascade.agreement),
    )
    if status.prequential_accuracy is not None:
        actual_accuracy = percent(agrees[-status.samples_scored :])
        trial.record(status_error=100 * status.prequential_accuracy - actual_accuracy)


def _serve(trial: Trial, client: Client, x: Samples, teacher_labels: Labels) -> tuple[Mask, Mask]:
    """Predict each batch, and send the teacher's labels for the deferred queries as feedback.

    Return whether each answer agreed with the teacher, and whether it was given without deferring.
    """
    agrees = np.zeros(len(x), bool)
    is_answered = np.zeros(len(x), bool)
    batch_size = trial.options.batch_size
    for rows in np.split(np.arange(len(x)), range(batch_size, len(x), batch_size)):
        prediction = client.predict(
            as_batch(x[rows]), ids=rows, target_accuracy=trial.options.target_accuracy
        )
        agrees[rows] = np.array(prediction.labels) == teacher_labels[rows]
        is_answered[rows] = ~prediction.deferred
        deferred_rows = rows[prediction.deferred]
        if len(deferred_rows):
            client.feedback(deferred_rows, teacher_labels[deferred_rows])
    return agrees, is_answered
