"""Scans, a long repair and the cache survey, each beside its baseline."""

import shutil

from benchmarks import homes, measure
from tests.support import files, harness
from tests.support.conversation import Conversation
from tests.support.user import User


def _first(user, *words):
    shutil.rmtree(user.root / "state", ignore_errors=True)
    return measure.command(user, *words)[0]


def _again(user, *words):
    return measure.median(lambda: measure.command(user, *words)[0], 5)


def _unchanged(user):
    return {word: _again(user, word) for word in ("scan", "status", "list")}


def scans(root, seed):
    user = User(root)
    homes.mixed(user.home, seed, 300)
    floor = measure.log_floor(user.home)
    first = measure.median(lambda: _first(user, "scan"), 5)
    yield "First `scan`, 300 sessions", f"{first:.2f} s, {first / floor:.2f}x the floor of {floor:.2f} s"
    for word, seconds in _unchanged(user).items():
        yield f"`{word}`, nothing changed", f"{seconds:.2f} s, {seconds / floor:.2f}x the floor"


def loader(root, seed):
    user, empty = User(root), User(root / "empty")
    homes.mixed(user.home, seed, 100, versions=[4])
    homes.mixed(empty.home, seed, 1, steps=0, versions=[4])
    verdicts = harness.judge(user.home, user.sessions(), mode="read")[1]
    theirs = sum(verdict["seconds"] for verdict in verdicts.values())
    ours = measure.median(lambda: _first(user, "scan")) - measure.median(lambda: _first(empty, "scan"))
    yield (
        "v4 alone, less start-up",
        f"{ours:.2f} s, {theirs / ours:.1f}x as fast as the harness's {theirs:.2f} s",
    )


def many(root, seed):
    user = User(root)
    homes.mixed(user.home, seed, 6000, steps=1)
    homes.cache(user.home, seed, user.sessions(), 200)
    times = ", ".join(f"`{word}` {seconds:.2f} s" for word, seconds in _unchanged(user).items())
    yield "Nothing changed, 6,000 sessions", times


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
        sound = measure.median(lambda: _first(user, "scan"))  # noqa: B023 (called at once)
        yield (
            f"Scan of a {size:.0f} MB log with {fault}",
            f"{scan:.2f} s, {scan_peak:.0f} MiB; once sound, {sound:.2f} s",
        )
        yield "Its repair", f"{repair:.2f} s, {repair / sound:.1f}x the scan once sound, {peak:.0f} MiB"


def survey(root, seed):
    user = User(root)
    homes.mixed(user.home, seed, 5000, steps=0, versions=[4])
    homes.cache(user.home, seed, user.sessions(), 192_000)
    floor = measure.record_floor(user.home)
    first = measure.median(lambda: _first(user, "cache", "survey"))
    again = _again(user, "cache", "survey")
    yield (
        "First `cache survey`, 5,000 records, 1 GB",
        f"{first:.2f} s, {first / floor:.2f}x parsing them in {floor:.2f} s; again, {again:.2f} s",
    )


BENCHMARKS = [scans, loader, many, one_log, survey]
