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


class Terminated(BaseException):
    """The process was told to stop. Like KeyboardInterrupt it unwinds, so that temporary files go."""


def own_failure(error: Exception) -> str:
    """One line on a bug of ours. It has the kind and place, and not the message, which may quote a log."""
    place, step = "", error.__traceback__
    while step:
        if (module := step.tb_frame.f_globals.get("__name__", "")).startswith("dshwatch"):
            place = f" in {module}, line {step.tb_lineno}"
        step = step.tb_next
    return f"dshwatch failed: {type(error).__name__}{place}"


def explain(error: Exception) -> str:
    """One line for a person, naming the file where the error does."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__
