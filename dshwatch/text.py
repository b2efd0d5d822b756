"""Text from logs and file names, made safe to show."""

import re
import time
from datetime import UTC, datetime
lazy import unicodedata

_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, keep: str = "") -> str:
    """Spell out control characters, direction overrides and lone surrogates, except those in `keep`."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def width(text: str) -> int:
    """Terminal columns that printable text takes."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(char) else 2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
    )


def clip(text: str, columns: int) -> str:
    shown = printable(text[: columns * 2])
    if width(shown) <= columns:
        return shown
    while width(shown) >= columns:
        shown = shown[:-1]
    return shown + "…"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def size(count: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} B"


def folded(text: str) -> str:
    """For comparing without regard to case, or to how an accent or a wide letter is spelt."""
    if text.isascii():
        return text.lower()
    # Turkish pairs I with a dotless i, and i with a dotted I.
    return unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i").replace("\u0131", "i")


def iso_time(milliseconds: float | None) -> str | None:
    """In UTC. None for a time that no calendar holds, which a damaged row may have."""
    if not milliseconds or not 0 < milliseconds < 32e12:
        return None
    return (
        time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(milliseconds // 1000))
        + f".{int(milliseconds % 1000):03}Z"
    )


def exact_time(seconds: float) -> str:
    """ISO 8601 in UTC, always of one length, so that such times sort as text."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def is_windows_path(path: str) -> bool:
    """By its spelling, whatever this system is: homes are carried from one system to another."""
    return bool(re.match(r"[A-Za-z]:([/\\]|$)|\\\\", path))


def project_name(cwd: str | None) -> str:
    """The last part of a folder's path, whichever system it is from."""
    return (re.split(r"[/\\]", cwd.rstrip("/\\"))[-1] or cwd) if cwd else "no project"


def local_time(iso: str | None) -> str:
    if not iso:
        return "?"
    moment = datetime.fromisoformat(iso)
    # Windows knows no local time at the very ends of its calendar.
    return f"{moment.astimezone() if 1970 < moment.year < 2900 else moment:%Y-%m-%d %H:%M}"
