"""The problems of a session that take more than its log to see."""

from dshwatch.problems.codes import Code
from dshwatch.problems.problem import Problem

_ALL = "v0-v4"

OF_SESSIONS = [
    Problem(
        Code.HARNESS_DISAGREES,
        "warning",
        _ALL,
        "The installed harness and dshwatch judge this log differently. Please report it.",
    ),
    Problem(
        Code.ATTACHMENT_MISSING,
        "fault",
        _ALL,
        "An image that the model is still shown is gone from the home's attachments. Put a copy back.",
        "Attachment object is missing.",
    ),
    Problem(Code.EVENTS_LOST, "warning", _ALL, "The log holds less than it once did.", event="lost"),
    Problem(
        Code.SESSION_DELETED,
        "info",
        _ALL,
        "The session was deleted, and the mirror still has it.",
        event="lost",
    ),
    Problem(
        Code.PROJECT_FOLDER_MISSING,
        "warning",
        _ALL,
        "Its project folder is gone, so every turn fails.",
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
    ),
    Problem(
        Code.DSHWATCH_FAILED,
        "warning",
        _ALL,
        "dshwatch failed while checking this log, which says nothing about the log. Please report it.",
    ),
]
