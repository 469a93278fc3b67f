"""When there is nothing to show, too much to show, or no right to show it."""

import datetime
import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from sedem_client import Text
from sedem_stream.runtime.querying.listings import MAX_INPUT_BYTES
from tests.console.browsing import LIMITED, READ_ONLY, SCREENS
from tests.console.inputs import LABELS, Photos, Rows, Texts, inputs, leave_waiting, teach
from tests.reliability.fleet import eventually
from tests.streams import blobs


def test_from_no_model_to_a_first_answer(user, client):
    user.sees("No models yet")
    user.open("overview")
    user.sees("There is no model named pets")
    user.open("")
    user.button("New model").click()
    for name, refusal in [("   ", "more than spaces"), ("no spaces", "no spaces")]:
        user.page.get_by_label("Model name").fill(name)
        user.press("Enter")
        expect(user.dialog.get_by_role("alert")).to_contain_text(refusal)
    assert not client.list_models()
    user.page.get_by_label("Model name").fill("pets")
    user.press("Enter")
    user.sees("pets has no labels yet")
    for screen in SCREENS:
        user.open(screen)
        expect(user.page.locator(".state, .ways, .dropzone")).to_be_visible()
        expect(user.page.get_by_role("alert")).to_have_count(0)

    user.open("try")
    Texts.give(user.page, "where is my parcel")
    user.button("Teach a label").click()
    user.pick("delivery")
    expect(user.page.locator(".verdict .chip")).to_have_text("delivery")
    assert client.predict(["where is my parcel"]).labels == ["delivery"]


def test_a_row_of_every_kind_of_cell(user, client):
    def row(label, rng):
        cells = {"note": Text(Texts.make(label, rng)), "picture": Photos.make(label, rng)}
        return cells | {"vector": rng.normal(size=3), "born": datetime.date(2020, 1, 5), "age": 3}

    rng = np.random.default_rng(0)
    client.learn([row(label, rng) for label in LABELS * 2], LABELS * 2)
    user.open("try")
    field = user.page.get_by_label
    field("age", exact=True).fill("old")
    user.sees("age: “old” is not a number")
    field("picture").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": b"no"})
    field("age", exact=True).fill("")
    expect(user.page.get_by_role("alert")).to_contain_text("picture")

    photo = Photos.make("owl", rng)
    dragged = user.page.evaluate_handle(
        """(bytes) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "owl.png"));
            return transfer;
        }""",
        list(photo),
    )
    user.page.locator(".drop").dispatch_event("drop", {"dataTransfer": dragged})
    field("note").fill("who goes there")
    field("vector").fill("[1, 2.5 -3]")
    field("born").fill("2024-01-31")
    user.button("Teach owl").click()
    user.is_told("Taught as owl")
    taught = client.samples(1, inputs=True)[0].input
    assert (taught["picture"], taught["note"]) == (photo, "who goes there")
    assert (list(taught["vector"]), taught["born (weekday)"]) == ([1, 2.5, -3], "Wed")
    assert taught.get("age") is None
    user.open("samples")
    cells = user.cards.first.locator("dl > div").all_inner_texts()
    assert [cell.split() for cell in cells if "born" in cell] == [["born", "2024-01-31"]]


def test_paging_through_labels_samples_and_the_queue(user, client):
    labels = [f"label {number}" for number in range(2000)]
    client.learn(*blobs(labels, 2000))
    user.open("labels")
    shown = user.page.locator("tbody .chip")
    assert shown.all_inner_texts() == labels[:50]
    user.button("Next").click()
    user.sees("51–100 of 2,000")
    assert shown.all_inner_texts() == labels[50:100]
    user.page.get_by_label("Find a label").fill("L 1999")
    expect(shown).to_have_text(["label 1999"])

    user.open("samples")
    newest = [sample.id for sample in client.samples(72)]
    for step, page in [("Next", 2), ("Next", 3), ("reload", 3), ("Previous", 2), ("Previous", 1)]:
        user.reload() if step == "reload" else user.button(step).click()
        user.sees(f"Page {page}")
        assert user.listed() == newest[24 * (page - 1) : 24 * page]
    user.press("l")
    expect(user.dialog).to_contain_text("1,950 more")
    assert user.dialog.get_by_role("option").count() == 50

    client.predict(blobs(labels, 30)[0], ids=[f"w{number}" for number in range(30)])
    user.open("review")
    first = user.listed()
    user.button("Skip the rest").click()
    expect(user.cards).to_have_count(6)
    assert len({*first, *user.listed()}) == 30
    user.button("Skip the rest").click()
    user.sees("You have reached the end")
    assert len(client.review(50)) == 30


