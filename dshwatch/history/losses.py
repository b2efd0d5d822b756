"""The losses that are known. They cannot be learnt again from the home, so they stay until they end."""

import contextlib
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct, field

from dshwatch import jsontext
from dshwatch.history.database import DamagedError, Database, DatabaseError
from dshwatch.platform.files import Stamp, stamp_of
from dshwatch.text import exact_time

_SCHEMA = "CREATE TABLE IF NOT EXISTS losses (number INTEGER PRIMARY KEY, body BLOB)"


class Loss(Struct, kw_only=True):
    session: str
    format: int
    events: int
    """How many the log had."""
    left: int
    """How many it had when the loss was noticed."""
    updated_at: int = 0
    """The time of the last event that it had, in milliseconds, or 0 if that is not known."""
    recorded_at: int = 0
    """When the cache record was written, in milliseconds, if that is the only evidence."""
    size: int = 0
    anchor: int = 0
    """The size that it had, and the checksum of its last bytes then."""
    copy: str = ""
    """The id of the mirror's copy that holds what was lost, if there is one."""
    noticed: int = field(default_factory=time.time_ns)
    ended: int = 0
    """When it was dismissed or made good. It is kept so that the same evidence does not raise it again."""
    told: bool = False
    """A job that the user asked for left it, so it is no news."""
    altered: bool = False
    """No event is gone, but bytes inside some have changed, which in a plain log no checksum shows."""
    number: int = 0

    @property
    def time(self) -> str:
        """When it was noticed, in ISO 8601."""
        return exact_time(self.noticed / 1e9)

    @property
    def missing(self) -> int:
        return max(1, self.events - self.left)


class Losses:
    """It holds no file open between calls, and reads again only after a change."""

    def __init__(self, state: Path) -> None:
        self._database = Database(state / "losses.db", _SCHEMA, 1)
        self._stamp: Stamp | None = None
        self._by_session: dict[str, list[Loss]] = {}
        self._unsaved: list[Loss] = []

    def _stored(self) -> list[Loss]:
        try:
            rows = self._database.read("SELECT number, body FROM losses ORDER BY number")
            losses = [jsontext.load_as(body, Loss) for _, body in rows]
        except (ValueError, TypeError) as error:
            raise DamagedError(f"{self._database.path} is damaged: {error}") from error
        for loss, (number, _) in zip(losses, rows, strict=True):
            loss.number = number
        return losses

    def _current(self) -> dict[str, list[Loss]]:
        stamp = stamp_of(self._database.path)
        # File times are coarse, so a file that has only just changed may change again unseen.
        if stamp != self._stamp or (stamp and abs(time.time_ns() - stamp.modified) < 50_000_000):
            with contextlib.closing(self._database):
                try:
                    stored = self._stored()
                except DamagedError as error:
                    print(f"dshwatch: warning: {error}; earlier losses are forgotten", file=sys.stderr)
                    with contextlib.suppress(OSError):
                        self._database.set_aside()
                    stored = []
            self._stamp, self._by_session = stamp, {}
            for loss in stored + self._unsaved:
                self._by_session.setdefault(loss.session, []).append(loss)
        return self._by_session

    def of(self, session_id: str) -> list[Loss]:
        """Oldest first, with those that have ended."""
        return self._current().get(session_id, [])

    def all(self) -> dict[str, Loss]:
        """By session id, the largest loss that has not ended."""
        losses = (loss for some in self._current().values() for loss in some if not loss.ended)
        return {loss.session: loss for loss in sorted(losses, key=lambda loss: loss.missing)}

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        self._current()
        with contextlib.closing(self._database), self._database.transaction():
            yield

    def _write(self, loss: Loss) -> None:
        self._database.run(
            "INSERT OR REPLACE INTO losses VALUES (?, ?)", loss.number or None, jsontext.dumps(loss)
        )

    def save(self, *losses: Loss) -> None:
        """What the disk does not take is remembered by this object, and tried again by its next `save`."""
        self._unsaved += [loss for loss in losses if loss not in self._unsaved]
        if not self._unsaved:
            return
        try:
            with self._changing():
                ended = {loss.number for loss in self._stored() if loss.ended}
                for loss in self._unsaved:
                    if loss.number not in ended:
                        self._write(loss)
            self._unsaved.clear()
            self._stamp = None
        except DatabaseError:
            for loss in losses:
                if loss not in (known := self._by_session.setdefault(loss.session, [])):
                    known.append(loss)

    def _end(self, ids: set[str]) -> None:
        for loss in self._stored():
            if loss.session in ids and not loss.ended:
                loss.ended = time.time_ns()
                self._write(loss)

    def dismiss(self, ids: Iterable[str]) -> None:
        with self._changing():
            self._end(set(ids))

    def forget(self, session_id: str) -> None:
        """Also accepts whatever has been cut out of the log so far and is yet to be noticed."""
        with self._changing():
            self._end({session_id})
            self._write(Loss(session=session_id, format=0, events=0, left=sys.maxsize, ended=time.time_ns()))
