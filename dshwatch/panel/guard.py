"""Admits only the user who started the panel, and only from its own pages."""

import secrets
from collections.abc import Callable
from urllib.parse import urlencode

from flask import Flask, Response, abort, redirect, request
from werkzeug.wrappers import Response as AnyResponse

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under no-referrer, browsers post with the Origin `null`
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "X-Frame-Options": "DENY",
}
_ENTRANCES = ("/", "/session")
"""The pages that a browser may reach from elsewhere, as it does from the file that opens the panel."""


def _same(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode(errors="replace"), secret.encode())


class Guard:
    """`admitted` is called for each request that gets in."""

    def __init__(self, admitted: Callable[[], None]) -> None:
        self.token, self._cookie, self.form_key = (secrets.token_urlsafe(32) for _ in range(3))
        self.port = 0
        self._admitted = admitted

    def protect(self, app: Flask) -> None:
        app.before_request(self._check)
        app.after_request(self._add_headers)

    def address(self, session: str | None = None) -> str:
        query = urlencode(({"id": session} if session else {}) | {"token": self.token}, errors="replace")
        return f"http://127.0.0.1:{self.port}/{'session' if session else ''}?{query}"

    @property
    def _cookie_name(self) -> str:
        """Cookies know no ports, and several panels may be open."""
        return f"dshwatch-{self.port}"

    def _check(self) -> AnyResponse | None:
        host = request.headers.get("Host")
        if host not in (f"127.0.0.1:{self.port}", f"localhost:{self.port}"):
            abort(403)
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            abort(403)
        is_entering = request.method == "GET" and request.path in _ENTRANCES
        if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin") and not (
            is_entering and request.headers.get("Sec-Fetch-Dest") == "document"
        ):
            abort(403)
        if is_entering and _same(request.args.get("token"), self.token):
            return self._exchange()
        if not _same(request.cookies.get(self._cookie_name), self._cookie):
            abort(403)
        if request.method not in ("GET", "HEAD") and not _same(request.form.get("key"), self.form_key):
            abort(403)
        self._admitted()
        return None

    def _exchange(self) -> AnyResponse:
        """Trade the token for a cookie, and take it out of the address bar."""
        query = urlencode({name: value for name, value in request.args.items() if name != "token"})
        response = redirect(request.path + "?" * bool(query) + query)
        response.set_cookie(self._cookie_name, self._cookie, httponly=True, samesite="Lax")
        return response

    @staticmethod
    def _add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response
