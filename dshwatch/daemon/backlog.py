"""Which session folders wait to be read, and in what order."""

import time

_REST_SECONDS, _LONGEST_REST = 0.3, 3.0


class Backlog:
    def __init__(self) -> None:
        self.quick: dict[str, None] = {}
        """Only an append is to be read. These never wait for the others."""
        self.slow: dict[str, None] = {}
        """To be read from their start, a slice at a time and in turn."""
        self.ahead: dict[str, None] = {}
        """Open in the harness, and read when there is nothing else to do, so that their appends are quick."""
        self._resting: dict[str, tuple[float, float]] = {}
        """Being rewritten. Each with when that began, and when it is taken to be over."""

    def add(self, folder: str, quick: bool) -> None:
        if folder in self._resting:
            self.rest(folder)
        elif folder not in self.slow:
            (self.quick if quick else self.slow)[folder] = None

    def rest(self, folder: str) -> None:
        """Leave it until it is quiet, so that a half-way state is not taken for damage or a loss."""
        now = time.monotonic()
        began = self._resting.get(folder, (now, now))[0]
        self._resting[folder] = began, min(now + _REST_SECONDS, began + _LONGEST_REST)
        self.quick.pop(folder, None)
        self.slow.pop(folder, None)

    def is_resting(self, folder: str) -> bool:
        return folder in self._resting

    def wake_rested(self) -> None:
        for folder in [one for one, (_, due) in self._resting.items() if due <= time.monotonic()]:
            del self._resting[folder]
            self.slow[folder] = None

    def due(self) -> float | None:
        if self.quick or self.slow or self.ahead:
            return time.monotonic()
        return min((due for _, due in self._resting.values()), default=None)
