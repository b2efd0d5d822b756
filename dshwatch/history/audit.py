"""The record of every change and refusal: one JSON object a line. Only `forget` changes a line."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field, structs

from dshwatch import jsontext
from dshwatch.platform import files
from dshwatch.platform.files import private_folder
from dshwatch.text import exact_time

FORMAT = 2


def now() -> str:
    return exact_time(time.time())


class Move(Struct, frozen=True):
    """A project folder that sessions were rebound from, and the one that they were rebound to."""

    old: str
    new: str


class Brief(Struct):
    """A record without its bulk."""

    action: str
    outcome: str
    message: str
    job: int | None = None
    session: str | None = None
    backup: str | None = None
    time: str = field(default_factory=now)
    run: str = ""
    """The same for all jobs of one run."""
    reverses: str | None = None
    """The backup of the job that it undid."""
    events: int | None = None
    """Those of the log after the job."""
    move: Move | None = None
    version: int = FORMAT


class Record(Brief):
    files: list[str] = field(default_factory=list)
    """As stored paths."""
    edits: list[Any] = field(default_factory=list)
    """What a repair did to each row, with all that it took out."""


def path_in(state: Path) -> Path:
    return state / "audit.jsonl"


def append(state: Path, *records: Record) -> None:
    path = path_in(private_folder(state))
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        torn = file.read(1) not in (b"", b"\n")
        file.write(b"\n" * torn + b"".join(jsontext.dumps(record) + b"\n" for record in records))
        files.sync(file)


def read(state: Path, brief: bool = False) -> Iterator[Record]:
    """`brief` leaves out files and edits, which can be most of the file."""
    if not files.exists(path := path_in(state)):
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.isspace():
                    continue
                record = jsontext.load_as(line, Brief if brief else Record)
                yield record if isinstance(record, Record) else Record(*structs.astuple(record))
            except ValueError:
                yield Record("unknown", "unreadable", f"line {number} of {path} is damaged", time="")


def _without_text(line: bytes, session_id: str, backups: set[str]) -> bytes:
    try:
        record = jsontext.load_as(line, dict[str, Any])
    except ValueError:
        return b""
    if record.get("session") != session_id and record.get("backup") not in backups:
        return line
    blanks = {"edits": [], "message": ""} if record.get("session") == session_id else {"edits": []}
    return jsontext.dumps(record | {name: blank for name, blank in blanks.items() if name in record})


def erase_text(state: Path, session_id: str, backups: set[str]) -> None:
    """Blank what the records of a session, and of these backups, hold of conversations.

    Each line is overwritten where it lies and keeps its length, so that others can go on appending.
    """
    if not files.exists(path := path_in(state)):
        return
    marks = [jsontext.dumps(one) for one in (session_id, *backups)]
    with path.open("r+b") as file:
        while line := file.readline():
            text = line.removesuffix(b"\n")
            if any(mark in text for mark in marks):
                kept = _without_text(text, session_id, backups)
                if kept != text:
                    end = file.tell()
                    file.seek(end - len(line))
                    file.write((kept if len(kept) <= len(text) else b"").ljust(len(text)))
                    file.seek(end)
        files.sync(file)
