import numpy as np
import pandas as pd
import pytest

from sedem_client.texts import are_texts
from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems.ngrams import NgramStem
from tests.learner.teaching import accuracy, answers, small_learner, teach
from tests.texts import tickets

TEXTS, LABELS = (column.tolist() for _, column in tickets(45).items())


@pytest.fixture(scope="module")
def learner():
    teach(learner := small_learner(text_stem="ngrams", ngram_features=256), TEXTS, LABELS)
    return learner


def test_ngrams_see_through_case_and_misspelling(learner):
    queries = ["INVOICES, payments", "pasword to my acount", "parcels and deliveries"]
    assert accuracy(learner, queries, ["billing", "login", "shipping"]) == 1
    assert learner.snapshot().status.inputs == {"input": "text"}


def test_what_ngrams_compute_is_pinned():
    """Stored models depend on it."""
    expected = [-1.454, -0.579, -1.211, 1.007, 0.246, 1.005]
    np.testing.assert_allclose(NgramStem(6)(["Où est ma carte? 我的卡 ma"])[0], expected, atol=1e-3)


def test_typographic_punctuation_is_no_part_of_a_word():
    plain, typeset = NgramStem(64)(["can't pay - que? 卡", "“can’t” «pay»—¿que? 「卡」。"])
    assert plain.equal(typeset)


def test_a_script_with_no_spaces_is_read_by_its_characters():
    card, lost_card, rain = NgramStem(512)(["我的卡在哪里", "我的卡丢了", "今天下雨"])
    assert card @ lost_card > card @ rain + 100


@pytest.mark.parametrize(
    "form", [tuple, np.array, pd.Series, lambda x: pd.DataFrame({"any name": x})]
)
def test_texts_may_come_in_any_container(learner, form):
    assert answers(learner.snapshot(), form(TEXTS)) == answers(learner.snapshot(), TEXTS)


def test_empty_and_long_texts_are_answered(learner):
    prediction = learner.snapshot().predict(["", " ... ", "my invoice " * 10**4, "x" * 10**5])
    assert np.isfinite(prediction.confidences).all() and prediction.labels[2] == "billing"


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ("my parcel", "single string; send a list"),
        ({"text": "my parcel"}, "single dict; send a list"),
        (["my parcel", None], "row 1 is a NoneType among texts"),
        (["my parcel", "\ud800"], "row 1 holds text that is not valid Unicode"),
        ([[1.0], [2.0]], "takes texts, not vectors"),
    ],
)
def test_what_is_no_text_is_refused(learner, x, cause):
    with pytest.raises(InvalidInput, match=cause):
        learner.accept(x, ["a", "b"])


@pytest.mark.parametrize(
    ("strings", "expected"),
    [
        (["my card is lost"], True),
        (["请问我的银行卡什么时候到"], True),
        ([f"Blue mug no. {n}" for n in range(20)], True),
        ([f"Blue mug no. {n % 4}" for n in range(20)], False),
        ([f"Mon, {n} Jan 2024 10:00 +01" for n in range(20)], False),
        ([f"https://example.com/a/b/c/{n}" for n in range(20)], False),
        (["Married-civ-spouse", "Some college, no degree", "Private"], False),
        ([], False),
    ],
)
def test_free_text_is_told_from_categories(strings, expected):
    assert are_texts(strings) == expected


def test_a_few_texts_that_share_nothing_with_their_labels_others_are_still_answered_as_taught():
    teach(learner := small_learner(text_stem="ngrams", ngram_features=256), TEXTS[:6], LABELS[:6])
    assert accuracy(learner, TEXTS[:6], LABELS[:6]) == 1
