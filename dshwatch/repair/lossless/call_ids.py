"""Gives each tool call one sound id and name in every copy: stream, reply, call and result."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from dshwatch.formats.lines import Json, Line, as_object, as_text, is_name
from dshwatch.formats.messages import (
    call_blocks,
    is_answer,
    is_closer,
    message_of,
    pieces,
    replaced_seq,
    result_body,
    result_id,
    with_attempts,
)
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, steps

_MISMATCH = Code.TOOL_CALL_MISMATCH
"""Only the round for this problem may insert or remove rows."""
_UNNAMED = "unknown_tool"
_MENTIONS = ("callId", "rootCallId", "parentCallId")


class _Chain(Struct):
    reply: Line
    block: Json
    written_id: str
    """The id that the reply had, or "" for any unusable one."""
    call: Line | None = None
    result: Line | None = None

    @property
    def called_as(self) -> str:
        return _usable(self.call.data.get("callId")) if self.call else self.written_id


def _usable(value: Any) -> str:
    return value if type(value) is str else ""


def stream_copies(lines: list[Line], reason: str) -> list[list[Json]]:
    """Per tool call in a stream, in order, the fragments and the final block that each hold its id."""
    copies: dict[str, list[Json]] = {}
    for line, kind, piece in pieces(lines):
        block = as_object(piece.get("block"))
        holder = (
            piece if kind.startswith("tool-call-") else block if block.get("type") == "tool-call" else None
        )
        if holder is not None or piece.get("blockType") == "tool-call":
            copies.setdefault(repr(piece.get("index")), []).extend([] if holder is None else [holder])
            line.edit(reason)
    return list(copies.values())


def set_identity(copies: list[Json], call_id: str, name: Any) -> None:
    for copy in copies:
        copy["id"] = call_id
        if is_name(name) and ("name" in copy or copy.get("type") == "tool-call"):
            copy["name"] = name


class _Step:
    def __init__(self, lines: list[Line], case: Case, reason: str) -> None:
        self._lines, self._case, self._reason = lines, case, reason
        self._chains: list[_Chain] = []
        self._taken: set[str] = set()

    def mend(self, renamed: dict[int | None, str]) -> list[Line]:
        """`renamed` learns the call id of each result, by seq, for rows that replace those later."""
        self._spell_arguments()
        for part, chunks in with_attempts(self._lines):
            last = part[-1]
            self._name_calls(last if last.type == "assistant/message" else None, chunks or part)
            for line in part:
                if line.type == "tool/call":
                    self._pair_call(line)
        self._drop_needless_closers()
        self._pair_results()
        self._rename_mentions()
        for chain in self._chains:
            self._write(chain)
            if chain.result:
                renamed[chain.result.seq] = chain.block["id"]
        return self._lines

    def _spell_arguments(self) -> None:
        """The harness compares them as strings, so two objects never match."""
        for line in self._lines:
            for call in [line.data] if line.type == "tool/call" else call_blocks(line):
                if type(call.get("arguments")) is dict:
                    line.edit(self._reason)
                    call["arguments"] = as_text(call["arguments"])

    def _name_calls(self, reply: Line | None, recorded: list[Line]) -> None:
        streams = stream_copies(recorded, self._reason)
        blocks = call_blocks(reply) if reply else []
        if reply:
            reply.edit(self._reason)
        spoken_for = {_usable(block.get("id")) for block in blocks}
        for at, block in enumerate(blocks):
            assert reply
            copies = streams[at] if len(streams) == len(blocks) else []
            written = _usable(block.get("id"))
            streamed = [one for copy in copies if (one := _usable(copy.get("id"))) not in spoken_for]
            free = [one for one in (written, *streamed) if one and one not in self._taken]
            call_id = free[0] if free else self._case.derive("call_", reply.seq, at)
            self._taken.add(call_id)
            self._chains.append(_Chain(reply, block, written))
            set_identity([block, *copies], call_id, self._name(block, copies))
        for at, copies in enumerate(streams if len(streams) != len(blocks) else []):
            found = [one for copy in copies if (one := _usable(copy.get("id")))]
            call_id = found[0] if found else self._case.derive("call_", recorded[0].seq, at)
            set_identity(copies, call_id, self._name({}, copies))

    def _name(self, block: Json, copies: list[Json]) -> Any:
        calls = [line.data for line in self._lines if line.type == "tool/call"]
        same = [call for call in calls if call.get("arguments") == block.get("arguments")]
        return next(filter(is_name, (holder.get("name") for holder in (block, *copies, *same))), _UNNAMED)

    def _pair_call(self, line: Line) -> None:
        data, call_id = line.data, _usable(line.data.get("callId"))

        def evidence(chain: _Chain) -> tuple[bool, bool, bool]:
            same_id = call_id in (chain.written_id, chain.block["id"])
            return (
                chain.block.get("arguments") == data.get("arguments"),
                same_id,
                chain.block["name"] == data.get("name"),
            )

        waiting = [chain for chain in self._chains if chain.call is None]
        by_id = [chain for chain in waiting if call_id and call_id == chain.written_id]
        best = max(by_id or waiting, key=evidence, default=None)
        if best and (evidence(best)[0] or len(by_id) == 1):
            best.call = line
        elif any(chain.call and chain.call.data == data for chain in self._chains):
            self._drop_repeat(line)
        else:
            self._case.obstacles.add("a tool call matches none that the model made")

    def _drop_repeat(self, line: Line) -> None:
        if self._reason == _MISMATCH:
            line.mark("remove", _MISMATCH)

    def _drop_needless_closers(self) -> None:
        """The harness gave up on a call whose own result came after all."""
        answered = [result_id(line) for line in self._lines if is_answer(line) and not is_closer(line)]
        made = [chain.written_id for chain in self._chains]
        for line in filter(is_closer, self._lines):
            if result_id(line) in answered and made.count(result_id(line)) == 1:
                self._drop_repeat(line)

    def _pair_results(self) -> None:
        by_seq = {chain.call.seq: chain for chain in self._chains if chain.call}
        uncited = []
        for line in (one for one in self._lines if is_answer(one) and not one.gone):
            cited = line.row.get("sourceEventSeqs")
            chains = (
                [by_seq[seq] for seq in cited if type(seq) is int and seq in by_seq]
                if type(cited) is list
                else []
            )
            if len(chains) != 1:
                uncited.append(line)
            elif chains[0].result and chains[0].result.data == line.data:
                self._drop_repeat(line)
            elif chains[0].result:
                self._case.obstacles.add("two results answer the same call")
            else:
                chains[0].result = line
        for at, line in enumerate(uncited):
            call_id = _usable(result_id(line))
            open_chains = [one for one in self._chains if not one.result and one.reply.number < line.number]
            named = [chain for chain in open_chains if chain.called_as == call_id]
            candidates = named or ([] if call_id else open_chains)
            unstarted = _says_not_started(line)
            begun = [chain for chain in candidates if chain.call and chain.call.number < line.number]
            candidates = (
                [chain for chain in candidates if not chain.call] if unstarted else begun or candidates
            )
            rivals = sum(_usable(result_id(other)) == call_id for other in uncited[at:])
            alike = (
                len({(repr(chain.block["name"]), repr(chain.block.get("arguments"))) for chain in candidates})
                == 1
            )
            # The harness commits results in the order of the calls, so order tells if none is missing.
            if candidates and (alike or rivals == len(named or open_chains)):
                candidates[0].result = line
            else:
                self._case.obstacles.add("nothing tells which call a tool result answers")

    def _rename_mentions(self) -> None:
        """Approvals, jobs and sub-calls name the call that was started last and is still running."""
        running: list[_Chain] = []
        for line in self._lines:
            running = [chain for chain in running if chain.result is not line]
            running += [chain for chain in self._chains if chain.call is line]
            if not line.type.startswith(("approval/", "job/", "tool/code-", "tool/ptc-")):
                continue
            for holder in (line.data, as_object(line.data.get("toolCall"))):
                for key in holder.keys() & _MENTIONS:
                    meant = [chain for chain in running if chain.called_as == _usable(holder[key])]
                    if meant:
                        line.edit(self._reason)
                        holder[key] = meant[-1].block["id"]
                    elif line.type == "approval/asked" and not is_name(holder[key]):
                        del line.edit(self._reason)["data"][key]

    def _write(self, chain: _Chain) -> None:
        block = chain.block
        identity = {"callId": block["id"], "name": block["name"], "arguments": block.get("arguments")}
        if chain.call:
            chain.call.edit(self._reason)["data"].update(identity)
        if not chain.result:
            return
        _rename_result(chain.result, block["id"], self._reason)
        if not chain.call and self._reason == _MISMATCH and not _says_not_started(chain.result):
            place = {key: chain.result.data.get(key) for key in ("turn", "step")}
            call = Line.new("tool/call", place | identity, _MISMATCH)
            self._lines.insert(self._lines.index(chain.result), call)


def _says_not_started(result: Line) -> bool:
    return as_object(result.data.get("error")).get("code") == "TOOL_NOT_STARTED"


def _rename_result(line: Line, call_id: str, reason: str) -> None:
    line.edit(reason)
    message = message_of(line)
    result_body(line)["toolCallId"] = as_object(message.get("source"))["callId"] = call_id
    if found := re.fullmatch(r"(?s)((?:interrupted|forked)-tool-result-).*(-\d+)", str(message.get("id"))):
        message["id"] = found[1] + call_id + found[2]


def relink(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    renamed: dict[int | None, str] = {}
    for step in steps(lines):
        if flagged := [case.flagged[line.number][0].code for line in step if line.number in case.flagged]:
            step = _Step(step, case, flagged[0]).mend(renamed)
        for line in step:
            rewrites = renamed and line.type == "tool/result" and b'"replace"' in line.raw
            if rewrites and (original := replaced_seq(line)) in renamed:
                renamed[line.seq] = renamed[original]
                _rename_result(line, renamed[original], Code.TOOL_CALL_ID_EMPTY)
            yield line
