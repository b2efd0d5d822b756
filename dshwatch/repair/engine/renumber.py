"""The one renumbering: makes seqs dense again, and follows every reference."""

import re
from bisect import bisect_right, insort
from collections.abc import Iterable, Iterator
from typing import Any

from dshwatch import jsontext
from dshwatch.formats.lines import Json, Line, as_object, objects_in
from dshwatch.formats.surface import SHOWN_TYPES, Surface
from dshwatch.formats.traits import Traits

FOLLOWED = frozenset(
    """seq startSeq endSeq shadowedSeqs messageSeqs sourceEventSeq headerSeq throughSeq
    capturedThroughSeq""".split()  # noqa: SIM905 (a list would take ten lines)
)
"""Members that hold a seq, and that it follows or knows to be another log's."""
_PLAIN_MESSAGES = ("user/message", "assistant/message", "tool/result")
_PLAIN_START, _PLAIN_END = re.compile(rb'"time":\d+,"data":'), b'},"surfaceOp":"append"}\n'
_CLOSER, _SHORT = b"-tool-result-", 4096
"""The harness's own results have their seq in their id, and are short."""
_CLOSER_ID = re.compile(r"(?s)((?:interrupted|forked)-tool-result-.*-)(\d+)")
_CITING = ("compact", "session/title", "command/done", "image/", "session-log")


class _Moves:
    """Old seq to new, as runs that moved together."""

    def __init__(self) -> None:
        self._runs: list[list[int]] = []

    def add(self, old: int, width: int, new: int) -> None:
        last = self._runs[-1] if self._runs else None
        if last and last[1] == old and last[2] == new - old:
            last[1] += width
        else:
            insort(self._runs, [old, old + width, new - old])

    def _run(self, old: int) -> list[int] | None:
        at = bisect_right(self._runs, [old + 1])
        return self._runs[at - 1] if at else None

    def one(self, old: Any) -> int | None:
        run = self._run(old) if type(old) is int else None
        return old + run[2] if run and old < run[1] else None

    def at_or_before(self, old: int) -> int:
        run = self._run(old)
        return min(old, run[1] - 1) + run[2] if run else 0

    def many(self, cited: Any) -> list[Any]:
        """Follow a list of seqs and ranges, leaving out what is gone."""
        result: list[Any] = []
        start, end, shift = self._runs[-1] if self._runs else (0, 0, 0)
        if type(cited) is list and all(type(one) is int and start <= one < end for one in cited):
            return [one + shift for one in cited]
        for entry in cited if type(cited) is list else ():
            if type(entry) is not list:
                result += [] if (new := self.one(entry)) is None else [new]
            elif len(entry) == 2 and all(type(bound) is int for bound in entry):
                first, last = entry
                for at in range(max(0, bisect_right(self._runs, [first + 1]) - 1), len(self._runs)):
                    start, end, shift = self._runs[at]
                    if start > last:
                        break
                    if end > first:
                        result.append([max(start, first) + shift, min(end - 1, last) + shift])
        return result


def _expand(cited: list[Any]) -> list[int]:
    return [seq for one in cited for seq in (range(one[0], one[1] + 1) if type(one) is list else [one])]


