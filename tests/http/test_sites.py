"""What a page of another site can make a browser send to a loopback daemon."""

import pytest
from starlette.datastructures import Headers

from sedem_stream.service.errors import Forbidden
from sedem_stream.service.http.sites import Sites
from tests.http.calling import ok, picture, refusal

FOREIGN = [
    {"origin": "https://other.example"},
    {"origin": "null"},
    {"origin": "http://127.0.0.1:1"},
    {"sec-fetch-site": "cross-site"},
    {"sec-fetch-site": "same-site"},
    # Its name now leads to this machine, so the browser sees one origin.
    {"host": "other.example", "origin": "http://other.example", "sec-fetch-site": "same-origin"},
    {"host": "localhost.other.example"},
    {"host": "127.0.0.1.other.example"},
]


def test_another_site_can_neither_read_nor_write(api, client):
    client.learn([picture("red")], ["a"])
    form = {"files": {"inputs": picture("blue")}, "data": {"labels": "b"}}
    for headers in FOREIGN:
        for response in (api.get("", headers=headers), api.post("learn", **form, headers=headers)):
            assert refusal(response).startswith("403 PERMISSION_DENIED"), headers
    for kind in ("text/plain", "application/x-www-form-urlencoded", "multipart/form-data", None):
        response = api.post("forget", data='{"label": "a"}', headers={"content-type": kind})
        assert "must be JSON" in refusal(response)
    asking = {"origin": "https://other.example", "access-control-request-method": "POST"}
    assert not any(
        "access-control" in each for each in api.options("learn", headers=asking).headers
    )
    assert api.get("/", headers={"host": "other.example"}).status_code == 403
    assert client.status().labels == {"a": 1}


def test_the_daemons_own_page_can(api):
    for headers in (
        {"origin": api.url},
        {"host": "LOCALHOST:9", "origin": "http://localhost:9"},
        {"host": "[::1]:9", "sec-fetch-site": "none"},
        # Through a proxy that replaces the Host.
        {"origin": "https://sedem.example", "sec-fetch-site": "same-origin"},
    ):
        ok(api.get("/v1/models", headers=headers))


@pytest.mark.parametrize(
    "path", ["/", "/openapi.json", "/v1/models", "/v1/models/absent", "/absent"]
)
def test_every_reply_tells_the_browser_to_run_and_share_nothing_else(api, path):
    headers = api.get(path).headers
    policy = headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy and headers["x-content-type-options"] == "nosniff"


def test_names_that_the_operator_allows():
    sites = Sites(["Sedem.example:443"], allow_any_name=False)
    sites.require_own_host(Headers({"host": "sedem.example.:8080"}))
    for host in ("a.sedem.example", "", "[", "sedem.example@other.example"):
        with pytest.raises(Forbidden, match="--http-allow-host"):
            sites.require_own_host(Headers({"host": host}))
    Sites([], allow_any_name=True).require_own_host(Headers({"host": "other.example"}))
