"""Running `sedem learn` again changes in the model only what has changed in the file."""

import threading
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from sedem_client import SedemError, StreamBatch
from sedem_client.marks import Marks
from sedem_stream.ingest import ReadOptions, open_source
from sedem_stream.ingest.upload import Upload
from tests.photos import write_photos
from tests.reliability.ledger import found_in
from tests.streams import blobs

with_or_without_ids = pytest.mark.parametrize("has_ids", [True, False])


def parts(count, has_ids=False, seed=0):
    x, labels = blobs(["a", "b"], count, seed)
    frame = pd.DataFrame(x[:, :3].astype(float).round(3)).add_prefix("f").assign(label=labels)
    return frame.assign(id=[f"part-{seed}-{n + 100}x" for n in range(count)]) if has_ids else frame


def held(client):
    samples = client.samples(1000, inputs=True)
    return Counter((round(each.input["f0"], 3), each.label) for each in samples)


def rows_in(frame):
    return Counter(zip(frame.f0, frame.label, strict=True))


def ids_in_order(client):
    return [each.id for each in reversed(client.samples(1000))]


@pytest.fixture
def learn(run, tmp_path):
    def learn(frame, *flags, name="parts.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return run("learn", tmp_path / name, *flags).output

    return learn


@with_or_without_ids
def test_erasures_and_corrections_outlast_any_edition(learn, client, data_dir, has_ids):
    frame = parts(40, has_ids)
    learn(frame[:30])
    ids = ids_in_order(client)
    client.relabel([ids[8]], ["fixed"])
    client.delete([ids[7]])

    frame.loc[[7, 8], "f0"] = 77, 88
    assert "Skipped 1 that were deleted" in learn(frame[:30])
    assert "Learned 10 samples" in learn(frame.sample(frac=1, random_state=0), name="copy.csv")
    frame.loc[8, "label"] = "fixed"
    assert held(client) == rows_in(frame.drop(7))
    assert not has_ids or not found_in(data_dir / "models" / client.model, [ids[7]])


@with_or_without_ids
@pytest.mark.parametrize(("column", "value"), [("label", "c"), ("f0", 9.5)])
def test_an_edit_replaces_its_row_and_so_does_taking_it_back(learn, client, has_ids, column, value):
    first = parts(30, has_ids)
    edited = first.copy()
    edited.loc[20, column] = value
    learn(first)
    for frame in (edited, first, edited):
        said = learn(frame)
        assert "Skipped 29 that it had" in said
        assert "Replaced 1 earlier" in said
        assert held(client) == rows_in(frame)


def test_a_new_column_replaces_the_rows_of_a_table_with_no_ids(learn, client):
    frame = parts(30)
    learn(frame)
    ids = ids_in_order(client)
    client.relabel([ids[8]], ["fixed"])
    client.delete([ids[7]])
    for column in ("grams", "price"):
        frame[column] = np.arange(30) % 7
        assert "Replaced 29 earlier" in learn(frame)
    assert "Learned 0 samples" in learn(frame)
    frame.loc[8, "label"] = "fixed"
    assert held(client) == rows_in(frame.drop(7))
    assert "grams" in client.status().columns


def test_a_reordered_file_in_another_format_teaches_nothing(learn, run, tmp_path):
    frame = parts(30).assign(count=2, ok=True)
    learn(frame)
    other = frame.astype({"count": float}).sample(frac=1, random_state=0).iloc[:, ::-1]
    other.rename(columns=str.upper).to_parquet(tmp_path / "other.parquet")
    assert "Learned 0 samples" in run("learn", tmp_path / "other.parquet").output


def test_repeated_rows_count_as_often_as_the_file_has_them(learn, client):
    frame = parts(20)
    for times in (2, 3, 3):
        learn(grown := pd.concat([frame] * times))
        assert held(client) == rows_in(grown)


def test_an_export_that_overwrites_the_last_loses_no_row(learn, client):
    frame = parts(90)
    learn(frame[:30])
    learn(frame[30:60])
    assert "10 rows of earlier runs are not in this file" in learn(frame[40:70])
    assert held(client) == rows_in(frame[:70])


def test_an_unchanged_file_does_not_undo_another(learn, client):
    frame = parts(20, has_ids=True)
    learn(frame)
    learn(frame[:3].assign(label="c"), name="fixes.csv")
    assert "Learned 0 samples" in learn(frame)
    assert client.status().labels["c"] == 3


@with_or_without_ids
@pytest.mark.parametrize("how", ["rollback", "undo"])
def test_what_was_taken_back_is_taught_again_less_the_erased(learn, client, has_ids, how):
    old, new = parts(20, has_ids), parts(20, has_ids, seed=1)
    learn(old, name="old.csv")
    client.create_checkpoint("before")
    learn(new)
    erased = ids_in_order(client)[-2:]
    client.delete(erased[:1], wait=False)
    client.rollback("before") if how == "rollback" else client.undo("parts.csv", wait=False)
    client.delete(erased[1:], wait=False)

    assert "Learned 0 samples" in learn(old, name="old.csv")
    assert "Learned 18 samples" in learn(new)
    assert held(client) == rows_in(pd.concat([old, new[:-2]]))


def test_a_checkpoint_carries_the_marks_to_another_model(learn, client, connect, tmp_path):
    learn(frame := parts(20))
    client.create_checkpoint("moved")
    client.export_checkpoint("moved", tmp_path / "moved")
    other = connect()
    other.import_checkpoint("moved", tmp_path / "moved")
    assert "Learned 0 samples" in learn(frame, "--model", other.model)


def test_a_model_with_no_history_knows_its_files_too(learn, client):
    client.create_model()
    client.set_history(0)
    frame = parts(30)
    learn(frame[:20])
    assert "Learned 10 samples" in learn(frame)
    assert client.status().samples_seen == 30


def test_an_archive_that_has_grown_teaches_its_new_rows(run, client, tmp_path):
    x, y = blobs(["a", "b"], 40)
    for count, dtype in [(30, np.float32), (40, np.float64)]:
        np.savez(tmp_path / "rows.npz", x=x[:count].astype(np.float32).astype(dtype), y=y[:count])
        run("learn", tmp_path / "rows.npz")
        assert client.status().samples_seen == count


def test_a_folder_keeps_its_corrections_and_erasures(run, client, tmp_path):
    client.create_model(stem="pixels")
    folder = write_photos(tmp_path / "photos", ["bolt", "nut"], 3)
    run("learn", folder)
    first, second = (each.id for each in client.samples(2, label="bolt"))
    client.relabel([first], ["nut"])
    client.delete([second], wait=False)
    assert "Learned 0 samples" in run("learn", folder.rename(tmp_path / "moved")).output
    assert client.status().labels == {"bolt": 1, "nut": 4}


def test_runs_at_the_same_time_teach_each_row_once(client, tmp_path):
    parts(600).to_csv(path := tmp_path / "parts.csv", index=False)
    together = threading.Barrier(2)

    def teach():
        with open_source(path, ReadOptions("learn")) as source:
            # Both have compared the file with the model before either sends a row.
            waits = iter([together.wait])
            upload = Upload(client, source, "parts.csv", again=False, note=print)
            upload.run(lambda _: next(waits, int)())

    other = threading.Thread(target=teach)
    other.start()
    teach()
    other.join()
    assert client.status().samples_seen == 600


def test_what_release_0_1_0_taught_is_not_taught_again(run, client, tmp_path):
    """The name is the one that it gave this table."""
    name = "table-28308a468bcb01bf8a5540031910e7375fefe9aa1909e17316a066ec06067654-0"
    client.learn_stream([([{"a": 2}, {"a": 3}], ["x", "y"])], producer=name)
    for rows, seen in [("1,2,x\n1,3,y\n", 2), ("1,4,x\n1,3,y\n1,2,x\n", 3)]:
        (tmp_path / "a.csv").write_text(f"id,a,label\n{rows}")
        run("learn", tmp_path / "a.csv")
        assert client.status().samples_seen == seen


def test_marks_that_do_not_match_their_batch_are_refused(taught):
    batch = StreamBatch(*blobs(["cat"], 2), marks=Marks("file", 0, bytes(24)))
    with pytest.raises(SedemError, match="24 bytes for each sample"):
        taught.learn_stream([batch])
    assert (taught.status().samples_seen, taught.marks().writes) == (100, [])
