"""The figures of `evaluate` against their definitions, and the words of the scorecard."""

import numpy as np
import pytest
from rich.console import Console

from sedem_stream.cli.commands.status import render_status
from sedem_stream.cli.evaluation.probabilities import ProbabilityScores
from sedem_stream.cli.evaluation.scoring import Evaluation
from sedem_stream.cli.output.scorecard import summary
from tests.results import prediction_of, status_of


def noisy_answers(seed, labels, rows):
    rng = np.random.default_rng(seed)
    truths = rng.integers(min(labels, 5), size=rows)
    odds = np.exp(rng.normal(size=(rows, labels)) + 1.5 * (truths[:, None] == np.arange(labels)))
    return truths, (odds / odds.sum(1, keepdims=True)).astype(np.float32)


def exact_auc(scores, is_own):
    return (1 + np.sign(scores[is_own, None] - scores[~is_own]).mean()) / 2


@pytest.mark.parametrize("labels", [2, 3, 5])
def test_the_figures_are_those_of_the_unseen_samples(labels):
    truths, probabilities = noisy_answers(labels, labels, 600)
    taught, names = np.arange(600) % 3 == 0, list(range(labels))
    evaluation = Evaluation(status_of(dict.fromkeys(names, 100)), ("1", 0.9), with_taught=False)
    for rows in np.array_split(np.arange(600), 7):
        evaluation.add(truths[rows], prediction_of(names, probabilities[rows], taught=taught[rows]))
    report = evaluation.report()

    truths, probabilities = truths[~taught], probabilities[~taught].astype(float)
    answers = probabilities.argmax(1)
    precisions = np.array([np.mean(truths[answers == each] == each) for each in names])
    recalls = np.array([np.mean(answers[truths == each] == each) for each in names])
    expected = {
        "samples": 400,
        "taught": 200,
        "accuracy": np.mean(answers == truths),
        "precision": precisions.mean(),
        "recall": recalls.mean(),
        "f1": np.mean(2 / (1 / precisions + 1 / recalls)),
        "auc": np.mean([exact_auc(probabilities[:, each], truths == each) for each in names]),
        "log_loss": -np.log(probabilities[np.arange(400), truths]).mean(),
    }
    assert {name: report[name] for name in expected} == pytest.approx(expected, abs=2e-4)

    point, printed = report["threshold"], probabilities[:, 1].round(4)
    flagged = printed >= point["threshold"]
    assert point["recall"] == flagged[truths == 1].mean() >= 0.9
    assert (printed > point["threshold"])[truths == 1].mean() < 0.9
    assert (point["precision"], point["flagged"]) == (np.mean(truths[flagged] == 1), flagged.mean())


def test_the_auc_holds_with_the_coarse_bins_of_2000_labels():
    truths, probabilities = noisy_answers(0, 2000, 300)
    scores = ProbabilityScores(map(str, range(2000)))
    scores.add([{str(truth)} for truth in truths], probabilities)
    exact = exact_auc(probabilities[:, 0], truths == 0)
    assert scores.auc("0") == pytest.approx(exact, abs=0.003)
    assert scores.auc("1999") is None


def test_the_loss_of_a_set_counts_the_absent_labels_too():
    scores = ProbabilityScores("ab", multi_label=True)
    scores.add([{"a"}, set()], np.array([[0.8, 0.5], [0.1, 0.2]]))
    assert scores.log_loss == pytest.approx(-np.log(0.8 * 0.5 * 0.9 * 0.8) / 2)


def test_certain_answers_and_unlearned_labels_leave_finite_figures():
    scores = ProbabilityScores("ab")
    scores.add([{"a"}, {"b"}, {"new"}], np.array([[1.0, 0], [0, 1], [0.5, 0.5]]))
    assert (scores.auc("a"), scores.auc("new")) == (1, None)
    assert scores.log_loss == pytest.approx(15.94 / 3, abs=0.01)


def evaluated(memory, found, rows=1000, with_taught=False):
    status = status_of({"a": 5000, "b": 5000}, memory_samples=memory)
    evaluation = Evaluation(status, None, with_taught=with_taught)
    answers = prediction_of("ab", [[0.9, 0.1]] * rows, taught=np.arange(rows) < found)
    evaluation.add(["a"] * rows, answers)
    return evaluation


@pytest.mark.parametrize(
    ("memory", "found", "scored"),
    [
        (10_000, 1000, 0),
        (10_000, 900, 100),
        (9_900, 500, 500),
        (1000, 100, 0),
        (1000, 20, 0),
        (1000, 2, 998),
        (1000, 0, 1000),
    ],
)
def test_a_file_is_scored_only_if_few_taught_samples_can_have_gone_unnoticed(memory, found, scored):
    evaluation = evaluated(memory, found)
    report = evaluation.report()
    assert (report["samples"], report["taught"]) == (scored, found)
    assert (report["accuracy"] is None) == bool(evaluation.why_unscored) == (not scored)
    assert evaluated(memory, found, with_taught=True).report()["samples"] == 1000


def test_finding_no_copy_clears_a_file_only_if_one_was_to_be_expected():
    assert evaluated(0, 0).is_unchecked
    assert evaluated(100, 0, rows=20).is_unchecked
    assert not evaluated(100, 0).is_unchecked
    assert not evaluated(10_000, 0, rows=1).is_unchecked


@pytest.mark.parametrize(
    ("labels", "recalls", "verdict"),
    [
        ({"a": 750, "b": 250}, {"a": 0.95, "b": 0.8}, ""),
        ({"a": 800, "b": 200}, {"a": 0.97, "b": 0.03}, "no better than guessing."),
        ({"a": 500, "b": 500}, {"a": 0.52, "b": 0.5}, "no better than guessing, but for chance"),
        ({"a": 965, "b": 35}, {"a": 0.9, "b": 0.8}, "does tell the labels apart"),
        ({"a": 998, "b": 2}, {"a": 0.6, "b": 0.5}, "no better than guessing."),
        ({"a": 1000}, {"a": 1.0}, "With one label"),
    ],
)
def test_the_accuracy_is_judged_beside_guessing(labels, recalls, verdict):
    first, *rest = summary(status_of(labels, recalls))
    assert "% on 1,000 samples" in first
    assert f"Always guessing 'a': {labels['a'] / 1000:.1%}" in first
    assert len(rest) == bool(verdict)
    assert verdict in "".join(rest)


def shown(status):
    console = Console(width=200)
    with console.capture() as capture:
        console.print(render_status("model", status, 0.95))
    return capture.get()


def test_a_missing_figure_shows_its_reason():
    missing = {"prequential_accuracy": "One.", "recalls": "[b]Two.", "confidence_threshold": "Six."}
    status = status_of({"a": 1, "b": 1}, missing=missing)
    assert summary(status) == ["Accuracy: not known. One."]
    assert all(reason in shown(status) for reason in missing.values())


def test_status_shows_each_share_with_its_count():
    figures = {"precisions": {"a": 0.75}, "precision_counts": {"a": 48}}
    status = status_of({"a": 40, "b": 1}, {"a": 0.9}, missing={"recalls": "b is rare."}, **figures)
    for text in ("from 40 scored", "90.0% of 40", "75.0% of 48", "b is rare."):
        assert text in shown(status)
