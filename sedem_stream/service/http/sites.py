"""Keeping other sites' pages out. A browser lets any page send requests to a loopback daemon."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from sedem_stream.service.errors import Forbidden

# On every reply. The console is scripts and styles from this daemon, and nothing else.
HEADERS = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
]


class Sites:
    """`names` are the daemon's own, beside `localhost` and its addresses."""

    def __init__(self, names: Iterable[str], *, has_any_name: bool) -> None:
        self._names = {_host(name) for name in names} - {""}
        self._has_any_name = has_any_name

    def require_own_host(self, headers: Headers) -> None:
        """A site can point its own name at this machine, and then counts as the daemon's origin."""
        host = _host(headers.get("host", "localhost"))
        if not (self._has_any_name or host in self._names or _cannot_be_rebound(host)):
            raise Forbidden(
                f"this daemon does not answer to the name {host[:80]!r}; see --http-allow-host"
            )

    def require_own_page(self, headers: Headers) -> None:
        """Only browsers send these headers, and a page cannot forge them."""
        if (site := headers.get("sec-fetch-site")) not in (None, "same-origin", "none"):
            raise Forbidden("a page of another site may not call this daemon")
        # A proxy may have replaced the Host, but not what the browser says of the site.
        if "origin" in headers and site != "same-origin":
            origin = headers["origin"].lower().partition("://")[2]
            if not origin or origin != headers.get("host", "").lower():
                raise Forbidden("a page of another origin may not call this daemon")


def _host(authority: str) -> str:
    try:
        return (urlsplit(f"//{authority}").hostname or "").removesuffix(".")
    except ValueError:
        return ""


def _cannot_be_rebound(host: str) -> bool:
    try:
        return host == "localhost" or bool(ipaddress.ip_address(host))
    except ValueError:
        return False
