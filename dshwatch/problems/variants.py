"""The ways in which one problem shows, each with the harness's own words for it.

In a row's texts, `{}` stands for the event type or other subject that the rule names.
"""

from enum import StrEnum, unique
from typing import Self

from msgspec import Struct

from dshwatch.problems.codes import Code


class Way(Struct, frozen=True):
    code: Code
    detail: str
    error: str = ""
    """A piece of the newest harness's error, free of numbers and ids."""
    older: dict[int, str] = {}  # msgspec copies an empty default
    """By format, what a migration says instead."""
    hides_session: bool | None = None
    content_gone: bool | None = None
    """These two overrule the catalogue row."""


def _early(error: str) -> dict[int, str]:
    return dict.fromkeys((0, 1, 2), error)


def _packed(error: str) -> dict[int, str]:
    return dict.fromkeys((0, 1), error)


_CORRUPT = "corrupt Zstandard session log"
_UNPARSABLE = "unparsable committed event"
_NOT_JSON = dict.fromkeys((0, 1, 2, 3), "is not valid JSON")
_STEP = "does not match an open turn and step"
_BAD_STREAM = "has an invalid embedded stream"
_SPLICE = "invalid persisted inbox splice"
_NO_CALL = "has no advertised tool lifecycle"
_NO_START = "has no matching compaction/start"


