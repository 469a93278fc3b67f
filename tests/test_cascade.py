"""A model in front of a teacher, in process."""

import pickle

import numpy as np
import pytest

from sedem_client import Cascade, SedemError, consulting
from sedem_stream import Sedem
from sedem_stream.errors import InvalidInput
from tests.cascading import ask, overlapping, run
from tests.streams import SMALL, blobs
from tests.texts import SUBJECTS, tickets

TEXT = "the gate code stopped working"


def small(**settings):
    return Sedem(device="cpu", text_stem="ngrams", **SMALL | {"tree_rounds": 0} | settings)


@pytest.fixture
def described():
    model = small(ngram_features=256)
    model.describe_labels({label: "; ".join(texts) for label, texts in SUBJECTS.items()})
    return model


def teach(model, id_, label, source="llm", **keywords):
    """Have the teacher answer TEXT, which is deferred since the model has no verdicts yet."""
    assert model.predict([TEXT], ids=[id_], target_accuracy=0.95).deferred.all()
    return model.feedback([id_], [label], source=source, **keywords)


def label_of(model, id_):
    return [sample.label for sample in model.samples(ids=[id_])]


def test_the_promise_holds_and_comes_back_after_a_drift():
    model = small()
    model.learn(*overlapping(30, seed=0))
    is_own, agrees = run(model, *overlapping(3000, seed=1, noise=0.02))
    status = model.status()

    assert not is_own[:200].any() and is_own[400:].mean() > 0.25
    assert agrees[is_own].mean() > 0.93 > agrees.mean() + 0.03
    for figure in (status.prequential_accuracy, *status.recalls.values()):
        assert figure == pytest.approx(agrees[-1000:].mean(), abs=0.07)
    model.rename(0, "zero")
    assert model.status().recalls["zero"] == status.recalls[0]
    model.rename("zero", 0)
    assert (status.cascade.answered, status.cascade.deferred) == (is_own.sum(), (~is_own).sum())
    assert 0.02 < status.cascade.audits / is_own.sum() < 0.15
    assert model.predict(np.full((1, 4), 40.0), target_accuracy=0.5).deferred.all()

    x, labels = overlapping(2400, seed=2)
    is_own, agrees = run(model, x, (labels + 1) % 3)
    assert is_own[400:].any() and agrees[400:][is_own[400:]].mean() > 0.9


def test_a_class_that_the_model_may_not_learn_still_counts_against_the_promise():
    model, (x, labels) = small(), blobs(["cat", "dog"], 900, seed=1)
    model.learn(*blobs(["cat", "dog"], 40))
    truth = {row.tobytes(): label for row, label in zip(x, labels, strict=True)}
    cascade = Cascade(model, lambda row: truth[row.tobytes()], 0.9)
    assert cascade.predict(list(x[:200])).answered_by[-50:].count("model") > 30

    truth = dict.fromkeys(truth, "owl")
    assert "model" not in cascade.predict(list(x[200:])).answered_by[-200:]
    assert "owl" not in model.status().labels
    with pytest.raises(InvalidInput, match="'a'"):
        model.feedback(["a"], ["cat"], disputed=["a"])


def test_verdicts_outlast_a_rebuild_and_a_pickle_but_not_an_undo_of_their_source():
    model = small()
    model.learn(*blobs(["cat", "dog"], 40))
    ask(model, *blobs(["cat", "dog"], 150, seed=1))
    x, _ = blobs(["cat", "dog"], 50, seed=2)
    model.rebuild()
    model = pickle.loads(pickle.dumps(model))

    assert model.predict(x, target_accuracy=0.9).deferred.mean() < 0.3
    assert not model.predict(x).deferred.any()
    model.undo("llm")
    assert model.predict(x, target_accuracy=0.9).deferred.all()
    with pytest.raises(InvalidInput, match="between 0 and 1"):
        model.predict(x, target_accuracy=95)


