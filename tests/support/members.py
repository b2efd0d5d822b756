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
_EDGES = {
    int: {"zero": 0, "negative": -1, "fraction": 1.5, "largest": 2**53 - 1, "unsafe": 2**53},
    str: {"empty": ""},
    list: {"empty": []},
    dict: {"empty": {}},
}


def _actions(value):
    edges = _EDGES.get(type(value), {})
    return ["drop", "null", "retype", *(name for name, edge in edges.items() if edge != value)]


def _places(value, path=(), name=()):
    """Each path, with a name that is alike for all members of one meaning, and what can be done to it."""
    if isinstance(value, dict):
        name += tuple(value[key] for key in _TELL_APART if isinstance(value.get(key), str))
        yield path, (*name, "+"), ["add"]
        for key, member in value.items():
            if (*path, key) not in _ENVELOPE:
                yield (*path, key), (*name, key), _actions(member)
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
    elif action == "retype":
        holder[key] = 7 if isinstance(holder[key], str) else "other"
    elif action in ("add", "null"):
        holder[key] = 1 if action == "add" else None
    else:
        holder[key] = _EDGES[type(holder[key])][action]
    return rows, f"v{version} {action} {name}"