def test_a_page_of_photos_that_is_more_than_one_list_may_read(user, client):
    photos = inputs(Photos, LABELS, 0)
    for photo, label in zip(photos, LABELS, strict=True):
        client.learn([photo + bytes(MAX_INPUT_BYTES // 3)], [label], ids=[label])
    user.open("samples")
    assert user.listed() == LABELS[::-1]
    assert Photos.shows(user.cards.last, photos[0])


def test_a_photo_in_a_format_that_only_the_browser_reads(user, client):
    teach(client, Photos)
    Image.open(io.BytesIO(*inputs(Photos, ["owl"], 2))).save(webp := io.BytesIO(), "WEBP")
    user.open("try")
    file = {"name": "owl.webp", "mimeType": "image/webp", "buffer": webp.getvalue()}
    user.page.get_by_label("Photo", exact=True).set_input_files(file)
    expect(user.page.locator(".verdict .chip")).to_have_text("owl")


def test_no_suspect_is_passed_over_when_others_are_corrected(user, client):
    teach(client, Rows, each=100)
    client.learn(inputs(Rows, LABELS * 10, 4), ["dog", "owl", "cat"] * 10)
    suspects = {sample.id for sample in client.suspects(100)}
    assert 24 < len(suspects) <= 48
    user.open("samples?suspects")
    first = user.listed()
    user.press("Enter", "Enter", "Enter")
    expect(user.cards).to_have_count(21)
    user.button("Next").click()
    user.sees("Page 2")
    assert set(user.listed()) == {each.id for each in client.suspects(100)} - set(first) != set()


def test_the_overview_shows_recall_experts_and_drift(user, client):
    for seed, labels in enumerate([["cat", "dog"], ["owl", "fox"]]):
        client.learn(*blobs(labels, 500, seed))
    client.learn(blobs(["lynx", "dog"], 400)[0], ["cat", "dog"] * 200)
    status = client.status()
    drifts = [event for event in status.events if event.kind == "new_look"]
    assert drifts
    assert len(status.experts) > 1
    user.open("overview")
    names = "Recall by label", "Experts", "Latest first"
    recalls, experts, listed = (
        user.main.locator("section", has_text=name).locator("tbody") for name in names
    )
    for label, recall in status.recalls.items():
        expect(recalls.get_by_role("row", name=label).locator(".meter").first).to_have_text(
            f"{recall:.0%}"
        )
    assert experts.locator(".end").all_inner_texts() == [f"{e.born_at:,}" for e in status.experts]
    expect(listed).to_contain_text(f"cat took on a new look{drifts[-1].at:,}")
    expect(user.page.locator("line.expert")).to_have_count(len(status.experts) - 1)


def test_a_rollback_leaves_a_deleted_sample_out(user, client):
    teach(client, Rows)
    client.create_checkpoint("monday")
    user.open("samples?id=cat-0")
    user.press("Delete")
    user.confirm("Delete")
    user.is_told("Still held by 1 checkpoint: monday")
    user.open("checkpoints")
    user.button("Roll back to monday").click()
    user.confirm("Roll back")
    user.is_told("Rolled back")
    assert client.status().labels["cat"] == 19

    # Without its history, the model can only become the checkpoint as that was saved.
    client.set_history(0)
    user.button("Roll back to monday").click()
    user.dialog.get_by_role("checkbox").uncheck()
    user.confirm("Roll back")
    expect(user.dialog).to_contain_text("it answers with those samples again")
    user.confirm("Roll back anyway")
    user.is_told("Rolled back")
    assert client.status().labels["cat"] == 20


def test_an_action_reaches_the_card_that_is_shown_though_its_id_was_used_again(user, client):
    client.learn([{"grams": 1}, {"grams": 9}], ["small", "large"])
    for grams in (2, 3, 4):
        client.predict([{"grams": grams}], ids=["7"])
        client.feedback(["7"], ["small"])
    client.predict([{"grams": 5}], ids=["7"])

    def held():
        return [(each.input["grams"], each.label) for each in client.samples(inputs=True)]

    user.open("review")
    user.press("Delete")
    user.confirm("Discard")
    user.is_told("Erased 1 input")
    assert (client.review(), len(held())) == ([], 5)

    user.open("samples")
    user.button("Relabel", user.card("7").last).click()
    user.pick("large")
    user.is_told("Relabelled 1 sample")
    user.button("Delete", user.card("7").nth(1)).click()
    user.confirm("Delete")
    user.is_told("Erased 1 sample")
    assert held() == [(4, "small"), (2, "large"), (9, "large"), (1, "small")]


def test_a_model_with_no_history(user, client):
    client.create_model()
    client.set_history(0)
    teach(client, Rows)
    user.open("samples")
    user.sees("This model keeps no history")
    user.open("try")
    Rows.give(user.page, *inputs(Rows, ["owl"], 2))
    expect(user.page.locator(".nearest .chip").first).to_have_text("owl")


def test_a_read_only_token_sees_no_stored_input(site, client, visit):
    learned = teach(client, Texts)
    leave_waiting(client, Texts, LABELS)
    client.create_checkpoint("monday")
    user = visit(site.http_url, client.model)
    user.sign_in("wrong")
    expect(user.connection).to_contain_text("That token is not one of this daemon's")
    user.sign_in(READ_ONLY)
    expect(user.page.locator("#sidebar")).to_contain_text("Read-only")
    for screen in SCREENS:
        user.open(screen)
        if screen == "try":
            Texts.give(user.page, *inputs(Texts, ["owl"], 2))
            expect(user.page.locator(".nearest .chip").first).to_have_text("owl")
        text = user.main.inner_text()
        assert ("This token is read-only" in text) == screen.startswith(("review", "samples"))
        assert not any(each in text for each in learned.values())
        assert set(user.main.get_by_role("button").all_inner_texts()) <= {
            "Choose files",
            "Choose a folder",
        }
    user.button("Sign out").click()
    expect(user.connection).to_contain_text("This daemon needs a token")


def test_a_limited_token_sees_and_makes_only_its_own_models(site, client, visit):
    client.create_model()
    user = visit(site.http_url, client.model)
    user.sign_in(LIMITED)
    user.sees("This token covers 0 models")
    user.button("New model").click()
    user.page.keyboard.insert_text("tickets")
    user.press("Enter")
    user.sees("acme-tickets has no labels yet")
    user.open("overview")
    user.sees("This token does not cover pets")


def test_the_list_of_models_stays_current_and_one_can_be_deleted(user, client):
    user.sees("No models yet")
    teach(client, Rows)
    user.sees("60 samples")
    user.button("Delete pets").click()
    expect(user.dialog).to_contain_text("Its 60 samples")
    user.press("Enter")
    assert client.list_models(), "Enter must cancel"
    user.button("Delete pets").click()
    user.confirm("Delete model")
    user.is_told("Deleted pets")
    assert not client.list_models()


def test_a_thousand_models_can_be_searched_and_none_is_loaded_for_that(user, client):
    """Only the list is made up, since creating the models would take a minute."""
    client.create_model()
    (real,) = map(vars, client.list_models())
    listed = [real | {"name": f"customer-{number}"} for number in range(999)] + [real]
    user.page.route("**/v1/models?", lambda route: route.fulfill(json={"models": listed}))
    asked = []
    user.page.route("**/v1/models/customer-*", lambda route: asked.append(route))
    user.open("")
    user.sees("1–24 of 1,000")
    user.page.get_by_label("Find a model").fill("R-99")
    expect(user.main.locator(".models h2")).to_have_count(10)
    user.open("labels")
    user.button("Model: pets").click()
    expect(user.dialog).to_contain_text("950 more")
    assert not asked
    user.page.unroute("**/v1/models/customer-*")
    user.pick("r-998")
    user.sees("There is no model named customer-998")


def test_a_replica_answers_and_changes_nothing(visit, pair, replica):
    writing, reading = pair
    writing.learn(*blobs(["cat", "dog"], 100))
    eventually(
        lambda: any(m.name == reading.model and m.samples_seen for m in reading.list_models())
    )
    user = visit(replica.http_url, writing.model)
    user.open("review")
    user.sees("This daemon is a replica")
    user.open("try")
    user.page.get_by_label("Numbers").fill(str(blobs(["dog"], 1)[0][0].tolist()))
    expect(user.page.locator(".verdict .chip")).to_have_text("dog")
    assert not user.main.get_by_role("button").count()