@unique
class Variant(StrEnum):
    way: Way

    def __new__(cls, way: Way) -> Self:
        member = str.__new__(cls, f"{way.code}: {way.detail}")
        member._value_, member.way = str(member[:]), way
        return member

    def error(self, version: int) -> str:
        return self.way.older.get(version, self.way.error)

    # Bytes and rows
    NO_FRAME = Way(Code.FRAME_DAMAGED, "{} are not compressed data", f"{_CORRUPT}: invalid frame magic")
    BAD_FRAME = Way(Code.FRAME_DAMAGED, "{} cannot be decompressed", f"{_CORRUPT}: frame at byte")
    HEADER_NOT_ALONE = Way(
        Code.BAD_FRAMING,
        "its header is not compressed by itself",
        "first frame is not exactly one header line",
    )
    OTHER_ENCODING = Way(
        Code.BAD_FRAMING,
        "its content is not in the encoding that its name says",
        "invalid frame magic at byte 0",
    )
    SKIPPABLE_FRAME = Way(Code.BAD_FRAMING, "another compressor added data of its own", "invalid frame magic")
    NO_LINE_END = Way(
        Code.BAD_FRAMING,
        "its last row has no line end",
        "complete frame contains a torn JSONL record",
        hides_session=False,
    )
    BLANK_LINE = Way(Code.STRAY_BYTES, "a blank line", _UNPARSABLE, _NOT_JSON)
    BYTE_ORDER_MARK = Way(
        Code.STRAY_BYTES, "a byte order mark", "header line is not valid JSON", hides_session=True
    )
    HEADER_AGAIN = Way(
        Code.STRAY_BYTES, "the header again", "lacks required field seq", _packed("has seq gap")
    )
    NOT_JSON = Way(Code.ROW_UNREADABLE, "it is not JSON", _UNPARSABLE, _NOT_JSON)
    NO_TYPE = Way(
        Code.ROW_UNREADABLE,
        "it has no type",
        "lacks required field type",
        {0: "contains unknown historical event type", 1: "contains unknown event type"},
    )
    BAD_TYPE = Way(
        Code.ROW_UNREADABLE,
        "its type is not text",
        "type must be a string",
        {0: "contains unknown historical event type", 1: "contains unknown event type"},
    )
    EMPTY_LOG = Way(
        Code.HEADER_INVALID, "the log has no whole first line", "empty or header-less", content_gone=True
    )
    HEADER_NOT_JSON = Way(
        Code.HEADER_INVALID,
        "its first line is unreadable",
        "header line is not valid JSON",
        content_gone=True,
    )
    NO_HEADER = Way(
        Code.HEADER_INVALID,
        "its first line is not a header",
        "first line is not a session header",
        dict.fromkeys((0, 1, 2, 3), "header version is not a non-negative safe integer"),
        content_gone=True,
    )
    OTHER_VERSION = Way(
        Code.HEADER_INVALID,
        "it says format {}, unlike its rows and its name",
        "but its header identifies v{}",
    )
    HEADER_UNDECODABLE = Way(Code.HEADER_INVALID, "its first line is in the damaged part", content_gone=True)
    SEQS_SKIPPED = Way(Code.SEQ_GAP, "rows are missing", "has seq gap")
    SEQS_REUSED = Way(Code.SEQ_GAP, "two rows claim the same place", "has seq gap", content_gone=False)
    # Shapes
    HISTORICAL_TYPE = Way(
        Code.V0_UNKNOWN_EVENT_TYPE,
        "{}",
        "contains unknown historical event type",
        {1: "contains unknown event type", 2: "cannot safely transform unclassified event"},
    )
    REQUIRED_TYPE = Way(
        Code.UNKNOWN_EVENT_TYPE,
        "{}",
        "unknown to this harness and not marked ignorable",
        {3: "contains unknown event type"},
    )
    FOREIGN_CITATIONS = Way(
        Code.PAYLOAD_INVALID,
        "{}: it must cite distinct earlier events",
        "sourceEventSeqs ranges must contain unique earlier seqs",
    )
    BARE_BLOCK = Way(
        Code.PAYLOAD_INVALID, "{}: its content holds a bare value", "DeepSeek Messages cannot represent"
    )
    UNMARKED_ERROR = Way(
        Code.PAYLOAD_INVALID,
        "tool/result: has an error but is not marked as one",
        "carries error metadata for a non-error tool result",
    )
    UNEVEN_ROW = Way(
        Code.PAYLOAD_INVALID, "a reply's pieces and their times differ in number", "dt length must match"
    )
    # Replies
    UNEVEN_RUN = Way(Code.STREAM_INVALID, "its pieces and their times differ in number", _BAD_STREAM)
    RETIRED_BLOCK = Way(
        Code.STREAM_INVALID,
        "it holds a block that no model sends",
        "must not contain a released tool-result wrapper",
    )
    NULL_USAGE = Way(Code.STREAM_INVALID, "its usage is null", "Cannot read properties of null")
    HOLE_IN_STREAM = Way(
        Code.STREAM_INVALID, "one of its pieces is null or empty", "Cannot read properties of"
    )
    PART_DIFFERS = Way(Code.STREAM_MISMATCH, "its {} differs", "{} disagrees with its embedded stream")
    NO_CHUNKS_CITED = Way(
        Code.CHUNK_CITATIONS, "it cites none", "does not cite its complete v1 chunk attempt"
    )
    OTHER_CHUNKS_CITED = Way(
        Code.CHUNK_CITATIONS, "it cites others", "chunk references are not one complete ordered attempt"
    )
    # Tool calls
    CALL_NOT_MADE = Way(Code.TOOL_CALL_MISMATCH, "the model made no such call", _NO_CALL)
    CALL_STARTED_TWICE = Way(
        Code.TOOL_CALL_MISMATCH, "a call is started twice", "does not match one advertised tool call"
    )
    CALL_DIFFERS = Way(
        Code.TOOL_CALL_MISMATCH,
        "its name or arguments differ from the reply's",
        "does not match one advertised tool call",
    )
    RESULT_NAMES_TWO = Way(
        Code.TOOL_CALL_MISMATCH,
        "a result names two different calls",
        "matching its tool source",
        _early("must contain exactly one tool-result block"),
    )
    RESULT_WITHOUT_CALL = Way(Code.TOOL_CALL_MISMATCH, "a result answers no open call", _NO_CALL)
    RESULT_BEFORE_START = Way(
        Code.TOOL_CALL_MISMATCH,
        "a result answers a call that was never started",
        "not-started error requires an object",
    )
    ERROR_BEFORE_START = Way(
        Code.TOOL_CALL_MISMATCH,
        "an error answers a call that was never started",
        "is not the exact TOOL_NOT_STARTED repair",
    )
    FALSE_NOT_STARTED = Way(
        Code.TOOL_CALL_MISMATCH,
        "a not-started result is not the harness's own",
        "invalid V4 not-started fork result",
        _early("TOOL_NOT_STARTED repair requires its canonical historical message id"),
    )
    SUB_CALL_REPEATED = Way(Code.SUB_CALL_INVALID, "its id is repeated", "PTC dispatch repeats subCallId")
    SUB_CALL_OTHER_ROOT = Way(
        Code.SUB_CALL_INVALID,
        "its parent belongs to another call",
        "parentCallId does not belong to rootCallId",
    )
    SUB_CALL_NOT_STARTED = Way(
        Code.SUB_CALL_INVALID, "it ends without a start", "PTC dispatch has no unique start"
    )
    SUB_CALL_DIFFERS = Way(
        Code.SUB_CALL_INVALID, "it differs from its start", "PTC dispatch does not match its start"
    )
    # Turns
    TURN_NOT_CLOSED = Way(
        Code.TURN_STRUCTURE,
        "the turn before was never closed",
        "turn/start does not open the expected turn",
        _packed("does not close the prior turn"),
    )
    TURN_MISNUMBERED = Way(
        Code.TURN_STRUCTURE, "turns are not numbered in order", "turn/start does not open the expected turn"
    )
    BAD_TURN_END = Way(
        Code.TURN_STRUCTURE,
        "a turn ends that is not open, or before its step",
        "turn/end does not match the open turn with no open step",
    )
    BAD_STEP_START = Way(
        Code.TURN_STRUCTURE,
        "a step is not the next of the open turn",
        "step/start does not match the open turn and next step",
    )
    OUTSIDE_STEP = Way(Code.TURN_STRUCTURE, "{} is outside its step", _STEP)
    OUTSIDE_TURN = Way(Code.TURN_STRUCTURE, "{} is outside any turn", "is outside an open turn")
    PROMPT_OUTSIDE_STEP = Way(
        Code.TURN_STRUCTURE,
        "the system prompt changes outside any step",
        "changed request prompt outside an open step",
    )
    # What the model is shown
    PROMPT_TOO_LATE = Way(
        Code.MESSAGE_BEFORE_SYSTEM,
        "the system prompt follows it",
        "system/message requires a protected first surface head",
    )
    MESSAGE_BEFORE_STEP = Way(
        Code.MESSAGE_BEFORE_SYSTEM, "it comes before the first step", "surface before first step"
    )
    BAD_CITATIONS = Way(
        Code.SURFACE_INVALID,
        "it must cite distinct earlier events",
        "sourceEventSeqs ranges must contain unique earlier seqs",
        _packed("sourceEventSeqs"),
    )
    CITES_CHUNK = Way(Code.SURFACE_INVALID, "it cites a piece of a reply", "targets consumed assistant/chunk")
    RANGE_NOT_SHOWN = Way(
        Code.SURFACE_INVALID,
        "the model is not shown what it replaces",
        "replacement range is not on the current surface",
    )
    REPLY_REPLACES = Way(
        Code.SURFACE_INVALID,
        "a reply replaces earlier messages",
        "replacement sourceEventSeqs requires an array",
    )
    REPLACED_NOT_CITED = Way(
        Code.SURFACE_INVALID,
        "it does not cite all that it replaces",
        "sourceEventSeqs omit a shadowed surface node",
    )
    NOTHING_CITED = Way(
        Code.SURFACE_INVALID,
        "it cites nothing that it replaces",
        "replacement sourceEventSeqs requires an array",
    )
    PROMPT_REPLACED = Way(
        Code.SURFACE_INVALID, "it replaces the system prompt", "cannot shadow the protected system head"
    )
    RESULT_REWRITTEN = Way(
        Code.SURFACE_INVALID,
        "a result may only replace the content of one result",
        "tool/result surface replacement",
    )
    OTHER_RANGE = Way(
        Code.SURFACE_INVALID,
        "it replaces other messages than those just summarised",
        "has no adjacent shadow price",
    )
    BAD_OFFLOAD = Way(
        Code.SURFACE_INVALID, "an image is put away that is not shown, or twice", "image/offload: "
    )
    BAD_HEADER_SEQ = Way(
        Code.SURFACE_INVALID, "it does not name the request that defines the added tools", "developer/message"
    )
    RESULT_LEFT = Way(Code.COMPACTION_SPLITS_CALL, "a result is left", "tool result has no matching call")
    CALL_LEFT = Way(Code.COMPACTION_SPLITS_CALL, "a call is left", "tool calls need immediate results")
    REPLY_TOO_SOON = Way(
        Code.TOOL_CALL_UNANSWERED,
        "the next reply comes before the result",
        "tool calls need immediate results",
    )
    # Compactions
    COMPACTION_NOT_OPEN = Way(Code.COMPACTION_INVALID, "{} has no start", _NO_START)
    OTHER_COMPACTION = Way(Code.COMPACTION_INVALID, "{} names another compaction", _NO_START)
    COMPACTIONS_OVERLAP = Way(
        Code.COMPACTION_INVALID, "one starts inside another", "compaction/start overlaps an open compaction"
    )
    COMPACTION_LEFT_OPEN = Way(
        Code.COMPACTION_INVALID, "a compaction was left open", "crosses an open compaction"
    )
    COMPACTION_OTHER_TURN = Way(
        Code.COMPACTION_INVALID, "{} is in another turn", "{} does not match the open turn"
    )
    COMPACTION_CHANGES_TURN = Way(
        Code.COMPACTION_INVALID, "its end names another turn", "compaction/end changes its owner turn"
    )
    SUMMARY_REPEATED = Way(Code.COMPACTION_INVALID, "a summary is repeated", "compaction/summary repeats")
    NO_SUMMARY = Way(
        Code.COMPACTION_INVALID,
        "it ends well without a summary",
        "successful compaction/end requires one summary",
    )
    NOT_A_SPAN = Way(
        Code.COMPACTION_INVALID,
        "it lists other messages than its range holds",
        "shadowedSeqs do not name an exact current surface span",
    )
    BAD_SPAN_ENDS = Way(
        Code.COMPACTION_INVALID,
        "its list and its range begin or end apart",
        "shadowedSeqs do not name an exact current surface span",
        _early("shadowedRange must match shadowedSeqs endpoints"),
    )
    PROMPT_COMPACTED = Way(
        Code.COMPACTION_INVALID, "it takes the system prompt", "cannot shadow the protected system head"
    )
    NAMELESS_CHECKPOINT = Way(
        Code.COMPACTION_INVALID, "a checkpoint names no compaction", "compactionId must be a non-empty string"
    )
    # Bookkeeping
    SPLICE_TOO_LONG = Way(Code.INBOX_INVALID, "it reaches past what is pending", _SPLICE)
    PENDING_TWICE = Way(Code.INBOX_INVALID, "a message is pending twice", _SPLICE)
    BAD_SANDBOX = Way(Code.SETTING_INVALID, "sandbox/mode", "unreachable sandbox mode")
    BAD_FOLDER = Way(Code.SETTING_INVALID, "working-directory/change", "path.trim is not a function")
    BAD_TOOL = Way(Code.SETTING_INVALID, "request/header", "carries non-JSON-serializable data")
    TITLE_CITES_OTHERS = Way(
        Code.TITLE_INVALID,
        "it cites other rows",
        "messageSeqs must cite distinct earlier human user/message events",
    )
    TITLE_CITES_TWICE = Way(
        Code.TITLE_INVALID,
        "it cites a message twice",
        "messageSeqs must cite distinct earlier human user/message events",
        _early("messageSeqs repeats seq"),
    )
    TITLE_CITES_LATER = Way(
        Code.TITLE_INVALID,
        "it cites a later row",
        "title messageSeqs must name an earlier event",
        _early("must identify an earlier event"),
    )
    TITLE_SOURCE = Way(
        Code.TITLE_INVALID,
        "only the user's own title cites nothing",
        "messageSeqs must be empty exactly for a user title",
    )
    TITLE_REQUEST = Way(
        Code.TITLE_INVALID, "its request is malformed", "messages do not represent messageSeqs"
    )
    RETRY_OUTSIDE_STEP = Way(
        Code.RETRY_INVALID, "it is outside its step", "llm/retry does not match the current turn and step"
    )
    RETRY_OTHER_PROVIDER = Way(
        Code.RETRY_INVALID,
        "it names another provider than the request",
        "llm/retry provider does not match the open request/header",
    )
    RETRY_MISCOUNTED = Way(
        Code.RETRY_INVALID, "its count is out of order", "llm/retry skips its policy attempt sequence"
    )
    RETRY_OTHER_ID = Way(
        Code.RETRY_INVALID, "its id is not that of its chain", "must keep one retryId per policy chain"
    )
    RETRY_UNSCHEDULED = Way(
        Code.RETRY_INVALID,
        "it starts without being due",
        "llm/retry-started pairs no prior scheduled attempt",
    )
    RETRY_RESTARTED = Way(Code.RETRY_INVALID, "it starts twice, or in another step", "llm/retry-started")
    COMMAND_REPEATED = Way(Code.MARKER_INVALID, "a command's id is repeated", "command/run repeats commandId")
    COMMAND_NEVER_RAN = Way(Code.MARKER_INVALID, "a command ends that never ran", "has no prior command/run")
    COMMAND_CITES = Way(
        Code.MARKER_INVALID,
        "a command cites what it cannot have made",
        "command/done has invalid sourceEventSeq",
    )
    COMMAND_CITES_LATER = Way(
        Code.MARKER_INVALID,
        "a command cites a later row",
        "sourceEventSeq must name an earlier event",
        _early("must identify an earlier event"),
    )
    DELIVERY_TOO_NEW = Way(
        Code.MARKER_INVALID, "a delivery claims a later format", "delivery marker claims target format"
    )
    DELIVERY_AHEAD = Way(
        Code.MARKER_INVALID,
        "a delivery does not name an earlier event",
        "delivery throughSeq must",
        _early("throughSeq must"),
    )
    DELIVERY_NAMELESS = Way(
        Code.MARKER_INVALID,
        "a delivery names no session",
        "delivery requires a nonempty Session id",
        _early("sessionId must be a non-empty string"),
    )
    DELIVERY_FOREIGN = Way(
        Code.MARKER_INVALID, "a delivery names another session", "delivery marker names the wrong Session"
    )
    CHILD_TWICE = Way(Code.MARKER_INVALID, "a subagent is listed twice", "duplicate catalog child")
    NOT_A_FORK = Way(
        Code.FORK_INVALID,
        "a session that is not a fork has an inherited part",
        "contains an inherited end-seed marker",
    )
    NO_FORK_MARKER = Way(
        Code.FORK_INVALID,
        "a fork has no marker where its inherited part ends",
        "inherited end-seed marker",
    )
    SEED_TOO_LONG = Way(
        Code.FORK_INVALID, "it inherited more than it holds", "inheritedEventCount exceeds its event count"
    )
    SEED_SPLITS_REPLY = Way(
        Code.FORK_INVALID, "the inherited part ends in the middle of a reply", "splits one Assistant attempt"
    )
    # Later releases
    NEWER_REFUSED = Way(
        Code.NEWER_HARNESS, "it holds {}, which earlier releases refuse", "likely written by a newer harness"
    )
    NEWER_TOLERATED = Way(Code.NEWER_HARNESS, "it holds {}, which earlier releases pass over")
