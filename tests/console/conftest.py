import shutil
import uuid
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from tests.console.browsing import FULL, TOKENS, Visitor
from tests.console.inputs import KINDS
from tests.forking import forked_daemons
from tests.streams import SMALL_OPTIONS

PATIENCE_MS = 60_000
WINDOW = {"width": 1024, "height": 640}
OFF_THE_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


# Playwright keeps an event loop running, which no other package's tests must find.
@pytest.fixture(scope="package")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the console's tests need `chromium` on the PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=OFF_THE_NETWORK)
        yield browser
        browser.close()


def new_page(browser):
    page = browser.new_page(viewport=WINDOW, reduced_motion="reduce")
    page.set_default_timeout(PATIENCE_MS)
    return page


@pytest.fixture(scope="package")
def page(browser):
    """The tab in which tests load a console afresh."""
    return new_page(browser)


@pytest.fixture(scope="package")
def signed_in_page(browser):
    """The tab that stays signed in, since loading the console costs more than most tests."""
    return new_page(browser)


@pytest.fixture(scope="package")
def token_file(tmp_path_factory):
    (file := tmp_path_factory.mktemp("console") / "tokens").write_text(TOKENS)
    return file


@pytest.fixture(scope="package")
def site(browser, token_file):
    """The daemon that serves the console. Between tests it has no model."""
    options = "--data-dir", token_file.with_name("data"), "--token-file", token_file
    options += "--http-listen", "127.0.0.1:0", "--set", "text_stem=ngrams"
    options += "--set", "ngram_features=256"
    with ExitStack() as stack:
        with forked_daemons():
            process = stack.enter_context(DaemonProcess(*options, *SMALL_OPTIONS))
        yield process
        assert not process.events("call failed")


@pytest.fixture
def client(site):
    with Client(site.address, "pets", token=FULL, retry_for=0) as client:
        yield client
        for model in client.list_models():
            client.model = model.name
            client.delete_model()


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


@contextmanager
def watched(page):
    """Check that no script fails and nothing breaks the page's policy, and then reset the tab."""
    faults = []

    def fail(error):
        faults.append(error)

    def note(message):
        # A refusal is logged too, as is a lost network, and both are the console's to show.
        is_expected = "/v1/" in message.location["url"] or "DISCONNECTED" in message.text
        if message.type == "error" and not is_expected:
            fail(message.text)

    page.on("pageerror", fail)
    page.on("console", note)
    yield
    page.remove_listener("pageerror", fail)
    page.remove_listener("console", note)
    page.evaluate("location.protocol === 'http:' && localStorage.clear()")
    page.unroute_all()
    page.context.set_offline(False)
    page.set_viewport_size(WINDOW)
    assert not faults


def load_console(page, url):
    page.goto(f"{url}/?{uuid.uuid4()}")  # An address that differs in its hash loads nothing.


@pytest.fixture
def visit(page):
    """Loads a console, as somebody who has never been there."""

    def visit(url, model):
        load_console(page, url)
        return Visitor(page, model)

    with watched(page):
        yield visit
    page.evaluate("location.protocol === 'http:' && sessionStorage.clear()")
    page.goto("about:blank")


@pytest.fixture
def user(site, client, signed_in_page):
    """Somebody who is signed in with full rights, and is at the list of models."""
    page = signed_in_page
    visitor = Visitor(page, client.model)
    with watched(page):
        if visitor.button("Sign out").is_visible() and not visitor.connection.inner_text():
            page.evaluate("history.replaceState(null, '')")
            visitor.open("")
        else:
            page.evaluate("location.protocol === 'http:' && sessionStorage.clear()")
            load_console(page, site.http_url)
            visitor.sign_in(FULL)
            expect(visitor.button("Sign out")).to_be_visible()
        yield visitor
    # A screen that stayed would go on asking for a model that is about to be deleted.
    page.evaluate("location.hash = '#/no-model/no-screen'")


@pytest.fixture
def colleague(browser, site, client):
    """Another reviewer of the same model, in a browser of their own."""
    with new_page(browser) as page:
        page.goto(site.http_url)
        visitor = Visitor(page, client.model)
        visitor.sign_in(FULL)
        expect(visitor.button("Sign out")).to_be_visible()
        yield visitor
