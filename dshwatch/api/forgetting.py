"""Erases every copy of a session, and all its text, from what dshwatch keeps."""

import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, structs

from dshwatch.api.remembered import session_named
from dshwatch.errors import RefusedError
from dshwatch.history import audit, erasure
from dshwatch.history.copies import Copies
from dshwatch.history.losses import Losses
from dshwatch.history.timeline import timeline
from dshwatch.home.layout import escape_id, walk
from dshwatch.index import Index
from dshwatch.jobs import journal
from dshwatch.jobs.queue import Queue
from dshwatch.logs.follow import check_file
from dshwatch.platform import files
from dshwatch.scratch import scratch_folder
from dshwatch.settings import Settings


class Held(Struct, rename="camel"):
    """What there is to forget of a session."""

    session: str
    copies: int
    in_home: bool
    """The session itself stays, and a running daemon mirrors it afresh."""


def held_of(settings: Settings, name: str) -> Held:
    settings.require_known()
    copies, listing = Copies(settings), walk(settings.home.sessions)
    present = {folder.id for folder in listing.folders.values()}
    audited = {record.session for record in audit.read(settings.state, brief=True) if record.session}
    backups = copies.backups.catalogue().backups
    records = (Path(saved.path) for one in backups for saved in one.files if saved.packed)
    session_id = session_named(
        name, listing, copies, {*audited, *(one.stem for one in records if erasure.is_record(one))}
    )
    return Held(session_id, len({copy.id for copy in copies.of(session_id)}), session_id in present)


def _attachments(copies: Copies, session_id: str, scratch: Path) -> set[str]:
    """Logs are read for this only if some backup holds an attachment."""
    digests = set(copies.mirror.attachments(session_id).values())
    backups = copies.backups.catalogue().backups
    if any(
        saved.sha256 and "objects" in Path(saved.path).parts[-4:] for one in backups for saved in one.files
    ):
        for copy in copies.of(session_id):
            with contextlib.suppress(RefusedError):
                digests.update(check_file(str(copy.extract(scratch))).attachments)
    return digests


def _erase_journal(state: Path, session_id: str, backups: set[str]) -> None:
    """That of a job which a kill broke off."""
    journal.remove_leftovers(state)
    try:
        entry = journal.read(state)
    except ValueError:
        journal.end(state)
        return
    if entry and (entry.record.session == session_id or entry.backup in backups):
        journal.write(
            state, structs.replace(entry, record=structs.replace(entry.record, edits=[], message=""))
        )


def _erase_exports(state: Path, session_id: str) -> None:
    """Salvages once left a Markdown file of the branch that they set aside."""
    its = re.compile(re.escape(escape_id(session_id)[:200]) + r"-job-[0-9]+\.md")
    for path in (state / "exports").glob("*"):
        if its.fullmatch(path.name) or path == files.temporary_for(path):
            files.remove(path)


def forget(settings: Settings, session_id: str, waiting: Callable[[], None] = lambda: None) -> None:
    """If it is cut short, asking again finishes it. `waiting` is called if jobs are being run just now."""
    state, copies = settings.state, Copies(settings)
    with journal.only_run(state, waiting), scratch_folder(state) as scratch:
        folders = [one for one in walk(settings.home.sessions).folders.values() if one.id == session_id]
        logs = {os.path.join(folder.path, name) for folder in folders for name in folder.names}
        logs |= {copies.mirror.log_of(copy.place) for copy in copies.of(session_id)}
        audit.append(state, audit.Record(erasure.ACTION, "done", "", session=session_id))
        Queue(settings).forget(session_id)
        backups = erasure.Erasure(settings, session_id, _attachments(copies, session_id, scratch), scratch)
        backups.run()
        shared = {deed.backup for deed in timeline(state).deeds if deed.backup and not deed.session}
        audit.erase_text(state, session_id, backups.touched & shared)
        _erase_journal(state, session_id, backups.touched)
        _erase_exports(state, session_id)
        copies.mirror.forget(session_id)
        Losses(state).forget(session_id)
        Index(state).forget(session_id, logs)
