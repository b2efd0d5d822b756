"""Every command and the agent tool, on a small home, a usual one and one ten times as large."""

from benchmarks import homes, measure
from tests.support import agent
from tests.support.conversation import Conversation
from tests.support.user import User

_SIZES = (10, 300, 3000)


def _cost(user, words):
    return "{:.2f} s, {:.0f} MiB".format(*measure.command(user, *words.split()))


def _times(root, seed, sessions):
    user = User(root)
    homes.mixed(user.home, seed + 1, sessions, steps=12, damaged=0.05)
    tiny = Conversation("tiny-frames", 4).turn([""])
    for _ in range(100_000):
        tiny.add("plan/mode", {"active": False})
    homes.write(user.home, tiny, batch=1)
    holed = homes.converse(Conversation("holed", 0), 40)
    del holed.rows[200:204]
    homes.write(user.home, holed)
    homes.write(user.home, homes.converse(Conversation("sound", 3), 12))
    homes.cache(user.home, seed, [f"s{seed + 1}-{number:05}" for number in range(sessions)], 20_000)
    for words in (
        "scan",
        "status",
        "list",
        "list --search nowhere-to-be-found",
        "show holed",
        "export holed",
        "export holed --format html",
        "report holed",
        "cache survey",
        "checkpoint --all",
        "repair --all --dry-run",
        "repair --all",
        "run-pending",
        "undo --now",
        "salvage holed --now",
        "restore holed --now",
        "hide sound --from-turn 1 --now",
        "cache reclaim --now",
        "backups list",
        "backups diff holed",
        "audit",
        "jobs",
    ):
        yield f"`{words}`", _cost(user, words)
    user.run("scan")
    with agent.server(user) as call:
        for tool, arguments in (
            ("diagnose_session", {"session_id": "holed"}),
            ("list_unhealthy_sessions", {}),
        ):
            yield f"MCP `{tool}`", f"{measure.timed(lambda: call(tool, **arguments)):.2f} s"  # noqa: B023 (called at once)
    yield "`rebind folder`, of every session", _cost(user, "rebind folder /tmp /var/tmp --now")


def commands(root, seed):
    columns = [dict(_times(root / str(size), seed, size)) for size in _SIZES]
    yield "Command", *(f"{size:,} sessions" for size in _SIZES)
    for name in columns[0]:
        yield name, *(column[name] for column in columns)
