"""Each job, and each kind of input. The gRPC client checks what was done."""

from playwright.sync_api import expect

from tests.console.inputs import (
    LABELS,
    Photos,
    Rows,
    Texts,
    inputs,
    labels_of,
    leave_waiting,
    teach,
)


def test_watching_a_model_and_trying_it(user, client, kind):
    learned = teach(client, kind, each=50)
    user.open("")
    user.page.get_by_role("link", name="pets").click()
    status = client.status()
    figures = user.page.locator(".figures .value")
    expect(figures.nth(0)).to_have_text("150")
    expect(figures.nth(1)).to_have_text(f"{status.prequential_accuracy:.1%}")
    expect(user.page.get_by_role("img", name="Accuracy by samples")).to_be_visible()
    recalls, experts = (
        user.main.locator("section", has_text=name) for name in ("Recall", "Experts")
    )
    assert recalls.locator(".chip").all_inner_texts() == LABELS
    assert experts.locator("td.end").all_inner_texts() == [f"{e.born_at}" for e in status.experts]
    client.learn(inputs(kind, ["cat"], 5), ["cat"])
    expect(figures.nth(0)).to_have_text("151")

    user.open("try")
    (query,) = inputs(kind, ["dog"], 2)
    kind.give(user.page, query)
    answer = client.predict([query], similar=5)
    expect(user.page.locator(".verdict")).to_have_text(f"dog{answer.confidences[0]:.0%} confident")
    nearest = user.page.locator(".nearest li")
    assert nearest.locator(".chip").all_inner_texts() == [s.label for s in answer.similar[0]]
    assert kind.shows(nearest.first, learned[answer.similar[0][0].id])
    assert ("Columns that weighed most" in user.main.inner_text()) == (kind is Rows)

    user.button("Teach owl").click()
    user.is_told("Taught as owl")
    (taught,) = client.samples(1, inputs=True)
    assert (taught.label, taught.input) == ("owl", query)
    # A second label for the same input corrects the first, and adds no sample.
    user.reload()
    kind.give(user.page, query)
    user.button("Teach another label…").click()
    user.pick("wolf")
    user.is_told("Corrected from owl to wolf")
    newest, older = client.samples(2)
    assert (newest.id, newest.label, older.label) == (taught.id, "wolf", "cat")

    # Nor does teaching a sample that was taken from the history.
    user.button("Use a learned sample").click()
    user.wait()
    user.button("Teach another label…").click()
    user.pick("lynx")
    user.is_told("to lynx")
    assert (len(client.samples(label="lynx")), client.samples(1)[0].id) == (1, taught.id)

    user.wait()
    opening = nearest.get_by_role("link").last
    nearest_id = opening.get_attribute("aria-label").removeprefix("Open ")
    opening.click()
    user.sees("1 sample matches")
    assert user.listed() == [nearest_id]


def test_teaching_a_text_again_corrects_it_wherever_it_came_from(user, client):
    teach(client, Texts)
    client.learn(["where is my parcel", "where is my parcel now"], ["cat", "cat"])
    user.open("try")
    Texts.give(user.page, "where is my parcel")
    user.button("Teach cat").click()
    user.is_told("Confirmed as cat, which it had learned already")
    user.wait()
    user.button("Teach dog").click()
    user.is_told("Corrected from cat to dog")
    assert [each.label for each in client.samples(contains="parcel")] == ["cat", "dog"]
    user.button("Undo").click()
    user.is_told("Undone")
    assert [each.label for each in client.samples(contains="parcel")] == ["cat", "cat"]

    user.button("Use a learned sample").click()
    user.wait()
    text = user.page.get_by_label("Text", exact=True).input_value()
    client.delete([each.id for each in client.samples(contains=text)], wait=False)
    user.button("Teach owl").click()
    user.is_told("Nothing was changed")


