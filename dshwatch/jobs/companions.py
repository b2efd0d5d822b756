"""Changes to the files that go with a log: its cache record and its workspace."""

from collections.abc import Callable, Iterable, Mapping

from dshwatch import jsontext
from dshwatch.cache.seqs import resets
from dshwatch.formats.lines import Json
from dshwatch.home.layout import Home
from dshwatch.home.records import read_stamped
from dshwatch.jobs.changeset import Change
from dshwatch.platform import files
from dshwatch.problems.findings import Outcome
from dshwatch.store.sidebar import Sidebar
from dshwatch.store.workspaces import judge


def update_records(home: Home, identities: Mapping[str, Json]) -> list[Change]:
    """Reset the records of sessions whose headers now have these members, so that they keep their titles."""
    return [Change(path, content, stamp, companion=True) for path, content, stamp in resets(home, identities)]


def reset_records(home: Home, session_ids: Iterable[str]) -> list[Change]:
    """Stop the sessions' cache records from feeding stale seqs to the harness."""
    return update_records(home, {session_id: {} for session_id in session_ids})


def reset_record(home: Home, session_id: str) -> list[Change]:
    return reset_records(home, [session_id])


def edit_sidebar(home: Home, edit: Callable[[Sidebar], object], companion: bool) -> list[Change]:
    """`edit` returns whether it changed anything. Faults alone call for a change that is no `companion`."""
    if not files.is_file(home.workspaces):
        return []
    data, stamp = read_stamped(home.workspaces)
    verdict = judge(data)
    if verdict.mended is None:
        return []
    edited = verdict.familiar and edit(Sidebar(verdict.mended))
    if not edited and (companion or not verdict.complaints):
        return []
    return [Change(home.workspaces, jsontext.stringify(verdict.mended), stamp, companion=companion)]


def mend_workspaces(home: Home, returning: list[Outcome], earlier: Iterable[bytes] = ()) -> list[Change]:
    """Show sessions that are new, restored or no longer hidden in the workspaces of their folders.

    `earlier` are versions of workspace.json that may tell how they were shown, newest first.
    """

    def show(sidebar: Sidebar) -> list[str]:
        sidebar.recall((one.id for one in returning if one.id), earlier)
        return sidebar.group(returning)

    return edit_sidebar(home, show, companion=True) if returning else []
