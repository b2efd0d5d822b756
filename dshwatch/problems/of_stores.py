"""The problems of the store as a whole, and of the files around the logs."""

from dshwatch.problems.codes import Code
from dshwatch.problems.problem import Problem

_STORE = "store"
AFTER_JSON, CUT_JSON = "Unexpected non-whitespace character after JSON", "Unexpected end of JSON input"

OF_STORES = [
    Problem(
        Code.WRONG_ENCODING,
        "fault",
        _STORE,
        "A plain log where compressed ones are expected, or the reverse, stops every session from opening.",
        "but this backend is configured for compression",
        "Keep the fuller copy, in the encoding that the harness's config asks for.",
        placement=True,
        stops_store=True,
        shows_on_load=False,
    ),
    Problem(
        Code.LOG_IN_PROJECT_FOLDER,
        "fault",
        _STORE,
        "A log that is not in a session's own folder stops every session from opening.",
        "uses the unsupported flat-file layout",
        "Keep the fuller copy, in the session's own folder.",
        placement=True,
        stops_store=True,
        shows_on_load=False,
    ),
    Problem(
        Code.DUPLICATE_SESSION,
        "fault",
        _STORE,
        "The session is in two folders, so it does not open, and the list of sessions may stay empty.",
        "duplicate JSONL session id / appears in multiple project directories",
        "Keep the copy that contains the other, and quarantine the rest.",
        placement=True,
        breaks_listing=True,
        shows_on_load=False,
    ),
    Problem(
        Code.SESSION_ID_MISMATCH,
        "fault",
        _STORE,
        "A log's folder or file was moved or renamed, which breaks the list of sessions.",
        "and cwd identify / does not match header id / filename identifies vN, but its header identifies vM",
        "Move the log to where the harness expects it.",
        placement=True,
        breaks_listing=True,
        shows_on_load=False,
    ),
    Problem(
        Code.SESSION_HIDDEN,
        "fault",
        _STORE,
        "The harness leaves this session out of its list, and may drop it from its workspace.",
        repair="Repair its log, and list it in its workspace again.",
        mended_with_log=True,
        shows_on_load=False,
    ),
    Problem(
        Code.WORKSPACE_INVALID,
        "fault",
        _STORE,
        "The harness refuses workspace.json, so the sidebar stays empty or the app does not start.",
        "active Service \"workspaceController\" is unavailable / unit 'workspace': file is not valid JSON / "
        "workspace domain is inconsistent / in table 'workspaces' does not match its schema",
        "Mend what is evident. Otherwise take the mirror's copy, or set the file aside so that the harness "
        "makes a new one.",
        shows_on_load=False,
    ),
    Problem(
        Code.FOLDER_UNREADABLE,
        "fault",
        _STORE,
        "A folder of the store cannot be read, as after `sudo dsh`, which stops every session from opening.",
        "EACCES: permission denied, scandir",
        stops_store=True,
        shows_on_load=False,
    ),
    Problem(
        Code.HARNESS_PATCHED,
        "warning",
        _STORE,
        "The installed harness's list of v0 events was edited by hand. Logs that it opens "
        "will be refused again after its next update.",
    ),
    Problem(
        Code.ACCESS_DENIED,
        "fault",
        _STORE,
        "You may not read, write or lock a file that the harness needs, as after `sudo dsh`.",
        "EACCES: permission denied",
        shows_on_load=False,
    ),
    Problem(
        Code.CATALOG_MISMATCH,
        "fault",
        _STORE,
        "A subagent's log disagrees with its parent's record of it, so a newer harness refuses the parent.",
        "conflicts with its parent catalog",
        "Take the start time from the parent's record, and the label and mode from the subagent.",
        upgrade_only=True,
        placement=True,
        shows_on_load=False,
    ),
    Problem(
        Code.PROFILE_INVALID,
        "fault",
        _STORE,
        "A profile's package.json cannot be read, so the harness does not start with that profile.",
        f"is not valid JSON / {AFTER_JSON} / {CUT_JSON}",
        "Remove the byte order mark or the stray last bytes, and save it as UTF-8.",
        shows_on_load=False,
    ),
    Problem(
        Code.SETTINGS_UNCLEAR,
        "warning",
        _STORE,
        "The harness's config does not tell for certain where or how its logs are stored.",
    ),
    Problem(
        Code.LOGS_STALE,
        "warning",
        _STORE,
        "The harness keeps its sessions in SQLite, which dshwatch neither checks nor copies. "
        "These logs may be out of date.",
    ),
]
