"""Events of a type that the harness does not know."""

from collections.abc import Iterable, Iterator

from dshwatch.formats.lines import Line
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case


def _cites(line: Line, seqs: set[int]) -> bool:
    cited = line.row.get("sourceEventSeqs")
    for entry in [line.data.get("sourceEventSeq"), *(cited if type(cited) is list else [])]:
        first, last = entry if type(entry) is list and len(entry) == 2 else (entry, entry)
        if type(first) is int is type(last) and (
            first in seqs if first == last else any(first <= seq <= last for seq in seqs)
        ):
            return True
    return False


def _entangled(lines: Iterable[Line], case: Case) -> bool:
    seqs = {seq for _, seq in case.flagged.values()}
    return any(
        "surfaceOp" in line.row
        if line.number in case.flagged
        else b'"sourceEventSeq' in line.raw and _cites(line, seqs)
        for line in lines
    )


def set_aside(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    """From v3 the harness skips what is marked ignorable. Before that, the row has to go."""
    entangled = case.ahead(_entangled)
    if entangled:
        case.obstacles.add("an event of an unknown type is shown to the model, or cited by another")
    for line in lines:
        if line.number in case.flagged and not entangled:
            if case.version > 2:
                line.edit(Code.UNKNOWN_EVENT_TYPE)["ignorable"] = True
            else:
                line.mark("remove", Code.V0_UNKNOWN_EVENT_TYPE)
        yield line
