"""Starting from a file or from names, and getting predictions for a file."""

import csv

from playwright.sync_api import expect

from tests.console.inputs import LABELS, Photos, inputs
from tests.http.test_files import numbers, workbook
from tests.texts import tickets

PARTS = "grams,zip,sold,note,kind\n" + "".join(
    f"{150 * (row % 2) + row % 9},0{1234 + row % 3},0{1 + row % 5}/02/2024,={row % 4},"
    f"{['grape', 'apple'][row % 2]}\n"
    for row in range(40)
)


def test_from_a_dropped_table_to_a_scorecard_and_predictions(user, client):
    dragged = user.page.evaluate_handle(
        """(text) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], "our fruit.csv"));
            return transfer;
        }""",
        PARTS,
    )
    user.page.locator(".dropzone").dispatch_event("drop", {"dataTransfer": dragged})
    expect(user.page.get_by_label("Model name")).to_have_value("our-fruit")
    user.page.get_by_label("Model name").fill("pets")
    user.press("Enter")
    user.sees("Choose the column that holds the labels")
    expect(user.button("Learn")).to_be_disabled()
    user.read_as("kind").select_option("Label")
    user.page.get_by_label("Order of dates").select_option("dmy")
    user.sees("40 rows will be read")
    parts = [user.read_as(name).input_value() for name in ("grams", "zip", "sold", "kind")]
    assert parts == ["number", "category", "date", "label"]
    user.read_as("note").select_option("Leave out")
    user.button("Learn").click()
    user.sees("Learned 40 samples")
    status = client.status()
    assert status.inputs == {"grams": "number", "zip": "category", "sold": "date"}
    user.sees(f"Recent accuracy{status.prequential_accuracy:.1%}")

    user.button("Another file").click()
    user.choose("new.xlsx", workbook("grams,zip,sold,note\n155,01234,2024-02-01,+cmd\n"))
    user.button("Predict").click()
    with user.page.expect_download() as download:
        user.button("Download CSV").click()
    assert download.value.suggested_filename == "new-predictions.csv"
    (row,) = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (row["zip"], row["note"], row["prediction"]) == ("01234", "'+cmd", "apple")


def test_a_bad_file_gets_its_cause_and_teaches_nothing(user, client, tmp_path):
    client.create_model()
    user.open("files")
    with (huge := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(65 << 20)
    user.page.get_by_label("Files", exact=True).set_input_files(huge)
    user.is_told("huge.csv has 65 MiB, and this daemon takes up to 64 MiB")
    user.choose("broken.xlsx", b"PK not really")
    user.sees("Cannot read broken.xlsx as an Excel workbook")
    user.button("Cancel").click()
    user.choose("words.csv", numbers(9) + "lots,2,a\n")
    user.sees("words.csv, line 12: 'x' holds numbers, but 'lots' is not a plain one")
    assert "--" not in user.main.inner_text()
    expect(user.button("Learn")).to_be_disabled()
    user.button("Cancel").click()
    user.choose("late.csv", numbers(300, last_label="long" * 100))
    user.button("Learn").click()
    user.sees("Nothing of the file is kept")
    user.sees("line 302 of late.csv")
    assert not client.status().labels


def test_learning_shows_its_progress_and_can_be_stopped(user, client):
    client.create_model()
    user.open("files")
    user.choose("many.csv", numbers(12_000))
    user.sees("goes by the file's first rows")
    user.button("Learn").click()
    user.sees("of 12,001")
    user.button("Stop").click()
    user.sees("Stopped")
    user.open("overview")
    user.sees("pets has no labels yet")


def test_a_folder_of_photos_is_learned_and_can_be_undone(user, client, tmp_path):
    for label in LABELS:
        (folder := tmp_path / "animals" / label).mkdir(parents=True)
        for number, photo in enumerate(inputs(Photos, [label] * 3, 0)):
            (folder / f"{number}.png").write_bytes(photo)
    (folder / "torn.jpg").write_bytes(b"no")
    client.create_model(stem="pixels")
    user.open("files")
    user.page.get_by_label("Folder", exact=True).set_input_files(tmp_path / "animals")
    user.page.get_by_label("Label for cat").fill("kitten")
    user.page.get_by_label("Label for dog").fill("")
    user.button("Learn").click()
    user.sees("Skipped animals/owl/torn.jpg")
    assert client.status().labels == {"kitten": 3, "owl": 3}
    assert [each.name for each in client.sources()] == ["animals"]
    user.button("Undo").click()
    user.is_told("Undone")
    assert not client.status().labels


def test_from_label_names_to_a_labelled_file_with_the_default_encoder(visit, daemon, connect):
    connect().describe_labels(["billing"])  # So that the browser does not wait for a download.
    client, texts = connect(), tickets(9)
    client.create_model()
    user = visit(daemon.http_url, client.model)
    user.sees("Models")
    user.open("overview")
    user.page.get_by_role("button", name="From label names").click()
    names = (
        "billing: Invoices, charges and refunds\nlogin: Passwords and accounts\nshipping: Parcels"
    )
    user.dialog.get_by_label("Labels").fill(f"{names}\nlogin")
    user.confirm("Add labels")
    expect(user.dialog).to_contain_text("“login” is there twice")
    user.dialog.get_by_label("Labels").fill(names)
    user.confirm("Add labels")
    user.is_told("Described 3 labels")

    user.main.get_by_role("link", name="Label a file").click()
    user.choose("inbox.csv", texts[["text"]].to_csv(index=False))
    user.button("Send to Review").click()
    user.sees("9 inputs now wait for review")
    user.main.get_by_role("link", name="Start reviewing").click()
    expect(user.cards).to_have_count(9)
    user.wait()
    user.press("a", "Enter")
    user.sees("Nothing to review")
    learned = {each.input: each.label for each in client.samples(inputs=True, contains="customer")}
    assert sum(learned[text] == label for text, label in texts.to_numpy()) >= 7
