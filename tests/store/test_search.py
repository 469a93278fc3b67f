"""Finding samples by their words, against a search that reads every input."""

import random
import unicodedata

import numpy as np
import pytest

from sedem_client import Text
from sedem_stream import Sedem
from sedem_stream.errors import InvalidInput
from sedem_stream.store import log
from tests.streams import SMALL

# Awkward in turn for case, for JSON, for SQL's patterns, and as words of a stored batch itself.
WORDS = ["Straße", "café", "ＡＢＣ", "退款", 'a"b', "c\\d", "5%", "x_y", "labels", "Texts", "cat"]


def found(model, words, **only):
    return [sample.id for sample in model.samples(1000, contains=words, **only)]


def test_a_search_finds_what_reading_every_input_would(monkeypatch):
    monkeypatch.setattr(log, "SCANNED_BYTES", 20_000)
    rng, model = random.Random(0), Sedem(text_stem="ngrams", **SMALL)
    for batch in range(12):
        ids = list({f"t{rng.randrange(60)}" for _ in range(rng.choice([1, 9]))})
        texts = ["\n".join(rng.sample(WORDS, 3)) for _ in ids]
        labels = [rng.choice(["cat", "dog"]) for _ in ids]
        model.learn(texts, labels, ids=sorted(ids), source=f"s{batch % 3}")
    model.undo("s1", wait=False)  # The samples that it replaced are in the log twice.
    held = model.samples(1000, inputs=True)
    for words in (rng.sample(WORDS, rng.choice([1, 2])) for _ in range(25)):
        expected = [each for each in held if set(words) <= set(each.input.split())]
        assert found(model, " ".join(words)) == [each.id for each in expected]
        dogs = [each.id for each in expected if each.label == "dog"]
        assert found(model, " ".join(words), label="dog") == dogs
        pages, before = [], None
        while page := model.samples(2, contains=" ".join(words), before=before):
            pages, before = pages + [each.id for each in page], page[-1].number
        assert pages == [each.id for each in expected]
    assert found(model, "STRASSE") == found(model, "Straße") != []
    assert found(model, unicodedata.normalize("NFD", "CAFÉ")) == found(model, "café") != []
    assert found(model, "abc") == found(model, "ＡＢＣ") != []
    assert found(model, "%_") == []


def test_a_row_is_found_by_its_texts_and_categories():
    model = Sedem(text_stem="ngrams", **SMALL)
    rows = [
        {"town": "Leeds", "note": Text("the parcel is late"), "grams": 5},
        {"town": "York", "note": Text("a late invoice"), "grams": 7},
        {"town": None, "note": None, "grams": 9},
    ]
    model.learn(rows, ["a", "b", "a"], ids=["1", "2", "3"], source="monday")
    assert found(model, "late") == ["2", "1"]
    assert found(model, "late leeds", source="monday") == ["1"]
    assert found(model, "late", ids=["2", "3"]) == ["2"]
    assert found(model, "grams") == found(model, "late", source="tuesday") == []
    assert found(model, " ") == ["3", "2", "1"]
    model.delete(["1"], wait=False)
    assert found(model, "late") == ["2"]
    with pytest.raises(InvalidInput, match="up to 512 characters"):
        found(model, "word " * 200)


def test_vectors_have_no_words():
    model = Sedem(**SMALL)
    model.learn(np.eye(2), ["input", "b"])
    assert found(model, "input") == []
