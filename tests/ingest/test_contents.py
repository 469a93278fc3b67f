"""Texts and photos, in a table's columns and in files of their own."""

import hashlib

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sedem_client import Text
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest import ReadOptions, open_source, source
from tests.ingest.reading import batches_of, read
from tests.photos import write_photos
from tests.texts import tickets, write_texts

TEXTS = {"model_inputs": {"input": "text"}}
SENTENCE = "the parcel has still not come"


def csv(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


@pytest.fixture
def photos(tmp_path):
    """Their paths from the table's folder, and their bytes."""
    files = sorted(write_photos(tmp_path / "img", ["a"], 2).glob("a/*"))
    return [f"img/a/{file.name}" for file in files], [file.read_bytes() for file in files]


@pytest.mark.parametrize(
    ("cells", "is_text"),
    [
        (list(tickets(30).text), True),
        ([SENTENCE] * 30, True),
        ([f"late parcel number {n}" for n in range(30)], True),
        (["荷物がまだ届いていません"] * 3, True),
        ([""] * 300 + [SENTENCE], True),
        (["United Arab Emirates", "Papua New Guinea"] * 15, False),
        ([f"Ada Lovelace{n}" for n in range(30)], False),
        ([f"Monday, January {n}, 2024 at 2:30 PM" for n in range(1, 31)], False),
    ],
)
def test_free_text_is_told_from_categories(tmp_path, cells, is_text):
    notes = []
    x, _, _ = read(csv(tmp_path / "a.csv", body=cells, n=1, label="x"), note=notes.append)
    assert {isinstance(row.get("body"), Text) for row in x} == {is_text}
    assert any("'body' is read as text" in note for note in notes) == is_text


def test_a_text_is_never_taken_for_a_number(tmp_path):
    cells = [SENTENCE, "1,234", f'"{SENTENCE}";\nagain', "NA", SENTENCE]
    x, _, _ = read(csv(tmp_path / "a.csv", body=cells, n=1, label="x"))
    assert [row["body"] for row in x] == [*cells[:3], "", SENTENCE]


def test_flags_overrule_what_is_detected(tmp_path):
    path = csv(tmp_path / "a.csv", code=["404", "500"], body=SENTENCE, label="x")
    row = read(path, text=("Code",), mixed=("body",))[0][0]
    assert [(type(cell), cell) for cell in row.values()] == [(Text, "404"), (str, SENTENCE)]
    with pytest.raises(InvalidInput, match="--text label: that column has another part"):
        read(path, text=("label",))


def test_an_empty_text_is_answered_but_not_learned(tmp_path):
    path = csv(tmp_path / "a.csv", body=["help me", ""], label="x")
    assert read(path)[0] == ["help me"]
    assert read(path, "predict", **TEXTS)[0] == ["help me", ""]


@pytest.mark.parametrize(
    "texts",
    [
        ["late; again", "a | b", "refund", "hello", "thanks"],
        ["Hello, my parcel is late", "Sorry, no"],
    ],
)
def test_one_column_of_texts_has_no_separator(saved, texts):
    assert read(saved("\n".join(["body", *texts]), "a.csv"), "predict", **TEXTS)[0] == texts


def test_a_title_is_not_taken_for_a_columns_name(saved):
    assert read(saved("Tickets\nid,body\n7,late\n", "a.csv"), "predict", **TEXTS)[0] == ["late"]
    for first in (SENTENCE, "```csv"):
        with pytest.raises(InvalidInput, match="a header seems to be missing"):
            read(saved(f"{first}\nrefund me", "a.csv"), "predict", **TEXTS)


def test_a_model_of_texts_takes_one_column(tmp_path):
    path = csv(tmp_path / "a.csv", subject=[f"re: {SENTENCE}"], body=[SENTENCE], plan=["pro"])
    with pytest.raises(InvalidInput, match=r"give --text with one of .*: subject, body$"):
        read(path, "predict", **TEXTS)
    assert read(path, "predict", text=("body",), **TEXTS)[0] == [SENTENCE]
    assert read(path, "predict", ignore=("subject",), **TEXTS)[0] == [SENTENCE]


def test_a_models_columns_are_read_as_it_learned_them(tmp_path, photos):
    kinds = {"body": "category", "file": "category", "short": "text"}
    model, notes = {"model_columns": tuple(kinds), "model_inputs": kinds}, []
    path = csv(tmp_path / "a.csv", body=SENTENCE, file=photos[0], Short="12", label="x")
    row = read(path, note=notes.append, **model)[0][0]
    assert row == {"body": SENTENCE, "file": photos[0][0], "short": "12"}
    assert list(map(type, row.values())) == [str, str, Text]
    assert "learned 'file' as categories; a new one would read photos" in notes[0]
    assert type(read(path, text=("body",), **model)[0][0]["body"]) is Text
    with pytest.raises(InvalidInput, match="has not learned 'file' as photos"):
        read(path, photo=("file",), **model)


def test_a_path_finds_its_photo_however_its_accents_are_stored(tmp_path, photos):
    names, files = ["caf\u00e9.jpg", "the\u0301.jpg"], photos[1][:2]
    for name, file in zip(names, files, strict=True):
        (tmp_path / name).write_bytes(file)
    table = csv(tmp_path / "a.csv", image=["cafe\u0301.jpg", "th\u00e9.jpg"], label="x")
    assert read(table)[0] == files


def test_paths_start_at_the_table_or_at_the_working_directory(tmp_path, photos, monkeypatch):
    paths, files = photos
    windows = [path.replace("/", "\\") for path in paths]
    assert read(csv(tmp_path / "a.csv", image=windows, label="x"))[0] == files
    bare = csv(tmp_path / "b.csv", image=[path.rpartition("/")[2] for path in paths], label="x")
    with pytest.raises(InvalidInput, match=r"line 2: there is no photo at '0-0.JPG'; paths start"):
        read(bare)
    monkeypatch.chdir(tmp_path / "img/a")
    assert read(bare)[0] == files


def test_a_photo_that_is_gone_or_damaged_is_a_gap(tmp_path, photos):
    (tmp_path / "cut.png").write_bytes(photos[1][1][:60])
    cells, notes = [photos[0][0], "gone.png", "cut.png", ""], []
    path = csv(tmp_path / "a.csv", image=cells, n=1, label="x")
    assert [row["image"] for row in read(path, note=notes.append)[0]] == [photos[1][0], *[b""] * 3]
    assert "line 3 of" in notes[1]
    assert "not a readable image" in notes[2]
    assert read(path, ignore=("n",))[2] == [1]
    with pytest.raises(InvalidInput, match=r"every row of .* was left out"):
        read(csv(tmp_path / "a.csv", image=["cut.png"], label="x"))


def test_links_to_photos_are_left_out_and_never_fetched(tmp_path):
    notes = []
    path = csv(tmp_path / "a.csv", image=["https://example.invalid/a.jpg"], n=1, label="x")
    assert read(path, note=notes.append)[0] == [{"n": 1}]
    assert "download the photos" in notes[0]


def test_hugging_faces_images_are_photos(tmp_path, photos):
    paths, files = photos
    cells = [{"bytes": files[0], "path": None}, {"bytes": None, "path": paths[1]}, None]
    pq.write_table(pa.table({"image": cells, "label": [0, 1, 0]}), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet")[:2] == (files, [0, 1])
    sound = [{"bytes": b"RIFF\0\0\0\0WAVEfmt ", "path": "a.wav"}]
    pq.write_table(pa.table({"audio": sound, "label": [0]}), tmp_path / "a.parquet")
    with pytest.raises(InvalidInput, match="neither text, nor a photo"):
        read(tmp_path / "a.parquet")


def test_the_same_paths_to_other_photos_are_another_table(tmp_path, photos):
    def marks():
        with open_source(tmp_path / "a.csv", ReadOptions("learn")) as table:
            return list(table.marks())

    csv(tmp_path / "a.csv", image=photos[0], label="x")
    before = marks()
    assert marks() == before
    (tmp_path / photos[0][0]).write_bytes(photos[1][1])
    assert marks() != before


def test_long_texts_make_short_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BATCH_BYTES", 2 * len(SENTENCE))
    path = csv(tmp_path / "a.csv", body=[SENTENCE] * 7, n=1, label="x")
    assert list(map(len, batches_of(path))) == [3, 3, 1]
    assert list(map(len, batches_of(path, mixed=("body",)))) == [7]


def test_a_folder_of_text_files(tmp_path):
    folder, notes = write_texts(tmp_path, frame := tickets(3)), []
    (folder / "login/51060").write_bytes(b"\xef\xbb\xbfLocked\r\nout\r\n")
    (folder / "login/wide.txt").write_text("Locked out", "utf-16")
    (folder / "login/empty.txt").touch()
    (batch,) = batches_of(folder, note=notes.append)
    assert batch.x == [*frame.text[:2], "Locked\nout", frame.text[2]]
    assert batch.labels == ["billing", "login", "login", "shipping"]
    assert batch.names[2] == hashlib.sha256((folder / "login/51060").read_bytes()).hexdigest()
    assert [note.rpartition("/")[2] for note in notes[1:]] == [
        "empty.txt: empty",
        "wide.txt: not UTF-8 text; save it as that",
    ]
    assert read(folder / "billing/0.txt", "predict", **TEXTS)[0] == [frame.text[0]]


def test_captions_beside_photos_do_not_make_a_folder_of_texts(tmp_path, photos):
    for path in photos[0]:
        (tmp_path / path).with_suffix(".txt").write_text(SENTENCE)
    assert read(tmp_path / "img")[0] == photos[1]
    assert read(tmp_path / "img", **TEXTS)[0] == [SENTENCE] * 2
