"""Likely label errors, inputs for review, the reasons for an answer, and thresholds."""

import numpy as np
import pytest

from sedem_stream import Sedem
from sedem_stream.errors import InvalidInput
from tests.streams import SMALL

CENTRES = np.random.default_rng(0).normal(0, 1, (5, 130))


def clusters(rows, seed=0, noise=2.0):
    rng = np.random.default_rng(seed)
    y = rng.integers(5, size=rows)
    return CENTRES[y] + noise * rng.normal(size=(rows, 130)), y


def taught(x, y, **settings):
    model = Sedem(**SMALL | settings)
    model.learn(x, y, ids=range(len(y)))
    return model


def test_suspects_are_the_wrong_labels_until_a_person_confirms_them():
    x, y = clusters(600)
    wrong = np.arange(0, 600, 30)
    model = taught(x, np.where(np.isin(np.arange(600), wrong), (y + 1) % 5, y))
    found = model.suspects(20)
    assert len({int(each.id) for each in found} & set(wrong)) >= 18
    assert sum(each.suggested == y[int(each.id)] for each in found) >= 18
    model.relabel([found[0].id], [found[0].label])
    model.rebuild()
    assert found[0].id not in [each.id for each in model.suspects(600)]


def test_a_label_with_one_sample_makes_no_right_sample_suspect():
    x, y = clusters(600)
    before = {each.id for each in taught(x, y).suspects(600)}
    x = np.r_[x, clusters(1, seed=1)[0]]
    y = np.r_[y, 9]
    assert len({each.id for each in taught(x, y).suspects(600)} - before) <= 2


def test_review_offers_the_uncertain_and_the_unknown_and_no_duplicates():
    model = taught(*clusters(600))
    sure, _ = clusters(200, seed=1, noise=1)
    between = (CENTRES[0] + CENTRES[1]) / 2
    strange = np.random.default_rng(2).normal(0, 6, 130)
    ids = [*map(str, range(200)), *(f"between {n}" for n in range(10)), "strange"]
    model.predict(np.r_[sure, [between] * 10, [strange]], ids=ids)
    offered = model.review(2)
    assert sorted(each.id.split()[0] for each in offered) == ["between", "strange"]
    model.feedback(["strange"], [9])
    assert "strange" not in [each.id for each in model.review(300)]


def test_similar_samples_are_the_nearest():
    x, y = clusters(90)
    (nearest,) = taught(x, y).predict(x[40:41] + 0.01, similar=3).similar
    assert (nearest[0].id, [each.label for each in nearest]) == ("40", [y[40]] * 3)
    assert nearest[0].similarity > 0.99 > 0.7 > nearest[1].similarity >= nearest[2].similarity
    with pytest.raises(InvalidInput, match="keeps no memory"):
        taught(x, y, memory_size=0).predict(x, similar=1)


def test_reasons_name_the_column_that_decides():
    rng = np.random.default_rng(0)
    rows = [dict(zip("abcd", each, strict=True)) for each in rng.normal(size=(600, 4)).tolist()]
    model = taught(rows, [row["c"] > 1 for row in rows])
    (reasons,) = model.predict([{"a": 1, "b": -1, "c": 2.0, "d": None}], reasons=4).reasons
    assert reasons[0].column == "c"
    assert (len(reasons), reasons[0].value) == (3, "2")
    assert reasons[0].weight > 2 * abs(reasons[1].weight)


@pytest.mark.parametrize("as_table", [False, True])
def test_answers_above_the_threshold_reach_the_target(as_table):
    def inputs(x):
        return [dict(zip("abcdefgh", row, strict=False)) for row in x.tolist()] if as_table else x

    noise = 0.9 if as_table else 4.5
    x, y = clusters(2500, noise=noise)
    queries, truths = clusters(2000, 1, noise)
    count = 2500 if as_table else 490
    model = taught(inputs(x[:count]), y[:count])
    status = model.status(target_accuracy=0.93)
    result = model.predict(inputs(queries))
    is_sure = result.confidences >= status.confidence_threshold
    is_right = result.labels == truths
    assert is_right.mean() < 0.9 < is_right[is_sure].mean()
    assert is_sure.mean() == pytest.approx(status.coverage, abs=0.15)
    assert status.accuracy_curve[-1].at > 400


def test_a_corrected_rows_reasons_do_not_credit_its_irrelevant_columns():
    values = np.random.default_rng(0).normal(size=(300, 2))
    rows = [{"signal": signal, "noise": noise} for signal, noise in values]
    model = Sedem()
    model.learn(rows, ["high" if signal > 0 else "low" for signal in values[:, 0]])
    row = {"signal": 0.05, "noise": 0.1}
    model.learn([row], ["high"], ids=["corrected"])
    model.relabel(["corrected"], ["low"])

    result = model.predict([row], reasons=2)
    weights = {reason.column: reason.weight for reason in result.reasons[0]}
    assert result.labels == ["low"]
    # The correction alone is worth over four nats, and a row with a cell missing would lack it.
    assert abs(weights["noise"]) < 1.5
