"""Taking writes back, and reaching one sample among several with its id."""

import pickle
import time

import pytest

from sedem_stream import Sedem
from sedem_stream.errors import InvalidInput, NotFound, NotReady
from sedem_stream.store.history import bases
from tests.runtime.test_edits import answers, stream, taught
from tests.streams import SMALL, blobs

X, LABELS, IDS = stream(150)


def held(model):
    return {s.id: (s.label, s.input.tobytes()) for s in model.samples(1000, inputs=True)}


def test_undoing_the_middle_source_gives_a_model_that_never_saw_it():
    model, never = Sedem(**SMALL), Sedem(**SMALL)
    for each in (model, never):
        each.learn(X[:60], LABELS[:60], ids=IDS[:60], source="monday")
    model.learn(X[60:100] * 1000, ["junk"] * 40, ids=IDS[40:80], source="tuesday")
    model.relabel(IDS[:5], ["junk"] * 5, source="tuesday")
    model.forget("a", source="tuesday")
    model.rename("b", "c", source="tuesday")
    model.rebuild()
    for each in (model, never):
        each.learn(X[100:], LABELS[100:], ids=IDS[100:], source="wednesday")
    assert model.undo(source="tuesday").samples_seen == 110
    assert held(model) == held(never)
    assert answers(model) == answers(never)
    assert model.undo("tuesday").edited == 0


def test_later_writes_stay_and_an_erased_sample_does_not_return():
    model = Sedem(**SMALL)
    model.learn(X[:4], list("aaab"), ids=list("wxyz"), source="first")
    model.learn(X[4:7], list("bbb"), ids=list("wxy"), source="second")
    model.learn(X[7:8], ["c"], ids=["w"], source="third")
    model.relabel(["x"], ["d"], source="third")
    model.delete(["y"])
    model.undo("second")
    inputs = [row.tobytes() for row in X]
    assert held(model) == {"w": ("c", inputs[7]), "x": ("d", inputs[1]), "z": ("b", inputs[3])}
    saved = pickle.dumps(model)
    assert [inputs[row] in saved for row in (0, 4, 2, 6)] == [True, True, False, False]


def test_a_sample_that_two_sources_sent_outlives_one_of_them():
    model = Sedem(**SMALL)
    model.learn(X[:2], [7, 8], ids=IDS[:2], source="first")
    model.learn(X[:1], [7], ids=IDS[:1], source="second")
    model.undo("first")
    assert model.status().labels == {7: 1}


def test_a_label_that_is_taught_again_after_its_renaming_outlasts_an_undo():
    model, x = Sedem(**SMALL), [[0.0, 1.0]]
    model.learn(x, ["old"], ids=["a"], source="monday")
    model.rename("old", "new", source="monday")
    model.learn(x, ["old"], ids=["a"], source="monday")
    model.relabel(["a"], ["wrong"], source="tuesday")
    model.undo("tuesday")
    assert model.samples()[0].label == "old"


def test_samples_are_listed_by_source_with_their_earlier_labels():
    began, model = time.time(), Sedem(**SMALL)
    model.learn(X[:3], [1, 2, 2], ids=list("xyz"), source="file")
    model.learn(X[3:4], [3], ids=["x"], source="other file")
    model.predict(X[4:5], ids=["ticket"])
    model.feedback(["ticket", "x"], [1, 2], source="desk")
    (x,) = model.samples(ids=["x"])
    assert (x.label, x.earlier_labels, x.source) == (2, (1, 3), "desk")
    assert began <= x.written_at <= time.time()
    assert [each.id for each in model.samples(source="file")] == ["z", "y"]
    assert [each.id for each in model.samples(source="desk")] == ["ticket", "x"]
    model.undo("desk")
    assert [(s.id, s.label, s.earlier_labels) for s in model.samples(1)] == [("x", 3, (1,))]


def test_a_bad_undo_is_refused(monkeypatch):
    monkeypatch.setattr(bases, "MIN_CHECKPOINT_GAP_BYTES", 0)
    model = Sedem(**SMALL, history=40_000)
    for at in range(0, 150, 10):
        model.learn(X[at : at + 10], LABELS[at : at + 10], source="old" if at < 140 else "new")
    with pytest.raises(NotFound, match="no write from the source 'olde'"):
        model.undo("olde")
    with pytest.raises(InvalidInput, match="give the source"):
        model.undo("")
    with pytest.raises(InvalidInput, match="up to 512 characters"):
        model.learn(X[:1], ["a"], source="s" * 513)
    with pytest.raises(NotReady, match="have left the history"):
        model.undo("old")
    assert model.undo("new").samples_seen == 140
    assert 0 < model.undo("old", force=True).samples_seen < 140


def test_erasing_a_label_erases_what_its_samples_replaced():
    model = taught(X[:20], LABELS[:20], IDS[:20])
    model.learn(X[20:21], ["secret"], ids=IDS[:1], source="later")
    model.forget("secret", erase=True)
    assert model.undo("later").samples_seen == 19
    saved = pickle.dumps(model)
    assert not any(trace in saved for trace in (b"secret", X[0].tobytes(), X[20].tobytes()))


