"""Every repair, with the faults that it clears, in order of preference."""

from collections.abc import Callable

from msgspec import Struct

from dshwatch.problems.codes import Code
from dshwatch.problems.findings import Finding
from dshwatch.problems.variants import Variant
from dshwatch.repair.engine.case import Case, Mend
from dshwatch.repair.lossless import (
    answers,
    bookkeeping,
    call_ids,
    collisions,
    compactions,
    foreign,
    framing,
    header,
    last_resorts,
    order,
    replacements,
    shapes,
    streams,
    structure,
    surrogates,
    system_prompt,
)
from dshwatch.repair.salvage import branches, holes, retelling


class Repair(Struct, frozen=True):
    mend: Mend
    codes: tuple[Code, ...]
    moves: bool = False
    """It may insert, move or remove rows, so a renumbering follows."""
    variant: Variant | None = None
    """If given, only this variant of a fault calls for it."""
    applies: Callable[[Case], bool] = lambda _: True
    """Whether it can help, where that is known before it starts."""
    lossy: str = ""
    """If given, only a salvage may use it, and this tells a person why."""
    branches: Callable[[Case], list[Mend]] = lambda _: []
    """For each conversation that it takes out of the log, what keeps only that one."""

    def clears(self, fault: Finding) -> bool:
        return fault.code in self.codes and self.variant in (None, fault.variant)


_SHAPES = (
    Code.PAYLOAD_INVALID,
    Code.V0_UNKNOWN_PAYLOAD_MEMBER,
    Code.UNKNOWN_MEMBER,
    Code.STALE_DESCRIPTOR,
    Code.RETIRED_SOURCE_KIND,
    Code.INCOMPLETE_INSERTED,
    Code.MESSAGE_INCOMPLETE,
    Code.STREAM_INVALID,
)
_UNKNOWN = (Code.V0_UNKNOWN_EVENT_TYPE, Code.UNKNOWN_EVENT_TYPE)
_IDS = (Code.TOOL_CALL_ID_EMPTY, Code.TOOL_CALL_ID_REPEATED, Code.TOOL_CALL_NAME_EMPTY)
_RELATIONS = (Code.SUB_CALL_INVALID, Code.SURFACE_INVALID, Code.COMPACTION_INVALID, Code.SETTING_INVALID)
_GAP, _REUSED = (Code.SEQ_GAP,), Variant.SEQS_REUSED
_MISSING = "part of the conversation is missing from the file"

OF_THE_FILE = [
    Repair(framing.rewrite, (Code.FRAME_DAMAGED,), lossy="part of the file is damaged and cannot be read"),
    Repair(framing.rewrite, (Code.BAD_FRAMING, Code.ZERO_TAIL)),
    Repair(framing.strip_stray_bytes, (Code.STRAY_BYTES,)),
    Repair(header.mend, (Code.HEADER_INVALID, Code.RETIRED_HEADER_FIELD)),
    Repair(
        holes.rebuild_header,
        (Code.HEADER_INVALID,),
        lossy="its first line, which says what session it is, is missing or damaged",
    ),
    Repair(framing.drop_junk, (Code.ROW_UNREADABLE,), applies=framing.junk_holds_no_row),
    Repair(holes.skip_unreadable, (Code.ROW_UNREADABLE,), lossy="part of the conversation is garbled"),
    Repair(order.reorder, _GAP, variant=_REUSED, applies=order.has_late_rows),
    Repair(order.restore_seqs, _GAP, applies=order.has_misnumbered),
    Repair(collisions.drop_collisions, _GAP, variant=_REUSED, applies=collisions.has_silent_sides),
    Repair(
        collisions.finish_turns,
        _GAP,
        moves=True,
        variant=_REUSED,
        applies=collisions.has_only_rests_and_no_hole,
    ),
    Repair(
        branches.keep_longest,
        _GAP,
        variant=_REUSED,
        applies=branches.has_rivals,
        branches=branches.others,
        lossy="it was open in two windows at once, and each added messages of its own",
    ),
    Repair(
        holes.finish_turns_and_close_holes,
        _GAP,
        moves=True,
        applies=collisions.has_only_rests,
        lossy=_MISSING,
    ),
    Repair(holes.close_holes, _GAP, moves=True, lossy=_MISSING),
]
"""While one of these has a fault to clear, the rows cannot be trusted to be all there and in order."""

