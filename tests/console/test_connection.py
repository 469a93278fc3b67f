"""A daemon that is away, hung, or no longer takes the token."""

import os
import signal

from playwright.sync_api import expect

from tests.console.browsing import FULL, TOKENS
from tests.console.inputs import Rows, Texts, leave_waiting, teach


def test_a_daemon_that_is_away_is_noticed_and_so_is_its_return(user, client):
    teach(client, Rows)
    user.open("checkpoints")
    user.page.context.set_offline(True)
    expect(user.connection).to_contain_text("The daemon cannot be reached")
    user.open("labels")
    user.sees("Waiting for the daemon")
    user.page.context.set_offline(False)
    user.sees("1–3 of 3")
    expect(user.connection).to_be_empty()


def test_a_hung_daemon_is_noticed_and_what_was_asked_is_done_afterwards(user, site, client):
    teach(client, Rows)
    leave_waiting(client, Rows, ["cat"])
    user.open("review")
    os.kill(site.pid, signal.SIGSTOP)
    try:
        user.press("Enter")
        expect(user.connection).to_contain_text("The daemon is not answering")
    finally:
        os.kill(site.pid, signal.SIGCONT)
    user.sees("Nothing to review")
    expect(user.connection).to_be_empty()
    assert client.status().labels["cat"] == 21


def test_a_revoked_token_is_asked_for_again_and_the_work_is_kept(user, client, token_file):
    def allow(tokens):
        (draft := token_file.with_suffix(".new")).write_text(tokens)
        draft.replace(token_file)

    teach(client, Texts)
    user.open("try")
    Texts.give(user.page, "half a thought")
    allow(TOKENS.replace(FULL, "second-token"))
    try:
        expect(user.connection).to_contain_text("or no longer is")
        expect(user.main).to_be_hidden()
        allow(TOKENS + "second-token\n")
        user.sign_in("second-token")
        expect(user.page.get_by_label("Text", exact=True)).to_be_visible()
        expect(user.page.get_by_label("Text", exact=True)).to_have_value("half a thought")
    finally:
        allow(TOKENS)
    expect(user.connection).to_contain_text("needs a token")
