"""Each speed goal beside its baseline. A function yields (measure, result, goal)."""

import shutil
import statistics
import time

from benchmarks import homes, measure
from tests.support import files, harness
from tests.support.conversation import Conversation
from tests.support.user import User, wait_for


def _first(user, *words):
    shutil.rmtree(user.root / "state", ignore_errors=True)
    return measure.command(user, *words)[0]


def scans(root, seed):
    user = User(root)
    homes.mixed(user.home, seed, 300)
    floor = measure.log_floor(user.home)
    first = measure.median(lambda: _first(user, "scan"), 5)
    again = measure.median(lambda: measure.command(user, "scan")[0], 5)
    yield (
        "First scan, 300 sessions",
        f"{first:.2f} s, {first / floor:.2f}x the floor of {floor:.2f} s",
        "2.0x; aim 1.5x",
    )
    yield "Nothing changed", f"{again:.2f} s, {again / floor:.2f}x the floor", "0.25x"


def loader(root, seed):
    user, empty = User(root), User(root / "empty")
    homes.mixed(user.home, seed, 100, versions=[4])
    homes.mixed(empty.home, seed, 1, steps=0, versions=[4])
    verdicts = harness.judge(user.home, user.sessions(), mode="read")[1]
    theirs = sum(verdict["seconds"] for verdict in verdicts.values())
    ours = measure.median(lambda: _first(user, "scan")) - measure.median(lambda: _first(empty, "scan"))
    yield (
        "v4 alone, less start-up",
        f"{ours:.2f} s, {theirs / ours:.1f}x as fast as the loader's {theirs:.2f} s",
        "2x",
    )


def many(root, seed):
    user = User(root)
    homes.mixed(user.home, seed, 6000, steps=1)
    homes.cache(user.home, seed, user.sessions(), 200)
    again = measure.median(lambda: measure.command(user, "scan")[0])
    yield "Nothing changed, 6,000 sessions", f"{again:.2f} s", "1 s"
    with user.daemon() as daemon:
        time.sleep(15)
        share = measure.share_of_a_core(daemon.process.pid, lambda: time.sleep(60))
        yield (
            "Idle daemon, 6,000 sessions",
            f"{measure.resident(daemon.process.pid):.0f} MiB, {share:.3f}% of a core",
            "70 MiB, 0.1%",
        )


def _append_turn(conversation, path, call_id):
    before = len(conversation.rows)
    files.append(path, files.frame(conversation.turn([call_id]).rows[before:]))


def _delays(user, conversation, rounds):
    """Each round poisons a log of its own, which the daemon is following."""
    rows, state = conversation.rows, (conversation.seq, conversation.turns)
    body = b"".join(files.frames(rows)[1:])
    with user.daemon() as daemon:
        for number in range(rounds):
            header = rows[0] | {"id": f"copy-{number}"}
            conversation.rows, (conversation.seq, conversation.turns) = [], state
            path = files.write_log(user.home, [header], files.frame([header]) + body)
            _append_turn(conversation, path, "fine")
            time.sleep(1)
            wait_for(lambda: measure.share_of_a_core(daemon.process.pid, lambda: time.sleep(0.3)) < 5, 120)
            started = time.perf_counter()
            _append_turn(conversation, path, "")
            wait_for(lambda: header["id"] in daemon.poisoned())  # noqa: B023 (called at once)
            yield time.perf_counter() - started


def latency(root, seed):
    for megabytes in (1, 100):
        delays = list(_delays(User(root / str(megabytes)), homes.long_log(seed, megabytes), 20))
        slow = statistics.quantiles(delays, n=20, method="inclusive")[-1]
        yield (
            f"Append to notification, {megabytes} MB log",
            f"{slow * 1000:.0f} ms at the 95th percentile of 20",
            "250 ms",
        )


def streaming(root, seed):
    """The harness appends at most every 200 ms."""
    user, feeds = User(root), {}
    for number in range(10):
        conversation = homes.converse(Conversation(f"live-{seed}-{number}", (0, 3, 4)[number % 3]), 100)
        frames = files.frames(conversation.rows, 3)
        feeds[files.write_log(user.home, conversation.rows, frames[0])] = frames[1:]

    def stream():
        for at in range(150):
            for path, frames in feeds.items():
                files.append(path, frames[at])
                time.sleep(0.02)

    with user.daemon() as daemon:
        yield (
            "Daemon beside 10 streaming sessions",
            f"{measure.share_of_a_core(daemon.process.pid, stream):.1f}% of a core",
            "3%",
        )


def one_log(root, seed):
    for fault, damage in (("an empty id", [""]), ("an unanswered call, renumbered", ["call_0"])):
        user, conversation = User(root / fault), Conversation(f"long-{seed}", 4)
        blocks = conversation.open_turn().reply(call_ids=damage)
        if not damage[0]:
            conversation.result(conversation.call(blocks[0]))
        homes.write(user.home, homes.converse(conversation.close_turn(), 8300))
        size = sum(len(files.line(row)) for row in conversation.rows) / 1e6
        scan, scan_peak = measure.command(user, "scan")
        user.run("repair", "--all", expect=0)
        repair, peak = measure.command(user, "run-pending")
        sound, sound_peak = measure.command(user, "scan")
        yield (
            f"Scan of a {size:.0f} MB log with {fault}",
            f"{scan:.2f} s, {scan_peak:.0f} MiB; once sound, {sound:.2f} s, {sound_peak:.0f} MiB",
            "100 MiB",
        )
        yield (
            "Its repair",
            f"{repair:.2f} s, {repair / scan:.1f}x its scan, {peak:.0f} MiB",
            "3x, 300 MiB",
        )


def survey(root, seed):
    user = User(root)
    homes.mixed(user.home, seed, 5000, steps=0, versions=[4])
    homes.cache(user.home, seed, user.sessions(), 192_000)
    floor = measure.record_floor(user.home)
    first = measure.median(lambda: _first(user, "cache", "survey"))
    again = measure.median(lambda: measure.command(user, "cache", "survey")[0])
    yield (
        "cache survey, 5,000 records, 1 GB",
        f"{first:.2f} s, {first / floor:.2f}x parsing them in {floor:.2f} s",
        "1.5x",
    )
    yield "Its repeat", f"{again:.2f} s", "1 s"


GOALS = [scans, loader, many, latency, streaming, one_log, survey]
