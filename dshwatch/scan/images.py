"""Whether the images that a session shows the model are there and whole, as the harness checks on reading."""

from typing import Literal

from dshwatch.home.layout import Home
from dshwatch.index import Index
from dshwatch.platform.files import Stamp, hash_of, stamp_of
from dshwatch.problems.findings import Outcome

Trouble = Literal["missing", "empty", "damaged", "unreadable"]
_SHELF = "images"


class Images:
    """A file is read again only once it has changed."""

    def __init__(self, home: Home, index: Index) -> None:
        self._home, self._index = home, index
        self._sound: dict[str, Stamp] | None = None

    def _trouble(self, digest: str) -> Trouble | None:
        if self._sound is None:
            self._sound = self._index.load(_SHELF, Stamp)
        if not (stamp := stamp_of(path := self._home.image(digest))):
            return "missing"
        if self._sound.get(digest) == stamp:
            return None
        try:
            if hash_of(path) != digest:
                return "damaged" if stamp.size else "empty"
        except OSError:
            return "unreadable"
        self._sound[digest] = stamp
        self._index.put(_SHELF, {digest: stamp})
        return None

    def unusable(self, outcome: Outcome) -> dict[str, Trouble]:
        """By digest. Nothing, if the harness's config does not tell where they lie."""
        digests = outcome.images if self._home.attachments_known else ()
        return {digest: trouble for digest in digests if (trouble := self._trouble(digest))}
