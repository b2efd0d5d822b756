"""When a deviation from a row's shape does harm: on any load, only in a migration, or only in later use."""

import functools
import re

from dshwatch.formats.shapes.language import Deviation
from dshwatch.formats.traits import Traits
from dshwatch.problems.codes import Code

_IN_EVERY_RELEASE = r"""
    \S+\ (?!data$)[^/]* | \S+\ surfaceOp/.*
  | (user/message|assistant/message|tool/result)\ data(/message)?
        (/id|/role|/source(/kind|/provider|/model)?|/content(/type|/text|/content(/text)?)?)?
  | agent/inbox/spliced\ data(/target|/start|/removedCount|/inserted)?
  | request/header\ data(/header(/config(/provider|/model|/reasoningEffort)?|/adapterDefaults.*)?)?
  | sandbox/mode\ data/mode | subagent/model-selection-policy\ .*
"""
_SEARCHED = r"turn/end\ data/reason.* | todo/write\ data/.* | tool/result\ data/error/.* | .*/arguments"
_OWN_RELEASE_MINDS = {
    True: rf"{_IN_EVERY_RELEASE} | (turn/end|\S+-chunks)\ .*",
    False: rf"""{_IN_EVERY_RELEASE} | {_SEARCHED}
        | system/message\ .* | assistant/\S+\ data(/stream|/turn|/step)?""",
}
"""By whether payloads are closed, the event types and places that a release checks in its own format."""
_USED_LATER = rf"{_SEARCHED} | .*/(content|tools|inserted/role)\b.*"


@functools.lru_cache(1024)
def _matches(pattern: str, kind: str, place: str) -> bool:
    return bool(re.fullmatch(pattern, f"{kind} {place}", re.VERBOSE))


def _place(deviation: Deviation) -> str:
    return "/".join(step[:60] for step in deviation.path if isinstance(step, str))


def only_migration_minds(kind: str, deviation: Deviation, code: Code, traits: Traits) -> bool:
    if code in (Code.TOOL_CALL_NAME_EMPTY, Code.RETIRED_SOURCE_KIND):
        return True
    if deviation.kind == "extra" and len(deviation.path) > 1 and not kind.endswith(("-chunks", "turn/end")):
        closed = traits.prompt_is_message and kind in ("system/message", "request/header")
        return deviation.path[0] == "data" and not closed
    return not _matches(_OWN_RELEASE_MINDS[traits.closed_payloads], kind, _place(deviation))


def may_load(kind: str, deviation: Deviation, traits: Traits) -> bool:
    """Open formats leave content, tools and what is searched to whatever uses them."""
    return not traits.closed_payloads and _matches(_USED_LATER, kind, _place(deviation))
