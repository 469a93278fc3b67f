import shutil
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from tests.console.browsing import FULL, TOKENS, Visitor
from tests.console.inputs import KINDS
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
    """One tab for all, since opening one costs more than most tests."""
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
    with DaemonProcess(*options, *SMALL_OPTIONS) as process:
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


@pytest.fixture
def visit(page):
    """Opens a console. Afterwards, no script has failed and nothing has broken its policy."""
    faults = []

    def fail(error):
        faults.append(error)

    def note(message):
        # A refusal is logged too, as is a lost network, and both are the console's to show.
        is_expected = "/v1/" in message.location["url"] or "DISCONNECTED" in message.text
        if message.type == "error" and not is_expected:
            fail(message.text)

    def visit(url, model):
        page.goto(f"{url}/?{uuid.uuid4()}")  # An address that differs in its hash loads nothing.
        return Visitor(page, model)

    page.on("pageerror", fail)
    page.on("console", note)
    yield visit
    page.remove_listener("pageerror", fail)
    page.remove_listener("console", note)
    page.evaluate("location.protocol === 'http:' && (sessionStorage.clear(), localStorage.clear())")
    page.unroute_all()
    page.context.set_offline(False)
    page.set_viewport_size(WINDOW)
    assert not faults


@pytest.fixture
def user(site, client, visit):
    """Signed in with full rights."""
    visitor = visit(site.http_url, client.model)
    visitor.sign_in(FULL)
    expect(visitor.button("Sign out")).to_be_visible()
    return visitor


@pytest.fixture
def colleague(browser, site, client):
    """Another reviewer of the same model, in a browser of their own."""
    with new_page(browser) as page:
        page.goto(site.http_url)
        visitor = Visitor(page, client.model)
        visitor.sign_in(FULL)
        expect(visitor.button("Sign out")).to_be_visible()
        yield visitor
