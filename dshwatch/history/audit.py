"""The record of every change and refusal: one JSON object a line, only ever appended to."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from dshwatch import jsontext
from dshwatch.platform import files
from dshwatch.platform.files import private_folder


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


class Record(Struct):
    action: str
    outcome: str
    message: str
    job: int | None = None
    session: str | None = None
    backup: str | None = None
    files: list[str] = field(default_factory=list)
    edits: list[Any] = field(default_factory=list)
    """What a repair did to each row, with all that it took out."""
    time: str = field(default_factory=now)
    version: int = 1


def append(state: Path, record: Record) -> None:
    path = private_folder(state) / "audit.jsonl"
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        torn = file.read(1) not in (b"", b"\n")
        file.write(b"\n" * torn + jsontext.dumps(record) + b"\n")
        files.sync(file)


def read(state: Path) -> Iterator[Record]:
    if not (path := state / "audit.jsonl").exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield jsontext.load_as(line, Record)
            except ValueError:
                yield Record("unknown", "unreadable", f"line {number} of {path} is damaged", time="")
