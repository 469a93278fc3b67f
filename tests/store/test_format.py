"""The storage format is pinned: a tag or a key that changes would orphan users' files."""

import dataclasses
import pickle
from pathlib import Path

import pytest

from sedem_stream import Sedem
from sedem_stream.store.format.codec import Packed
from sedem_stream.store.format.tags import RECORDS
from tests.streams import SMALL, answers, blobs

PINNED = Path(__file__).with_name("keys.txt")


def test_tags_and_keys_are_the_pinned_ones():
    """Add new ones to the file. Changing or removing one needs a new version and an upgrade."""
    lines = (line.split() for line in PINNED.read_text().splitlines())
    pinned = {tag: set(keys) for tag, *keys in lines}
    assert {tag: set(record.attributes) for tag, record in RECORDS.items()} == pinned


@pytest.mark.parametrize("tag", RECORDS)
def test_every_attribute_that_a_class_is_built_from_has_a_key(tag):
    kind, attributes = RECORDS[tag]
    built_from = [each.name for each in dataclasses.fields(kind) if each.init]
    assert sorted(attributes.values()) == sorted(built_from)


def test_a_class_with_no_tag_is_not_stored():
    with pytest.raises(TypeError, match=r"model\.0 is a PosixPath, which has no tag"):
        Packed.of([Path()])


def test_a_pickled_model_names_no_class_of_the_learner():
    model, (x, labels) = Sedem(**SMALL), blobs(["cat", "dog"], 100)
    model.learn(x, labels)
    assert b"sedem_stream.learner" not in (data := pickle.dumps(model))
    assert answers(pickle.loads(data), x) == answers(model, x)