def test_a_label_can_be_erased_after_it_was_renamed_and_forgotten():
    model = Sedem(**SMALL)
    model.learn(X[:3], ["first name", "secret", "kept"], source="file")
    model.rename("first name", "secret")
    model.forget("secret", source="slip")
    assert model.forget("secret", erase=True).edited == 2
    model.undo("slip")
    assert model.status().labels == {"kept": 1}
    saved = pickle.dumps(model)
    assert [X[row].tobytes() in saved for row in range(3)] == [False, False, True]
    with pytest.raises(NotFound):
        model.forget("secret", erase=True)


def test_a_waiting_input_never_has_the_number_of_an_earlier_one():
    model = taught(X[:20], LABELS[:20], None)
    model.predict(X[20:21], ids=["7"])
    (stale,) = model.review()
    model.delete(["7"])
    model.predict(X[21:22], ids=["7"])
    assert model.feedback(["7"], ["a"], numbers=[stale.number]).expired_ids == ("7",)


def test_an_action_by_number_reaches_exactly_the_listed_sample():
    model = taught(X[:20], LABELS[:20], None)
    for row in (20, 21, 22):
        model.predict(X[row : row + 1], ids=["7"])
        model.feedback(["7"], ["a"])
    newest, middle, oldest = model.samples(3)
    model.predict(X[23:24], ids=["7"])
    (stale,) = model.review()
    model.predict(X[24:25], ids=["7"])
    (card,) = model.review()
    assert model.feedback(["7"], ["b"], numbers=[stale.number]).expired_ids == ("7",)
    assert model.relabel(["7", "7"], ["b", "c"], numbers=[oldest.number, middle.number]).edited == 2
    assert model.relabel(["7"], ["d"], numbers=[0]).unknown_ids == ("7",)
    assert model.delete(["7"], numbers=[middle.number]).edited == 1
    assert model.review() != []
    assert model.delete(["7"], numbers=[card.number], waiting=True).edited == 1
    assert model.review() == []
    left = [(each.number, each.label) for each in model.samples(2)]
    assert left == [(newest.number, "a"), (oldest.number, "b")]


def test_a_table_row_answers_with_its_label_only_while_a_correction_of_it_counts():
    rows = [{"size": float(size)} for size in range(100)]
    labels = ["low"] * 50 + ["high"] * 50
    labels[10] = "high"
    model = taught(rows, labels, IDS[:100])

    def answer():
        return model.predict(rows[10:11]).labels[0]

    assert answer() == "low"
    assert model.relabel(IDS[10:11], ["high"], source="desk").repeated == 1
    assert answer() == "high"
    model.forget("high", source="slip")
    model.undo("slip")
    assert answer() == "high"
    model.undo("desk")
    assert answer() == "low"


def ask_teacher(model, name, rows, *, is_wrong=False):
    """Have the teacher answer those of some new inputs that are deferred."""
    x, labels = blobs(["cat", "dog"], rows, seed=len(name))
    ids = [f"{name} {row}" for row in range(rows)]
    deferred = model.predict(x, ids=ids, target_accuracy=0.9).deferred.nonzero()[0]
    if is_wrong:
        labels = ["dog" if label == "cat" else "cat" for label in labels]
    asked = [ids[row] for row in deferred]
    return model.feedback(asked, [labels[row] for row in deferred], source="llm")


def judged_counts(model):
    """Count the teacher's verdicts, and the recorded queries that have one."""
    record = model._model.store.referrals.track_record()
    return len(record.labelled.agreed), record.queries.has_teacher_label.sum()


def test_undoing_a_teachers_write_drops_its_verdicts_and_no_others():
    model = Sedem(**SMALL)
    model.learn(*blobs(["cat", "dog"], 40))
    ask_teacher(model, "good", 150)
    queries, _ = blobs(["cat", "dog"], 50, seed=9)

    bad = ask_teacher(model, "bad", 400, is_wrong=True)
    assert model.predict(queries, target_accuracy=0.9).deferred.all()
    model.rebuild()
    model.undo(writes=[bad.write], wait=False)
    assert judged_counts(model) == (150, 150)
    model.rebuild()
    assert model.predict(queries, target_accuracy=0.9).deferred.mean() < 0.3


def test_a_feedback_that_only_disputes_keeps_its_verdicts_when_the_next_write_is_undone():
    model = Sedem(**SMALL)
    model.learn(*blobs(["cat", "dog"], 40))
    x, labels = blobs(["cat", "dog"], 2, seed=1)
    model.predict(x, ids=["a", "b"], target_accuracy=0.9)
    model.feedback([], [], disputed=["a", "b"], source="llm")
    model.undo(writes=[model.learn(x, labels).write])
    assert judged_counts(model) == (2, 2)
