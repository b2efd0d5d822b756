"""The panel as its user meets it, and as anyone else does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import psutil
import pytest

from dshwatch.platform import locks
from tests.support import faults, files, records
from tests.support.conversation import Conversation
from tests.support.mirrored import mirror_now
from tests.support.panel import Visitor, running_panel
from tests.support.user import wait_for

MARKUP = "<script>alert(1)</script>"
REFUSED = {"kind": "error", "error": {"message": "Content Exists Risk", "code": "INVALID_REQUEST"}}


@pytest.fixture
def visitor(user):
    with running_panel(user) as address:
        visitor = Visitor(address)
        visitor.open()
        yield visitor


def titled(conversation, title):
    conversation.find("session/title")["data"]["title"] = title
    return conversation


def test_only_its_user_gets_in_and_only_its_pages_change_anything(user, visitor):
    user.write(titled(faults.poisoned(), "private"))
    visitor.open("/do/repair?of=victim")
    confirm, form = visitor.form("/confirm")
    port, stranger = visitor.host.partition(":")[2], Visitor(f"http://{visitor.host}/")
    for refused in (
        *(stranger.request(path) for path in ("/", "/?token=%C3%A9", "/export?id=victim", "/pulse")),
        stranger.request(confirm, form),
        visitor.request(visitor.entrance, Host=f"other.test:{port}"),
        visitor.request("/", Origin="http://other.test"),
        visitor.request("/", Sec_Fetch_Site="same-site", Sec_Fetch_Dest="image"),
        visitor.request("/do/clear", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document"),
        visitor.request(confirm, form, Origin="http://127.0.0.1:1"),
        visitor.request(confirm, form, Origin="null"),
        visitor.request(confirm, {"key": "guess"}),
    ):
        assert refused.status == 403 and "private" not in refused.text and form["key"] not in refused.text
    assert visitor.request(confirm).status == 405 and user.json("jobs", "--all")["jobs"] == []
    entered = stranger.request(visitor.entrance)
    cookie, token = entered.getheader("Set-Cookie"), visitor.entrance.partition("token=")[2]
    assert entered.getheader("Location") == "/" and "HttpOnly" in cookie and token not in cookie
    policy = visitor.request("/").getheader("Content-Security-Policy")
    assert "default-src 'none'" in policy and "unsafe" not in policy
    left = visitor.request("/refresh?back=//other.test/", form)
    assert left.getheader("Location") == "/"


def test_the_browser_is_given_a_private_file_and_not_the_token(user):
    user.write(Conversation("s", 4).turn())
    user.fake("browser", f'echo "$@" > {user.root}/new; mv {user.root}/new {user.root}/arguments')
    with running_panel(user, "--session", "s", BROWSER=str(user.root / "bin/browser")) as address:
        wait_for((user.root / "arguments").exists)
        arguments, token = (user.root / "arguments").read_text().strip(), address.partition("token=")[2]
        launcher = Path(unquote(urlsplit(arguments).path))
        assert (
            token not in arguments and token in launcher.read_text() and launcher.stat().st_mode & 0o077 == 0
        )
        assert "KEEP-ask-1" in Visitor(address).open()
        wait_for(lambda: not launcher.exists())


def test_it_keeps_few_files_open(user, visitor):
    user.write(Conversation("s", 4).turn())
    for _ in range(20):
        visitor.open("/do/checkpoint?of=s")
        visitor.open("/")
    (process,) = (one for one in psutil.Process().children() if "panel" in one.cmdline())
    assert len(process.open_files()) < 40


def test_it_ends_when_idle(user):
    script = (
        "from dshwatch.panel.server import serve; from dshwatch.settings import load_settings\n"
        "serve(load_settings(), browser=False, idle_seconds=0.1)"
    )
    done = subprocess.run([sys.executable, "-c", script], env=user.env, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"") and done.stdout.startswith(b"http://127.0.0.1:")


def test_sessions_are_found_and_read_and_their_text_stays_text(user, visitor):
    for number in range(45):
        user.write(titled(Conversation(f"s{number}", 4).turn(), f"Plain {number}"))
    odd = Conversation("a/b?c=#d %41", 0).open_turn(f"the 发票 {MARKUP} \ud83d").finish()
    for _ in range(60):
        odd.turn()
    user.write(titled(odd, MARKUP))
    assert "1 of 46 sessions" in visitor.open("/") and "Page 2 of 2" in visitor.follow("Older")
    assert "1 session" in visitor.open("/?search=%E5%8F%91%E7%A5%A8") and MARKUP not in visitor.page
    words = visitor.follow("&lt;script&gt;alert(1)&lt;/script&gt;")
    assert f"the 发票 {MARKUP}" in words and MARKUP not in visitor.page and "KEEP-ask-61" not in words
    assert "KEEP-ask-61" in visitor.request(visitor.link("Markdown")).text
    assert "lone-surrogate" in visitor.request(visitor.link("Bug report") + "&download=yes").text
    assert "KEEP-ask-61" in visitor.follow("Last")
    assert "45 sessions" in visitor.open("/?state=healthy&project=/tmp")
    assert "No session matches" in visitor.open("/?since=1&page=-5")
    for path in (
        "/session?id=nobody",
        "/session",
        "/do/hide?of=s1&of=x",
        "/do/undo?of=99",
        "/?problem=x",
        "/do/x",
    ):
        assert "Back" in visitor.open(path) and "<button" not in visitor.page


def test_a_repair_waits_for_the_harness_and_can_be_cancelled_and_undone(user, visitor):
    path, other = user.write(faults.poisoned()), user.write(Conversation("other", 4).turn([""]))
    user.run("repair", "other", expect=0)
    before = user.files()
    with locks.as_harness(path.parent):
        visitor.open("/session?id=victim")
        assert "What it will do" in visitor.follow("Back up and repair")
        assert str(os.getpid()) in visitor.confirm("Now quit the harness")
        assert "cancelled" in visitor.open(*visitor.form("/cancel/2"))
        visitor.open("/do/repair?of=victim")
        again = visitor.form("/confirm")
        visitor.confirm("Now quit the harness")
        assert "confirmed already" in visitor.open(*again) and user.files() == before
    wait_for(lambda: "It is safe to start" in visitor.open("/queue"))
    assert "Backup before repair" in visitor.open("/session?id=victim") and "badge healthy" in visitor.page
    assert other.read_bytes() == before[other], "nobody asked for that job here"
    visitor.follow("Undo the last change")
    visitor.confirm()
    assert user.files() == before
    visitor.follow("Run the queue")
    visitor.confirm()
    assert user.sessions()["other"]["severity"] == "healthy"


def test_stuck_holed_and_moved_sessions_get_going_again(user, visitor):
    stuck = Conversation("stuck", 4).turn().open_turn("the bad words").close_turn(REFUSED)
    user.write(stuck.open_turn().close_turn(REFUSED))
    user.write(faults.holed())
    moved = Conversation("moved", 4).turn()
    moved.header["cwd"] = "/gone"
    (path := files.log_path(user.home, moved.header, "--gone--")).parent.mkdir(parents=True)
    path.write_bytes(b"".join(files.frames(moved.rows)))
    assert "the bad words Suspect 1" in visitor.open("/session?id=stuck")
    assert "the bad words" in visitor.follow("Hide the likeliest suspect")
    visitor.confirm()
    assert "hidden from the model the bad words" in visitor.open("/session?id=stuck")
    assert "are missing" in visitor.open("/session?id=victim")
    visitor.follow("Salvage")
    visitor.confirm()
    visitor.open("/session?id=moved")
    assert "Where is /gone now?" in visitor.follow("Point to the right folder for gone")
    asking = visitor.path
    assert "is not a folder" in visitor.open(f"{asking}&answer=/nowhere")
    visitor.open(f"{asking}&answer={user.root}")
    visitor.confirm()
    assert "All 3 sessions are healthy" in visitor.open("/")


def test_losses_copies_and_the_cache(user, visitor):
    paths = {
        name: user.write(titled(Conversation(name, 4).turn().turn(), name))
        for name in ("gone", "cut", "kept")
    }
    records.write_record(user.home, "kept", records.record())
    orphan = records.write_record(user.home, "orphan", records.record())
    mirror_now(user)
    before = paths["gone"].read_bytes()
    shutil.rmtree(paths["gone"].parent)
    user.write(titled(Conversation("cut", 4).turn(), "cut"))
    mirror_now(user)
    assert "KEEP-ask-2" in visitor.open("/session?id=gone")
    visitor.follow("Restore")
    visitor.confirm()
    assert paths["gone"].read_bytes() == before
    visitor.open("/session?id=cut")
    visitor.follow("Dismiss the loss")
    visitor.confirm("Done")
    assert "All 3 sessions are healthy" in visitor.open("/")
    visitor.follow("Reclaim the cache")
    visitor.confirm()
    assert not orphan.exists()
    assert "There is nothing to do" in visitor.open("/do/reclaim") and "/confirm/-" in visitor.page
    assert "Which of these 2 sessions?" in visitor.open("/session?id=e")
    assert "no whole path" in visitor.open("/do/rebind?of=folder&of=/tmp&answer=tests")

    visitor.open("/session?id=kept")
    visitor.follow("Checkpoint")
    assert "1 checkpoint kept" in visitor.confirm("Done")
    user.write(titled(Conversation("kept", 4).turn().turn().turn(), "kept"))
    visitor.open("/session?id=kept")
    assert "refused" in visitor.follow("Restore") and "Restore as a new session" in visitor.page
    assert "--force" not in visitor.page
    visitor.follow("Force the restore, and discard the newer work")
    visitor.confirm()
    assert b"KEEP-ask-3" not in files.text_of(paths["kept"])

    assert "Backup before restore" in visitor.open("/backups")
    assert "for good" in visitor.follow("Clear backups")
    visitor.confirm("Done")
    assert [one["kind"] for one in user.json("backups", "list")["backups"]] == ["checkpoint"]


def test_diverged_copies_are_read_and_chosen_between(user, visitor):
    twin = files.log_path(user.home, Conversation("s", 4).header, "--other--")
    twin.parent.mkdir(parents=True)
    user.write(titled(Conversation("s", 4).open_turn("the other way").finish(), "Other")).rename(twin)
    path = user.write(titled(Conversation("s", 4).open_turn("one way").finish(), "One"))
    visitor.open("/")
    assert "one way" in visitor.follow("One")
    visitor.open("/")
    assert "the other way" in visitor.follow("Other")
    visitor.follow("Keep this copy")
    visitor.confirm()
    assert b"the other way" in files.text_of(path) and not twin.exists()


def test_a_deleted_home_is_brought_back(user, visitor):
    path = user.write(Conversation("s", 4).turn())
    mirror_now(user)
    shutil.rmtree(user.home)
    assert "Every session was deleted" in visitor.open("/")
    visitor.follow("Restore 1 deleted session")
    visitor.confirm()
    assert path.exists() and "Your one session is healthy" in visitor.open("/")
