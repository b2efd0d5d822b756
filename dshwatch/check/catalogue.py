"""Every problem that dshwatch knows. Reports, the agent tool and docs/problems.md all read this table."""

from typing import Literal

from msgspec import Struct

NEWEST_FORMAT = 4
REFERENCE_RELEASE = "0.2.1-rc.2"
"""The newest harness release whose rules these are."""
RULES_VERSION = 2
"""Raise it with any change to a rule or a repair, so that indexes are rebuilt."""


class Problem(Struct, frozen=True):
    code: str
    weight: Literal["fault", "warning", "unfinished"]
    """A fault is repairable or blocked. What is unfinished is info in a live log, and otherwise a warning."""
    formats: str
    explanation: str
    error: str = ""
    """What the harness shows."""
    repair: str = ""
    """What the lossless repair does, if there is one."""
    upgrade: bool = False
    """In an old log, only a migration refuses it: the release that wrote the log still opens it."""
    follows: Literal["", "turn", "log"] = ""
    """How long earlier damage can cause it. It is not reported during that time."""


_ALL, _EARLY, _OLD, _LATE, _STORE = "v0-v4", "v0-v2", "v0-v3", "v3, v4", "store"

_PROBLEMS = [
    # Bytes and rows
    Problem(
        "frame-damaged",
        "fault",
        _ALL,
        "Part of the file cannot be decoded, or good frames lie behind a torn one. Its rows are gone.",
        "corrupt Zstandard session log: invalid frame magic / frame at byte N failed validation",
    ),
    Problem(
        "zero-tail",
        "fault",
        _ALL,
        "The file ends in zeros, as after a power loss.",
        "corrupt Zstandard session log: invalid frame magic",
        "Trim the zeros.",
    ),
    Problem(
        "bad-framing",
        "fault",
        _ALL,
        "The rows are whole, but not framed as the harness needs, as after recompressing by hand.",
        "corrupt Zstandard session log: first frame is not exactly one header line",
        "Frame the rows anew.",
    ),
    Problem(
        "stray-bytes",
        "fault",
        _ALL,
        "An editor left a blank line, a byte order mark or a second copy of the header.",
        "corrupt session log: unparsable committed event",
        "Remove them.",
    ),
    Problem(
        "row-unreadable",
        "fault",
        _ALL,
        "A line is not a JSON event.",
        "corrupt session log: unparsable committed event / complete frame contains a torn JSONL record",
    ),
    Problem(
        "header-invalid",
        "fault",
        _ALL,
        "The header is missing or malformed, so the harness hides the session.",
        "corrupt session log: first line is not a session header",
        "Bring the header to the accepted shape.",
    ),
    Problem(
        "retired-header-field",
        "fault",
        _ALL,
        "The header has sandboxMode or approvalPolicy, which breaks the list of all sessions.",
        "session header uses retired policy baseline fields",
        "Remove the field.",
    ),
    Problem(
        "seq-gap",
        "fault",
        _ALL,
        "Sequence numbers jump: rows are missing, or two writers used the same numbers.",
        "has seq gap (expected N, got M) / seq gap in committed region",
        "Drop crash closers, seed markers and repeated rows that collide with the real ones. "
        "Titles, settings and plugin records that collide get new seqs.",
    ),
    # Shapes
    Problem(
        "tool-call-id-empty",
        "fault",
        _ALL,
        "A tool call's id is empty, null or missing.",
        "message must have tool source / requires toolCallId matching its tool source",
        "Take the id from the first stream fragment, else derive one, and set it in every copy.",
    ),
    Problem(
        "tool-call-name-empty",
        "fault",
        _ALL,
        "A tool call's name is empty, null or missing.",
        "name must be a non-empty string",
        "Take the name from another copy, else name it unknown_tool.",
        upgrade=True,
    ),
    Problem(
        "stale-descriptor",
        "fault",
        _EARLY,
        "A subagent descriptor has an older version than 3.",
        "uses unsupported descriptor version",
        "Raise it to version 3.",
        upgrade=True,
    ),
    Problem(
        "retired-source-kind",
        "fault",
        _ALL,
        "A message has a source kind that its format does not accept.",
        "cannot safely transform unclassified message source / requires a producer-owned source kind",
        "Attribute the message to a plugin of that name, never to the user.",
        upgrade=True,
    ),
    Problem(
        "incomplete-inserted",
        "fault",
        _ALL,
        "A message put in the inbox lacks its id or role.",
        'inserted message lacks required member "id"',
        "Fill them in.",
        upgrade=True,
    ),
    Problem(
        "message-incomplete",
        "fault",
        _ALL,
        "A message lacks its id or has the wrong role.",
        "lacks an identified message / message must have role",
        "Fill them in.",
    ),
    Problem(
        "v0-unknown-event-type",
        "fault",
        _EARLY,
        "A plugin wrote an event type of its own, which migration refuses even if it is ignorable.",
        "format v0 contains unknown historical event type",
        "Move the row to the audit record, unless it is on the surface or cited.",
    ),
    Problem(
        "unknown-event-type",
        "fault",
        _LATE,
        "An event has an unknown type and is not marked ignorable.",
        "unknown to this harness and not marked ignorable / contains unknown event type",
        "Mark it ignorable, unless it is on the surface or cited.",
    ),
    Problem(
        "v0-unknown-payload-member",
        "fault",
        _EARLY,
        "A row has a member that migration does not accept.",
        "refuses this format v0 Session: data has unexpected member",
        "Move the member to the audit record.",
        upgrade=True,
    ),
    Problem(
        "unknown-member",
        "fault",
        _LATE,
        "A row has a member in a place that admits no others.",
        "has unexpected field",
        "Move the member to the audit record.",
    ),
    Problem(
        "payload-invalid",
        "fault",
        _ALL,
        "A member is missing or has the wrong type, such as a null token count or a bare-string result.",
        "must be a non-negative safe integer / lacks required member / content must be an array",
        "Bring it to the accepted shape, where that takes no guess.",
    ),
    # Replies
    Problem(
        "stream-invalid",
        "fault",
        _ALL,
        "A reply's recorded stream is missing or malformed.",
        "has invalid settlement fields / has an invalid embedded stream",
        "Keep the reply, and record an empty stream as a migration would.",
    ),
    Problem(
        "stream-mismatch",
        "fault",
        _OLD,
        "A reply differs from what its recorded stream replays to.",
        "content disagrees with its embedded stream",
        "Carry the reply's values into its stream.",
        upgrade=True,
        follows="turn",
    ),
    Problem(
        "chunk-citations",
        "fault",
        "v0, v1",
        "A reply does not cite exactly the chunks before it.",
        "chunk references are not one complete ordered attempt",
        "Cite them all.",
        upgrade=True,
        follows="turn",
    ),
    # Tool calls
    Problem(
        "tool-call-id-repeated",
        "fault",
        _ALL,
        "Two calls in one step share an id.",
        "assistant/message repeats advertised tool call / duplicate tool call id",
        "Rename the later one in every copy.",
    ),
    Problem(
        "tool-call-unanswered",
        "fault",
        _ALL,
        "A step ended while a tool call had no result.",
        "step/end leaves unresolved tool call / tool calls need immediate results",
        'Move a late result back, else insert the harness\'s own "outcome unknown" or "not started" result.',
        follows="turn",
    ),
    Problem(
        "tool-call-mismatch",
        "fault",
        _ALL,
        "A call or result does not match a call that the model made.",
        "has no advertised tool lifecycle / does not match one advertised tool call",
        "Where the other copies agree, follow the model's reply. "
        "Drop a crash closer for a call that has its own result.",
        upgrade=True,
        follows="turn",
    ),
    Problem(
        "sub-call-invalid",
        "fault",
        _ALL,
        "A sub-call repeats an id, or does not match its start.",
        "repeats subCallId / has no unique start",
        "Rename the later one in every copy.",
        upgrade=True,
        follows="log",
    ),
    # Turns and the surface
    Problem(
        "turn-structure",
        "fault",
        _ALL,
        "Turns or steps are misnumbered or never closed, or an event lies outside its own.",
        "turn/start does not open the expected turn / does not match an open turn and step",
        "Move the boundary, close it, or renumber.",
        upgrade=True,
        follows="turn",
    ),
    Problem(
        "message-before-system",
        "fault",
        _ALL,
        "A message comes before the system prompt.",
        "system/message requires a protected first surface head / surface before first step",
        "Move it to just after the system prompt.",
        upgrade=True,
        follows="log",
    ),
    Problem(
        "surface-invalid",
        "fault",
        _ALL,
        "A row replaces or cites messages that are not there, or that it may not replace.",
        "replacement range is not on the current surface / sourceEventSeqs omit a shadowed surface node",
        "Where the range is sound, correct the citations. A reply that rolls back becomes an empty note.",
        follows="log",
    ),
    Problem(
        "compaction-invalid",
        "fault",
        _ALL,
        "A compaction is not opened, summarised and closed in order.",
        "has no matching compaction/start / crosses an open compaction",
        "Add the start or end that it lacks, and list what its range holds.",
        upgrade=True,
        follows="log",
    ),
    Problem(
        "compaction-splits-call",
        "fault",
        _ALL,
        "A compaction took away a tool call or its result, not both.",
        "tool result has no matching call / tool calls need immediate results",
        follows="log",
    ),
    Problem(
        "lone-surrogate",
        "fault",
        _ALL,
        "Text for the model holds half an emoji, so every request fails.",
        "400 invalid_request_error: lone leading surrogate in hex escape",
        "Replace it with U+FFFD.",
    ),
    Problem(
        "content-unsendable",
        "fault",
        _ALL,
        "A message holds a block that cannot be sent to the model.",
        "DeepSeek Messages cannot represent",
    ),
    Problem(
        "attachment-missing",
        "fault",
        _ALL,
        "An image that the model is still shown is gone from the home's attachments. Put a copy back.",
        "Attachment object is missing.",
    ),
    # Bookkeeping
    Problem(
        "inbox-invalid",
        "fault",
        _ALL,
        "An inbox change does not fit what was pending.",
        "invalid persisted inbox splice",
        "Fit the change to what was pending.",
        follows="log",
    ),
    Problem(
        "setting-invalid",
        "fault",
        _LATE,
        "The setting that is in force has a value that the harness cannot use.",
        "unreachable sandbox mode / Cannot read properties of undefined",
    ),
    Problem(
        "title-invalid",
        "fault",
        _ALL,
        "A title cites something other than the user's messages.",
        "messageSeqs must cite distinct earlier human user/message events",
        "Cite the user's messages.",
        upgrade=True,
        follows="log",
    ),
    Problem(
        "retry-invalid",
        "fault",
        _ALL,
        "A retry is misnumbered or does not match its request.",
        "llm/retry skips its policy attempt sequence / pairs no prior scheduled attempt",
        "Number the retries anew.",
        upgrade=True,
        follows="log",
    ),
    Problem(
        "marker-invalid",
        "fault",
        _ALL,
        "A command, delivery or subagent marker is repeated or points at the wrong thing.",
        "command/done has no prior command/run / delivery marker names the wrong Session",
        "Rename the command, or move the marker to the audit record.",
        upgrade=True,
        follows="log",
    ),
    Problem(
        "fork-invalid",
        "fault",
        _ALL,
        "The header and the rows disagree on what a fork inherited.",
        "seeded Session lacks an inherited end-seed marker / inheritedEventCount exceeds its event count",
        follows="log",
    ),
    # Worth knowing
    Problem(
        "turn-open", "unfinished", _ALL, "The last turn has not ended. The harness closes it on resuming."
    ),
    Problem(
        "step-open", "unfinished", _ALL, "The last step has not ended. The harness closes it on resuming."
    ),
    Problem(
        "torn-tail", "unfinished", _ALL, "The last append is incomplete. The harness trims it on resuming."
    ),
    Problem(
        "no-system-prompt",
        "warning",
        _LATE,
        "There are messages but no system prompt yet. The next turn will add one behind them, "
        "after which the log needs a repair.",
    ),
    Problem(
        "events-lost",
        "warning",
        _ALL,
        "The log holds fewer events than when dshwatch last saw it. Look for a backup, "
        "or accept it with `dshwatch checkpoint`.",
    ),
    Problem(
        "format-too-new",
        "warning",
        "above v4",
        "The format is newer than dshwatch knows: not checked, never touched.",
        "the log was written by a newer harness",
    ),
    Problem("not-checked", "warning", _ALL, "The log, or part of it, could not be checked."),
    Problem(
        "harness-disagrees",
        "warning",
        _ALL,
        "The installed harness and dshwatch judge this log differently. Please report it.",
    ),
    # The store
    Problem(
        "wrong-encoding",
        "fault",
        _STORE,
        "A plain log in a zstd store, or the reverse, stops every session from opening.",
        "but this backend is configured for compression",
        "Keep the fuller copy, in the store's encoding.",
    ),
    Problem(
        "log-in-project-folder",
        "fault",
        _STORE,
        "A log directly in a project folder stops every session from opening.",
        "uses the unsupported flat-file layout",
        "Keep the fuller copy, where its header says.",
    ),
    Problem(
        "duplicate-session",
        "fault",
        _STORE,
        "One id in two folders breaks the list of sessions.",
        "duplicate JSONL session id appears in multiple project directories",
        "Keep the copy that contains the other, and quarantine the rest.",
    ),
    Problem(
        "session-id-mismatch",
        "fault",
        _STORE,
        "A folder or file name disagrees with the log's header, which breaks the list of sessions.",
        "header id and cwd identify / filename identifies vN, but its header identifies vM",
        "Move the log to where its header says.",
    ),
    Problem(
        "session-hidden",
        "fault",
        _STORE,
        "The harness leaves this session out of its list, and may drop it from its workspace.",
        repair="Repair its log, and list it in its workspace again.",
    ),
    Problem(
        "workspace-invalid",
        "fault",
        _STORE,
        "The harness refuses workspace.json.",
        "unit 'workspace': file is not valid JSON / workspace domain is inconsistent",
        "Strip the byte order mark, drop dangling and repeated ids, and merge workspaces of one path.",
    ),
    Problem(
        "folder-unreadable", "warning", _STORE, "A folder cannot be read, so its sessions were not checked."
    ),
    Problem(
        "harness-patched",
        "warning",
        _STORE,
        "The installed harness's list of v0 events was edited by hand. Logs that it opens "
        "will be refused again after its next update.",
    ),
]

CATALOGUE = {problem.code: problem for problem in _PROBLEMS}
