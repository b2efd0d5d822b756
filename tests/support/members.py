"""Every member of every kind of row, changed one at a time. Random mutants seldom reach the deep ones."""

import functools
import json

from tests.support import faults
from tests.support.features import FEATURES, rich

_ID = "SIDSID"
_TELL_APART = ("type", "kind", "operation", "mode", "form")
_ENVELOPE = [(name,) for name in ("type", "seq", "seq0", "time", "time0", "data")]
_SOURCES = [(seed, 1) for seed in range(150)] + [(seed, len(FEATURES)) for seed in range(3)]
"""Seeds and counts of features. Short logs come first, since the harness judges them sooner."""
_EDGES = {"zero": 0, "negative": -1, "fraction": 1.5, "largest": 2**53 - 1, "unsafe": 2**53}


def _stand_ins(value):
    """What may take a value's place, by the name of the change."""
    others = {"null": None, "retype": 7 if isinstance(value, str) else "other"}
    match value:
        case bool():
            others |= {"flip": not value}
        case int():
            others |= {**_EDGES, "next": value + 1}
        case str():
            others |= {"empty": "", "reword": "other"}
        case list():
            others |= {"empty": [], "twice": value + value[-1:]}
        case dict():
            others |= {"empty": {}}
    return {name: other for name, other in others.items() if other != value}


def _actions(value, key=""):
    """Which efforts there are is up to the model, and no matter of the log."""
    return ["drop", *(name for name in _stand_ins(value) if (name, key) != ("reword", "reasoningEffort"))]


def _places(value, path=(), name=()):
    """Each path, with a name that is alike for all members of one meaning, and what can be done to it."""
    if isinstance(value, dict):
        name += tuple(value[key] for key in _TELL_APART if isinstance(value.get(key), str))
        yield path, (*name, "+"), ["add"]
        for key, member in value.items():
            if (*path, key) not in _ENVELOPE:
                yield (*path, key), (*name, key), _actions(member, key)
            elif key.startswith("time"):
                yield (*path, key), (*name, key), ["negative", "largest"]
            if key != "parameters":
                yield from _places(member, (*path, key), (*name, key))
    elif isinstance(value, list):
        if value:
            yield (*path, 0), (*name, "[]"), _actions(value[0])
        for at, member in enumerate(value):
            yield from _places(member, (*path, at), (*name, "[]"))


@functools.cache
def changes():
    found = {}
    for version in faults.ALL:
        for source in _SOURCES:
            for at, row in enumerate(rich(_ID, version, *source).rows[1:-2], 1):
                replaces = isinstance(row.get("surfaceOp"), dict)
                for path, name, actions in _places(row):
                    for action in actions:
                        key = (version, name, replaces and path[:1] != ("data",), action)
                        found.setdefault(key, (version, source, (at, *path), action, ".".join(name)))
    return list(found.values())


def changed(number):
    """The rows of one such log, and what was done to them."""
    version, source, path, action, name = changes()[number]
    holder = rows = json.loads(json.dumps(rich(_ID, version, *source).rows).replace(_ID, f"m{number}"))
    *way, key = (*path, "extra") if action == "add" else path
    for step in way:
        holder = holder[step]
    if action == "drop":
        del holder[key]
    else:
        holder[key] = 1 if action == "add" else _stand_ins(holder[key])[action]
    return rows, f"v{version} {action} {name}"
