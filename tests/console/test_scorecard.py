"""The scorecard, the teacher's figures and a reason's cell, as the screens show them."""

from playwright.sync_api import expect

from tests.cascading import ask
from tests.console.inputs import Rows, inputs, teach
from tests.streams import blobs


def test_forgotten_samples_leave_every_count(user, client):
    teach(client, Rows, each=20)
    client.forget("cat")
    user.open("overview")
    expect(user.page.locator(".figures .value").first).to_have_text("40")
    user.open("")
    user.sees("40 samples")


def test_each_share_has_its_count_and_each_gap_its_reason(user, client):
    teach(client, Rows, each=20)
    client.learn([{"only": 1}], ["lone"])
    status = client.status()
    for screen in ("labels", "overview"):
        user.open(screen)
        cells = user.main.locator("tbody").first.get_by_role("row", name="cat").locator("td")
        expect(cells.nth(2)).to_have_text(
            f"{status.recalls['cat']:.0%}of {status.recall_counts['cat']}"
        )
        expect(cells.nth(3)).to_have_text(
            f"{status.precisions['cat']:.0%}of {status.precision_counts['cat']}"
        )
        user.sees(status.missing.get("recalls", "A label needs two samples"))
    user.sees(f"from {status.samples_scored} scored")
    for reason in status.missing.values():
        user.sees(reason)


def test_a_reason_shows_its_cell_as_typed(user, client):
    client.learn([{"plan": "<i>free</i>"}, {"plan": "<i>pro</i>"}] * 20, ["a", "b"] * 20)
    user.open("try")
    user.button("Use a learned sample").click()
    expect(user.main.locator(".reasons .cell")).to_contain_text("<i>")


def test_the_labels_most_often_confused_lead_to_their_samples(user, client):
    teach(client, Rows, each=30)
    client.learn(inputs(Rows, ["cat"] * 3, 3), ["dog"] * 3)
    status = client.status()
    first = status.confusions[0]
    user.open("overview")
    row = user.main.locator("section", has_text="Most often confused").locator("tbody tr").first
    behind = f"{first.count} of {status.recall_counts[first.label]}"
    expect(row.locator("td")).to_have_text([first.label, first.answer, behind])
    row.get_by_role("link").click()
    user.sees(f"{status.labels[first.label]} samples match")


def test_a_teachers_calls_saved_and_audited_agreement(user, client):
    client.learn(*blobs(["cat", "dog"], 40))
    for seed, rows in enumerate([100, 300], 1):
        ask(client, *blobs(["cat", "dog"], rows, seed=seed))
    cascade = client.status().cascade
    user.open("overview")
    user.sees(f"Calls saved{cascade.answered}Of 400 queries")
    user.sees(f"Audited agreement{cascade.agreement:.1%}")
    user.sees(f"from {cascade.audits} audits")
