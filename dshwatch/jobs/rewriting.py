"""Makes the checked candidate of a log that is rebound, and in which nothing else may change."""

import io
from pathlib import Path

from dshwatch.errors import RefusedError
from dshwatch.formats.lines import Line
from dshwatch.home.frames import compressor
from dshwatch.home.layout import is_compressed
from dshwatch.logs.follow import check_file
from dshwatch.logs.read import batches, source_of
from dshwatch.logs.write import write_log
from dshwatch.platform import files
from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Outcome
from dshwatch.repair.edits.rebind import Rebinding

UNREADABLE = "its log cannot be read as it is; repair it first"


def _changes_rows(log: str, rebinding: Rebinding) -> bool:
    mark = rebinding.row_type.encode()
    texts = (batch.text for batch in batches(log) if mark in batch.text)
    return any(rebinding.change_row(Line(raw)) for text in texts for raw in io.BytesIO(text) if mark in raw)


def _replace_header(log: str, rebinding: Rebinding, target: Path) -> bool:
    """Copy all that follows the header byte for byte, damage included. False if it cannot be told apart."""
    first = next(batches(log, singly=True), None)
    header = Line(first.text.partition(b"\n")[0] + b"\n" if first else b"")
    end = len(header.raw)
    if first and is_compressed(log):
        if not first.frame or first.frame[0] or first.text != header.raw or not first.last:
            return False
        end = first.frame[1]
    rebinding.change_header(header)
    with files.open_regular(log) as source, files.create_private(target) as file:
        if not is_compressed(log) and source.read(end)[-1:] != b"\n":
            return False
        file.write(compressor().compress(header.raw) if is_compressed(log) else header.raw)
        source.seek(end)
        file.writelines(files.blocks(source))
    return True


def rewrite(log: str, before: Outcome, rebinding: Rebinding, target: Path) -> Outcome:
    """Write the candidate to `target`, and return its check. Refuses if it would differ in anything else."""
    if any(finding.hides_session or finding.code == Code.NOT_CHECKED for finding in before.findings):
        raise RefusedError(UNREADABLE)
    if _changes_rows(log, rebinding) or not _replace_header(log, rebinding, target):
        if any(finding.content_gone for finding in before.findings):
            raise RefusedError("its log is damaged; repair it first")
        write_log(rebinding.apply(source_of(log, by_frame=True))(), log, target, is_compressed(log))
    after = check_file(str(target), log)
    new_faults = {fault.code for fault in after.faults} - {fault.code for fault in before.faults}
    if (after.id, after.events) != (before.id, before.events) or new_faults:
        raise RefusedError("the changed log does not pass the checks")
    return after
