"""From a poisoned session to one that the real harness continues, by clicks alone."""

import shutil

import pytest

from tests.support import harness
from tests.support.panel import CHROMIUM_FLAGS, running_panel
from tests.support.user import User, wait_for

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.harness, pytest.mark.skipif(not CHROMIUM, reason="it needs Chromium on PATH")]


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)
        page = browser.new_page()
        page.set_default_timeout(120_000)
        yield page
        browser.close()


def test_two_clicks_and_a_restart(tmp_path, page):
    user, complaints, fetched = User(tmp_path), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: fetched.append(request.url))
    user.fake("browser", f'echo "$@" > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/opened')
    with running_panel(user, "--session", "s", BROWSER=str(tmp_path / "bin/browser")) as address:
        with harness.running(user.home, "0.1.5rc1") as say:
            say("s", "KEEP-first ![x](http://127.0.0.1:9/x) <img src=http://127.0.0.1:9/y> CALL ,")
            wait_for(lambda: user.sessions().get("s", {}).get("severity") == "repairable")
            page.goto((tmp_path / "opened").read_text().strip())
            page.get_by_role("link", name="Back up and repair").click()
            page.get_by_role("button", name="Back up and repair").click()
            page.get_by_role("heading", name="Now quit the harness").wait_for()
            assert user.sessions()["s"]["severity"] == "repairable"
        page.get_by_text("It is safe to start the harness again.").wait_for()
    own = address.partition("/session")[0]
    assert complaints == [] and [url for url in fetched if not url.startswith((own, "file:"))] == []
    verdict = harness.judge(user.home, ["s"])[1]["s"]
    assert "error" not in verdict and "KEEP-first" in str(verdict)