def test_described_labels_answer_at_once_and_a_new_description_replaces_the_old(described):
    frame = tickets(30)
    assert np.mean(described.predict(frame.text).labels == frame.label) > 0.8
    assert described.status().cascade is None

    assert described.describe_labels({"login": "Passwords", "lost_card": ""}).edited == 1
    inputs = {sample.label: sample.input for sample in described.samples(inputs=True)}
    assert (inputs["login"], inputs["lost_card"]) == ("login: Passwords", "lost card")
    assert set(described.status().labels.values()) == {1}


@pytest.mark.parametrize("bad", ["billing", {}, {"billing": 3}, {"": "x"}, {1: "", "1": ""}, [1.5]])
def test_bad_descriptions_are_refused(described, bad):
    with pytest.raises(InvalidInput):
        described.describe_labels(bad)
    assert described.status().samples_seen == 3


def test_a_teacher_may_change_its_own_label_and_never_a_persons(described):
    teach(described, "a", "billing")
    assert teach(described, "a", "shipping").edited == 1
    described.relabel(["a"], ["login"], source="desk")

    assert described.feedback(["a"], ["billing"], source="llm").outranked == 1
    assert teach(described, "a", "billing").outranked == 1
    assert teach(described, "a copy", "billing").outranked == 1
    assert label_of(described, "a") == described.predict([TEXT]).labels == ["login"]
    assert described.feedback(["a"], ["shipping"]).edited == 1


@pytest.mark.parametrize("from_review", [True, False])
def test_a_person_who_answers_before_the_teacher_is_not_overwritten(described, from_review):
    described.predict([TEXT], ids=["a"], target_accuracy=0.95)
    numbers = [described.review()[0].number] if from_review else None
    described.feedback(["a"], ["login"], numbers=numbers)
    late = described.feedback(["a"], ["billing"], teacher=None if from_review else True)
    assert (late.outranked, label_of(described, "a")) == (1, ["login"])


def test_undoing_a_prompt_keeps_what_people_said_of_its_samples(described):
    teach(described, "a", "billing", source="prompt 1")
    teach(described, "b", "billing", source="prompt 1")
    described.feedback(["a"], ["login"], source="desk")
    described.undo("prompt 1")
    assert (label_of(described, "a"), label_of(described, "b")) == (["login"], [])
    described.undo("desk")
    assert described.status().samples_held == 3


def test_a_cascade_starts_from_nothing_and_calls_its_teacher_ever_less():
    x, labels = blobs(["cat", "dog", "owl"], 320)
    rows = [{"n": float(each[0]), "m": float(each[1]), "k": float(each[2])} for each in x]
    truth = {row["n"]: label for row, label in zip(rows, labels, strict=True)}
    answers = Cascade(small(), lambda row: truth[row["n"]], 0.9).predict(rows)

    assert set(answers.answered_by[:64]) == {"teacher"}
    assert answers.answered_by[-100:].count("model") > 70
    assert np.mean(np.array(answers.labels) == labels) > 0.97


def test_a_failing_teacher_is_retried_and_nonsense_teaches_nothing(described, monkeypatch):
    monkeypatch.setattr(consulting, "FIRST_PAUSE_SECONDS", 0)
    down = TimeoutError()
    replies = [down, "login", "no idea", None, {}, down, down, down, down, "billing"]

    def teacher(_):
        if isinstance(reply := replies.pop(0), Exception):
            raise reply
        return reply

    texts = list(tickets(7).text)
    own = described.predict(texts).labels
    answers = Cascade(described, teacher).predict(texts)

    assert answers.answered_by == ["teacher", *["fallback"] * 5, "teacher"]
    assert answers.labels == ["login", *own[1:6], "billing"]
    assert described.status().labels == {"billing": 2, "login": 2, "shipping": 1}

    Cascade(described, lambda _: "returns", new_labels=True).predict([TEXT])
    assert "returns" in described.status().labels
    with pytest.raises(SedemError, match="2 rows but 1 ids"):
        Cascade(described, teacher).predict(texts[:2], ids=["a"])
