"""What each scenario teaches and how it scores, seen through a model that only remembers."""

from types import SimpleNamespace

import numpy as np
import pytest

from sedem_stream.bench.figures import FIGURES
from sedem_stream.bench.models.model import Answers, Model
from sedem_stream.bench.scenarios.registry import SCENARIOS
from sedem_stream.bench.trial import StreamOptions, Trial
from sedem_stream.datasets import Dataset
from sedem_stream.errors import InvalidInput


class NearestNeighbour(Model):
    def __init__(self, memory=None):
        self.x, self.y, self.memory = [], [], memory

    def learn(self, batches):
        for x, labels in batches:
            self.x += list(flat(x))
            self.y += labels

    def predict(self, x):
        recent = slice(-self.memory if self.memory else None, None)
        known, queries = np.array(self.x[recent]), flat(x)
        squares = (queries**2).sum(1)[:, None] - 2 * queries @ known.T + (known**2).sum(1)
        labels = np.array(self.y[recent])[squares.argmin(1)]
        return Answers(labels, np.ones(len(x)), squares.min(1))


def flat(x):
    rows = [list(row.values()) for row in x] if isinstance(x, list) else x
    return np.array(rows, float).reshape(len(x), -1)


def images(per_label=100):
    """Six labels, each with one bright pixel. Turning moves it to where no label has one."""
    y = np.tile(np.arange(6), per_label)
    x = np.random.default_rng(0).random((len(y), 6, 6)) / 10
    x[np.arange(len(y)), y // 3, y % 3] = 1
    return Dataset.holding_out("dots", x, y)


def run(name, data=None, memory=None, **options):
    models = []

    def new_model(seed, options):
        models.append(NearestNeighbour(memory))
        return models[-1]

    trial = Trial(SimpleNamespace(new_model=new_model), StreamOptions(**options), seed=0)
    SCENARIOS[name].run(trial, *([data] if data else []))
    assert trial.figures.keys() <= FIGURES.keys()
    return trial, models


@pytest.mark.parametrize("name", ["split", "blurry", "shuffled", "recurring"])
def test_an_order_teaches_each_training_sample_once_and_no_test_sample(name):
    data = images()
    trial, [model] = run(name, data)
    assert sorted(map(tuple, model.x)) == sorted(map(tuple, flat(data.x_train)))
    assert trial.figures["accuracy"] == 100


def test_split_shows_forgetting_against_the_true_shifts():
    trial, [model] = run("split", images(), memory=50)
    assert trial.shifts == (np.flatnonzero(np.diff(np.array(model.y) // 2)) + 1).tolist()
    assert (trial.traces["earliest"][0][1], trial.traces["earliest"][-1][1]) == (100, 0)
    assert trial.figures["accuracy"] < 45


def test_new_look_scores_both_looks_after_teaching_both():
    assert run("new-look", images())[0].figures["accuracy_upright"] == 100
    forgetful = run("new-look", images(), memory=100, per_task=6)[0].figures
    assert forgetful["accuracy_before"] == forgetful["accuracy_turned"] == 100
    assert forgetful["accuracy_upright"] < 50


def test_swap_gives_neither_label_more_than_its_allowance(monkeypatch):
    monkeypatch.setattr("sedem_stream.bench.scenarios.drift.SAMPLES_AFTER_SWAP", 20)
    trial, [model] = run("swap", images(), memory=60)
    truth = np.array([pixel // 6 * 3 + pixel % 6 for pixel in np.argmax(model.x, axis=1)])
    assert sorted(np.bincount(truth[truth != model.y], minlength=6))[-1] == 20
    assert (trial.figures["recall_swapped"], trial.figures["others_lose"]) == (100, 0)
    assert run("swap", images())[0].figures["recall_swapped"] < 50


def test_few_shot_scores_each_label_on_a_model_with_only_its_shots(monkeypatch):
    counts, predict = set(), NearestNeighbour.predict

    def counting(self, x):
        counts.add(tuple(np.bincount(self.y, minlength=6)))
        return predict(self, x)

    monkeypatch.setattr(NearestNeighbour, "predict", counting)
    data = images()
    trial, _ = run("few-shot", data)
    whole = np.bincount(data.y_train)
    assert counts == {
        tuple(np.where(np.arange(6) == label, shots, whole))
        for label in range(6)
        for shots in (0, 5, 20)
    }
    assert (trial.figures["recall_from_20"], trial.figures["others_lose"]) == (100, 0)


def test_rare_keeps_a_hundredth_of_one_label():
    _, [model] = run("rare", images(per_label=300))
    assert sorted(np.bincount(model.y))[0] == 3


def test_unknown_never_teaches_the_last_two_labels():
    trial, [model] = run("unknown", images())
    assert set(model.y) == {0, 1, 2, 3}
    assert trial.figures["auroc_unseen"] == trial.figures["auroc_noise"] == 1


def test_noisy_labels_differ_from_the_clean_run_in_labels_alone():
    trial, (clean, noisy) = run("noisy-labels", images())
    assert np.array_equal(clean.x, noisy.x)
    assert 0.05 < np.mean(np.array(clean.y) != noisy.y) < 0.12
    assert trial.figures["noise_costs"] == 100 - trial.figures["accuracy"] > 0


def test_generated_streams_scale_with_the_fraction():
    assert len(run("random-labels", fraction=0.001)[1][0].y) == 500
    assert np.bincount(run("many-labels", fraction=0.01)[1][0].y).tolist() == [30] * 10


def test_a_model_in_process_gets_no_memory_figure():
    figures = run("random-labels", fraction=0.001)[0].figures
    assert not figures.keys() & {"memory", "memory_first_tenth"}


def test_prequential_predicts_a_row_before_learning_it():
    data = Dataset.without_test_part(
        "flips", np.arange(9.0)[:, None], np.array([0, 0, 0, 1, 1, 1, 0, 0, 0])
    )
    assert run("prequential", data)[0].figures["prequential"] == 75


def test_the_late_column_is_constant_and_then_decides():
    _, models = run("late-column", fraction=0.02)
    for model in models:
        late, high = np.array(model.x)[:, 1], np.array(model.y) == "high"
        assert not late[:100].any()
        assert ((late[100:] > 0) == high[100:]).all()


def test_vectors_cannot_be_turned():
    with pytest.raises(InvalidInput, match="square images"):
        run("new-look", Dataset.holding_out("flat", np.eye(9), np.arange(9)))


@pytest.mark.parametrize(("period", "late"), [(101, 100), (202, 0)])
def test_a_late_answer_has_seen_no_label_of_the_last_100_rows(period, late):
    # Only the label 101 rows back is always the same, or always the other.
    y = np.random.default_rng(0).integers(2, size=101)
    y = np.resize(np.concatenate([y, 1 - y])[:period], 400)
    data = Dataset.without_test_part("cycle", np.zeros((400, 1)), y)
    assert run("prequential", data, memory=1)[0].figures["prequential_late"] == late


def test_corrections_teach_only_mistakes_and_notice_when_they_fade():
    random = np.random.default_rng(0)
    data = Dataset.holding_out("noise", random.random((2000, 4)), random.integers(4, size=2000))
    trial, [model] = run("corrections", data, memory=150)
    assert len(model.y) == len(data.y_train) + trial.figures["corrected"] == 1700
    assert trial.figures["corrections_held"] == 100
    assert trial.figures["corrections_held_later"] < 60
    assert run("corrections", images())[0].figures["corrected"] == 0
