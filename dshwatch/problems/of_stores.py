"""The problems of the store as a whole, and of the files around the logs."""

from dshwatch.problems.codes import Code
from dshwatch.problems.problem import Problem

_STORE = "store"

OF_STORES = [
    Problem(
        Code.WRONG_ENCODING,
        "fault",
        _STORE,
        "A plain log in a zstd store, or the reverse, stops every session from opening.",
        "but this backend is configured for compression",
        "Keep the fuller copy, in the store's encoding.",
        placement=True,
        stops_store=True,
    ),
    Problem(
        Code.LOG_IN_PROJECT_FOLDER,
        "fault",
        _STORE,
        "A log directly in a project folder stops every session from opening.",
        "uses the unsupported flat-file layout",
        "Keep the fuller copy, where its header says.",
        placement=True,
        stops_store=True,
    ),
    Problem(
        Code.DUPLICATE_SESSION,
        "fault",
        _STORE,
        "One id in two folders breaks the list of sessions.",
        "duplicate JSONL session id appears in multiple project directories",
        "Keep the copy that contains the other, and quarantine the rest.",
        placement=True,
    ),
    Problem(
        Code.SESSION_ID_MISMATCH,
        "fault",
        _STORE,
        "A folder or file name disagrees with the log's header, which breaks the list of sessions.",
        "header id and cwd identify / filename identifies vN, but its header identifies vM",
        "Move the log to where its header says.",
        placement=True,
    ),
    Problem(
        Code.SESSION_HIDDEN,
        "fault",
        _STORE,
        "The harness leaves this session out of its list, and may drop it from its workspace.",
        repair="Repair its log, and list it in its workspace again.",
    ),
    Problem(
        Code.WORKSPACE_INVALID,
        "fault",
        _STORE,
        "The harness refuses workspace.json.",
        "unit 'workspace': file is not valid JSON / workspace domain is inconsistent",
        "Strip the byte order mark, drop dangling and repeated ids, and merge workspaces of one path.",
    ),
    Problem(
        Code.FOLDER_UNREADABLE,
        "warning",
        _STORE,
        "A folder cannot be read, so its sessions were not checked.",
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
        "You may not read or lock this, as after `sudo dsh`.",
        "EACCES: permission denied",
    ),
    Problem(
        Code.CATALOG_MISMATCH,
        "fault",
        _STORE,
        "A subagent's header disagrees with what its parent recorded, so the parent cannot be migrated.",
    ),
    Problem(
        Code.PROFILE_INVALID,
        "fault",
        _STORE,
        "A profile's package.json is not JSON, so the harness does not start.",
    ),
    Problem(
        Code.SETTINGS_UNCLEAR,
        "warning",
        _STORE,
        "The harness's config does not tell for certain how its logs are stored.",
    ),
    Problem(
        Code.LOGS_STALE,
        "warning",
        _STORE,
        "The harness keeps its sessions in SQLite, which dshwatch does not check. These logs may be stale.",
    ),
]
