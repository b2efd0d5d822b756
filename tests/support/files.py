"""Writes and reads session logs without any of the product's code."""

import io
import json
import re
from pathlib import Path

import zstandard


def line(row):
    if isinstance(row, bytes):
        return row
    text = json.dumps(row, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace") + b"\n"


def frame(rows):
    compressor = zstandard.ZstdCompressor(write_checksum=True, write_content_size=False)
    return compressor.compress(b"".join(map(line, rows)))


def frames(rows, batch=4):
    return [frame(rows[:1]), *(frame(rows[at : at + batch]) for at in range(1, len(rows), batch))]


def _escaped(name):
    return re.sub(r"[^A-Za-z0-9._-]", lambda found: f"~{ord(found[0]):04X}", name)


def log_path(home, header, project=None):
    cwd, folder = header.get("cwd"), _escaped(header["id"])
    if not project:
        project = (
            f"--{_escaped(re.sub(r'[/:]+', '-', cwd.replace(chr(92), '/'))).lstrip('-')}--"
            if isinstance(cwd, str)
            else "_no-cwd"
        )
    infix = f".v{header['version']}" if header["version"] else ""
    return Path(home, "sessions", project, folder, f"session{infix}.jsonl.zstd")


def write_log(home, rows, data=None, batch=4):
    path = log_path(home, rows[0])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(frames(rows, batch)) if data is None else data)
    return path


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def text_of(path):
    data = Path(path).read_bytes()
    if not str(path).endswith(".zstd"):
        return data
    return zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data), read_across_frames=True).read()


def rows_of(path):
    return [json.loads(text) for text in text_of(path).split(b"\n") if text]


def objects(value):
    """Every object in a JSON value, outermost first."""
    found = [value] if isinstance(value, dict) else []
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        found += objects(child)
    return found


def marks(rows):
    """The marked texts on the surface, in order: how a test sees that nothing was lost."""
    surface = repr([row for row in rows if isinstance(row, dict) and "surfaceOp" in row])
    return list(dict.fromkeys(re.findall(r"KEEP-[a-z0-9-]+", surface)))