def test_reviewing(user, client):
    kind = Photos
    teach(client, kind)
    waiting = leave_waiting(client, kind, LABELS * 4)
    queue = client.review(24)
    ids = [sample.id for sample in queue]
    user.open("review")
    assert user.listed() == ids
    assert kind.shows(user.cards.first, waiting[ids[0]])

    # With no pause between the keys: accept, label by digit, pass over one, and make a label.
    user.press("Enter", "3", "j", "l")
    user.pick("wolf")
    expect(user.cards).to_have_count(9)
    expected = {ids[0]: queue[0].suggested, ids[1]: "owl", ids[3]: "wolf"}
    assert labels_of(client, ids) == expected

    user.card(ids[4]).click()
    user.card(ids[6]).click(modifiers=["Shift"])
    user.button("Label", user.page.locator(".toolbar")).click()
    user.pick("wo")
    user.is_told("Labelled 3 inputs as wolf")
    user.button("Undo").click()
    user.is_told("Undone: Labelled 3 inputs as wolf")
    assert set(user.listed()[:3]) == set(ids[4:7])
    user.press(" ", "j", " ", "j", " ", "2")
    user.is_told("Labelled 3 inputs as dog")
    user.button("Discard", user.card(ids[2])).click()
    user.confirm("Discard")
    user.is_told("Erased 1 input")
    assert {sample.id for sample in client.review()} == set(ids[7:])

    user.press("a", "Enter")
    user.sees("Nothing to review")
    expected |= dict.fromkeys(ids[4:7], "dog") | {each.id: each.suggested for each in queue[7:]}
    assert labels_of(client, ids) == expected


def test_correcting_samples(user, client):
    kind = Texts
    learned = teach(client, kind)
    client.learn(inputs(kind, ["cat"], 3), ["dog"], ids=["mistake"])
    user.open("samples?suspects")
    assert user.listed() == [sample.id for sample in client.suspects(24)]
    user.button("Accept", user.card("mistake")).click()
    user.is_told("Relabelled 1 sample as cat")
    assert labels_of(client, ["mistake"]) == {"mistake": "cat"}
    user.press("u")
    expect(user.card("mistake").locator("s")).to_have_text("dog")
    assert labels_of(client, ["mistake"]) == {"mistake": "dog"}

    user.open("samples")
    user.button("Show one label").click()
    user.pick("owl")
    expect(user.cards).to_have_count(20)
    owls = user.listed()
    assert owls == [sample.id for sample in client.samples(label="owl")]
    assert kind.shows(user.cards.first, learned[owls[0]])

    user.wait()
    user.press(" ", "j", " ", "l")
    user.pick("dog")
    expect(user.cards).to_have_count(18)
    user.sees("18 samples match")
    assert labels_of(client, owls[:2]) == dict.fromkeys(owls[:2], "dog")
    user.button("Undo").click()
    expect(user.cards).to_have_count(20)
    assert labels_of(client, owls[:2]) == dict.fromkeys(owls[:2], "owl")

    user.button("Delete", user.card(owls[5])).click()
    user.press("Enter")
    expect(user.dialog).to_have_count(0)
    assert labels_of(client, [owls[5]]), "Enter must cancel"
    user.press("Delete")
    user.confirm("Delete")
    user.is_told("Erased 1 sample")
    assert set(labels_of(client, owls)) == set(owls) - {owls[5]}

    user.sees("19 samples match")


def test_searching_by_words_label_source_and_id(user, client):
    teach(client, Texts)
    client.learn(
        ["Parcel late", "a late parcel", "late fee"], LABELS, ids=["a1", "a2", "a3"], source="s"
    )
    client.learn(["my parcel"], ["cat"], ids=["b1"])
    user.open("samples")
    user.sees("64 samples, newest first")

    def search(words):
        user.page.get_by_label("Search").fill(words)
        user.press("Enter")

    search("PARCEL")
    user.sees("3 samples match")
    assert user.listed() == ["b1", "a2", "a1"]
    user.button("Show one label").click()
    user.pick("cat")
    user.sees("2 samples match")
    user.button("Show one source").click()
    user.pick("s")
    user.sees("1 sample matches")
    assert user.listed() == ["a1"]
    search("dog-1")
    expect(user.card("dog-1")).to_be_visible()


