"""The problems of a session that take more than its log to see."""

from dshwatch.problems.codes import Code
from dshwatch.problems.problem import Problem

_ALL = "v0-v4"

OF_SESSIONS = [
    Problem(
        Code.ATTACHMENT_MISSING,
        "fault",
        _ALL,
        "An image that the model is still shown is gone or damaged, so every request fails.",
        "DeepSeek Messages transport failed / Attachment object is missing.",
        "Put the image back from the mirror.",
        shows_on_load=False,
    ),
    Problem(
        Code.EVENTS_LOST,
        "warning",
        _ALL,
        "Part of this conversation is gone: its log holds less than it once did.",
        event="lost",
    ),
    Problem(
        Code.SESSION_DELETED,
        "info",
        _ALL,
        "The session was deleted, and can be restored from a copy.",
        event="lost",
    ),
    Problem(
        Code.PROJECT_FOLDER_MISSING,
        "warning",
        _ALL,
        "Its project folder is gone, perhaps moved or renamed, so every turn fails.",
        "directory does not exist",
    ),
    Problem(
        Code.NO_PROJECT_FOLDER,
        "warning",
        _ALL,
        "It names no project folder, so the web and desktop apps do not list it.",
    ),
    Problem(
        Code.PRESET_MISSING,
        "warning",
        _ALL,
        "Its agent preset no longer exists, so the web and desktop apps refuse to open it.",
        "Unknown agent preset / agent-presets: preset not found",
    ),
    Problem(
        Code.HARNESS_DISAGREES,
        "warning",
        _ALL,
        "The installed harness and dshwatch judge this log differently. Please report it.",
    ),
    Problem(
        Code.DSHWATCH_FAILED,
        "warning",
        _ALL,
        "A bug in dshwatch kept it from checking this log, which may well be sound. Please report it.",
        unchecked=True,
    ),
]
