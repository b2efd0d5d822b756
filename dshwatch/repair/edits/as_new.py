"""Makes a log a session of its own."""

from collections.abc import Iterator

from dshwatch.formats.lines import Json, Line, Source, is_name

_DELIVERY = "session-log-deepseek/delivery-accepted"


def _stand_alone(header: Json, new_id: str) -> None:
    """The harness lists a subagent only under a parent that names it. A fork keeps its lineage."""
    header["id"] = new_id
    if header.get("origin") == "subagent":
        del header["origin"]
        header["delegationDepth"] = 0
        if not (header.get("isSeeded") or header.get("seedLength")):
            header.pop("parentSession", None)


def as_new(source: Source, new_id: str, title_suffix: str = "") -> Source:
    """No row moves, so a log with a hole still shows it. A session without a title gets none."""

    def read() -> Iterator[Line]:
        old_id, title, last = None, None, None
        for line in source():
            if not line.number and line.row:
                old_id = line.row.get("id")
                _stand_alone(line.row, new_id)
                line.serialise()
            elif line.type == _DELIVERY and line.data.get("sessionId") == old_id:
                line.data["sessionId"] = new_id  # the harness refuses one that names another session
                line.serialise()
            elif line.type == "session/title":
                title = line.data.get("title")
            last = line
            yield line
        if title_suffix and is_name(title) and last and last.seq is not None:
            data = {"title": f"{title}{title_suffix}", "messageSeqs": [], "source": {"kind": "user"}}
            row = {"type": "session/title", "seq": last.seq + last.width, "time": last.time, "data": data}
            yield Line.of(row, last.number + 1)

    return read
