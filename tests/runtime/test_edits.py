"""What edits do, through `Sedem`, which shares the editor and the replay with a daemon."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_client.values import as_batch
from sedem_stream import Sedem
from sedem_stream.errors import InvalidInput, LimitExceeded, NotReady
from sedem_stream.runtime.querying import rebatching
from sedem_stream.store.changes import Learn
from sedem_stream.store.history.replay import HistoryReplay
from sedem_stream.store.in_memory import MemoryStore
from tests.streams import SMALL

WIDTH = 130
CENTRES = np.random.default_rng(0).normal(0, 0.3, (4, WIDTH))


def stream(rows, seed=0, prefix="s"):
    """Labels that overlap, so that two models agree bit for bit only if they are the same."""
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=rows)
    x = (CENTRES[y] + rng.normal(size=(rows, WIDTH))).astype(np.float32)
    return x, ["abcd"[each] for each in y], [f"{prefix}{row}" for row in range(rows)]


QUERIES = stream(300, seed=99)[0]


def taught(x, labels, ids, batch=50, **options):
    model = Sedem(**SMALL | options)
    for at in range(0, len(x), batch):
        model.learn(x[at : at + batch], labels[at : at + batch], ids=ids and ids[at : at + batch])
    return model


def answers(model, queries=QUERIES):
    result = model.predict(queries, top_k=4)
    return result.top_labels, result.top_probabilities.tobytes()


def test_a_model_ends_as_one_that_was_sent_its_batches_without_the_deleted_rows():
    x, labels, ids = stream(400)
    labels[0], deleted = "z", [0, 3, 40, 300]
    model, never = taught(x, labels, ids), Sedem(**SMALL)
    assert model.delete([ids[row] for row in deleted]).edited == len(deleted)
    for at in range(0, 400, 50):
        rows = [row for row in range(at, at + 50) if row not in deleted]
        never.learn(x[rows], [labels[row] for row in rows])
    assert answers(model) == answers(never)
    assert set(model.status().labels) == set("abcd")


def test_a_deleted_row_takes_its_column_and_its_categories_with_it():
    rows = [{"size": float(row % 7), "town": "xy"[row % 2]} for row in range(100)]
    labels, ids = [row % 2 for row in range(100)], list(map(str, range(100)))
    secret = {"size": 1.0, "town": "Secretville", "secret column": 3.0}
    model, never = (
        taught([secret, *rows], [0, *labels], ["secret id", *ids]),
        taught(rows, labels, ids),
    )
    assert b"Secretville" in pickle.dumps(model)
    model.delete(["secret id"], wait=False)
    never.rebuild()
    assert b"secret" not in pickle.dumps(model).lower()
    assert answers(model, rows) == answers(never, rows)


def test_a_model_keeps_its_kind_of_input_when_its_first_batch_is_deleted():
    x, labels, ids = stream(40)
    frame = pd.DataFrame(x[:, :3], columns=["p", "q", "r"])
    model = taught(frame[:2], labels[:2], ids[:2])
    model.learn(x[2:20, :3], labels[2:20])
    model.learn([{"p": 1.0, "q": None, "colour": "red"}], ["a"])
    model.delete(ids[:2])
    assert model.status().columns == ("p", "q", "r", "colour")
    assert len(model.predict(x[:, :3]).labels) == 40


def test_relabelling_ends_as_if_the_labels_had_been_right():
    x, labels, ids = stream(400)
    wrong = ["typo" if row % 40 == 0 else label for row, label in enumerate(labels)]
    model, right = taught(x, wrong, ids), taught(x, labels, ids)
    model.relabel(ids[::40], labels[::40], wait=True)
    right.rebuild()
    assert answers(model) == answers(right)


def test_edits_show_in_answers_before_the_rebuild():
    x, labels, ids = stream(410)
    model = taught(x, labels, ids)
    # An old sample, and one that still waits for its step.
    model.relabel([ids[5], ids[-1]], ["new", "newer"])
    assert model.predict(x[[5, -1]]).labels == ["new", "newer"]
    model.delete([ids[5], ids[-1], ids[7]], wait=False)
    status, nearest = model.status(), model.predict(x[[5, 7, -1]], similar=3).similar
    assert status.history.rebuilding
    assert set(status.labels) == set("abcd")
    assert status.samples_seen == sum(status.labels.values()) == status.history.samples == 407
    assert not {each.id for row in nearest for each in row} & {ids[5], ids[7], ids[-1]}


def test_a_deleted_sample_leaves_its_labels_mean_at_once():
    x, labels, ids = stream(96)
    stray = x[:1] + 30
    model = taught(np.r_[stray, x], ["a", *labels], ["stray", *ids], warmup=1)
    model.delete(["stray"], wait=False)
    never, (queries, truths, _) = taught(x, labels, ids, warmup=1), stream(400, seed=5)
    recall = [
        np.mean(np.array(each.predict(queries).labels)[np.array(truths) == "a"] == "a")
        for each in (model, never)
    ]
    assert recall[0] > recall[1] - 0.15 > 0.4


def test_learning_an_id_again_replaces_relabels_or_repeats():
    x, labels, ids = stream(60)
    model = taught(x, labels, ids)
    receipt = model.learn(x[[0, 1, 30, 31]], [labels[0], "moved", "other", "a"], ids=[*ids[:3], ""])
    assert (receipt.repeated, receipt.edited, receipt.samples_seen) == (1, 2, 61)
    first, second, third = sorted(model.samples(ids=ids[:3], inputs=True), key=lambda s: s.id)
    assert (first.label, second.label, third.label) == (labels[0], "moved", "other")
    assert np.array_equal(third.input, x[30])


def test_a_second_feedback_amends_the_first_but_a_new_input_is_a_new_sample():
    x, labels, _ = stream(40)
    model = taught(x[:30], labels[:30], None)
    model.predict(x[30:31], ids=["ticket"])
    model.feedback(["ticket"], ["a"])
    receipt = model.feedback(["ticket", "never"], ["b", "b"])
    assert (receipt.edited, receipt.expired_ids, receipt.samples_seen) == (1, ("never",), 31)
    model.predict(x[31:32], ids=["ticket"])
    assert model.feedback(["ticket"], ["c"]).samples_seen == 32
    assert [each.label for each in model.samples(2)] == ["c", "b"]
    assert model.delete(["ticket"]).samples_seen == 30


def test_a_bad_edit_changes_nothing():
    x, labels, ids = stream(60)
    model = taught(x, labels, ids, max_labels=4)
    before = answers(model), model.status()
    broken = x[10:13].copy()
    broken[0], broken[2, 0] = x[0], np.nan
    with pytest.raises(InvalidInput, match="row 2 holds NaN"):
        model.learn(broken, ["b", "b", "b"], ids=ids[:3])
    with pytest.raises(InvalidInput, match="'s0' is given 2 times"):
        model.learn(x[:2], labels[:2], ids=["s0", "s0"])
    with pytest.raises(LimitExceeded, match="'e' of row 1"):
        model.relabel(ids[:2], ["a", "e"])
    assert model.delete(["nobody"]).unknown_ids == ("nobody",)
    assert (answers(model), model.status()) == before


def test_feedback_counts_all_its_new_labels_before_it_changes_anything():
    x, labels, ids = stream(41)
    model = taught(x[:40], labels[:40], ids[:40], max_labels=5)
    model.predict(x[40:], ids=["waiting"])
    before = model.status()
    with pytest.raises(LimitExceeded, match="limit of 5 labels"):
        model.feedback([ids[0], "waiting"], ["e", "f"])
    assert model.status() == before


def test_review_passes_over_an_input_that_the_model_can_no_longer_read():
    model = Sedem(**SMALL)
    model.learn([{"size": 1}, {"size": 2}, {"odd": 1}], [0, 1, 0], ids=list("abc"))
    model.predict([{"size": 1.5}], ids=["readable"])
    model.predict([{"odd": 2}], ids=["unreadable"])
    model.delete(["c"])
    assert [each.id for each in model.review()] == ["readable"]


def test_without_a_history_edits_are_refused_until_it_is_turned_on():
    x, labels, ids = stream(200)
    model = taught(x[:100], labels[:100], ids[:100], history=0)
    with pytest.raises(NotReady, match="keeps no history"):
        model.delete(ids[:1])
    model.set_history("1MiB")
    model.learn(x[100:], labels[100:], ids=ids[100:])
    model.rename("a", "b")
    receipt = model.delete([ids[0], ids[150]])
    assert (receipt.sealed_ids, receipt.samples_seen) == ((ids[0],), 199)
    status = model.status()
    assert set(status.labels) == set("bcd")
    assert (status.history.samples, status.history.sealed_samples) == (99, 100)
    with pytest.raises(NotReady, match="force the rebuild"):
        model.rebuild(seed=1)
    model.rebuild(seed=1, force=True)
    assert model.status().samples_seen == 99


def test_a_full_history_seals_its_oldest_samples_and_says_so():
    x, labels, ids = stream(8000)
    model = taught(x.astype(float), labels, ids, batch=500, history="4MiB")
    history = model.status().history
    assert 1 << 20 < history.size_bytes < 4.5 * 2**20
    assert history.samples + history.sealed_samples == 8000
    receipt = model.delete([ids[0], ids[-1], "nobody"])
    assert (receipt.sealed_ids, receipt.unknown_ids) == ((ids[0],), ("nobody",))
    assert model.status().samples_seen == 7999
    assert model.relabel(ids[:1], ["a"]).sealed_ids == (ids[0],)


def test_forgotten_test_rows_leave_the_stem_at_a_rebuild():
    x, labels, ids = stream(300)
    model, clean = taught(x * 1e4, ["test"] * 300, None), taught(x, labels, ids)
    model.learn(x, labels)
    assert model.forget("test", erase=True).edited == 300
    clean.rebuild()
    assert answers(model) == answers(clean)


def test_what_is_deleted_during_a_rebuild_is_left_for_the_next():
    x, labels, ids = stream(60)
    model = taught(x, ["doomed", *labels[1:]], ids)
    replay = HistoryReplay(model._model.store, model._learner)
    model.forget("doomed")
    replay.run(MemoryStore)
    model.delete(ids[:1], wait=False)
    replay.finish()
    assert replay.target.history.state.is_erasing
    assert replay.learner.snapshot().status.labels == model.status().labels


def test_a_file_holds_the_history_only_if_samples_were_named(tmp_path):
    x, labels, ids = stream(100)
    taught(x, labels, ids).save(tmp_path / "named")
    taught(x, labels, None).save(tmp_path / "unnamed")
    assert Sedem.load(tmp_path / "named").delete(ids[:3]).samples_seen == 97
    assert Sedem.load(tmp_path / "unnamed").status().history is None


def test_a_file_holds_the_inputs_that_wait_for_their_labels(tmp_path):
    x, labels, _ = stream(20)
    model = taught(x, labels, None)
    model.predict(x[:1] + 1, ids=["order"])
    model.save(tmp_path / "file")
    assert Sedem.load(tmp_path / "file").feedback(["order"], ["a"]).samples_seen == 21


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=8), st.integers(1, 60))
def test_listed_batches_do_not_depend_on_how_the_samples_came(sizes, rows):
    photos = [bytes(size * 37 % 500) + b"x" for size in range(sum(sizes))]

    def bounds(sizes):
        ends = np.cumsum(sizes).tolist()
        parts = [
            Learn(as_batch(photos[b - n : b]), list(range(b - n, b)))
            for n, b in zip(sizes, ends, strict=True)
        ]
        return [batch.labels for batch in rebatching.rebatched(parts)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rebatching, "BATCH_ROWS", rows)
        patch.setattr(rebatching, "MAX_BATCH_BYTES", 2000)
        assert bounds(sizes) == bounds([len(photos)])
        assert sum(bounds(sizes), []) == list(range(len(photos)))  # noqa: RUF017


IDS, LABELS = st.sampled_from([f"s{n}" for n in range(12)]), st.sampled_from("abc")
STEPS = st.one_of(
    st.tuples(st.just("learn"), IDS, st.integers(0, 3), LABELS),
    st.tuples(st.just("relabel"), IDS, LABELS),
    st.tuples(st.just("delete"), IDS),
    st.tuples(st.just("rename"), LABELS, LABELS),
    st.tuples(st.just("forget"), LABELS),
    st.tuples(st.just("rebuild")),
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(STEPS, max_size=25), st.integers(0, 12))
def test_any_edits_leave_what_a_dictionary_would(steps, begun):
    x, labels, ids = stream(12)
    model = Sedem(**SMALL | {"step_size": 4, "warmup": 4})
    expected = {ids[row]: (row, labels[row]) for row in range(begun)}
    if begun:
        model.learn(x[:begun], labels[:begun], ids=ids[:begun])
    for step in [*steps, ("rebuild",)]:
        known = {label for _, label in expected.values()}
        match step:
            case "learn", id_, row, label:
                model.learn(x[[row]], [label], ids=[id_])
                expected[id_] = row, label
            case "relabel", id_, label:
                model.relabel([id_], [label])
                expected |= {id_: (expected[id_][0], label)} if id_ in expected else {}
            case "delete", id_:
                model.delete([id_], wait=False)
                expected.pop(id_, None)
            case "rename", old, new if old in known:
                model.rename(old, new)
                expected = {k: (r, new if v == old else v) for k, (r, v) in expected.items()}
            case "forget", old if old in known:
                model.forget(old)
                expected = {k: v for k, v in expected.items() if v[1] != old}
            case ("rebuild",):
                model.rebuild()
        counts = [label for _, label in expected.values()]
        assert model.status().labels == {label: counts.count(label) for label in counts}
        listed = {s.id: (s.input.tobytes(), s.label) for s in model.samples(inputs=True)}
        assert listed == {id_: (x[row].tobytes(), label) for id_, (row, label) in expected.items()}
        if expected:
            assert set(model.predict(x).labels) <= set(counts)
