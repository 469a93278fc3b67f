"""Which rows of a file count as new, against a model that only keeps marks."""

import hashlib
from collections import Counter

import numpy as np
import pytest

from sedem_client.marks import MARK, MarkedWrite
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest import ReadOptions, open_source
from sedem_stream.ingest.reruns.changes import Change, compare
from tests.photos import write_photos


def rows_of(inputs, labels):
    rows = np.zeros(len(inputs), MARK)
    # Odd factors spread small numbers as digests would be.
    rows["input"] = np.asarray(inputs) * 0x1E3779B97F4A7C15
    rows["label"] = np.asarray(labels) * 0x3F58476D1CE4E5B9
    return rows


def drawn(rng, count, kinds):
    inputs = rng.integers(kinds, size=count)
    return rows_of(inputs, inputs % 3)


class Model:
    def __init__(self):
        self.writes, self.samples = [], {}

    def learn(self, rows, source="rows.csv", narrowed=None):
        """`narrowed` is the rows without their new columns, if they have any."""
        changes = compare(rows, source, self.writes, None if narrowed is None else lambda: narrowed)
        sent = np.flatnonzero(changes.kinds != Change.NONE)
        numbers = []
        for row in sent:
            numbers.append(
                changes.replaces[row] if changes.replaces[row] >= 0 else len(self.samples)
            )
            self.samples[numbers[-1]] = rows[row].item()
        self.writes.append(MarkedWrite(changes.file, source, rows[sent], np.array(numbers, int)))
        return len(sent)

    def holds(self, *files):
        return Counter(self.samples.values()) == Counter(np.concatenate(files).tolist())


KINDS = pytest.mark.parametrize("kinds", [4, 100, 1000, 2**40])


@KINDS
@pytest.mark.parametrize("seed", range(5))
def test_the_model_follows_a_file_through_growth_and_edits(kinds, seed):
    rng, model = np.random.default_rng(seed), Model()
    rows = drawn(rng, 400, kinds)
    model.learn(rows)
    for _ in range(8):
        rows, field = rows.copy(), rng.choice(["input", "label", "grow"])
        if field == "grow":
            rows = np.concatenate([rows, drawn(rng, 20, kinds)])
        else:
            rows[field][rng.integers(len(rows))] = drawn(rng, 1, kinds)[field][0]
        assert model.learn(rows) <= (20 if field == "grow" else 1)
        assert model.holds(rows)
    assert model.learn(rng.permutation(rows), "renamed.csv") == 0


@KINDS
@pytest.mark.parametrize("source", ["rows.csv", "other.csv"])
def test_rows_that_two_files_share_by_chance_count_twice(kinds, source):
    for seed in range(20):
        rng, model = np.random.default_rng(seed), Model()
        first, second = drawn(rng, 400, kinds), drawn(rng, rng.integers(50, 800), kinds)
        model.learn(first)
        model.learn(second, source)
        assert model.holds(first, second)
        assert model.learn(second, source) == model.learn(first) == 0


IRREGULAR = np.random.default_rng(0).integers(3, size=300)


