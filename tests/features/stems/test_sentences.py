import json
import pickle
import shutil

import numpy as np
import pytest
import torch

from sedem_client.batch import Batch, Embeddings
from sedem_client.values import as_batch
from sedem_stream import Sedem
from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems.sentences import SentenceStem
from sedem_stream.learner import check_stem, preset
from sedem_stream.store.format.codec import Packed, dumps, loads
from tests.features.hub_cache import forget_loaded_stems
from tests.learner.teaching import CPU, accuracy, exported, same_state, small_learner, teach
from tests.texts import tickets

TEXTS, LABELS = (column.tolist() for _, column in tickets(90).items())


def test_the_default_model_knows_words_that_it_was_not_taught():
    model = Sedem()
    model.learn(["I was charged twice", "my parcel is late"], ["billing", "shipping"])
    answers = model.predict(["where has the package got to?", "wrong amount on the invoice"])
    assert answers.labels == ["shipping", "billing"]


def test_the_features_are_the_librarys_own_with_the_models_prompt(save_text_model):
    from sentence_transformers import SentenceTransformer

    folder = str(save_text_model(prompts={"query": "query "}, default_prompt_name="query"))
    texts, theirs = [*TEXTS[:5], "", "my parcel " * 9000], SentenceTransformer(folder)
    expected = theirs.encode(texts, normalize_embeddings=True)
    features = SentenceStem.of(folder, CPU)(texts).numpy() / 48**0.5
    np.testing.assert_allclose(features, expected, atol=1e-5)
    assert abs(theirs.encode(texts, prompt="", normalize_embeddings=True) - expected).max() > 1e-3


def test_a_texts_pass_and_its_features_are_the_same_whatever_comes_with_it(text_model, graph_runs):
    stem = SentenceStem.of(text_model, CPU)
    graph_runs.clear()
    together = stem(TEXTS, repeatably=True)
    for seed in range(6):
        rows = np.random.default_rng(seed).permutation(90)[: 2**seed]
        assert stem([TEXTS[row] for row in rows], repeatably=True).equal(together[rows])
    assert len(set(graph_runs)) == len({tokens for _, tokens in graph_runs}) > 1
    forget_loaded_stems()
    assert stem(TEXTS, repeatably=True).equal(together)


