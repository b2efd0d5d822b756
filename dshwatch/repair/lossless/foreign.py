"""Events of a type that the harness does not know."""

from bisect import bisect_left

from dshwatch.formats.lines import Line
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, each_flagged


def _cites(line: Line, seqs: list[int]) -> bool:
    cited = line.row.get("sourceEventSeqs")
    for entry in [line.data.get("sourceEventSeq"), *(cited if type(cited) is list else [])]:
        first, last = entry if type(entry) is list and len(entry) == 2 else (entry, entry)
        if type(first) is int is type(last) and bisect_left(seqs, first) < bisect_left(seqs, last + 1):
            return True
    return False


def stands_alone(case: Case) -> bool:
    """Whether none of them is shown to the model, or cited by another row."""
    seqs, first = sorted(seq for _, seq in case.flagged.values()), min(case.flagged, default=0)
    return not any(
        "surfaceOp" in line.row
        if line.number in case.flagged
        else line.number > first and b'"sourceEventSeq' in line.raw and _cites(line, seqs)
        for line in case.source()
    )


@each_flagged
def set_aside(line: Line, case: Case) -> None:
    if case.traits.skips_ignorable:
        line.edit(Code.UNKNOWN_EVENT_TYPE)["ignorable"] = True
    else:
        line.mark("remove", Code.V0_UNKNOWN_EVENT_TYPE)
