"""Several labels for one sample, in the learner and its history."""

import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream import Sedem, SedemMultiLabelClassifier
from sedem_stream.errors import InvalidInput, NotReady
from sedem_stream.features.stems.wording import Wording
from sedem_stream.learner import label_sets
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.sources.kernel import FEATURE_RIDGE, KernelRidge
from sedem_stream.learner.sources.points import FeaturePoints
from sedem_stream.learner.sources.targets import Targets
from tests.streams import SMALL, answers
from tests.tags import TAGS, micro_f1, tagged, without

WIDE = 128


def taught(x, sets, **options):
    model = Sedem(**SMALL | options)
    model.learn(x, sets, ids=range(len(sets)))
    return model


def as_images(x):
    """Each label lights one corner."""
    corners = np.clip(x[:, :4] / 2, 0, 1).reshape(-1, 2, 2)
    return np.kron(corners, np.ones((8, 8))) * np.random.default_rng(0).random((16, 16))


def as_texts(x):
    words = ("invoice", "password", "asap", "seven")
    return [
        " ".join([f"ticket {row[-1]:.4f}", *(w for w, v in zip(words, row, strict=False) if v > 1)])
        for row in x
    ]


@pytest.mark.parametrize(
    ("width", "convert"), [(8, np.asarray), (WIDE, np.asarray), (8, as_images), (8, as_texts)]
)
def test_every_kind_of_input_is_learned_and_status_knows_how_well(width, convert):
    x, sets = tagged(400, width=width)
    unseen, truths = tagged(300, seed=1, width=width)
    model = taught(convert(x), sets, text_stem="ngrams")
    result = model.predict(convert(unseen), top_k=4)
    status = model.status()
    f1 = micro_f1(result.labels, truths)
    assert f1 > 0.9
    assert (status.micro_f1, status.macro_f1) == pytest.approx((f1, f1), abs=0.05)
    assert result.top_probabilities.sum() == pytest.approx(sum(map(len, truths)), rel=0.1)
    assert () in result.labels and (7, "billing") in result.labels
    assert status.samples_held == 400 and status.thresholds.keys() == set(TAGS)


@pytest.mark.parametrize("width", [8, WIDE])
def test_earlier_samples_are_no_evidence_against_a_late_label(width):
    x, sets = tagged(600, width=width)
    unseen, truths = tagged(200, seed=1, width=width)
    model = taught(x, without("urgent", sets[:450]) + sets[450:])
    assert micro_f1(model.predict(unseen).labels, truths, only=["urgent"]) > 0.9
    assert micro_f1(model.predict(x[:450]).labels, sets[:450], only=["urgent"]) > 0.9
    assert model.status().precisions["urgent"] > 0.85
    assert len(model.suspects(100)) < 20

    # To give it to a few old samples does not turn all the others against it.
    old = [row for row in range(450) if "urgent" in sets[row]][:30:10]
    model.relabel(old, [sets[row] for row in old], wait=True)
    assert micro_f1(model.predict(unseen).labels, truths, only=["urgent"]) > 0.9


def test_a_stream_that_is_sorted_by_label_is_learned_as_well():
    x, sets = tagged(900, width=WIDE)
    unseen, truths = tagged(200, seed=1, width=WIDE)
    rows = sorted((r for r in range(900) if len(sets[r]) < 2), key=lambda row: str(sets[row]))
    model = taught(x[rows], [sets[row] for row in rows], multi_label=True)
    alone = [row for row in range(200) if len(truths[row]) < 2]
    assert micro_f1(model.predict(unseen[alone]).labels, [truths[row] for row in alone]) > 0.9


def test_a_new_label_answers_at_once_and_a_mistyped_one_takes_nothing():
    x, sets = tagged(600, width=WIDE)
    unseen, _ = tagged(200, seed=1, width=WIDE)
    model = taught(x, sets)
    new = np.zeros((2, WIDE), np.float32)
    new[:, 20] = 4
    new[1, 21] = 0.2
    model.learn([new[0], unseen[0]], [["new"], ["billign", "login"]])
    assert "new" in model.predict(new).labels[1]
    assert sum("billign" in each or "new" in each for each in model.predict(unseen).labels) < 5


