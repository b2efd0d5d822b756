"""What lies outside a damaged log and can help to mend it: copies, an older generation, its parent."""

import contextlib
import functools
import io
import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import UNSET, structs

from dshwatch.errors import RefusedError
from dshwatch.formats.lines import Line
from dshwatch.formats.traits import NEWEST_FORMAT
from dshwatch.harness.installed import InstalledHarness
from dshwatch.harness.probe import Sample
from dshwatch.history.copies import Copies
from dshwatch.history.copy import Copy
from dshwatch.home.layout import Folder, Home, Listing, generation, log_name, project_key
from dshwatch.home.records import facts_of
from dshwatch.logs.compare import header_of
from dshwatch.logs.damage import with_damage
from dshwatch.logs.follow import check_file
from dshwatch.logs.read import batches
from dshwatch.platform.files import private_folder, stamp_of
from dshwatch.problems.findings import Outcome
from dshwatch.repair.engine.hints import Hints
from dshwatch.repair.fill import Donor
from dshwatch.settings import Settings

_CATALOG = "subagent/catalog"


def _header(path: str) -> dict[str, object]:
    with contextlib.suppress(OSError):
        return header_of(path)
    return {}


def older_generation(folder: Folder) -> str | None:
    """The log that the newest one was migrated from, if it is still there."""
    earlier = [name for name in folder.names if generation(name) < generation(folder.log)]
    return os.path.join(folder.path, max(earlier, key=generation)) if earlier else None


class Outside:
    def __init__(self, settings: Settings, listing: Listing, harness: InstalledHarness) -> None:
        self._home: Home = settings.home
        self._listing, self._harness, self._copies = listing, harness, Copies(settings)
        self._catalogs: dict[str, dict[str, object]] = {}

    @functools.cached_property
    def _folders(self) -> dict[str, Folder]:
        return {folder.id: folder for folder in self._listing.folders.values()}

    @functools.cached_property
    def _projects(self) -> dict[str, list[Folder]]:
        projects: dict[str, list[Folder]] = {}
        for folder in self._listing.folders.values():
            projects.setdefault(os.path.dirname(folder.path), []).append(folder)
        return projects

    def _copies_like(self, session_id: str, log: str) -> list[Copy]:
        return [copy for copy in self._copies.of(session_id) if generation(copy.place) == generation(log)]

    def _parent_log(self, outcome: Outcome, log: str) -> str | None:
        parent = self._folders.get(outcome.parent or "")
        names = [name for name in parent.names if generation(name) == generation(log)] if parent else []
        return os.path.join(parent.path, names[0]) if parent and names else None

    def signature(self, folder: Folder, outcome: Outcome) -> str:
        """Changes whenever there may be something new to mend that log with."""
        copies = self._copies_like(outcome.id or folder.id, folder.log)
        files = [older_generation(folder), self._parent_log(outcome, folder.log)]
        record = self._home.record(folder.id)
        facts = [
            [(copy.id, copy.size) for copy in copies],
            [stamp_of(one) for one in (*files, record) if one],
        ]
        return ascii([*facts, files[0] and self._harness.version])

    def donors(self, folder: Folder, outcome: Outcome, scratch: Path) -> Iterator[tuple[str, Donor]]:
        """Each with its name for people, the most trustworthy first. Each is fetched only when asked for."""
        log, size = folder.log, os.path.getsize(folder.log)
        here = Path(folder.path).parts[-2:]
        for at, copy in enumerate(self._copies_like(outcome.id or folder.id, log)):
            if path := _fetched(copy, scratch / f"copy-{at}"):
                same_place = tuple(copy.place.split("/")[-3:-1]) == here
                kind = "checkpoint" if copy.kind == "checkpoint" else "backup"
                name = "the mirror" if copy.kind == "mirror" else f"{kind} {copy.id}"
                yield name, Donor(with_damage(path, own=False), same_place, covers_end=copy.size >= size)
        if outcome.seeded and outcome.parent:
            paths = [self._parent_log(outcome, log)]
            paths = (
                paths
                if paths[0]
                else [_fetched(one, scratch / "parent") for one in self._copies_like(outcome.parent, log)[:1]]
            )
            for path in filter(None, paths):
                yield f"its parent {outcome.parent}", Donor(with_damage(path, own=False), is_parent=True)
        if (older := older_generation(folder)) and outcome.events and outcome.format == NEWEST_FORMAT:
            before, target = (
                check_file(older),
                private_folder(scratch) / f"migrated-{log_name(outcome.format, True)}",
            )
            sample = Sample(older, before.id or folder.id, before.cwd, before.format)
            if before.id and self._harness.migrate(sample, target):
                yield f"the older {os.path.basename(older)}", Donor(with_damage(str(target), own=False))

    def _children(self, parent_id: str) -> dict[str, object]:
        """When each subagent was created, as its parent recorded."""
        if parent_id not in self._catalogs and (parent := self._folders.get(parent_id)):
            found = self._catalogs.setdefault(parent_id, {})
            with contextlib.suppress(OSError):
                texts = (batch.text for batch in batches(parent.log) if _CATALOG.encode() in batch.text)
                lines = (Line(raw) for text in texts for raw in io.BytesIO(text))
                entries = (line.data for line in lines if line.type == _CATALOG)
                found.update((str(entry.get("childId")), entry.get("childCreatedAt")) for entry in entries)
        return self._catalogs.get(parent_id, {})

    def _parent_of(self, folder: Folder) -> str | None:
        """For a lost header: a subagent lies in its parent's project."""
        siblings = self._projects.get(os.path.dirname(folder.path), ())
        return next(
            (one.id for one in siblings if one.id != folder.id and folder.id in self._children(one.id)), None
        )

    def hints(self, folder: Folder, outcome: Outcome) -> Hints:
        """What a damaged header held, by the parent's catalog, the cache record and the logs beside it."""
        session_id, record = outcome.id or folder.id, facts_of(self._home, outcome.id or folder.id)
        older = _header(path) if (path := older_generation(folder)) else {}
        parent = outcome.parent or (None if outcome.id else self._parent_of(folder))
        times = (
            self._children(parent).get(session_id) if parent else None,
            record.identity.created_at if record else None,
            older.get("createdAt"),
        )
        hints = Hints(
            created_at=next((one for one in times if type(one) is int), None), unlisted=times[0] is None
        )
        if parent and not outcome.id:
            depth = _header(self._folders[parent].log).get("delegationDepth")
            depth = depth + 1 if type(depth) is int else None
            hints = structs.replace(hints, parent=parent, subagent=True, delegation_depth=depth)
        project = os.path.dirname(folder.path)

        def folders() -> Iterator[object]:
            yield from (outcome.cwd, record.identity.cwd if record else None, older.get("cwd"))
            yield from (_header(other.log).get("cwd") for other in self._projects.get(project, ()))

        key = os.path.basename(project)
        if key == project_key(None):
            return structs.replace(hints, cwd=None)
        cwd = next((one for one in folders() if type(one) is str and one and project_key(one) == key), UNSET)
        return structs.replace(hints, cwd=cwd)


def _fetched(copy: Copy, scratch: Path) -> str | None:
    with contextlib.suppress(RefusedError):  # a damaged copy is never used
        return str(copy.extract(scratch))
    return None
