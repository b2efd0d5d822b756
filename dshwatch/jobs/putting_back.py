"""Puts a copy of a log where its session lies today, in a form that the harness accepts there."""

import os
from pathlib import Path

from msgspec import Struct

from dshwatch.errors import RefusedError
from dshwatch.formats.lines import Source
from dshwatch.formats.traits import TRAITS
from dshwatch.history.audit import Brief, Move
from dshwatch.history.copies import EARLIER_FILE, MIRROR
from dshwatch.history.copy import Copy
from dshwatch.history.manifest import Backup, Saved, mark_of
from dshwatch.history.mirror import Mirror
from dshwatch.history.timeline import timeline
from dshwatch.home.harness_config import writes_compressed
from dshwatch.home.layout import Folder, generation, is_compressed, log_name, project_key
from dshwatch.jobs.changeset import Change
from dshwatch.jobs.consent import FORCE, Consent
from dshwatch.logs.compare import header_of, work_beyond, work_in
from dshwatch.logs.read import source_of
from dshwatch.logs.write import write_log
from dshwatch.platform import files
from dshwatch.platform.files import private_folder, stamp_of
from dshwatch.problems.findings import Outcome
from dshwatch.repair.edits import rebind
from dshwatch.repair.edits.as_new import as_new
from dshwatch.scan.scanner import Scanner
from dshwatch.text import plural


class Fitted(Struct):
    """A copy, made ready to be written to the home."""

    path: Path
    content: Path
    header: Outcome
    """Only what its header tells."""
    exact: bool
    """It has the copy's very bytes."""

    def change(self, mode: int | None = None) -> Change:
        return Change(self.path, self.content, stamp_of(self.path), mode)


def moves_since(state: Path, copy: Copy) -> list[Move]:
    """The ids of backups only ever grow, so for those no clock is asked."""

    def is_later(deed: Brief) -> bool:
        return (
            deed.time > copy.time if copy.kind in (MIRROR, EARLIER_FILE) else (deed.backup or "") >= copy.id
        )

    return [deed.move for deed in timeline(state).moves() if deed.move and is_later(deed)]


def moves_after(state: Path, backup: Backup) -> list[Move]:
    """Those of later jobs."""
    return [deed.move for deed in timeline(state).moves() if deed.move and (deed.backup or "") > backup.id]


def cwd_of(path: str | Path) -> str | None:
    cwd = header_of(str(path)).get("cwd")
    return cwd if type(cwd) is str else None


def follow(cwd: str | None, moves: list[Move]) -> str | None:
    for move in moves:
        cwd = rebind.Relocation(move.old, move.new)(cwd) or cwd
    return cwd


def _to_the_present(cwd: str | None, moves: list[Move], folder: Folder | None) -> list[Move]:
    """A session that lies where its header says outranks our record of how it got there."""
    present = cwd_of(folder.log) if folder else None
    in_place = folder and present and project_key(present) == Path(folder.path).parent.name
    if in_place and present and follow(cwd, moves) != present:
        return [] if cwd == present else [Move(cwd or "", present)]
    return moves if follow(cwd, moves) != cwd else []


def _compressed(scanner: Scanner, name: str) -> bool:
    """One log in another encoding would stop every session from opening."""
    own, home, listing = is_compressed(name), scanner.home, scanner.listing
    # A home that went with its config tells nothing, and the copy knows best.
    told = listing.folders or any((home.root / one).exists() for one in ("profiles", "cordis.patch.yml"))
    fits = not told or any(is_compressed(folder.log) == own for folder in listing.folders.values())
    return own if fits else writes_compressed(home, listing)


def fit(
    scanner: Scanner,
    copy: Path,
    place: str,
    moves: list[Move],
    scratch: Path,
    *,
    folder: Folder | None = None,
    new_id: str = "",
) -> Fitted:
    """`place` is where the copy lay, `moves` are those since, and `folder` is the session's, if it exists."""
    home, header, version = scanner.home, header_of(str(copy)), generation(place)
    cwd, session_id = cwd_of(copy), new_id or header.get("id")
    moves = _to_the_present(cwd, moves, folder) if header else []
    compressed = _compressed(scanner, place)
    content, exact = copy, not moves and not new_id and compressed == is_compressed(place)
    if not exact:
        if version not in TRAITS:
            raise RefusedError("the copy is in a format newer than dshwatch knows, which is never rewritten")
        if new_id and not header:
            raise RefusedError("the beginning of the copy cannot be read, so it cannot be given another id")
        source: Source = source_of(str(copy), by_frame=True)
        for move in moves:
            source = rebind.of_folder(rebind.Relocation(move.old, move.new)).apply(source)
        source = as_new(source, new_id, " (restored)") if new_id else source
        content = private_folder(scratch) / log_name(version, compressed)
        write_log(source(), str(copy), content, compressed)
        header, cwd = header_of(str(content)), cwd_of(content)
    if folder and not new_id:
        parent = folder.path
    elif type(session_id) is str and session_id:
        parent = home.folder(cwd, session_id)
    else:
        parent = os.path.dirname(home.sessions / place)
    facts = Outcome(version, str(session_id or "") or None, cwd, header.get("origin") == "subagent")
    return Fitted(Path(parent, log_name(version, compressed)), content, facts, exact)


def work_since(log: str, copy: Path | None, made: Saved | None, scratch: Path) -> int:
    """How many messages would go with the log: those since a job wrote `made`, or else that `copy` lacks."""
    written = Path(log).with_name(os.path.basename(made.path)) if made else None
    if made and made.after and written and mark_of(written, made.after_size) == made.after:
        if written == Path(log) and os.path.getsize(log) == made.after_size:
            return 0
        copy = private_folder(scratch / "as-written") / written.name
        with files.open_regular(written) as source, files.create_private(copy) as target:
            target.writelines(files.blocks(source, made.after_size))
    return work_beyond(log, str(copy)) if copy else len(work_in(log))


def newer_turns(count: int, other_way: str = "") -> str:
    return f"that would discard newer turns ({plural(count, 'message')}); {other_way}{FORCE}"


def replace_log(
    change: Change, folder: Folder, consent: Consent, newer: int, other_way: str = ""
) -> list[Change]:
    """Later generations must go too, or the harness would never read it."""
    path = change.path
    later = [path.with_name(name) for name in folder.names if generation(name) > generation(path.name)]
    if any(generation(one.name) not in TRAITS for one in (*later, Path(folder.log))):
        raise RefusedError("the session is now in a format newer than dshwatch knows, which is never touched")
    if newer:
        consent.require(Path(folder.log), lambda: newer_turns(newer, other_way))
    return [change, *(Change(one, None, stamp_of(one)) for one in later)]


def missing_attachments(mirror: Mirror, session_id: str) -> dict[Path, Change | None]:
    """Those that are gone, emptied or cut, by where each belongs. None if the mirror's copy is damaged."""
    found: dict[Path, Change | None] = {}
    for path, digest in mirror.attachments(session_id).items():
        there, kept = stamp_of(path), stamp_of(mirror.objects.folder / digest)
        if not path.is_symlink() and (not there or (kept and there.size < kept.size)):
            copy = mirror.attachment(digest)
            found[path] = Change(path, copy, there) if copy else None
    return found