@pytest.mark.parametrize(
    ("labels", "source", "has_new_columns", "is_the_same_table"),
    [
        (IRREGULAR, "rows.csv", False, True),
        (IRREGULAR, "wider.csv", True, True),
        (IRREGULAR, "other.csv", False, False),
        (np.sort(IRREGULAR), "rows.csv", True, True),
        (np.sort(IRREGULAR), "rows.csv", False, False),
        (np.sort(IRREGULAR), "other.csv", True, False),
        (np.arange(300) // 2, "rows.csv", False, False),
        (np.arange(300) % 70, "rows.csv", False, False),
        (np.zeros(300, int), "rows.csv", True, False),
    ],
)
def test_a_table_whose_every_row_has_changed_is_known_by_its_labels(
    labels, source, has_new_columns, is_the_same_table
):
    model = Model()
    first, second = (rows_of(start + np.arange(300), labels) for start in (0, 1000))
    model.learn(first)
    # The old columns have changed too, so only the labels are left to go by.
    narrowed = rows_of(2000 + np.arange(300), labels) if has_new_columns else None
    model.learn(second, source, narrowed)
    assert model.holds(second) if is_the_same_table else model.holds(first, second)
    assert model.learn(second, source) == 0


def widened(rows):
    wider = rows.copy()
    wider["input"] ^= 0x5DEECE66D
    return wider


@pytest.mark.parametrize("source", ["rows.csv", "wider.csv"])
def test_a_sorted_table_may_gain_a_column_and_more_rows_at_once(source):
    model = Model()
    grown = rows_of(np.arange(320), np.arange(320) // 100)
    model.learn(grown[:300])
    model.learn(widened(grown), source, narrowed=grown)
    assert model.holds(widened(grown))


@pytest.mark.parametrize(
    ("labels", "edit", "gains_a_column"),
    [
        (IRREGULAR, lambda rows: np.delete(rows, [0, 150]), False),
        (IRREGULAR, lambda rows: rows[:200], False),
        (IRREGULAR, np.random.default_rng(0).permutation, True),
        (np.sort(IRREGULAR), lambda rows: np.delete(rows, 150), True),
    ],
)
def test_a_table_whose_columns_and_rows_have_both_changed_is_refused(labels, edit, gains_a_column):
    model = Model()
    first = rows_of(np.arange(300), labels)
    model.learn(first)
    edited = edit(first)
    with pytest.raises(InvalidInput, match="both its columns and its rows have changed"):
        model.learn(widened(edited), narrowed=edited if gains_a_column else None)

    # The advice works.
    model.learn(widened(first), narrowed=first if gains_a_column else None)
    model.learn(widened(edited))
    assert model.holds(widened(first))


@KINDS
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.97, 0.03]])
def test_a_new_export_may_gain_a_column(kinds, shares):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        first, second = (
            rows_of(rng.integers(kinds, size=2000), rng.choice(2, 2000, p=shares)) for _ in range(2)
        )
        model = Model()
        model.learn(first)
        assert model.learn(widened(second), narrowed=second) == 2000


def test_a_file_that_joins_two_teaches_neither_again():
    rng, model = np.random.default_rng(0), Model()
    monday, tuesday, later = (drawn(rng, 50, 2**40) for _ in range(3))
    model.learn(monday, "monday.csv")
    model.learn(tuesday, "tuesday.csv")
    assert model.learn(np.concatenate([tuesday, later, monday]), "all.csv") == 50


def test_marks_are_as_models_have_stored_them(saved):
    with open_source(saved("id,a,b,label\nx1,1.50,,yes\n"), ReadOptions("learn")) as table:
        ((_, *digests),) = table.marks()
    hashes = [hashlib.blake2b(each, digest_size=8) for each in (b"x1", b"a\x001.5", b"yes")]
    assert digests == [int.from_bytes(each.digest(), "little", signed=True) for each in hashes]


def test_a_spreadsheet_that_respells_a_row_does_not_change_its_mark(saved):
    def marks(text):
        with open_source(saved(text), ReadOptions("learn")) as table:
            return list(table.marks())

    written = "a,day,town,gap,label\n1.50,2024-01-31,Gen\u00e8ve,,x\n2.25,2024-02-20,Bern,1,y\n"
    resaved = "a;day;town;gap;label\n1,5;31.01.2024;Gene\u0300ve;NA;x\n2,25;20.02.2024;Bern;1;y\n"
    assert marks(written) == marks(resaved) != marks(written.replace("31", "30"))


def taught_by_0_1(path, producers):
    with open_source(path, ReadOptions("learn")) as source:
        return list(source.taught_by_0_1(producers, [mark.position for mark in source.marks()]))


def test_a_table_is_known_by_the_name_and_the_batches_of_release_0_1_0(saved):
    rows = "".join(f'{n},2024-01-31,"[1, 2]",{"NA" if n % 2 else "x"}\n' for n in range(310))
    name = "table-f94fd02b383411f5c429124ae283f998bda8e14fcf40db62b6e39056f5caaf47-0"
    path = saved(f"a,day,b,label\n{rows}")
    assert taught_by_0_1(path, {name: 2}) == list(range(0, 300, 2))
    assert taught_by_0_1(path, {name: 1}) == list(range(0, 256, 2))


def test_a_photo_and_an_archive_are_known_by_the_names_of_release_0_1_0(tmp_path):
    photo = write_photos(tmp_path / "photos", ["nut"], 2) / "nut/0-0.JPG"
    digest = hashlib.sha256(b"nut/0-0.JPG\0" + photo.read_bytes()).hexdigest()
    assert taught_by_0_1(tmp_path / "photos", {f"photo-{digest}": 1}) == [0]

    np.savez(archive := tmp_path / "a.npz", x=np.eye(3), y=[1, 2, 3])
    digest = hashlib.sha256(archive.read_bytes() + b"('x', 'y', 256)").hexdigest()
    assert taught_by_0_1(archive, {f"file-{digest}": 1}) == [0, 1, 2]
