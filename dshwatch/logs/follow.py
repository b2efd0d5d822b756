"""Keeps the check of one log up to date as the file grows."""

import time
from collections.abc import Iterable
from contextlib import closing
from typing import BinaryIO

from dshwatch.check.checker import Checker
from dshwatch.formats.traits import TRAITS
from dshwatch.home.layout import generation
from dshwatch.home.reader import Batch, LogReader, Mishap
from dshwatch.platform.files import open_regular
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding, Outcome
from dshwatch.problems.variants import Variant

_MISHAPS: dict[str, Code | Variant] = {
    "torn": Code.TORN_TAIL,
    "zeros": Code.ZERO_TAIL,
    "limit": Code.NOT_CHECKED,
    "no-frame": Variant.NO_FRAME,
    "bad-frame": Variant.BAD_FRAME,
    "encoding": Variant.OTHER_ENCODING,
    "header": Variant.HEADER_NOT_ALONE,
    "skippable": Variant.SKIPPABLE_FRAME,
    "unended": Variant.NO_LINE_END,
}
"""The reader lies below the catalogue, so it has words of its own for what it meets."""


def _at_the_end(mishap: Mishap, version: int) -> Finding:
    what = _MISHAPS[mishap.way or mishap.kind]
    if isinstance(what, Code):
        return Finding(what, mishap.detail, count=1)
    detail = what.way.detail.format(mishap.detail)
    return Finding(what.way.code, detail, count=1, variant=what, quote=what.error(version))


class Follower:
    """`name` is the name that the log has, or will have, in the store."""

    def __init__(self, path: str, name: str | None = None) -> None:
        self._path, self._name = path, name or path
        self._named = max(generation(self._name), 0)
        self._restart()

    def _restart(self, by_name: bool = False) -> None:
        self.reader = LogReader(self._path, self._name)
        self._checker = Checker(self._named, by_name)
        self._tail: list[Mishap] = []
        self.events_before_last_append = 0

    def advance(self, deadline: float | None = None) -> bool:
        """Read what is new. Return False if the monotonic `deadline` came first: then call again."""
        with open_regular(self._path) as file:
            if self.reader.stamp and not self.reader.can_resume(file):
                self._restart()
            done = self._read(file, deadline)
            if done and self._checker.version != self._named and (faulty := self._faulty_rows()):
                self._restart(by_name=True)  # it may be the header that was edited, and not the name
                self._read(file)
                if self._faulty_rows() >= faulty:
                    self._restart()
                    self._read(file)
            return done

    def _faulty_rows(self) -> int:
        return sum(fault.count for fault in self._checker.outcome().faults)

    def _read(self, file: BinaryIO, deadline: float | None = None) -> bool:
        with closing(self.reader.read_on(file)) as items:
            return self._take(items, deadline)

    def _take(self, items: Iterable[Batch | Mishap], deadline: float | None) -> bool:
        reader, checker = self.reader, self._checker
        self._tail = []
        before = checker.events
        for item in items:
            if isinstance(item, Batch):
                checker.feed_text(item.text)
                self.events_before_last_append = before if reader.in_last_append else checker.events
                before = self.events_before_last_append
            elif item.settled:
                checker.flag(_MISHAPS[item.way or item.kind], item.detail, rows_gone=item.kind == "damaged")
            else:
                self._tail.append(item)
            if checker.stopped:
                break
            if deadline and reader.at_rest and not reader.in_last_append and time.monotonic() > deadline:
                return False
        return True

    def outcome(self) -> Outcome:
        outcome = self._checker.outcome()
        if outcome.format in TRAITS:
            outcome.findings += [_at_the_end(mishap, outcome.format) for mishap in self._tail]
        return outcome


def check_file(path: str, name: str | None = None) -> Outcome:
    follower = Follower(path, name)
    follower.advance()
    return follower.outcome()