def test_a_late_labels_kernel_is_that_of_the_samples_since_its_debut():
    features = torch.from_numpy(np.random.default_rng(0).normal(size=(120, 8))).float()
    rows = np.arange(120)
    is_high = features[:, 0].numpy() > 0
    queries = Queries(features, np.zeros((120, 0, 2)), rows, Wording.blank(120))
    sets = label_sets.packed([1, 2] if is_high[row] and row >= 40 else [1] for row in rows)
    targets = Targets.of_sets(np.ones(120, int), sets, np.zeros(120, bool))
    space = FeaturePoints(0, torch.zeros(8))
    fitted = KernelRidge.fit(space, queries, targets, rows, block=120)

    points = space(queries).numpy().astype(float)
    debut = 40 + is_high[40:].argmax()
    gram = np.exp(2 * points @ points.T - 2)
    for row in (3, 77):
        others = np.setdiff1d(rows[debut:], row)
        ridged = gram[np.ix_(others, others)] + FEATURE_RIDGE * np.eye(len(others))
        solved = np.linalg.solve(ridged, is_high[others] - is_high[debut:].mean())
        left_out = fitted.scores(queries, rows)[row, 1, 0]
        assert left_out == pytest.approx(gram[row, others] @ solved, abs=1e-3)


def test_a_model_of_one_label_refuses_several_and_changes_nothing():
    x, _ = tagged(4)
    model = taught(x, [["a"], "b", ("a",), "b"])
    before = answers(model, x), model.status()
    for labels in (["a", "b"], []):
        with pytest.raises(InvalidInput, match=r"row 1 has \d labels.*multi_label"):
            model.learn(x[:2], ["a", labels])
        with pytest.raises(InvalidInput, match="multi_label"):
            model.relabel([0], [labels])
    assert (answers(model, x), model.status()) == before and not before[1].multi_label


@pytest.mark.parametrize("one_hot", [[[0, 1], [1, 0]], [[0, 1, 0], [1, 0, 0]]])
def test_one_hot_rows_are_not_taken_for_sets(one_hot):
    with pytest.raises(InvalidInput, match="one-hot"):
        taught(tagged(2)[0], one_hot)


@pytest.mark.parametrize("options", [{"prior": "recent"}, {"memory_size": 0}])
def test_settings_that_cannot_serve_several_labels_are_named(options):
    with pytest.raises(InvalidInput, match="several labels need"):
        taught(*tagged(20), **options)


def test_a_model_may_begin_with_samples_that_have_no_label():
    x, sets = tagged(80)
    model = taught(x[:20], [[]] * 20, multi_label=True)
    assert model.status().samples_held == 20 and model.status().micro_f1 is None
    with pytest.raises(NotReady):
        model.predict(x)
    model.learn(x[20:], sets[20:])
    assert micro_f1(model.predict(x[20:]).labels, sets[20:]) > 0.7


def test_status_works_after_each_of_the_first_samples():
    x, _ = tagged(12)
    model = Sedem(**SMALL)
    for row in range(12):
        model.learn(x[row : row + 1], [[f"a{row}", f"b{row}"]])
        assert model.status().samples_held == row + 1


def test_it_answers_after_its_only_labelled_input_has_come_again_with_none():
    x, _ = tagged(2, width=WIDE)
    model = taught(x[[0, 0]], [["billing", "login"], []])
    assert model.predict(x, ids=["copy", "new"]).labels[0] == ()
    assert len(model.review()) == 2


def test_a_teacher_may_answer_once_every_label_is_forgotten():
    x, sets = tagged(10)
    model = taught(x[:9], sets[:9])
    model.predict(x[9:], ids=["asked"], target_accuracy=0.9)
    for label in model.status().labels:
        model.forget(label)
    model.feedback(["asked"], [["new"]], teacher=True)
    assert model.status().labels == {"new": 1}


@pytest.mark.parametrize("labels", [["a", "b"], [["a", "b"], ["b"]]])
def test_a_rebuild_cannot_change_how_many_labels_a_sample_has(labels):
    model = taught(tagged(2)[0], labels)
    before = model.status()
    with pytest.raises(InvalidInput, match="multi_label"):
        model.rebuild(multi_label=not before.multi_label)
    assert model.status() == before


def test_edits_of_labels_show_at_once_and_keep_the_samples():
    x, sets = tagged(200)
    model = taught(x, sets)
    model.relabel([0], [["new", "login"]])
    sets[0] = ["new", "login"]
    assert model.predict(x[:1]).labels == [("login", "new")]
    model.rename("login", "billing")
    model.forget("urgent")
    status = model.status()
    either = sum(bool({"login", "billing"} & {*own}) for own in sets)
    assert status.labels == {"billing": either, 7: sum(7 in own for own in sets), "new": 1}
    assert status.samples_held == status.history.samples == 200
    assert {label for own in model.predict(x).labels for label in own} == {"billing", 7, "new"}
    assert len(model.samples(500, label="billing")) == either
    assert model.samples(ids=[0])[0].label == ("billing", "new")

    model.forget("urgent", erase=True)
    assert model.status().samples_held == sum("urgent" not in own for own in sets)


