"""Starts a user's panel, and visits it as a browser without scripts would."""

import contextlib
import html
import http.client
import re
import subprocess
import tempfile
from urllib.parse import urlencode, urlsplit

from tests.support.user import COMMAND, assert_no_failure, wait_for

CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@contextlib.contextmanager
def running_panel(user, *words, **environment):
    """Yields its address."""
    command = [*COMMAND, "panel", *(words if words or environment else ["--no-browser"])]
    with tempfile.TemporaryFile("w+") as errors:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": errors}
        with subprocess.Popen(command, env=user.env | environment, text=True, **pipes) as process:
            try:
                yield process.stdout.readline().strip()
            finally:
                process.terminate()
        errors.seek(0)
        assert_no_failure(errors.read())


class Visitor:
    def __init__(self, address):
        parts = urlsplit(address)
        self.host, self.entrance, self.cookie = parts.netloc, f"{parts.path}?{parts.query}", ""
        self.page = self.path = ""

    def request(self, path, form=None, **headers):
        """One request, which gives its response with a `text`."""
        headers = {"Cookie": self.cookie} | {name.replace("_", "-"): value for name, value in headers.items()}
        if form is not None:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        with contextlib.closing(http.client.HTTPConnection(self.host, timeout=120)) as connection:
            connection.request("GET" if form is None else "POST", path, form and urlencode(form), headers)
            response = connection.getresponse()
            response.text = response.read().decode()
        assert response.status < 500, response.text
        return response

    def open(self, path=None, form=None):
        """Follow redirects, wait out a first check, and return the page's words."""
        path = (path or self.entrance).partition("#")[0]
        response = self.request(path, form, Referer=f"http://{self.host}{self.path}")
        self.cookie = response.getheader("Set-Cookie", self.cookie).partition(";")[0]
        if response.status in (302, 303) or "Checking your sessions" in response.text:
            return self.open(response.getheader("Location", path))
        self.page, self.path = response.text, path
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", self.page)).split())

    def link(self, label, nth=0):
        found = re.findall(rf'<a [^>]*href="([^"]+)"[^>]*>{re.escape(label)}</a>', self.page)
        assert found, f"no link {label} in {self.page}"
        return html.unescape(found[nth])

    def follow(self, label, nth=0):
        return self.open(self.link(label, nth))

    def form(self, start):
        """The address and the key of the first form that posts to such a path."""
        found = re.search(
            rf'action="({start}[^"]*)">\s*<input type="hidden" name="key" value="([^"]+)"', self.page
        )
        return html.unescape(found[1]), {"key": found[2]}

    def confirm(self, until="It is safe to start"):
        words = self.open(*self.form("/confirm"))
        return (
            words if until in words else wait_for(lambda: until in (now := self.open("/queue")) and now, 60)
        )
