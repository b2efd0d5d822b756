"""Measures the projection cache, and evaluates the guards of a reclaim. It only reads."""

import contextlib
import functools
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from msgspec import Struct

from dshwatch.cache.records import DetailedFacts, Facts, measure
from dshwatch.config import CacheConfig
from dshwatch.home.harness_config import foreign_backend, store_settings
from dshwatch.home.layout import Home, Listing, unescape_id, walk
from dshwatch.index import LOGS, Index
from dshwatch.platform.files import is_folder, stamp_of
from dshwatch.pool import map_files
from dshwatch.settings import Settings
lazy from dshwatch.history.mirror import Mirror
lazy from dshwatch.logs.compare import header_of
lazy from dshwatch.scan.entries import Entry

_MISSING_SINCE = "orphans"
_RECORD_NAME = re.compile(r"[A-Za-z0-9_-]+\.json")
_SAVE_EVERY = 500
_WORTH_A_POOL = 40_000_000


class Guard(Struct):
    name: str
    passes: bool
    detail: str = ""


class Survey(Struct, rename="camel"):
    """The documented JSON. Lists hold session ids."""

    records: int
    surveyed: int
    """Fewer than `records` if time ran out."""
    bytes: int
    largest_rows: dict[str, int]
    orphans: list[str]
    orphan_bytes: int
    oversized: list[str]
    clampable: list[str]
    unreadable: list[str]
    unknown_version: list[str]
    single_file_bytes: int
    single_file_superseded: bool
    reclaimable_bytes: int
    reclaimable_records: int
    guards: list[Guard]


def edited_elsewhere(path: object) -> str:
    return f"{path} is not written as the harness writes it, so another program may depend on it"


def present_ids(listing: Listing) -> set[str]:
    """Every id that has anything like a log: damaged, misplaced and future ones too."""
    ids = {folder.id for folder in listing.folders.values()}
    for path in (*listing.flat_logs, *listing.unlisted):
        names = [os.path.basename(path).partition(".jsonl")[0], os.path.basename(os.path.dirname(path))]
        with contextlib.suppress(OSError):
            names += os.listdir(path)  # behind a link
        ids.update(map(unescape_id, names))
    return ids


