"""The changes that jobs have made, in the order of the audit record, which no clock can disturb."""

from pathlib import Path

from dshwatch import jsontext
from dshwatch.history import audit
from dshwatch.history.audit import Brief

DISMISS = "dismiss"
_TOOK_EFFECT = ("done", "incomplete", "unchanged")


class Timeline:
    def __init__(self, state: Path) -> None:
        self._path = audit.path_in(state)
        self._read_to, self._last_line = 0, b""
        self.deeds: list[Brief] = []
        """Those of jobs that took effect."""
        self.last_job = 0
        self.endings: set[tuple[str | None, str]] = set()
        """Each backup, with the outcomes that are recorded for it."""
        self.dismissed: dict[str, str] = {}
        """When the user last accepted the loss of a session that no job has changed since."""
        self.by_session: dict[str, list[Brief]] = {}
        self._moves: list[Brief] = []
        self._undone: set[str] | None = None

    def _catch_up(self) -> bool:
        """False if the file is no longer the one that was read so far."""
        try:
            file = self._path.open("rb")
        except FileNotFoundError, NotADirectoryError:
            return not self._read_to
        with file:
            file.seek(self._read_to - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:
                return False
            for line in file:
                if self._add(line) or line.endswith(b"\n"):
                    self._read_to, self._last_line = self._read_to + len(line), line[-200:]
        return True

    def _add(self, line: bytes) -> bool:
        try:
            deed = jsontext.load_as(line, Brief)
        except ValueError:
            return False
        self.last_job = max(self.last_job, deed.job or 0)
        self.endings.add((deed.backup, deed.outcome))
        if deed.job and deed.outcome in _TOOK_EFFECT:
            self.deeds.append(deed)
            self._undone = None
            if deed.session:
                self.by_session.setdefault(deed.session, []).append(deed)
                self.dismissed.pop(deed.session, None)
            self._moves += [deed] if deed.move else []
        elif deed.action == DISMISS and deed.session:
            self.dismissed[deed.session] = deed.time
        return True

    def in_force(self, deed: Brief) -> bool:
        if self._undone is None:
            self._undone = undone(self.deeds)
        return deed.backup not in self._undone

    def moves(self) -> list[Brief]:
        return [deed for deed in self._moves if self.in_force(deed)]


def undone(deeds: list[Brief]) -> set[str]:
    """The backups of the jobs that are undone. An undo that was itself undone does not count."""
    found: set[str] = set()
    reverses: dict[str | None, str] = {}
    for deed in deeds:
        if target := deed.reverses:
            reverses[deed.backup], undoes = target, True
            for _ in reverses:  # bounds a chain that damage has made a ring
                (found.add if undoes else found.discard)(target)
                if not (target := reverses.get(target)):
                    break
                undoes = not undoes
    return found


_known: dict[Path, Timeline] = {}


def timeline(state: Path) -> Timeline:
    """Up to date. A process reads each line once, however often it asks."""
    if state not in _known or not _known[state]._catch_up():
        _known[state] = Timeline(state)
        _known[state]._catch_up()
    return _known[state]
