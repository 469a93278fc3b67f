"""Each job, on a text, a photo and a table model. The gRPC client checks what was done."""

from playwright.sync_api import expect

from tests.console.inputs import LABELS, Rows, inputs, labels_of, leave_waiting, teach


def test_watching_a_model_and_trying_it(user, client, kind):
    learned = teach(client, kind, each=50)
    user.open("")
    user.page.get_by_role("link", name="pets").click()
    status = client.status()
    figures = user.page.locator(".figures .value")
    expect(figures.nth(0)).to_have_text("150")
    expect(figures.nth(1)).to_have_text(f"{status.prequential_accuracy:.1%}")
    expect(user.page.get_by_role("img", name="Accuracy by samples")).to_be_visible()
    recalls, experts = (user.page.locator("tbody").nth(n) for n in (0, 1))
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
    user.button("Teach another label…").click()
    user.pick("wolf")
    user.is_told("Taught as wolf")
    newest, older = client.samples(2)
    assert (newest.id, newest.label, older.label) == (taught.id, "wolf", "cat")

    # Nor does teaching a sample that was taken from the history.
    user.button("Use a learned sample").click()
    user.wait()
    user.button("Teach another label…").click()
    user.pick("lynx")
    user.is_told("Taught as lynx")
    assert (len(client.samples(label="lynx")), client.samples(1)[0].id) == (1, taught.id)


def test_reviewing(user, client, kind):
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
    user.button("Change").click()
    user.pick("dog")
    user.is_told("Labelled 3 inputs as dog")
    user.button("Discard", user.card(ids[2])).click()
    user.confirm("Discard")
    user.is_told("Removed 1 input")
    assert {sample.id for sample in client.review()} == set(ids[7:])

    user.press("a", "Enter")
    user.sees("Nothing to review")
    expected |= dict.fromkeys(ids[4:7], "dog") | {each.id: each.suggested for each in queue[7:]}
    assert labels_of(client, ids) == expected


def test_correcting_samples(user, client, kind):
    learned = teach(client, kind)
    client.learn(inputs(kind, ["cat"], 3), ["dog"], ids=["mistake"])
    user.open("samples?suspects")
    assert user.listed() == [sample.id for sample in client.suspects(24)]
    user.button("Accept", user.card("mistake")).click()
    user.is_told("Relabelled 1 sample as cat")
    assert labels_of(client, ["mistake"]) == {"mistake": "cat"}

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
    user.is_told("Removed 1 sample")
    assert set(labels_of(client, owls)) == set(owls) - {owls[5]}

    user.page.get_by_label("Find by id").fill("mistake")
    user.press("Enter")
    expect(user.cards).to_have_count(1)
    assert user.listed() == ["mistake"]


def test_changing_labels_and_rolling_back(user, client, kind):
    teach(client, kind)
    user.open("checkpoints")
    user.sees("No checkpoints yet")
    user.page.get_by_label("Checkpoint name").fill("before")
    user.press("Enter")
    user.is_told("Saved before")
    assert [each.name for each in client.list_checkpoints()] == ["before"]

    user.open("labels")
    user.button("Rename or merge cat").click()
    # What is typed wins over "dog", which starts with it.
    user.pick("do")
    user.is_told("Renamed cat to do")
    user.button("Rename or merge owl").click()
    user.pick("dog")
    expect(user.dialog).to_contain_text("Merge owl into dog?")
    assert client.status().labels == {"do": 20, "dog": 20, "owl": 20}
    user.confirm("Merge")
    user.is_told("Merged owl into dog")
    user.button("Forget do").click()
    user.confirm("Forget")
    user.is_told("Forgot do")
    assert client.status().labels == {"dog": 40}
    user.button("Undo").click()
    user.is_told("Took it back")
    assert client.status().labels == {"do": 20, "dog": 40}
    client.forget("do")

    user.open("checkpoints")
    user.button("Roll back to before").click()
    user.confirm("Cancel")
    assert client.status().labels == {"dog": 40}
    user.button("Roll back to before").click()
    user.confirm("Roll back")
    user.is_told("Rolled back to before")
    assert client.status().labels == dict.fromkeys(LABELS, 20)

    user.button("Delete before").click()
    user.confirm("Delete")
    user.sees("No checkpoints yet")
    assert not client.list_checkpoints()