class Surveyor:
    """Keeps the facts of every record, and reads only those that have changed."""

    def __init__(
        self, home: Home, index: Index, config: CacheConfig, kind: type[Facts] = DetailedFacts
    ) -> None:
        self._kind = kind
        self._home, self._index, self._config = home, index, config
        self._shelf = f"records 2 {config.clamp_bytes} {config.fallback_words} {config.fallback_bytes}"
        self.facts: dict[str, Facts] = {}
        self._unreadable = ""

    def _record_paths(self) -> dict[str, str]:
        self._unreadable = ""
        try:
            names = os.listdir(self._home.records)
        except FileNotFoundError, NotADirectoryError:
            names = []
        except OSError as error:
            names, self._unreadable = [], f"{self._home.records}: {error.strerror}"
        folder = str(self._home.records) + os.sep
        return {name[:-5]: folder + name for name in filter(_RECORD_NAME.fullmatch, names)}

    def survey(
        self,
        listing: Listing,
        spared: set[str] | Callable[[], set[str]],
        grace: float = 0,
        deadline: float | None = None,
    ) -> Survey:
        """A record is an orphan once its log has been missing for `grace` seconds, by our own observation.

        `spared` are further ids whose records stay. A function is called only if some record has no log.
        """
        paths = self._record_paths()
        if missing := paths.keys() - present_ids(listing):
            missing -= spared() if callable(spared) else spared
        orphans = self._orphans(missing, grace, listing)
        self._refresh(paths, orphans, deadline)
        known = self.facts
        usable = {one: facts for one, facts in known.items() if not facts.skipped}
        gone = sorted(orphans & usable.keys())
        clampable = sorted(one for one, facts in usable.items() if facts.saving and one not in orphans)
        kinds: dict[str, int] = defaultdict(int)
        for facts in known.values():
            for name, count in getattr(facts, "rows", {}).items():
                kinds[name] += count
        single_file = stamp.size if (stamp := stamp_of(self._home.single_file_cache)) else 0
        orphan_bytes = sum(known[one].size for one in gone)
        savings = sum(known[one].saving for one in clampable)
        inexact = [one for one in (*gone, *clampable) if not known[one].exact]
        return Survey(
            records=len(paths),
            surveyed=len(known),
            bytes=sum(facts.size for facts in known.values()),
            largest_rows=dict(Counter(kinds).most_common(5)),
            orphans=gone,
            orphan_bytes=orphan_bytes,
            oversized=sorted(one for one, facts in known.items() if facts.oversized),
            clampable=clampable,
            unreadable=sorted(one for one, facts in known.items() if facts.skipped == "unreadable"),
            unknown_version=sorted(one for one, facts in known.items() if facts.skipped == "unknown version"),
            single_file_bytes=single_file,
            single_file_superseded=bool(single_file and usable),
            reclaimable_bytes=orphan_bytes + savings + (single_file if usable else 0),
            reclaimable_records=len(gone) + len(clampable),
            guards=self._guards(listing, len(gone), len(paths), [paths[one] for one in inexact]),
        )

    def _orphans(self, missing: set[str], grace: float, listing: Listing) -> set[str]:
        if self._root_trouble(listing):
            return set()
        since, now = self._index.load(_MISSING_SINCE, float), time.time()
        self._index.drop(_MISSING_SINCE, since.keys() - missing)
        self._index.put(_MISSING_SINCE, dict.fromkeys(missing - since.keys(), now))
        return {one for one in missing if not grace or now - since.get(one, now) >= grace}

    def _refresh(self, paths: dict[str, str], orphans: set[str], deadline: float | None) -> None:
        stamps = {one: stamp_of(path) for one, path in paths.items()}

        def current(facts: dict[str, Facts]) -> dict[str, Facts]:
            return {
                one: known
                for one, known in facts.items()
                if known.stamp and known.stamp == stamps.get(one)
                if one not in orphans or known.skipped or known.exact is not None
            }

        self.facts = current(self.facts)
        if len(self.facts) < len(paths) / 2 or len(paths) - len(self.facts) > 100:
            stored = self._index.load(self._shelf, self._kind)
            self._index.drop(self._shelf, stored.keys() - paths.keys())
            self.facts |= current(stored)
        ids = {paths[one]: one for one in paths.keys() - self.facts.keys()}
        sizes = {path: stamp.size if (stamp := stamps[one]) else 0 for path, one in ids.items()}
        work = functools.partial(
            measure, config=self._config, orphans=frozenset(paths[one] for one in orphans)
        )
        unsaved: dict[str, DetailedFacts] = {}
        for path, facts in map_files(work, sizes, _WORTH_A_POOL if deadline is None else 1 << 60):
            unsaved[ids[path]] = facts
            self.facts[ids[path]] = facts if self._kind is DetailedFacts else facts.brief()
            if len(unsaved) == _SAVE_EVERY:  # while the workers go on
                self._index.put(self._shelf, unsaved)
                unsaved.clear()
            if deadline is not None and time.monotonic() > deadline:
                break
        self._index.put(self._shelf, unsaved)

    def _root_trouble(self, listing: Listing) -> str:
        root = self._home.sessions
        dangling = [path for path in listing.unlisted if not os.path.exists(path)]
        if not is_folder(root):
            return f"{root} is missing"
        if unreadable := [*listing.unreadable, *dangling]:
            return f"{unreadable[0]} cannot be read"
        if store_settings(self._home).sqlite:
            return "the harness keeps its sessions in SQLite, so a record without a log may still be in use"
        return "" if listing.folders else f"{root} holds no log"

    def _guards(self, listing: Listing, orphans: int, records: int, inexact: list[str]) -> list[Guard]:
        backend, limit = foreign_backend(self._home), self._config.max_orphan_fraction
        too_many = orphans > limit * records and not self._config.force
        complaints = {
            "sessions-root": self._root_trouble(listing),
            "json-backend": self._unreadable
            or (backend and f"the cache is kept in {backend}, not in JSON files"),
            "orphan-fraction": too_many
            and f"{orphans} of {records} records have no session, which is over {limit:.0%} and may mean "
            "that the sessions were only moved; if they are gone, add --force",
            "exact-bytes": inexact and edited_elsewhere(inexact[0]),
        }
        return [Guard(name, not complaint, complaint or "") for name, complaint in complaints.items()]


def _ids_elsewhere(settings: Settings, listing: Listing, index: Index) -> set[str]:
    """Of logs in another session's folder or another profile's root, and of what the mirror can restore."""
    known, ids = index.load(LOGS, Entry), set(Mirror(settings).missing(listing))
    for root in store_settings(settings.home).other_roots:
        ids |= present_ids(walk(root))
    for path in (*listing.flat_logs, *listing.unlisted, *(folder.log for folder in listing.folders.values())):
        entry = known.get(path)
        with contextlib.suppress(OSError):
            current = entry and entry.stamp == stamp_of(path)
            ids.add(str(entry.outcome.id if entry and current else header_of(path).get("id")))
    return ids


def survey_home(settings: Settings, config: CacheConfig, grace: float = 0) -> Survey:
    index, listing = Index(settings.state), walk(settings.home.sessions)
    surveyor = Surveyor(settings.home, index, config)
    return surveyor.survey(listing, lambda: _ids_elsewhere(settings, listing, index), grace)
