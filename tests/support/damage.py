"""Damaged and unusual bytes and headers."""

import zstandard

from tests.support import files
from tests.support.conversation import Conversation

_compress = zstandard.ZstdCompressor(write_checksum=True).compress


def _flipped(frame, at):
    return frame[:at] + bytes([frame[at] ^ 0x55]) + frame[at + 1 :]


def _third_frame(change):
    return lambda frames, rows: [*frames[:2], change(frames[2]), *frames[3:]]


def _inserted(text):
    return _third_frame(lambda frame: _compress(text) + frame)


def _first_line(change):
    return lambda frames, rows: [_compress(change(files.line(rows[0]))), *frames[1:]]


def _header(**members):
    """A member that is None is left out."""

    def change(frames, rows):
        header = {name: value for name, value in (rows[0] | members).items() if value is not None}
        return [files.frame([header]), *frames[1:]]

    return change


def _text(rows):
    return b"".join(map(files.line, rows))


DAMAGE = {
    "bad-magic": ("frame-damaged", _third_frame(lambda frame: _flipped(frame, 0))),
    "bad-checksum": ("frame-damaged", _third_frame(lambda frame: _flipped(frame, len(frame) - 1))),
    "zeros": ("zero-tail", lambda frames, rows: [*frames, bytes(100)]),
    "one-frame": ("bad-framing", lambda frames, rows: [_compress(_text(rows))]),
    "decompressed": ("bad-framing", lambda frames, rows: [_text(rows)]),
    "skippable": ("bad-framing", _third_frame(lambda frame: b"\x50\x2a\x4d\x18\1\0\0\0x" + frame)),
    "no-line-end": ("bad-framing", lambda frames, rows: [frames[0], _compress(_text(rows[1:])[:-1])]),
    "blank-line": ("stray-bytes", _inserted(b"\n")),
    "byte-order-mark": ("stray-bytes", _first_line(lambda line: b"\xef\xbb\xbf" + line)),
    "header-again": ("stray-bytes", lambda frames, rows: [*frames[:2], frames[0], *frames[2:]]),
    "garbled-row": ("row-unreadable", _inserted(b"{garbled\n")),
    "emptied": ("header-invalid", lambda frames, rows: []),
    "garbled-header": ("header-invalid", _first_line(lambda line: line[1:])),
    "header-with-more": ("header-invalid", _header(extra=1)),
    "header-without-time": ("header-invalid", _header(createdAt=None)),
    "relative-folder": ("header-invalid", _header(cwd="work")),
}
"""By name: the code, and what turns a sound log's frames into the damaged ones."""
OTHER_DAMAGE = {
    "retired-field": ("retired-header-field", _header(sandboxMode="read-only")),
    "future-format": ("format-too-new", _header(version=99)),
    "torn": ("torn-tail", lambda frames, rows: [*frames, frames[1][:-5]]),
    "nested-deeply": ("not-checked", lambda frames, rows: [*frames, _compress(b"[" * 99_999 + b"\n")]),
}
"""What the harness does not simply refuse, or what keeps it from judging the logs beside it."""


def write(home, name, version):
    _, change = (DAMAGE | OTHER_DAMAGE)[name]
    rows = Conversation(f"{name}-v{version}", version).turn().turn().rows
    return files.write_log(home, rows, b"".join(change(files.frames(rows), rows)))


def _raw_block(data, last=False):
    return (len(data) << 3 | last).to_bytes(3, "little") + data


def with_empty_blocks(rows):
    """A frame for each row, with empty blocks before, among and after its bytes."""
    empty = _raw_block(b"")
    return b"".join(
        b"\x28\xb5\x2f\xfd\x00\x58"
        + empty * (1 if at % 2 else 2000)
        + _raw_block(line[:9])
        + empty
        + _raw_block(line[9:])
        + _raw_block(b"", last=True)
        for at, line in enumerate(map(files.line, rows))
    )