def test_static_word_vectors_can_be_the_stem(text_model, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    vectors = StaticEmbedding(SentenceTransformer(text_model).tokenizer, embedding_dim=16)
    (theirs := SentenceTransformer(modules=[vectors])).save(str(tmp_path), create_model_card=False)
    features = SentenceStem.of(str(tmp_path), CPU)(TEXTS, repeatably=True) / 16**0.5
    np.testing.assert_allclose(features, theirs.encode(TEXTS, normalize_embeddings=True), atol=1e-5)


@pytest.mark.parametrize("wrap", [str, lambda text: {"body": text, "urgent": len(text) % 2}])
def test_each_text_is_encoded_once_and_never_on_replay(text_model, texts_encoded, wrap):
    learner, replayed = (small_learner(text_stem=text_model) for _ in range(2))
    for at in range(0, 90, 9):
        x, labels = list(map(wrap, TEXTS[at : at + 9])), LABELS[at : at + 9]
        if not at:
            learner.check(x, labels)
        learner.learn(accepted := learner.accept(x, labels))
        replayed.learn(replayed.accept(loads(dumps(accepted.samples)), labels))
    assert texts_encoded == TEXTS
    assert same_state(exported(learner), exported(replayed))
    assert accuracy(learner, accepted.samples, labels) == 1
    assert texts_encoded == TEXTS + sorted(set(LABELS))  # The fit reads the labels' names.


def test_another_stems_embeddings_are_dropped(text_model, save_text_model):
    ours, theirs = (small_learner(text_stem=str(n)) for n in (text_model, save_text_model(seed=1)))
    foreign = theirs.accept(TEXTS, LABELS).samples
    assert dumps(ours.accept(foreign, LABELS).samples) == dumps(ours.accept(TEXTS, LABELS).samples)
    plain = small_learner(text_stem="ngrams").accept(foreign, LABELS).samples
    assert plain == as_batch(TEXTS)


def test_embeddings_go_with_their_rows(text_model):
    teach(learner := small_learner(text_stem=text_model), TEXTS, LABELS)
    batch = learner.snapshot().embedded(as_batch(TEXTS))
    assert [type(field) for field in batch.fields.values()][1:] == [Embeddings]
    rejoined = Batch.joined([batch.take([7, 3]), batch[:1]])
    assert dumps(rejoined) == dumps(learner.accept([TEXTS[n] for n in (7, 3, 0)], [1] * 3).samples)
    assert rejoined.row(1) == TEXTS[3]


def test_a_stored_stem_opens_with_its_own_weights_and_settings_alone(save_text_model):
    state = Packed.of(SentenceStem.of(str(folder := save_text_model()), CPU))
    assert state.stems() == {str(folder)}
    settings = folder / "config_sentence_transformers.json"
    prompted = {"prompts": {"query": "my parcel is late " * 5}, "default_prompt_name": "query"}
    settings.write_text(json.dumps(json.loads(settings.read_text()) | prompted))
    forget_loaded_stems()
    with pytest.raises(InvalidInput, match="gives other features"):
        state.unpack()

    shutil.copy(save_text_model(seed=1) / "model.safetensors", folder)
    forget_loaded_stems()
    with pytest.raises(InvalidInput, match="not those that the model was learned with"):
        state.unpack()


def test_code_in_a_models_folder_is_never_run(save_text_model):
    folder = save_text_model()
    (folder / "custom.py").write_text(f"open({str(folder / 'ran')!r}, 'w')\nclass Pooling: ...")
    modules = json.loads((folder / "modules.json").read_text())
    modules[-1]["type"] = "custom.Pooling"
    (folder / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(InvalidInput, match="cannot load"):
        check_stem(preset(text_stem=str(folder)), CPU)
    assert not (folder / "ran").exists()


def test_a_model_that_cannot_be_had_names_the_stem_that_needs_none(tmp_path):
    with pytest.raises(InvalidInput, match=r"^cannot load .*--text-stem ngrams.*\Z"):
        Sedem(text_stem=str(tmp_path / "missing"))


def test_a_loaded_model_can_be_the_stem_and_is_frozen(text_model):
    from sentence_transformers import SentenceTransformer

    model = Sedem(text_stem=(own := SentenceTransformer(text_model)))
    model.learn(TEXTS, LABELS)
    before = model.predict(TEXTS).confidences
    torch.nn.init.zeros_(next(own.parameters()))
    assert (pickle.loads(pickle.dumps(model)).predict(TEXTS).confidences == before).all()


def test_an_e5_model_reads_each_text_after_the_prompt_that_its_makers_give(text_model, tmp_path):
    folder = str(shutil.copytree(text_model, tmp_path / "e5-small-v2"))
    prompted = SentenceStem.of(text_model, CPU)([f"query: {TEXTS[0]}"])
    assert SentenceStem.of(folder, CPU)(TEXTS[:1]).equal(prompted)


@pytest.mark.parametrize("word", ["parcel ", "卡", ", "])
def test_windows_hold_all_of_a_text_and_each_is_read_to_its_end(text_model, word):
    stem = SentenceStem.of(text_model, CPU)
    for count in (0, 1, 29, 31, 100, 700):
        windows = stem.windows(word * count)
        assert "".join(windows) == word * count
        tokens = stem._network.model.tokenizer(windows)["input_ids"]
        assert max(map(len, tokens)) <= 32


def test_a_sentence_at_the_end_of_a_long_text_decides_unless_the_model_is_older():
    def score(**settings):
        model = Sedem(**settings)
        model.learn([preamble + text for text in TEXTS[:9]], LABELS[:9])
        queries = ["a wrong amount on my bill", "I forgot my passcode", "the package is lost"]
        answers = model.predict([preamble + text for text in queries]).labels
        return np.mean(np.array(answers) == ["billing", "login", "shipping"])

    preamble = "I hope that you are all keeping well, as it has been a busy season. " * 17
    assert score() == 1
    assert score(preprocessing="basic") < 0.5