class Renumbering:
    def __init__(self, traits: Traits) -> None:
        self._traits = traits
        self._moves = _Moves()
        self._surface = Surface()
        self._newcomers: dict[int | None, str] = {}
        """Surface rows that a compaction could not have known, and must now take along with their step."""
        self._closer_ids: dict[str, str] = {}
        self.seed_length: int | None = None
        """Where the inherited part now ends. It is known only after a whole pass."""

    def apply(self, lines: Iterable[Line], seed_length: int | None = None) -> Iterator[Line]:
        seq, previous, cut, disturbed = 0, None, None, False
        for line in lines:
            if line.gone:
                yield line
                continue
            if previous is None:
                cut = line.row.get("seedLength") if self._traits.seed_in_header else None
                if seed_length is not None and seed_length != cut:
                    line.row["seedLength"] = seed_length
                    line.serialise()
            else:
                old, width = line.seq, line.width
                if old is not None:
                    self._moves.add(old, width, seq)
                    if type(cut) is int and self.seed_length is None and old >= cut:
                        self.seed_length = seq
                disturbed |= old != seq or line.action in ("insert", "move")
                if disturbed and not self._respell(line, seq):
                    self._place(line, old, seq, previous)
                elif not disturbed and line.type in SHOWN_TYPES:
                    self._surface.follow(line)
                seq += width
            previous = line
            yield line
        if type(cut) is int and self.seed_length is None:
            self.seed_length = seq

    def _respell(self, line: Line, seq: int) -> bool:
        """Renumber a row in its bytes, which is much quicker, if it cites nothing but in its envelope."""
        kind, raw, head = line.type, line.raw, line.head()
        if not head or line.action:
            return False
        view, cited_anew = memoryview(raw), b""
        start = end = len(raw)
        if kind in SHOWN_TYPES:
            if kind not in _PLAIN_MESSAGES or not line.appends or (len(raw) < _SHORT and _CLOSER in raw):
                return False
            if found := line.citations():
                if not (cited := self._moves.many(jsontext.loads(found[1]))):
                    return False
                (start, end), cited_anew = found.span(1), jsontext.dumps(cited)
            elif not (_PLAIN_START.match(raw, head.end()) and raw.endswith(_PLAIN_END)):
                return False
            self._surface.append(seq)
        elif kind.startswith(_CITING) or b'"sourceEventSeqs"' in raw:
            return False
        parts = raw[: head.start(2)], b"%d" % seq, view[head.end(2) : start], cited_anew, raw[end:]
        line.respell(b"".join(parts))
        return True

    def _place(self, line: Line, old: int | None, seq: int, previous: Line) -> None:
        kind = line.type
        row = line.row
        if not row:
            return
        before = self._references(row)
        row["seq0" if "seq0" in row else "seq"] = seq
        if row.get("time", 0) is None:
            row["time"] = previous.time
        self._follow_payload(kind, line.data)
        self._follow_envelope(row, seq)
        if kind in SHOWN_TYPES and (old is None or (line.action == "move" and kind == "tool/result")):
            self._newcomers[seq] = kind
        if kind == "tool/result":
            self._follow_closer_id(as_object(line.data.get("message")), old, seq)
        if old != seq or self._references(row) != before:
            line.serialise()

    @staticmethod
    def _references(row: Json) -> str:
        small = {
            key: value
            for key, value in as_object(row.get("data")).items()
            if "Seq" in key or key == "targets"
        }
        return repr((small, row.get("sourceEventSeqs"), row.get("surfaceOp")))

    def _follow_closer_id(self, message: Json, old: int | None, seq: int) -> None:
        identity = str(message.get("id"))
        if (found := _CLOSER_ID.fullmatch(identity)) and (old is None or found[2] == str(old)):
            self._closer_ids[identity] = f"{found[1]}{seq}"
        if identity in self._closer_ids:
            message["id"] = self._closer_ids[identity]

    def _span(self, nodes: list[int]) -> list[int]:
        """These nodes with the newcomers among them, and those that complete their first and last step."""
        surface, newcomers = self._surface, self._newcomers
        if not nodes or nodes[0] not in surface or nodes[-1] not in surface:
            return nodes
        first, last = surface.index(nodes[0]), surface.index(nodes[-1])
        while newcomers.get(surface.at(first - 1)) == "assistant/message":
            first -= 1
        while newcomers.get(surface.at(last + 1)) == "tool/result":
            last += 1
        known = set(nodes)
        whole = surface.span(surface.at(first), surface.at(last))
        span = [node for node in whole if node in known or node in newcomers]
        return span if known.issubset(span) else nodes

    def _follow_payload(self, kind: str, data: Json) -> None:
        moves = self._moves
        if kind.startswith("session/title") and "messageSeqs" in data:
            data["messageSeqs"] = moves.many(data["messageSeqs"])
        elif kind.startswith("compact") and "shadowedSeqs" in data:
            nodes = _expand(moves.many(data["shadowedSeqs"]))
            data["shadowedSeqs"] = span = (
                nodes if kind.endswith("prune") and len(nodes) == 1 else self._span(nodes)
            )
            if span:
                data["shadowedRange"] = as_object(data.get("shadowedRange")) | {
                    "start": span[0],
                    "end": span[-1],
                }
        elif kind == "image/offload":
            targets = [one | {"seq": moves.one(one.get("seq"))} for one in objects_in(data.get("targets"))]
            data["targets"] = [target for target in targets if target["seq"] is not None]
        elif kind.startswith("session-log-deepseek/") and type(data.get("throughSeq")) is int:
            if data.get("sessionFormatVersion", 0) == self._traits.version:
                data["throughSeq"] = moves.at_or_before(data["throughSeq"])
        elif (
            key := {"command/done": "sourceEventSeq", "developer/message": "headerSeq"}.get(kind, "")
        ) in data and (seq := moves.one(data.pop(key))) is not None:
            data[key] = seq

    def _follow_envelope(self, row: Json, seq: int) -> None:
        cited = self._moves.many(row.get("sourceEventSeqs"))
        operation = row.get("surfaceOp")
        if type(operation) is dict:
            cited = self._follow_replacement(row, operation, _expand(cited), seq)
        elif operation == "append" and row.get("type") in SHOWN_TYPES:
            self._surface.append(seq)
        if cited or (row.get("type") == "assistant/message" and "sourceEventSeqs" in row):
            row["sourceEventSeqs"] = cited
        else:
            row.pop("sourceEventSeqs", None)

    def _follow_replacement(self, row: Json, operation: Json, cited: list[int], seq: int) -> list[int]:
        surface = self._surface
        keys = self._traits.range_keys
        start, end = (self._moves.one(operation.get(key)) for key in keys)
        if start is None or end is None:  # an end of the range is gone: what it cites says what is left
            left = sorted((node for node in cited if node in surface), key=surface.index) or [seq]
            start, end = left[0] if start is None else start, left[-1] if end is None else end
        if start in surface and end in surface:
            if row.get("type") == "user/message":
                span = self._span(surface.span(start, end)) or [start, end]
                start, end = span[0], span[-1]
                cited = sorted({*cited, *(node for node in span if node in self._newcomers)})
            surface.replace(surface.span(start, end), seq)
        operation.update(zip(keys, (start, end), strict=True))
        return cited
