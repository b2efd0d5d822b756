"""Logs with a random change, sometimes two: to a member, or to the order of rows."""

import copy
import random

from tests.support.conversation import width
from tests.support.features import rich
from tests.support.files import objects

_OTHER_VALUES = ["other", "", 7, 0, -1, 1.5, True, False, [], ["x"], {}, {"x": 1}]
_SEQ_MEMBERS = ("start", "end", "startSeq", "endSeq", "headerSeq", "sourceEventSeq", "throughSeq", "seq")


def _containers(value):
    lists = [member for holder in objects(value) for member in holder.values() if isinstance(member, list)]
    return [container for container in objects(value) + lists if container]


def change_member(row, rng, rows=()):
    container = rng.choice(_containers(row))
    key = rng.choice(list(container) if isinstance(container, dict) else range(len(container)))
    action = rng.choice(["drop", "null", "retype", "retype", "add", "borrow"])
    where = f"{key} of {sorted(container)[:6] if isinstance(container, dict) else 'an array'}"
    if action == "drop":
        del container[key]
    elif action == "add" and isinstance(container, dict):
        container["extra"] = 1
    elif action == "add":
        container.append(copy.deepcopy(container[key]))
    elif action == "borrow":  # a value that is right somewhere else
        others = [holder[key] for holder in objects([*rows, row]) if key in holder] or [container[key]]
        container[key] = copy.deepcopy(rng.choice(others))
    else:
        container[key] = None if action == "null" else copy.deepcopy(rng.choice(_OTHER_VALUES))
        action += f" to {container[key]!r}"
    return f"{action}: {where}"


def close_up(rows):
    """Number rows anew, and follow the references that still lead somewhere."""
    moved, seq = {}, 0
    for row in rows[1:]:
        key = "seq0" if "seq0" in row else "seq"
        moved |= {row[key] + at: seq + at for at in range(width(row)) if row[key] + at not in moved}
        row[key], seq = seq, seq + width(row)

    def follow(value):
        return [follow(one) for one in value] if isinstance(value, list) else moved.get(value, value)

    for row in rows[1:]:
        data = row["data"]
        for holder in (row, data):
            for name in holder.keys() & {"sourceEventSeqs", "shadowedSeqs", "messageSeqs"}:
                holder[name] = follow(holder[name])
        single = [row.get("surfaceOp"), data.get("shadowedRange"), *data.get("targets", [])]
        single += [data] if row["type"].startswith(("developer", "command", "session-log")) else []
        for holder in (holder for holder in single if isinstance(holder, dict)):
            holder |= {name: follow(holder[name]) for name in _SEQ_MEMBERS if name in holder}
    if "seedLength" in rows[0]:
        rows[0]["seedLength"] = follow(rows[0]["seedLength"])


def mutate(rows, rng):
    """Change `rows` in place and say how.

    The last row stays: it is a turn/end, which makes the harness refuse what it would else drop in silence.
    Each event type is as likely as any other, however many rows it has.
    """
    kind = rng.choice(sorted({row["type"] for row in rows[1:-2]}))
    at = rng.choice([at for at, row in enumerate(rows[:-2]) if row["type"] == kind])
    if rng.random() < 0.7:
        return f"{kind}: {change_member(rows[at], rng, rows[1:])}"
    action = rng.choice(["drop", "repeat", "swap"])
    other = min(at + rng.choice([1, 1, 2, 5]), len(rows) - 2)
    if action == "swap":
        rows[at], rows[other] = rows[other], rows[at]
        action += f" with {rows[at]['type']}"
    else:
        rows[at : at + 1] = [] if action == "drop" else [rows[at], copy.deepcopy(rows[at])]
    if rng.random() < 0.9:
        close_up(rows)
        action += ", renumbered"
    return f"{kind}: {action}"


def mutant(seed, number, real_logs=()):
    """The rows of one mutant and what was done to them. One in five starts from `real_logs`."""
    rng = random.Random(f"{seed}/{number}")
    session_id = f"m{number}"
    if real_logs and rng.random() < 0.2:
        rows = copy.deepcopy(rng.choice(real_logs))
        for holder in objects(rows):
            holder.update({"sessionId": session_id} if "throughSeq" in holder else {})
        rows[0]["id"] = session_id
    else:
        rows = rich(session_id, rng.choice([0, 0, 1, 2, 3, 3, 4, 4]), rng.random()).rows
    changes = [mutate(rows, rng)]
    if rng.random() < 0.2:
        row = rng.choice(rows[1:-2])
        changes.append(f"{row.get('type')}: {change_member(row, rng, rows[1:])}")
    return rows, f"v{rows[0]['version']} {'; '.join(changes)}"
