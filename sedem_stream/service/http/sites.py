"""Keeping other sites' pages out. A browser lets any page send requests to a loopback daemon."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from sedem_stream.service.errors import Forbidden

# Every reply has these. They let the console load scripts and styles from this daemon only.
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
    """The host names that the daemon answers to, beside `localhost` and IP addresses."""

    def __init__(self, names: Iterable[str], *, allow_any_name: bool) -> None:
        self._names = {_host(name) for name in names} - {""}
        self._allow_any_name = allow_any_name

    def require_own_host(self, headers: Headers) -> None:
        """Refuse other host names, which stops DNS rebinding.

        A site can point its own name at this machine, and then shares the daemon's origin.
        """
        host = _host(headers.get("host", "localhost"))
        if not (self._allow_any_name or host in self._names or _cannot_be_rebound(host)):
            raise Forbidden(
                f"this daemon does not answer to the name {host[:80]!r}; see --http-allow-host"
            )

    def require_own_page(self, headers: Headers) -> None:
        """Refuse cross-site requests, by headers that a browser sets and a page cannot forge."""
        site = headers.get("sec-fetch-site")
        if site not in (None, "same-origin", "none"):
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
