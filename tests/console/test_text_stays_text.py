"""Whatever a user has typed shows as typed, on every screen, and fits a phone."""

import numpy as np
from playwright.sync_api import expect

from tests.console.browsing import SCREENS
from tests.console.inputs import Rows, inputs, labels_of

MARKUP = "<img src=x onerror=alert(1)>"
# Awkward in turn for a page, an address, an object's keys and a layout.
LABELS = [MARKUP, "../a b/?c=d&e#%41+", "__proto__", "a very " + "long" * 50]
COLUMN, NOTE, ID = "<b>column</b>", "<i>cell</i> &amp;", "<u>id</u>"


def rows(labels, seed):
    return [row | {COLUMN: NOTE} for row in inputs(Rows, labels, seed)]


def test_markup_shows_as_typed(user, client):
    width = 360
    labels = LABELS * 5
    client.learn(
        rows(labels, 0), labels, ids=[f"{ID}{n}" for n in range(len(labels))], source=ID * 9
    )
    client.learn(rows([MARKUP], 1), [LABELS[3]], ids=[ID])
    client.predict(rows(LABELS, 2), ids=[f"{ID}w{n}" for n in range(4)])
    client.create_checkpoint("c" * 64)
    user.page.set_viewport_size({"width": width, "height": 740})

    def check(place, *texts):
        for text in texts:
            expect(place.get_by_text(text, exact=True).first).to_be_visible()
            assert text in place.inner_text()
        assert not user.page.locator("img[src=x], i, u, main b").count()
        assert user.page.evaluate("document.documentElement.scrollWidth") == width
        assert user.page.locator(".chip bdi").evaluate_all(
            "labels => labels.every(label => label.scrollWidth <= label.clientWidth)"
        ), "a label is cut short"

    expected = {
        "overview": LABELS,
        "try": [*LABELS, COLUMN, NOTE],
        "review": [*LABELS, COLUMN, NOTE],
        "samples": [*LABELS, COLUMN, NOTE, ID],
        "samples?suspects": [MARKUP, LABELS[3], COLUMN, NOTE],
        "files": [COLUMN, NOTE, f"{ID}.csv", *LABELS],
        "labels": LABELS,
        "history": [ID * 9],
        "checkpoints": ["c" * 64],
    }
    for screen in SCREENS:
        user.open(screen)
        if screen == "try":
            user.button("Use a learned sample").click()
        if screen == "files":
            lines = (f"1,2,farm,{NOTE},{label}\n" for label in LABELS)
            user.choose(f"{ID}.csv", f"weight,height,home,{COLUMN},label\n{''.join(lines)}")
        check(user.main, *expected[screen])

    user.open("labels")
    user.button(f"Rename or merge {MARKUP}").click()
    check(user.dialog, *LABELS)
    user.pick(LABELS[1])
    check(user.dialog, MARKUP, LABELS[1])
    user.confirm("Cancel")
    user.main.get_by_role("link", name=LABELS[1]).click()
    expect(user.cards).to_have_count(5)
    user.wait()
    first = user.listed()[0]
    user.press("l")
    user.pick("<script>alert(2)</script>")
    check(user.notices, "<script>alert(2)</script>")
    assert labels_of(client, [first]) == {first: "<script>alert(2)</script>"}


def test_numbers_stay_numbers(user, client):
    """A double cannot hold the first label, and a new label among numbers is a number."""
    large = 2**62 + 1
    client.learn(np.eye(4), [large, large, 7, 7])
    user.open("labels")
    user.button(f"Rename or merge {large}").click()
    user.pick("10")
    user.is_told(f"Renamed {large} to 10")
    assert client.status().labels == {10: 2, 7: 2}


def test_labels_that_would_look_the_same_are_marked(user, client):
    labels = ["pay ment", "pay  ment", "pay\u00a0ment", "pay\u200b ment", "p\u0430y ment"]
    client.learn(np.eye(5), labels)
    user.open("labels")
    marks = user.main.locator(".chip").evaluate_all(
        "chips => chips.map(chip => [...chip.querySelectorAll('.odd')].map(odd => odd.title))"
    )
    assert sorted(marks) == [[], ["A space"] * 2, ["U+00A0"], ["U+0430"], ["U+200B"]]