EDITS = st.one_of(
    st.tuples(st.just("relabel"), st.integers(0, 59), st.lists(st.sampled_from(TAGS), unique=True)),
    st.tuples(st.just("delete"), st.integers(0, 59), st.none()),
    st.tuples(st.just("rename"), st.sampled_from(TAGS), st.sampled_from([*TAGS, "other"])),
    st.tuples(st.sampled_from(["forget", "erase"]), st.sampled_from(TAGS), st.none()),
)


@given(st.lists(st.tuples(EDITS, st.booleans()), max_size=4))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_after_any_edits_the_model_is_one_taught_what_remains(edits):
    x, sets = tagged(60, width=WIDE)
    unseen, _ = tagged(20, seed=1, width=WIDE)
    model = taught(x, sets)
    held = dict(enumerate(map(set, sets)))
    for source, ((verb, subject, value), is_undone) in zip("abcd", edits, strict=False):
        if subject not in (held if verb in ("relabel", "delete") else model.status().labels):
            continue
        before = held
        if verb == "relabel":
            model.relabel([subject], [value], source=source)
            held = held | {subject: set(value)}
        elif verb == "delete":
            model.delete([subject], wait=False)
            held = {id_: own for id_, own in held.items() if id_ != subject}
        elif verb == "erase":
            model.forget(subject, erase=True, wait=False)
            held = {id_: own for id_, own in held.items() if subject not in own}
        else:
            arguments = (subject, value) if value else (subject,)
            getattr(model, verb)(*arguments, source=source)
            held = {
                id_: {value if each == subject else each for each in own} - {None}
                for id_, own in held.items()
            }
        if is_undone and verb in ("relabel", "rename", "forget"):
            model.undo(source, wait=False)
            held = before
        assert {int(each.id): set(each.label) for each in model.samples(60)} == held
    model.rebuild()
    assert {int(each.id): set(each.label) for each in model.samples(60)} == held
    fresh = taught(x[list(held)], list(held.values()), multi_label=True)
    assert model.status().labels == fresh.status().labels
    if fresh.status().labels:
        assert answers(model, unseen) == answers(fresh, unseen)


def test_suspects_and_review_suggest_sets():
    x, sets = tagged(300)
    missing, extra = (next(r for r in range(100, 300) if sets[r] == s) for s in (["login"], []))
    sets[missing] = []
    sets[extra] = ["urgent"]
    model = taught(x, sets)
    found = {int(each.id): each.suggested for each in model.suspects(4)}
    assert (found[missing], found[extra]) == (("login",), ())

    queries = np.zeros((2, 8), np.float32)
    queries[:, 0] = 2
    queries[1, 1] = 1
    result = model.predict(queries, ids=["clear", "unsure"], similar=1)
    assert result.similar[0][0].label == ("billing",)
    assert result.confidences[0] > result.confidences[1]
    assert model.review(2)[0].suggested[0] == "billing"
    model.feedback(["unsure"], [["billing", "login"]])
    assert model.predict(queries[1:]).labels == [("billing", "login")]


def test_a_saved_model_answers_alike_and_gives_reasons(tmp_path):
    x, sets = tagged(150)
    rows = [dict(zip("abcdefgh", row.tolist(), strict=True)) for row in x]
    model = taught(rows, sets)
    model.save(tmp_path / "model")
    assert answers(Sedem.load(tmp_path / "model"), rows) == answers(model, rows)
    query = dict.fromkeys("abcdefgh", 0.0) | {"b": 2.0}
    assert model.predict([query], reasons=1).reasons[0][0].column == "b"


def test_rivers_protocol_scores_it_and_it_pickles():
    from river import evaluate, metrics

    x, sets = tagged(120)
    stream = [
        (dict(enumerate(row.tolist())), {tag: tag in own for tag in TAGS})
        for row, own in zip(x, sets, strict=True)
    ]
    model = SedemMultiLabelClassifier(**SMALL)
    metric = metrics.multioutput.MicroAverage
    assert model.predict_one(stream[0][0]) == {}
    assert evaluate.progressive_val_score(stream, model, metric(metrics.Accuracy())).get() > 0.8
    query = dict.fromkeys(range(8), 0.0) | {1: 2.0}
    copy = pickle.loads(pickle.dumps(model))
    assert copy.predict_one(query) == {tag: tag == "login" for tag in TAGS}
    assert copy.predict_proba_one(query)["login"][True] > 0.5
