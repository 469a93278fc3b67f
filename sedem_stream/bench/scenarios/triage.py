"""A person helps the model: by correcting mistakes, checking suspects, or labelling on request."""

import numpy as np

from sedem_client import Client
from sedem_stream.bench.scenarios.scarcity import require_labels
from sedem_stream.bench.scoring import accuracy, percent, predict_all
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset, as_batch, batches, shuffled_order

MISTAKES = 100
SHARE_AFTER_CORRECTIONS = 0.1

WRONG_LABEL_SHARE = 0.05

RANDOM_LABEL_SHARE = 0.25
# The labels that `review` asks for come in rounds, each of this share of the random ones.
ROUND_SHARE = 0.05


def corrections(trial: Trial, data: Dataset) -> None:
    """100 mistakes on the test part are corrected one by one, and then all are asked again.

    This comes after nine tenths of a shuffled stream. They are asked once more at its end.
    """
    order = shuffled_order(data.y_train, trial.seed)
    late_count = int(SHARE_AFTER_CORRECTIONS * len(order))
    early, late = np.split(order, [len(order) - late_count])
    x, y = data.x_test, data.y_test
    model = trial.new_model()
    trial.expected_samples = len(order)
    trial.teach(model, data.x_train[early], data.y_train[early])

    was_right = predict_all(model, x).labels == y
    mistakes = trial.random.permutation(np.flatnonzero(~was_right))[:MISTAKES]
    model.correct(batches(x[mistakes], y[mistakes], 1))
    is_right = predict_all(model, x).labels == y
    others_before = percent(np.delete(was_right, mistakes))
    others_after = percent(np.delete(is_right, mistakes))

    trial.teach(model, data.x_train[late], data.y_train[late])
    trial.record(
        corrected=len(mistakes),
        corrections_held=percent(is_right[mistakes]),
        corrections_held_later=accuracy(model, x[mistakes], y[mistakes]),
        corrections_cost=others_before - others_after,
    )


def suspects(trial: Trial, data: Dataset) -> None:
    """5% of a shuffled stream's labels are made wrong, and a daemon lists as many suspects."""
    label_count = len(require_labels(data, 2))
    order = shuffled_order(data.y_train, trial.seed)
    truths = np.unique_inverse(data.y_train).inverse_indices[order]
    wrong_count = max(1, round(WRONG_LABEL_SHARE * len(truths)))
    wrong_rows = trial.random.choice(len(truths), wrong_count, replace=False)
    taught = truths.copy()
    taught[wrong_rows] += trial.random.integers(1, label_count, wrong_count)
    taught %= label_count

    daemon = trial.new_daemon()
    client = daemon.new_client()
    trial.expected_samples = len(order)
    trial.teach_client(daemon, client, data.x_train[order], taught)
    listed = client.suspects(wrong_count)
    listed_rows = [suspect.number for suspect in listed]
    suggestions = np.array([suspect.suggested for suspect in listed])
    trial.record(
        wrong_labels_found=percent(np.isin(wrong_rows, listed_rows)),
        suggestions_right=percent(suggestions == truths[listed_rows]),
    )


def review(trial: Trial, data: Dataset) -> None:
    """One model learns a random quarter of the training part. Another picks its own samples.

    The second is given the labels that `review` asks for, in rounds, until it is as accurate as
    the first or has as many.
    """
    order = shuffled_order(data.y_train, trial.seed)
    x, y = data.x_train[order], data.y_train[order]
    budget = max(1, round(RANDOM_LABEL_SHARE * len(y)))
    round_size = max(1, round(ROUND_SHARE * budget))
    daemon = trial.new_daemon()

    def test_accuracy(client: Client) -> float:
        answers = client.predict(as_batch(data.x_test)).labels
        return percent(np.array(answers) == data.y_test)

    passive = daemon.new_client()
    trial.teach_client(daemon, passive, x[:budget], y[:budget])
    target = test_accuracy(passive)
    trial.record(random_labels_given=budget, accuracy_from_random=target)

    active = daemon.new_client()
    trial.teach_client(daemon, active, x[:round_size], y[:round_size])
    active.predict(as_batch(x[round_size:]), ids=np.arange(round_size, len(y)))
    given = round_size
    while (reached := test_accuracy(active)) < target and given < budget:
        rows = [int(sample.id) for sample in active.review(round_size)]
        if not rows:
            break
        active.feedback(rows, y[rows])
        given += len(rows)
    trial.record(reviewed_labels_given=given, accuracy_from_review=reached)
