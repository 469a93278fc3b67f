"""Slips of the hand, and reviewers who get in each other's way."""

from playwright.sync_api import expect

from tests.console.inputs import LABELS, Rows, labels_of, leave_waiting, teach


def reviewing(user, client, labels=LABELS * 2):
    teach(client, Rows)
    leave_waiting(client, Rows, labels)
    user.open("review")
    return user.listed()


def digits(user):
    hints = user.page.locator(".hints p").last.locator("> span").all_inner_texts()
    return dict(hint.split() for hint in hints)


def test_one_gesture_labels_one_card_and_can_be_taken_back(user, client):
    ids = reviewing(user, client)
    # Held so long that the next card has come under the pointer by the second click.
    user.button("Accept", user.cards.first).dblclick(delay=400)
    expect(user.cards).to_have_count(5)
    # With no pause, so that each Undo has to wait for its label.
    user.press("1", "2", "u", "Control+z")
    user.is_told("Undone: Labelled 1 input as cat")
    assert user.listed() == ids[1:]
    assert list(labels_of(client, ids)) == ids[:1]
    user.button("Undo more").click()
    expect(user.cards).to_have_count(6)
    assert len(client.review()) == 6


def test_after_a_failed_save_the_same_key_tries_the_same_card(user, client):
    ids = reviewing(user, client)
    user.page.route("**/feedback", lambda route: route.abort(), times=1)
    user.press("Enter")
    user.is_told("The daemon cannot be reached")
    expect(user.cards.first).to_contain_text("not saved")
    user.press("Enter")
    expect(user.notices).to_have_text(f"Labelled 1 input as {ids[0][:3]}Undo")
    assert list(labels_of(client, ids)) == ids[:1]


def test_a_digit_keeps_its_meaning_and_a_mistyped_label_goes(user, client):
    reviewing(user, client)
    user.press("l")
    user.pick("ant")
    expect(user.page.locator(".hints")).to_contain_text("ant")
    assert digits(user) == {"1": "cat", "2": "dog", "3": "owl", "4": "ant"}
    client.rename("cat", "tom")
    user.press("u")
    user.is_told("Undone")
    user.press("l")
    expect(user.dialog).to_be_visible()
    assert user.offered() == ["dog", "owl", "tom"]
    client.forget("dog")
    user.reload()
    assert digits(user) == {"1": "tom", "3": "owl"}


def test_a_second_reviewer_overwrites_nothing(user, colleague, client):
    ids = reviewing(user, client, ["cat"] * 4)
    colleague.open("history")
    colleague.page.get_by_role("button", name="You write as").click()
    colleague.dialog.get_by_role("textbox").fill("night shift")
    colleague.press("Enter")
    colleague.open("review")
    colleague.press("2")
    colleague.is_told("Labelled 1 input as dog")

    user.press("3")
    user.is_told("has been labelled 'dog' by 'console: night shift")
    assert user.listed() == ids[1:]

    colleague.press("2")
    expect(colleague.cards).to_have_count(2)
    user.press("Delete")
    user.confirm("Discard")
    user.is_told("Nothing was changed")
    assert labels_of(client, ids) == dict.fromkeys(ids[:2], "dog")

    colleague.open("labels")
    colleague.button("Rename or merge cat").click()
    colleague.pick("kitten")
    colleague.is_told("Renamed")
    user.press("Enter")
    user.is_told("the label 'cat' has been renamed to 'kitten'")
    expect(user.cards.first.locator(".chip")).to_have_text("kitten")
    user.press("Enter")
    user.is_told("Labelled 1 input as kitten")

    # Nor does an undo, a relabelling or a deletion, from a page that is out of date.
    client.relabel([ids[2]], ["owl"])
    user.press("u")
    user.is_told("A later write has labelled")
    user.open("samples")
    client.relabel([ids[2]], ["dog"])
    user.press("Delete")
    user.confirm("Delete")
    user.is_told("has been labelled 'dog'")
    expect(user.cards.first.locator(".chip")).to_have_text("dog")
    user.press("l")
    user.pick("owl")
    user.is_told("Relabelled 1 sample as owl")
    assert "cat" not in client.status().labels
