"""Failures that end in a message and an exit code instead of a traceback."""


class DshwatchError(Exception):
    exit_code = 4


class UsageError(DshwatchError):
    """Bad usage, config or path."""

    exit_code = 2


class HarnessRunningError(DshwatchError):
    """A harness uses the home, so nothing may be written."""

    exit_code = 3


class RefusedError(DshwatchError):
    """A guard refused a job, or its result did not pass the checks."""


def explain(error: Exception) -> str:
    """One line for a person, naming the file where the error does."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__
