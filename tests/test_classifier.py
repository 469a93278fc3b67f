import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
from river import checks, compose, datasets, evaluate, metrics, preprocessing

from sedem_stream import SedemClassifier, SedemMultiLabelClassifier
from sedem_stream.errors import InvalidInput
from tests.learner.teaching import exported, same_state
from tests.streams import SMALL, blobs


@pytest.fixture
def model():
    return SedemClassifier(**SMALL)


@pytest.mark.parametrize("kind", [SedemClassifier, SedemMultiLabelClassifier])
def test_the_example_runs(kind):
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {kind.__name__: kind}, "", None, 0)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted
    assert not results.failed


def test_rivers_checks_pass_with_none_skipped(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_a_pipeline_is_scored_progressively(model):
    pipeline = compose.Discard("hue-mean") | preprocessing.StandardScaler() | model
    stream = datasets.ImageSegments().take(300)
    assert evaluate.progressive_val_score(stream, pipeline, metrics.Accuracy()).get() > 0.6


def test_frames_keep_their_index_and_their_labels(model):
    x, names = blobs(["a", "b"], 60)
    frame = pd.DataFrame(x, range(100, 160)).assign(colour=pd.array(["red", pd.NA] * 30))
    labels = pd.Series([{"a": 0.5, "b": 1.5}[name] for name in names], frame.index)
    assert model.predict_many(frame).tolist() == [None] * 60
    model.learn_many(frame, labels)
    pd.testing.assert_series_equal(model.predict_many(frame), labels)


def test_rows_that_were_set_aside_are_learned_as_if_they_had_not_been():
    x, labels = blobs(["a", "b"], 420)
    rows = [dict(enumerate(row)) for row in x.tolist()]
    asked, unasked = (SedemClassifier(**SMALL | {"tree_rounds": 0}) for _ in range(2))
    for model in (asked, unasked):
        model.learn_many(pd.DataFrame(x[:350]), pd.Series(labels[:350]))
    for row, label in zip(rows[350:], labels[350:], strict=True):
        asked.predict_one(row)
        asked.learn_one(row, label)
        unasked.learn_one(row, label)
    assert asked._postponed.samples and not unasked._postponed.samples
    with pytest.raises(InvalidInput, match="float32"):
        asked.predict_one(rows[0] | {0: 1e300})
    asked = pickle.loads(pickle.dumps(asked))
    with pytest.raises(InvalidInput, match=r"row 0 .* float32"):
        asked.learn_one(rows[0] | {0: 1e300}, "a")
    assert same_state(exported(asked._learner), exported(unasked._learner))

    for model in (asked, unasked):
        model.predict_one(rows[0])
        model.learn_one(rows[0], "new")
    assert asked.predict_proba_one(rows[1]) == unasked.predict_proba_one(rows[1])


def test_no_more_rows_are_set_aside_than_a_batch_may_have():
    model = SedemClassifier(**SMALL | {"tree_rounds": 0, "max_batch_values": 40})
    for start in range(0, 160, 20):
        model.learn_many(pd.DataFrame({"x": range(start, start + 20)}) % 7, pd.Series(["a"] * 20))
    for _ in range(40):
        row = {"x": 1.0}
        model.predict_one(row)
        model.learn_one(row, "a")
    assert model._postponed.samples
    assert model._learner.samples_seen + len(model._postponed.samples) == 200


def test_a_pickled_model_goes_on_learning_alike(model):
    rows = list(datasets.ImageSegments().take(100))
    for x, y in rows[:50]:
        model.learn_one(x, y)
    copy = pickle.loads(pickle.dumps(model))
    for x, y in rows[50:]:
        model.learn_one(x, y)
        copy.learn_one(x, y)
    assert copy.predict_proba_one(rows[0][0]) == model.predict_proba_one(rows[0][0])


@pytest.mark.parametrize("dtype", [float, "Int64", "category"])
def test_a_missing_label_is_refused(model, dtype):
    with pytest.raises(InvalidInput, match="label of row 1 is missing"):
        model.learn_many(pd.DataFrame({"a": [1, 2]}), pd.Series([1, None], dtype=dtype))
    with pytest.raises(InvalidInput, match="missing"):
        model.learn_one({"a": 1}, float("nan"))
    assert model.predict_proba_one({"a": 1}) == {}


def test_two_columns_of_one_name_are_refused(model):
    with pytest.raises(InvalidInput, match="two columns are called 'a'"):
        model.learn_many(pd.DataFrame([[1, 2]], columns=["a", "a"]), pd.Series([1]))


def test_a_refused_sample_leaves_no_label(model):
    model.learn_one({"a": 1}, True)
    model.learn_one({}, True)
    with pytest.raises(InvalidInput, match="list in column 'b'"):
        model.learn_one({"b": [[1]]}, False)
    assert model.predict_proba_one({"b": 1}) == {True: 1}


def test_a_label_s_weight_scales_its_odds():
    rng, model = np.random.default_rng(0), SedemClassifier()
    for row in range(600):
        model.learn_one({"noise": rng.normal()}, row % 2, w=9.0 if row % 2 else 1.0)
    model = pickle.loads(pickle.dumps(model))

    answers = model.predict_proba_many(pd.DataFrame({"noise": rng.normal(size=200)}))
    assert answers[1].mean() == pytest.approx(0.9, abs=0.07)


def test_light_samples_give_way_to_heavy_ones_of_the_same_label():
    x = np.random.default_rng(0).uniform(-1, 1, 1200)
    is_wrong = np.arange(1200) % 3 > 0
    y, model = pd.Series((x > 0) ^ is_wrong), SedemClassifier()
    model.learn_many(pd.DataFrame({"x": x}), y, w=np.where(is_wrong, 0.01, 1))

    assert model.predict_many(pd.DataFrame({"x": [-0.7, 0.7]})).tolist() == [False, True]


def test_a_weight_of_zero_teaches_nothing_and_a_bad_one_is_refused():
    model = SedemClassifier()
    model.learn_one({"x": 1}, "a")
    model.learn_one({"x": 2}, "b", w=0)
    for bad in (-1, np.nan, "heavy", [1, 2]):
        with pytest.raises(InvalidInput, match="must be"):
            model.learn_one({"x": 3}, "c", w=bad)

    assert model.predict_proba_one({"x": 2}) == {"a": 1}
