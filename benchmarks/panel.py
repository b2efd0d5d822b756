"""The panel's pages and `list --search`. A function yields (measure, result)."""

import statistics

from benchmarks import homes, measure
from tests.support.panel import Visitor, running_panel
from tests.support.user import User


def _seconds(visitor, path):
    def load():
        response = visitor.request(path)
        assert response.status == 200 and "Checking your sessions" not in response.text, path

    return measure.timed(load)


def _spread(visitor, paths, rounds=5):
    times = [_seconds(visitor, path) for _ in range(rounds) for path in paths]
    return (
        f"{statistics.median(times) * 1000:.0f} ms, and {max(times) * 1000:.0f} ms at worst of {len(times)}"
    )


def pages(root, seed, sessions=6000, megabytes=100):
    """Each home has been scanned before, as it has where the daemon runs."""
    user = User(root / "many")
    homes.mixed(user.home, seed, sessions, steps=1, damaged=0.01)
    ids = list(user.sessions())
    with running_panel(user) as address:
        (visitor := Visitor(address)).open()
        lists = ["/", "/?page=100", "/?state=attention", "/?project=/tmp", "/queue", "/backups"]
        yield f"A list in the panel, {sessions:,} sessions", _spread(visitor, lists)
        yield f"The preview of repairing all, {sessions:,} sessions", _spread(visitor, ["/do/repair?all=yes"])
        some = [f"/session?id={one}" for one in ids[:: len(ids) // 10]]
        yield f"A session in the panel, {sessions:,} sessions", _spread(visitor, some, 2)

    user, conversation = User(root / "long"), homes.long_log(seed, megabytes)
    homes.write(user.home, conversation)
    path = f"/session?id={next(iter(user.sessions()))}"
    with running_panel(user) as address:
        (visitor := Visitor(address)).open()
        yield f"A {megabytes} MB log in the panel, the first time", f"{_seconds(visitor, path):.2f} s"
        some = [f"{path}&at={conversation.seq * tenth // 10}" for tenth in range(11)]
        yield "Any page of it, from then on", _spread(visitor, some, 2)


def search(root, seed, sessions=300):
    """For text that is nowhere, so that every log is read to its end."""
    user = User(root)
    homes.mixed(user.home, seed, sessions)
    user.run("scan", expect=0)
    floor = measure.log_floor(user.home)
    for script, text in (("Latin", "Zebra crossing"), ("Chinese", "发票"), ("Cyrillic", "Привет")):
        seconds = measure.median(lambda text=text: measure.command(user, "list", "--search", text)[0], 5)
        yield (
            f"`list --search`, {script}, {sessions} sessions",
            f"{seconds:.2f} s, {seconds / floor:.2f}x the floor of {floor:.2f} s",
        )


BENCHMARKS = [pages, search]
