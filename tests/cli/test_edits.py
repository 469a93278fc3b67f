import csv
import io
import json

from tests.streams import blobs


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_suspects_can_be_corrected_in_a_spreadsheet(run, client, tmp_path):
    x, labels = blobs(["cat", "dog"], 60)
    client.learn(x, ["dog", *labels[1:]], ids=["=1+1", *range(1, 60)])
    listed = run("suspects")
    assert [(row["id"], row["suggested"]) for row in rows_of(listed)] == [("'=1+1", "cat")]
    (tmp_path / "mended.csv").write_text(listed.stdout.replace("dog", "cat"))
    run("feedback", tmp_path / "mended.csv")
    assert json.loads(run("samples", "=1+1", "--json").stdout) == {"id": "=1+1", "label": "cat"}


def test_review_and_samples_show_inputs(run, client):
    client.learn([{"size": 1, "town": "a"}, {"size": 9, "town": "b"}], [1, 2])
    client.predict([{"size": 5, "town": "a"}], ids=["new"])
    (waiting,) = rows_of(run("review", "--inputs"))
    assert (waiting["id"], waiting["label"]) == ("new", "")
    assert json.loads(waiting["input"]) == {"size": 5, "town": "a"}
    assert rows_of(run("samples", "--label", "2")) == [{"id": "auto:1", "label": "2"}]


def test_samples_are_found_by_their_words_and_sources_are_listed(run, client):
    client.learn([{"town": "New York"}, {"town": "Leeds"}], [1, 2], source="=towns")
    assert rows_of(run("samples", "--contains", "york")) == [{"id": "auto:0", "label": "1"}]
    (source,) = rows_of(run("sources"))
    assert (source["name"], source["samples"]) == ("'=towns", "2")


def test_an_edit_fails_if_it_misses_an_id(run, client, tmp_path):
    client.learn(*blobs(["cat", "dog"], 20), ids=range(20))
    client.create_checkpoint("before")
    (tmp_path / "ids.txt").write_bytes("\ufeff1\r\n\r\n 2 \r\nnobody\r\n".encode())
    output = run("delete", "0", "--from", tmp_path / "ids.txt", status=1).output
    assert "Deleted 3 samples" in output
    assert "still hold some: before" in output
    assert "unknown: nobody" in output
    run("relabel", "3", "4", "--to", "7", "--wait")
    run("forget", "cat", "--erase")
    assert client.status().labels == {"dog": 8, 7: 2}
    assert "10 samples" in run("status").output
    run("checkpoint", "rollback", "before")
    assert client.status().labels == {"dog": 9, "cat": 1}  # That one was relabelled in time.
    run("rebuild", "--preset", "accurate")
    run("model", "history", client.model, "0")
    assert "keeps no history" in run("rebuild", status=1).output


def test_a_file_is_listed_and_taken_back_by_its_name(run, client, tmp_path):
    (tmp_path / "monday.csv").write_text("id,size,label\na,1,small\nb,9,large\n")
    (tmp_path / "tuesday.csv").write_text("id,size,label\nb,9,small\nc,5,odd\n")
    run("learn", tmp_path / "monday.csv")
    run("learn", tmp_path / "tuesday.csv")
    run("relabel", "a", "--to", "tiny", "--source", "desk")
    listed = rows_of(run("samples", "--source", "tuesday.csv", "--history"))
    assert [(row["id"], json.loads(row["earlier_labels"])) for row in listed] == [
        ("c", []),
        ("b", ["large"]),
    ]
    assert "Changed 2 samples" in run("undo", "tuesday.csv").output
    assert client.status().labels == {"tiny": 1, "large": 1}
    run("undo", "desk")
    assert client.status().labels == {"small": 1, "large": 1}
    assert "Missing argument 'SOURCE'" in run("undo", status=2).output
