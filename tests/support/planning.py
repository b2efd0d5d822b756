"""Plans repairs in memory, with no file and no process."""

from dshwatch.formats.lines import Line
from dshwatch.repair.engine.planner import check_in_memory, plan
from tests.support import files


def source(rows):
    raws = [files.line(row) for row in rows]
    return lambda: (Line(raw, number) for number, raw in enumerate(raws))


def rows_of(lines):
    return [line.row for line in lines()]


def planned(conversation, **options):
    lines = source(conversation.rows)
    return plan(lines, check_in_memory(lines, conversation.version), "s", **options)


def mended(conversation):
    """Its rows after a repair that leaves nothing to report."""
    draft = planned(conversation).draft
    assert check_in_memory(draft, conversation.version).findings == []
    return rows_of(draft)
