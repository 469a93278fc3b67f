import numpy as np
import pytest

from sedem_stream.device import CPU
from sedem_stream.features.inputs.choice import MAX_CONTENT_COLUMNS
from sedem_stream.features.stems.ngram_index import NgramIndex
from sedem_stream.features.stems.sparse_ngrams import packed_ngrams, unpacked
from tests.texts import tickets


def cosine(text, other):
    vectors = unpacked([packed_ngrams(text), packed_ngrams(other)])
    return (vectors @ vectors.T)[0, 1]


def test_what_is_packed_is_pinned():
    """Stored samples depend on it."""
    assert packed_ngrams("卡").hex() == "93430f05ff97f20f934de61893e4af1a"


def test_each_word_pair_and_run_within_a_word_is_counted_once():
    words = ["ab", "c", "ab c"]
    runs = [" a", "ab", "b ", " ab", "ab ", " ab ", " c", "c ", " c "]
    assert unpacked([packed_ngrams("ab c")]).nnz == len(words) + len(runs)


@pytest.mark.parametrize("text", ["", " ", "?", "Größe 42", "ขอคืนเงิน", "x" * 100_000])
def test_every_text_has_unit_length(text):
    assert cosine(text, text) == pytest.approx(1)


def test_the_texts_of_a_samples_fields_stay_apart():
    both = packed_ngrams("late parcel", 0) + packed_ngrams("wrong bill", MAX_CONTENT_COLUMNS - 1)
    last = unpacked([both, packed_ngrams("no second text")], MAX_CONTENT_COLUMNS - 1)
    assert (last != unpacked([packed_ngrams("wrong bill"), b""])).nnz == 0


def test_case_spacing_and_composition_make_no_difference():
    assert packed_ngrams("CAFE\u0301  au\nlait") == packed_ngrams("café au lait")


def test_a_misspelling_or_a_script_with_no_spaces_still_matches():
    assert cosine("password", "pasword") > 0.3 > cosine("password", "parcel")
    assert cosine("ขอคืนเงินด้วย", "คืนเงินได้ไหม") > 0.1 > cosine("ขอคืนเงินด้วย", "ลืมรหัสผ่าน")


def test_a_replys_own_words_count_for_more_than_its_thread():
    reply = "where is my parcel?\n" + "> the invoice was wrong\n" * 40
    assert cosine(reply, "where is my parcel?") > 1.5 * cosine(reply, "the invoice was wrong")


@pytest.mark.parametrize("count", [1, 5, 60])
def test_the_index_gives_the_cosines_of_the_plain_product(count):
    texts = [packed_ngrams(text) for text in tickets(count).text]
    queries = [b"", *map(packed_ngrams, ["", "unheard of", *tickets(9, seed=1).text])]
    expected = (unpacked(queries) @ unpacked(texts).T).toarray()
    np.testing.assert_allclose(
        NgramIndex(unpacked(texts), CPU).cosines(unpacked(queries)), expected, atol=1e-5
    )
