"""Homes to measure on. Their text is slices of Python's standard library, so it compresses like real text."""

import functools
import json
import random
import sysconfig
from pathlib import Path

from tests.support import files
from tests.support.conversation import FRESH, Conversation


@functools.cache
def _corpus():
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(path.read_text(errors="replace") for path in sources)


def prose(rng, median):
    size = min(int(rng.lognormvariate(0, 1) * median) + 20, 50_000)
    at = rng.randrange(len(_corpus()) - size)
    return _corpus()[at : at + size] + " 完成"


def converse(conversation, steps):
    """Add turns of up to 20 tool steps each. A step is about 12 kB in v4."""
    rng = conversation.random
    while steps > 0:
        conversation.open_turn(prose(rng, 150))
        for _ in range(min(steps, rng.randint(1, 20))):
            for block in conversation.reply(
                prose(rng, 100), [FRESH] * rng.choice([1, 1, 2]), prose(rng, 500)
            ):
                conversation.result(conversation.call(block), prose(rng, 2000))
            conversation.next_step()
            steps -= 1
        conversation.reply(prose(rng, 600), thought=prose(rng, 300))
        conversation.close_turn()
    return conversation


def write(home, conversation, batch=None):
    return files.write_log(home, conversation.rows, batch=batch or (3 if conversation.version else 2))


def mixed(home, seed, sessions, steps=40, versions=(0, 3, 4), damaged=0.0):
    """Lengths are log-normal around `steps`. A `damaged` share gets a faulty tool call."""
    rng = random.Random(seed)
    for number in range(sessions):
        one = Conversation(f"s{seed}-{number:05}", versions[number % len(versions)], rng.choice([8, 12, 24]))
        if rng.random() < damaged:
            one.open_turn().reply(call_ids=[rng.choice(["", FRESH])])
            one.close_turn()
        write(home, converse(one, int(rng.lognormvariate(0, 1) * steps) + 1))


def long_log(seed, megabytes):
    """A v4 conversation of at least that much uncompressed text."""
    conversation, size = Conversation(f"long-{seed}-{megabytes}", 4), 0
    while size < megabytes * 1e6:
        before = len(conversation.rows)
        size += sum(len(files.line(row)) for row in converse(conversation, 20).rows[before:])
    return conversation


def cache(home, seed, ids, size):
    """One record per id, of about `size` bytes, nearly all of them its title input."""
    rng, folder = random.Random(seed), home / "storages/session_projcache/sessions"
    folder.mkdir(parents=True, exist_ok=True)
    counters = {
        f"row{chr(97 + at)}": {"ver": 1, "seq": 33, "val": {"tokens": at, "last": None}} for at in range(17)
    }
    for session_id in ids:
        at = rng.randrange(len(_corpus()) - size)
        first = {"seq": 8, "text": _corpus()[at : at + size]}
        rows = {
            "title": {"ver": 1, "seq": 33, "val": "A title"},
            "titleInput": {"ver": 3, "seq": 33, "val": {"first": first}},
        }
        document = {
            "version": 7,
            "record": {"identity": {"createdAt": 1, "cwd": "/tmp"}, "rows": rows | counters},
        }
        (folder / f"{session_id}.json").write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n")
