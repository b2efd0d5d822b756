"""The harness's words for a row that is not in the shape of its format.

A row of the table has the formats that it holds for, a pattern, and a piece of the error. The first that fits
counts. The pattern is matched against `TYPE PLACE HOW FORM VALUE`, as in
`tool/call data.turn invalid count null`. In the error, `{member}` is the last name of the place.
"""

import functools
import re

_PACKED, _CLOSED, _ENVELOPED, _OPEN, _ALL = (0, 1), (0, 1, 2), (2, 3, 4), (3, 4), (0, 1, 2, 3, 4)
_MESSAGE = r"(user/message data|\S+/(message|result) data\.message)"
_QUEUED = r"\S+ data\.(inserted|messages)\[\]"
_UNPACKED = r"(?!\S+-chunks)\S+"
_SOURCE = rf"({_MESSAGE}|{_QUEUED})\.source"
_BLOCK = r"(?!web/)\S+ \S+\.(content|summary|rawOutput)\[\]"
_UNCLASSIFIED = "cannot safely transform unclassified message"
_NULL = "Cannot read properties of"
_COUNT = "must be a non-negative safe integer"
_STEP = "does not match an open turn and step"

SHAPE_ERRORS: tuple[tuple[tuple[int, ...], str, str], ...] = (
    # The header
    (_ALL, r"session (sandboxMode|approvalPolicy) ", "session header uses retired policy baseline fields"),
    (_ALL, r"session version ", "header version is not a non-negative safe integer"),
    ((4,), r"session ", "first line is not a session header"),
    (_PACKED, r"session \S+ extra", 'header has unexpected member "{member}"'),
    (_PACKED, r"session \S+ missing", 'header lacks required member "{member}"'),
    (_ALL, r"session \S+ extra", "header has unexpected field {member}"),
    (_ALL, r"session \S+ missing", "header lacks {member}"),
    (_ALL, r"session ", "header {member} must be"),
    # Around the payload
    (_PACKED, r"\S+-chunks data\.(texts|args)(\[\])? invalid", "payload must be a non-empty string array"),
    (_PACKED, r"\S+-chunks data\.dt invalid", "dt length must match its payload"),
    (_PACKED, r"\S+-chunks data\.name invalid name empty", "name must be a non-empty string"),
    (_PACKED, r"\S+-chunks data\.(id|name) invalid", "id and optional name must be strings"),
    (_PACKED, r"\S+-chunks \S+ invalid integer", "must be a safe integer"),
    (_PACKED, r"assistant/chunk \w+ extra", "has unexpected member {member}"),
    (_PACKED, r"assistant/chunk time missing", "lacks required member time"),
    (_PACKED, r"assistant/chunk data\.(turn|step) ", f"{{member}} {_COUNT}"),
    (_PACKED, r"assistant/chunk data\.chunk missing", "chunk must be losslessly JSON-serializable"),
    (_PACKED, r"assistant/chunk data\.chunk \w+ object (null|absent)", _NULL),
    (_PACKED, r"assistant/chunk data\.chunk(\.type)? ", "unreachable variant in AssistantStreamAccumulator"),
    (_PACKED, rf"{_UNPACKED} data ", "data must be a JSON object"),
    (_PACKED, rf"{_UNPACKED} time missing", "lacks required field time"),
    (_PACKED, rf"{_UNPACKED} \w+ extra", "has unexpected field {member}"),
    (_ENVELOPED, r"\S+ (seq|time|data) missing", "lacks required field {member}"),
    (_ENVELOPED, r"\S+ \w+ extra", "has unexpected field {member}"),
    (_PACKED, r"assistant/message seq ", f"seq {_COUNT}"),
    (_ALL, r"tool/result seq ", f"seq {_COUNT}"),
    (_ALL, r"\S+ seq ", "has seq gap"),
    (_ALL, r"\S+ time ", "time must be a safe integer"),
    (_ALL, r"\S+ ignorable ", "ignorable must be true when present"),
    (_ALL, r"\S+ sourceEventSeqs ", "sourceEventSeqs must be an array"),
    (_ALL, r"\S+ sourceEventSeqs\[", f"sourceEventSeqs member {_COUNT}"),
    (_CLOSED, r"\S+ surfaceOp missing", "requires surfaceOp"),
    (_PACKED, r"\S+ surfaceOp \w+ \w* null", _NULL),
    (_PACKED, r"\S+ surfaceOp[ .]", "targets consumed assistant/chunk"),
    ((2,), r"\S+ surfaceOp ", "surfaceOp must be a JSON object"),
    ((3,), r"\S+ surfaceOp missing", "requires a surfaceOp marker"),
    ((3,), r"\S+ surfaceOp ", "surfaceOp must be an object"),
    ((4,), r"\S+ surfaceOp ", "surfaceOp requires an object"),
    ((3,), r"\S+ surfaceOp\.(startSeq|endSeq) invalid", _COUNT),
    ((3,), r"\S+ surfaceOp\.", "requires exact replace fields op/startSeq/endSeq"),
    ((4,), r"\S+ surfaceOp\.(startSeq|endSeq) ", _COUNT),
    ((4,), r"\S+ surfaceOp\.", "carries an invalid replace surfaceOp"),
    # Streams
    (_CLOSED, r"\S+ \S+\.(chunk|block) ", "{member} must be an object"),
    (_CLOSED, r"\S+ \S+\.(block\.type|blockType) ", _UNCLASSIFIED + " content kind"),
    ((3,), r"\S+ \S+\.block(\.type)? ", "requires content blocks with string type tags"),
    ((3,), r"\S+ \S+\.blockType ", "blockType must be a string"),
    ((3,), r"\S+ \S+\.block\.", "content disagrees with its embedded stream"),
    ((2,), r"\S+ data\.stream invalid", "content must be an array"),
    ((2,), r"\S+ data\.stream\[\] ", "must be an object"),
    ((2, 3), r"\S+ data\.stream(?!\S+\.block\.)(?! missing)", "has an invalid embedded stream"),
    ((3,), r"\S+ data\.stream ", "has an invalid embedded stream"),
    ((4,), r"\S+ data\.stream ", "has invalid settlement fields"),
    # Closed payloads
    ((0,), r"subagent/descriptor data\.version unknown", "uses unsupported descriptor version"),
    ((0,), r"turn/end data\.reason\.kind ", "contains malformed pre-react-loop turn/end"),
    (_CLOSED, r"assistant/message \S+\.source\.kind ", "must be model source"),
    (_CLOSED, r"tool/result \S+\.source\.kind ", "must be tool source"),
    (
        _CLOSED,
        r"tool/result data\.message\.content(\[\]\.type \w+ choice| invalid  )",
        "must contain exactly one tool-result block",
    ),
    (_CLOSED, rf"{_SOURCE}\.kind unknown", _UNCLASSIFIED + " source"),
    (_CLOSED, rf"({_SOURCE}|turn/end data\.reason)\.kind ", "kind must be a non-empty string"),
    (_CLOSED, rf"{_BLOCK}\.type unknown", _UNCLASSIFIED + " content kind"),
    ((2,), rf"{_BLOCK}\.type ", _UNCLASSIFIED + " content kind"),
    ((2,), rf"{_BLOCK} ", "must be an object"),
    (_CLOSED, rf"{_BLOCK}\.type ", "type must be a non-empty string"),
    ((2,), r"\S+ data invalid object", "data must be an object"),
    ((2,), r"\S+ data\.\w+ missing", "lacks required field {member}"),
    ((2,), r"\S+ data\.\w+ extra", "has unexpected field {member}"),
    (_CLOSED, r"\S+ \S+ missing", 'lacks required member "{member}"'),
    (_CLOSED, r"\S+ \S+ extra", 'has unexpected member "{member}"'),
    ((2,), r"\S+ (data\.message|\S+(inserted|messages)\[\]) \w+ object", "must be an object"),
    (_CLOSED, r"\S+ \S+ \w+ object", "must be a JSON object"),
    (_CLOSED, r"\S+ \S+ \w+ array", "{member} must be an array"),
    (_CLOSED, r"\S+ \S+ \w+ string", "{member} must be a string"),
    (_CLOSED, r"\S+ \S+ \w+ name", "{member} must be a non-empty string"),
    (_CLOSED, r"\S+ \S+ \w+ boolean", "{member} must be a boolean"),
    (_CLOSED, r"\S+ \S+ \w+ integer", "{member} must be a safe integer"),
    (_CLOSED, r"\S+ \S+ \w+ count zero", "{member} must be positive"),
    (_CLOSED, r"\S+ \S+ \w+ count", f"{{member}} {_COUNT}"),
    (_CLOSED, r"\S+ \S+ \w+ number", "{member} must be a finite number"),
    (_CLOSED, r"\S+ \S+ \w+ choice", "{member} must be one of"),
    # Open payloads: the system prompt and tool results
    ((3,), r"system/message data(\.message)?\.\w+ missing", "lacks required field {member}"),
    ((3,), r"system/message data(\.message)?\.\w+ extra", "has unexpected field {member}"),
    ((3,), r"system/message \S+ extra", 'has unexpected member "{member}"'),
    ((3,), r"system/message data\.message\.(id|role) ", "system message requires an id and system role"),
    ((3,), r"system/message \S+\.source\.", "system message requires plugin source"),
    ((3,), r"system/message \S+\[\]\.type ", "type must be a non-empty string"),
    ((3,), r"system/message \S+ missing", 'lacks required member "{member}"'),
    ((3,), r"system/message \S+\[\] ", "must be a JSON object"),
    ((3,), r"system/message \S+ \w+ object", "must be an object"),
    ((3,), r"system/message \S+ \w+ array", "must be an array"),
    ((3,), r"system/message \S+ \w+ name", "must be a non-empty string"),
    ((3,), r"system/message \S+ \w+ string", "must be a string"),
    ((4,), r"system/message data\.message\.role ", "system message requires system role"),
    ((4,), r"system/message data\.message\.content ", "system message requires content array"),
    ((4,), r"system/message \S+ \w+ (name|string)", "requires a string"),
    ((4,), r"system/message \S+\.source\.kind unknown", "message must have system-prompt source"),
    ((4,), r"system/message data(\.message(\.content\[\])?)? ", "requires an object"),
    (_OPEN, r"(system|developer)/message data\.(turn|step) \w+ count zero", "must be positive"),
    (_OPEN, r"(system|developer)/message data\.(turn|step|headerSeq) ", _COUNT),
    (_OPEN, r"tool/result data(\.message)? ", "must be an object"),
    (_OPEN, r"tool/result data\.message\.role ", "requires a tool-role message"),
    (_OPEN, r"tool/result \S+\.isError ", "isError must be boolean"),
    ((3,), r"tool/result data\.message\.content\[\]\.content ", "tool-result content must be an array"),
    ((3,), r"tool/result data\.message\.source\.kind ", "requires a nonempty kind"),
    (
        (3,),
        r"tool/result data\.message\.(id|source\S*|content(\[\](\.\w+)?)?) ",
        "requires exactly one tool-result wrapper matching its tool source",
    ),
    ((4,), r"tool/result data\.message\.id ", "requires a first-class message with a string id"),
    ((4,), r"tool/result data\.message\.source\.kind ", "requires a tool source"),
    (
        (4,),
        r"tool/result data\.message\.(toolCallId|source\S*) ",
        "requires toolCallId matching its tool source",
    ),
    ((4,), r"tool/result data\.message\.content ", "requires array content"),
    # Open payloads: other messages
    ((4,), r"developer/message data ", "developer/message data must be an object"),
    ((4,), r"developer/message data\.message(\.role)? ", "requires turn, step, and a developer message"),
    ((4,), r"developer/message \S+\.toolName ", "requires a nonempty toolName"),
    (
        (4,),
        r"developer/message data\.message\.(id|content|source\S*) ",
        "requires id, role, content, and a producer-owned source",
    ),
    ((3,), r"\S+ \S+\.source\.kind ", "requires a nonempty kind"),
    ((3,), r"\S+ \S+\.source invalid  ", "plugin requires a string"),
    (
        _OPEN,
        r"assistant/message \S+\.source\.(provider|model|kind unknown)",
        "message must have model source",
    ),
    (_OPEN, _SOURCE, "requires a producer-owned source kind"),
    ((3,), r"(?!todo/)\S+ \S+\.(content|summary) ", "content must be an array"),
    ((3,), r"\S+ \S+\.(content|summary)\[\](\.type)? ", "requires content blocks with string type tags"),
    ((3,), r"assistant/message \S+\.content\[\]\.", "content disagrees with its embedded stream"),
    (_OPEN, rf"{_MESSAGE}\.id ", "lacks an identified message"),
    (_OPEN, rf"{_MESSAGE}\.role ", "message must have role"),
    (_OPEN, r"assistant/message data\.message ", "assistant/message requires a message"),
    (_OPEN, r"assistant/message data\.message\.content ", "assistant content requires an array"),
    (_OPEN, r"assistant/message data\.message\.content\[\] ", "assistant content block requires an object"),
    (_OPEN, rf"{_MESSAGE}\.content ", "message has invalid content"),
    (_OPEN, r"\S+ data\.(inserted|messages) \w+ array", "requires message array"),
    (_OPEN, rf"{_QUEUED} ", "requires message objects"),
    # Open payloads: bookkeeping
    (_OPEN, r"agent/inbox/spliced data(\.\w+)? ", "invalid persisted inbox splice"),
    (_OPEN, r"turn/start data\.turn ", "turn/start does not open the expected turn"),
    (_OPEN, r"turn/end data\.turn ", "turn/end does not match the open turn with no open step"),
    (_OPEN, r"step/start data\.", "step/start does not match the open turn and next step"),
    (_OPEN, r"llm/retry data\.(turn|step) ", "llm/retry does not match the current turn and step"),
    (_OPEN, r"llm/retry-started data\.(turn|step) ", "llm/retry-started changes scheduled coordinates"),
    (_OPEN, r"llm/retry data\.provider ", "llm/retry provider does not match the open request/header"),
    (_OPEN, r"(?!compaction)\S+ data\.(turn|step) ", _STEP),
    (_OPEN, r"compaction/end data\.turn ", "compaction/end changes its owner turn"),
    (_OPEN, r"compaction/(summary|end) data\.compactionId ", "has no matching compaction/start"),
    (
        _OPEN,
        r"\S+ data\.shadowedSeqs(\[| invalid  )",
        "shadowedSeqs do not name an exact current surface span",
    ),
    (_OPEN, r"tool/call data\.callId ", "tool call id requires a nonempty string"),
    ((3,), r"request/header data(\.header)? \w+ object", "must be an object"),
    ((4,), r"request/header data(\.header)? \w+ object", "requires data and header objects"),
    (_OPEN, r"session/end-seed data ", "data must be an object"),
    (_OPEN, r"request/header data\.header\.config\.(provider|model) ", "lacks provider/model"),
    (_OPEN, r"request/header data\.header(\.adapterDefaults\S*)? ", "has invalid adapterDefaults"),
    (_OPEN, r"request/header data\.header\.tools ", "is not a function"),
    (_OPEN, r"request/header data\.header\.system ", "rejects retired header.system"),
    (_OPEN, r"request/header \S+\.(reason|reasoningEffort|startsSeries) ", "has an invalid {member}"),
    (_OPEN, r"subagent/catalog data\.childCreatedAt ", _COUNT),
    (_OPEN, r"subagent/catalog ", "requires a supported versioned catalog fact"),
    (_OPEN, r"subagent/model-selection-policy \S+\[\]", "subagent model selection requires"),
    (_OPEN, r"subagent/model-selection-policy data\.", "requires at least one route"),
    (_OPEN, r"image/offload data(\.\w+)? ", "image/offload: data must contain a nonempty targets array"),
    (_OPEN, r"image/offload ", "image/offload:"),
    (_OPEN, r"session-log\S+ data ", "delivery-accepted data must be an object"),
    (_OPEN, rf"{_QUEUED}\.content ", "is not a function"),
    (_OPEN, r"\S+ data\.messageSeqs\[", f"title messageSeqs {_COUNT}"),
    (_OPEN, r"turn/end data\.reason\.error ", _NULL),
    (_OPEN, r"(turn/end data\.|todo/write |tool/result data\.error)\S* \w+ \w* (null|absent)", _NULL),
    (_OPEN, r"\S+ (data\.todos|\S+\[\]|\S+\[\]\.\w+|data\.usage) \w+ \w* (null|absent)", _NULL),
    (_OPEN, r"(\w+/(mode|preset|policy)|working-directory/change) data ", _NULL),
    (_OPEN, r"(todo/write |\S+ \S+ \w+ string|tool/result data\.error)", "is not a function"),
    (_OPEN, r"\S+ \S+ \w+ object", "requires an object"),
    (_OPEN, r"\S+ \S+ \w+ array", "requires an array"),
    (_OPEN, r"\S+ \S+ \w+ name", "requires a nonempty string"),
    (_OPEN, r"\S+ \S+ \w+ count", _COUNT),
)


@functools.lru_cache(1024)
def _error(version: int, case: str) -> str:
    fitting = (
        error for formats, pattern, error in SHAPE_ERRORS if version in formats and re.match(pattern, case)
    )
    return next(fitting, "")


def _sort_of(value: object) -> str:
    if value is None:
        return "null"
    return "empty" if value == "" else "zero" if value == 0 and value is not False else "other"


def shape_error(version: int, kind: str, place: str, how: str, form: str, value: object) -> str:
    """Nothing, if the table does not know."""
    error = _error(
        version, f"{kind} {place} {how} {form} {'absent' if how == 'missing' else _sort_of(value)}"
    )
    member = place.rpartition(".")[2]
    return error.replace("{member}", "" if member.endswith("[]") else member).strip()