def test_changing_labels_and_rolling_back(user, client):
    teach(client, Rows)
    user.open("checkpoints")
    user.sees("No checkpoints yet")
    user.page.get_by_label("Checkpoint name").fill("before")
    user.press("Enter")
    user.is_told("Saved before")
    assert [each.name for each in client.list_checkpoints()] == ["before"]

    user.open("labels")
    user.button("Rename or merge cat").click()
    # As in Review, Enter takes the best match. What was typed is one line further.
    user.page.keyboard.insert_text("do")
    user.press("ArrowDown", "Enter")
    user.is_told("Renamed cat to do")
    user.button("Rename or merge owl").click()
    user.pick("og")
    expect(user.dialog).to_contain_text("Merge owl into dog?")
    assert client.status().labels == {"do": 20, "dog": 20, "owl": 20}
    user.confirm("Merge")
    user.is_told("Merged owl into dog")
    user.button("Forget do").click()
    user.confirm("Forget")
    user.is_told("Forgot do")
    assert client.status().labels == {"dog": 40}
    user.button("Undo").click()
    user.is_told("Undone: Forgot do")
    assert client.status().labels == {"do": 20, "dog": 40}
    client.forget("do")

    user.open("checkpoints")
    user.button("Roll back to before").click()
    user.confirm("Cancel")
    assert client.status().labels == {"dog": 40}
    held = []
    user.page.route("**/rollback", lambda route: held.append(route), times=1)
    user.button("Roll back to before").click()
    with user.page.expect_request("**/rollback"):
        user.confirm("Roll back")
    user.is_told("Rolling back to before")
    held[0].continue_()
    user.is_told("Rolled back to before")
    assert client.status().labels == dict.fromkeys(LABELS, 20)
    user.button("Undo").click()
    user.is_told("Undone")
    assert client.status().labels == {"dog": 40}

    user.button("Delete before").click()
    user.confirm("Delete")
    user.sees("No checkpoints yet")
    assert not client.list_checkpoints()


def test_taking_back_a_bad_import(user, client):
    teach(client, Rows)
    client.learn(inputs(Rows, ["owl"] * 2, 7), ["bad"] * 2, ids=["cat-0", "new"], source="bad.csv")
    user.open("history")
    user.sees("bad.csv2 samples · 1 write")
    user.button("Take back bad.csv").click()
    user.confirm("Take back")
    user.is_told("Took back bad.csv")
    assert client.status().labels == dict.fromkeys(LABELS, 20)
    user.sees("No writes to take back")
    user.button("Undo").click()
    user.sees("bad.csv2 samples")
    assert client.status().labels["bad"] == 2


def test_several_labels_for_a_sample(user, client):
    sets = [["cat"], ["dog"], ["cat", "owl"], []] * 10
    client.learn(inputs(Rows, map(str, sets), 0), sets, ids=list(range(40)))
    client.predict(inputs(Rows, [str(["cat", "owl"])], 1), ids=["w"])
    user.open("overview")
    user.sees(f"Micro F1{client.status().micro_f1:.1%}")
    user.sees("Samples learned40")

    user.open("review")
    expect(user.cards.locator(".chip")).to_have_text(["cat", "owl"])
    user.press("1", "2", "Enter")
    user.sees("Nothing to review")
    assert labels_of(client, ["w"]) == {"w": ("dog", "owl")}

    user.open("samples")
    expect(user.card("39")).to_contain_text("no label")
    user.press("l")
    user.pick("owl")
    user.pick("fox")
    user.press("Enter")
    user.is_told("Relabelled 1 sample as dogfox")
    assert labels_of(client, ["w"]) == {"w": ("dog", "fox")}
