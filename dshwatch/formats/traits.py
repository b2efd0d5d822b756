"""What sets the log formats apart. Rules and repairs ask for a trait, never for a version number."""

from msgspec import Struct, structs


class Traits(Struct, frozen=True, kw_only=True):
    version: int
    streams_as_rows: bool
    """A reply's stream is rows of its own, which the reply cites. Otherwise the reply holds it."""
    seed_in_header: bool
    """The header's `seedLength` says what a fork inherited. Otherwise `isSeeded` and a marker row do."""
    closed_payloads: bool
    """A migration refuses any payload member, source kind or event type that it does not know."""
    prompt_is_message: bool
    """The system prompt is the first message. Otherwise it is part of each request header."""
    skips_ignorable: bool
    """An event of an unknown type is passed over if it is marked `ignorable`."""
    range_keys: tuple[str, str]
    """The members of `surfaceOp` that name the first and the last message replaced."""
    result_is_message: bool
    """A tool result is a message in the role `tool`. Otherwise it is a block in a user's message."""
    plugins_own_kinds: bool
    """Each plugin has a source kind of its own. Otherwise the kind is `plugin`, with a name beside it."""
    names_compactions: bool
    """Every row of a compaction has its id. Otherwise the migration makes up those that are missing."""
    old_preset_names: bool
    """The migration renames the preset `code` to `ptc`."""
    changes_tools: bool
    """A developer message may add a tool, and cites the request header that defines it."""
    judged_deliveries: tuple[int, ...]
    refused_deliveries: tuple[int, ...]
    """The formats that a delivery marker may claim so that it is checked, and those that it must not."""
    migrates: bool
    """The newest harness migrates it before it opens it."""
    still_growing: bool
    """Later releases add event types, members and values to it."""
    writer_locks: bool
    """The releases that write it lock a session while they have it open."""


_V0 = Traits(
    version=0,
    streams_as_rows=True,
    seed_in_header=True,
    closed_payloads=True,
    prompt_is_message=False,
    skips_ignorable=False,
    range_keys=("start", "end"),
    result_is_message=False,
    plugins_own_kinds=False,
    names_compactions=False,
    old_preset_names=True,
    changes_tools=False,
    judged_deliveries=(0, 1, 2),
    refused_deliveries=(3, 4),
    migrates=True,
    still_growing=False,
    writer_locks=False,
)
_V1 = structs.replace(_V0, version=1, names_compactions=True, judged_deliveries=(1, 2), writer_locks=True)
_V2 = structs.replace(_V1, version=2, judged_deliveries=(2,), streams_as_rows=False, seed_in_header=False)
_V3 = structs.replace(
    _V2,
    version=3,
    old_preset_names=False,
    judged_deliveries=(3,),
    refused_deliveries=(4,),
    closed_payloads=False,
    prompt_is_message=True,
    skips_ignorable=True,
    range_keys=("startSeq", "endSeq"),
)
_V4 = structs.replace(
    _V3,
    version=4,
    changes_tools=True,
    judged_deliveries=(4,),
    refused_deliveries=(),
    result_is_message=True,
    plugins_own_kinds=True,
    migrates=False,
    still_growing=True,
)

TRAITS = {traits.version: traits for traits in (_V0, _V1, _V2, _V3, _V4)}
"""A format without a row here is never judged or changed."""
NEWEST_FORMAT = max(TRAITS)
