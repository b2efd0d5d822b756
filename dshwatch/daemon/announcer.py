"""Decides what is news: each thing is told once, also across restarts, and a burst is told together."""

import time
from typing import Any

from msgspec import Struct, field

from dshwatch.daemon.news import BROKEN, News
from dshwatch.daemon.notices import TOPICS, Item, Notice
from dshwatch.daemon.outbox import Outbox
from dshwatch.home.presence import Presence
from dshwatch.index import Index

_SHELF = "told"
_EARLIER_SHELF = "announced"
"""By folder, the level of the broken sessions that the first release has told of."""
_LONGEST_BURST = 3.0
_SLOW_GATHERS = 0.09
"""Logs that are read from their start yield their news at longer intervals."""


class _Burst(Struct):
    first: float
    last: float
    items: dict[str, Item] = field(default_factory=dict)
    prompt: bool = False


class Announcer:
    def __init__(self, index: Index, outbox: Outbox, news: News, presence: Presence, home: str) -> None:
        self._index, self._outbox, self._news, self._presence = index, outbox, news, presence
        self._told = index.load(_SHELF, int)
        if earlier := index.load(_EARLIER_SHELF, int):
            self._told |= {BROKEN + folder: level for folder, level in earlier.items()}
            self.save()
            index.drop(_EARLIER_SHELF, earlier)
        self._bursts: dict[str, _Burst] = {}
        self._home = home
        self.facts: dict[str, dict[str, Any]] = {}
        """By topic, further members of its JSON."""

    def save(self) -> None:
        self._index.put(_SHELF, self._told)

    def subjects(self, kind: str) -> set[str]:
        """What follows `kind` in the keys that have been told, or wait to be."""
        keys = (*self._told, *(key for burst in self._bursts.values() for key in burst.items))
        return {key.removeprefix(kind) for key in keys if key.startswith(kind)}

    def tell(self, item: Item, prompt: bool = False) -> None:
        """What is `prompt` does not wait for other logs to be read."""
        if item.level <= self._told.get(item.key, 0):
            return
        now = time.monotonic()
        burst = self._bursts.setdefault(item.topic, _Burst(now, now))
        if item.key not in burst.items:
            self._drop_waiting(item.key, keep=burst)
            burst.last = now
        burst.items[item.key] = item
        burst.prompt |= prompt

    def tell_now(self, items: list[Item]) -> None:
        """For what happens, rather than lasts: it is not remembered."""
        if items:
            self._send(items)

    def _drop_waiting(self, key: str, keep: _Burst | None = None) -> None:
        for topic, burst in list(self._bursts.items()):
            if burst.items.pop(key, None) and not burst.items and burst is not keep:
                del self._bursts[topic]

    def take_back(self, key: str) -> None:
        """It is no longer so: nobody need hear of it now, and it is news again if it comes back."""
        if self._bursts:
            self._drop_waiting(key)
        if self._told.pop(key, None):
            self._index.drop(_SHELF, [key])
            self._outbox.retract({key})

    def postpone(self) -> None:
        """Drop what waits. The whole first scan is to be one summary, and will bring it up again."""
        self._bursts.clear()

    def _due(self, topic: str, busy: bool) -> float:
        burst = self._bursts[topic]
        gathers = TOPICS[topic].gathers if burst.prompt else max(TOPICS[topic].gathers, _SLOW_GATHERS)
        quiet = float("inf") if busy and not burst.prompt else burst.last + gathers
        return min(burst.first + _LONGEST_BURST, quiet)

    def due(self, busy: bool) -> float | None:
        """When to call `flush`. While more is being read, a burst may not be over."""
        return min((self._due(topic, busy) for topic in self._bursts), default=None)

    def flush(self, busy: bool = False, everything: bool = False) -> None:
        for topic in [one for one in self._bursts if everything or self._due(one, busy) <= time.monotonic()]:
            items = self._bursts.pop(topic).items
            self._outbox.retract(items.keys() & self._told.keys())
            self._send(list(items.values()))
            told = {key: item.level for key, item in items.items()}
            self._told |= told
            self._index.put(_SHELF, told)

    def _send(self, items: list[Item]) -> None:
        topic = items[0].topic
        if TOPICS[topic].member == "sessions":
            logs = [item.facts["path"] for item in items]
            for item, live in zip(items, self._presence.are_live(logs), strict=True):
                item.facts["live"] = live
        overview = f"Next, run: {self._news.command(*TOPICS[topic].overview)}"
        self._outbox.send(Notice(items, overview, {"home": self._home, **self.facts.get(topic, {})}))
