"""Brings to a damaged log all that lies outside it, before its repair or salvage is planned."""

import os
from pathlib import Path

from msgspec import Struct, field

from dshwatch.formats.lines import Source
from dshwatch.home.layout import Folder, is_compressed
from dshwatch.logs.damage import Zeros, with_damage
from dshwatch.logs.follow import check_file
from dshwatch.logs.write import write_log
from dshwatch.platform.files import private_folder
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Outcome
from dshwatch.repair.fill import Damage, Donor, fill, is_whole
from dshwatch.scan.outside import Outside, older_generation


class Basis(Struct):
    """What a plan starts from."""

    path: str
    """The log itself, or a scratch file in which it is filled in."""
    outcome: Outcome
    filled_from: list[str] = field(default_factory=list)
    needs_consent: bool = False
    """It brings back rows that were cleanly missing, and so may have been removed on purpose."""
    damage_left: bool = False
    """Some bytes that cannot be read are in no copy. The file at `path` leaves them out."""
    older: str = ""
    """Nothing in the log can be read, and this older generation has the conversation."""


def _filled(folder: Folder, outcome: Outcome, outside: Outside, scratch: Path, salvage: bool) -> Basis:
    log, basis = folder.log, Basis(folder.log, outcome)
    garbled = any(one.code in (Code.ROW_UNREADABLE, Code.HEADER_INVALID) for one in outcome.findings)
    source: Source | None = None
    for name, donor in outside.donors(folder, outcome, scratch):
        source = source or with_damage(log, own=True, parse=garbled)
        if filling := fill(source, donor):
            source = filling
            basis.filled_from += [name] * (name not in basis.filled_from)
            basis.needs_consent |= any(not gap.damaged for gap in filling.gaps)
            if is_whole(source):
                break
    if not source or not basis.filled_from:
        return basis
    basis.damage_left = any(isinstance(line, Damage) and not isinstance(line, Zeros) for line in source())
    if basis.damage_left and salvage:  # rows from a frame that failed its checksum are better than none
        source = fill(source, Donor(with_damage(log, own=False, trusting=True))) or source
    target = private_folder(scratch / "filled") / os.path.basename(log)
    write_log((line for line in source() if line.raw), log, target, is_compressed(log))
    basis.path, basis.outcome = str(target), check_file(str(target))
    return basis


def basis_for(
    folder: Folder, outcome: Outcome, outside: Outside, scratch: Path, salvage: bool = False
) -> Basis:
    """`outcome` is the log's own, with all its rows."""
    if not any(one.log_is_not_enough for one in outcome.faults):
        return Basis(folder.log, outcome)
    basis = _filled(folder, outcome, outside, scratch, salvage)
    if not basis.outcome.events and (older := older_generation(folder)) and check_file(older).events:
        return Basis(folder.log, outcome, needs_consent=True, older=older)
    return basis