OF_ROWS = [
    Repair(
        replacements.withdraw_by_note, (Code.SURFACE_INVALID,), moves=True, variant=Variant.REPLY_REPLACES
    ),
    Repair(shapes.conform, _SHAPES, moves=True),
    Repair(foreign.set_aside, _UNKNOWN, moves=True, applies=foreign.stands_alone),
    Repair(streams.detach, (Code.STREAM_INVALID,), moves=True),
    Repair(last_resorts.set_aside, _SHAPES, moves=True),
    Repair(
        retelling.retell, _SHAPES, moves=True, lossy="a message is damaged, and nothing says what it held"
    ),
    Repair(
        retelling.retell,
        _UNKNOWN,
        moves=True,
        lossy="a plugin wrote something that the harness cannot read, and the conversation depends on it",
    ),
    Repair(call_ids.relink, _IDS),
    Repair(answers.answer, (Code.TOOL_CALL_UNANSWERED,), moves=True),
    Repair(structure.nest, (Code.TURN_STRUCTURE,), moves=True),
    Repair(call_ids.relink, (Code.TOOL_CALL_MISMATCH,), moves=True),
    Repair(system_prompt.put_first, (Code.MESSAGE_BEFORE_SYSTEM,), moves=True),
    Repair(replacements.spare_system_prompt, (Code.COMPACTION_INVALID, Code.SURFACE_INVALID)),
    Repair(compactions.open_missing, (Code.COMPACTION_INVALID,), moves=True),
    Repair(compactions.close_open, (Code.COMPACTION_INVALID,), moves=True),
    Repair(structure.nest, (Code.COMPACTION_INVALID,), moves=True),
    Repair(replacements.list_shadowed, (Code.COMPACTION_INVALID,)),
    Repair(replacements.cite_replaced, (Code.SURFACE_INVALID,)),
    Repair(replacements.match_pruned, (Code.SURFACE_INVALID,)),
    Repair(bookkeeping.fit_inbox, (Code.INBOX_INVALID,)),
    Repair(bookkeeping.cite_humans, (Code.TITLE_INVALID,), moves=True),
    Repair(bookkeeping.recount_retries, (Code.RETRY_INVALID,), moves=True),
    Repair(header.match_fork, (Code.FORK_INVALID,)),
    Repair(bookkeeping.mend_markers, (Code.MARKER_INVALID,), moves=True),
    Repair(bookkeeping.rename_sub_calls, (Code.SUB_CALL_INVALID,)),
    Repair(surrogates.replace_halves, (Code.LONE_SURROGATE,)),
    Repair(streams.cite_chunks, (Code.CHUNK_CITATIONS,)),
    Repair(streams.follow_reply, (Code.STREAM_MISMATCH,)),
    Repair(streams.detach, (Code.STREAM_MISMATCH, Code.CHUNK_CITATIONS), moves=True),
    Repair(last_resorts.announce_calls, (Code.TOOL_CALL_MISMATCH,), moves=True),
    Repair(last_resorts.spell_out_blocks, (Code.CONTENT_UNSENDABLE,)),
    Repair(last_resorts.set_aside, (*_RELATIONS, *_IDS, Code.TOOL_CALL_MISMATCH), moves=True),
    Repair(
        retelling.note_missing_images,
        (Code.CONTENT_UNSENDABLE, Code.ATTACHMENT_MISSING),
        lossy="an image or a file in the conversation is gone",
    ),
    Repair(
        holes.forget_fork,
        (Code.FORK_INVALID,),
        lossy="it ends before the part that it took over from another session does",
    ),
    Repair(system_prompt.put_first, (Code.NO_SYSTEM_PROMPT,), moves=True, lossy="it has no system prompt"),
    Repair(
        retelling.retell,
        (*_IDS, Code.TOOL_CALL_MISMATCH),
        moves=True,
        lossy="a tool's result belongs to no call that the model made",
    ),
    Repair(
        retelling.retell, _RELATIONS, moves=True, lossy="a message stands in for others that are not there"
    ),
    Repair(
        retelling.retell_halves,
        (Code.COMPACTION_SPLITS_CALL,),
        moves=True,
        lossy="a summary took the place of a tool call or of its result, but not of both",
    ),
]
