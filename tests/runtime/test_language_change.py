"""The default text stem, with two small encoders in the places of the real ones."""

import pytest

from sedem_client import Text
from sedem_stream import Sedem
from sedem_stream.features.stems import languages
from sedem_stream.runtime.adaptation import language_change
from sedem_stream.runtime.requests import SetHistory
from tests.features.conftest import save_text_model, text_model  # noqa: F401
from tests.runtime.rig import learning
from tests.runtime.test_rebuilds import until_exact
from tests.texts import GERMAN, tickets

IN_ENGLISH = tickets(60).text.tolist(), tickets(60).label.tolist()
IN_GERMAN = tickets(12, subjects=GERMAN).text.tolist(), tickets(12).label.tolist()


@pytest.fixture(scope="module")
def other_model(save_text_model):  # noqa: F811
    return str(save_text_model(seed=1))


@pytest.fixture(autouse=True)
def encoders(monkeypatch, text_model, other_model):  # noqa: F811
    monkeypatch.setattr(languages, "ENGLISH", text_model)
    monkeypatch.setattr(languages, "MULTILINGUAL", other_model)


def encoder_of(model):
    return model._learner.snapshot().schema.fields["input"].stem.name


def test_the_first_texts_choose_the_encoder():
    english, german, migrated = Sedem(), Sedem(), Sedem(preprocessing="basic")
    english.learn(*IN_ENGLISH)
    german.learn(*IN_GERMAN)
    migrated.learn(*IN_GERMAN)
    assert encoder_of(english) == encoder_of(migrated) == languages.ENGLISH
    assert encoder_of(german) == languages.MULTILINGUAL


def test_a_new_language_changes_the_encoder_and_a_stray_text_does_not(rig):
    rig.write(SetHistory(1 << 20), learning(*IN_ENGLISH), learning(IN_GERMAN[0][:1], ["billing"]))
    assert not rig.writer.history.rebuilding
    (receipt,) = rig.write(learning(*IN_GERMAN))
    assert receipt.write == rig.writer.planning_write
    until_exact(rig)
    rig.restart()
    assert rig.writer.snapshot.schema.fields["input"].stem.name == languages.MULTILINGUAL
    assert rig.writer.snapshot.samples_seen == 73


def test_an_encoder_that_the_user_chose_stays():
    model = Sedem(text_stem=languages.ENGLISH)
    model.learn(*IN_ENGLISH)
    model.learn(*IN_GERMAN)
    assert encoder_of(model) == languages.ENGLISH


def test_rows_with_no_text_have_no_say_in_the_language():
    model = Sedem()
    model.learn([{"note": Text(""), "age": age} for age in range(200)], ["login", "billing"] * 100)
    model.learn([{"note": text, "age": 1} for text in IN_GERMAN[0]], IN_GERMAN[1])
    assert model._learner.settings.text_stem == languages.MULTILINGUAL


def test_learning_goes_on_while_the_other_encoder_cannot_be_had(monkeypatch, tmp_path, caplog):
    model = Sedem()
    model.learn(*IN_ENGLISH)
    with monkeypatch.context() as patched:
        patched.setattr(languages, "MULTILINGUAL", str(tmp_path / "missing"))
        patched.setattr(language_change, "RETRY_SECONDS", 0)
        model.learn(*IN_GERMAN)
    assert encoder_of(model) == languages.ENGLISH and "keep the English encoder" in caplog.text
    model.learn(["my bill is wrong"], ["billing"])
    assert encoder_of(model) == languages.MULTILINGUAL
