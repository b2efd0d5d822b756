"""Gives each tool call one sound id and name in every copy: stream, reply, call and result."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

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
from dshwatch.repair.engine.case import Case, step_of, steps
from dshwatch.repair.lossless.call_results import Chain, pair_uncited, says_not_started, usable

_MISMATCH = Code.TOOL_CALL_MISMATCH
"""Only the round for this problem may insert or remove rows."""
_UNNAMED = "unknown_tool"
_MENTIONS = ("callId", "rootCallId", "parentCallId")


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


def _likenesses(call_id: str, call: Json) -> list[tuple[str, ...]]:
    """What two copies of a call may have in common, the most telling first."""
    arguments, name = repr(call.get("arguments")), repr(call.get("name"))
    return [
        ("all", arguments, call_id, name),
        ("id", arguments, call_id),
        ("name", arguments, name),
        (arguments,),
    ]


class _Step:
    def __init__(self, lines: list[Line], case: Case, reason: str) -> None:
        self._lines, self._case, self._reason = lines, case, reason
        self._chains: list[Chain] = []
        self._taken: set[str] = set()
        self._names: dict[str, str] = {}
        """By its arguments, the name of the first call that has one."""
        self._unstarted: dict[tuple[str, ...], deque[Chain]] = defaultdict(deque)
        """Chains by each set of traits that a call may share with them."""
        self._unstarted_ids: Counter[str] = Counter()
        self._started: set[str] = set()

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
        missing_calls = {}
        for chain in self._chains:
            missing_calls[chain.result] = self._write(chain)
            if chain.result:
                renamed[chain.result.seq] = chain.block["id"]
        return [one for line in self._lines for one in (missing_calls.get(line), line) if one]

    def _spell_arguments(self) -> None:
        """The harness compares them as strings, so two objects never match."""
        for line in self._lines:
            for call in [line.data] if line.type == "tool/call" else call_blocks(line):
                if type(call.get("arguments")) is dict:
                    line.edit(self._reason)
                    call["arguments"] = as_text(call["arguments"])
            if line.type == "tool/call" and is_name(line.data.get("name")):
                self._names.setdefault(repr(line.data.get("arguments")), line.data["name"])

    def _name_calls(self, reply: Line | None, recorded: list[Line]) -> None:
        streams = stream_copies(recorded, self._reason)
        blocks = call_blocks(reply) if reply else []
        if reply:
            reply.edit(self._reason)
        spoken_for = {usable(block.get("id")) for block in blocks}
        for at, block in enumerate(blocks):
            assert reply
            copies = streams[at] if len(streams) == len(blocks) else []
            written = usable(block.get("id"))
            streamed = [one for copy in copies if (one := usable(copy.get("id"))) not in spoken_for]
            free = [one for one in (written, *streamed) if one and one not in self._taken]
            call_id = free[0] if free else self._case.derive("call_", reply.seq, at)
            self._taken.add(call_id)
            set_identity([block, *copies], call_id, self._name(block, copies))
            self._expect(Chain(reply, block, written))
        for at, copies in enumerate(streams if len(streams) != len(blocks) else []):
            found = [one for copy in copies if (one := usable(copy.get("id")))]
            call_id = found[0] if found else self._case.derive("call_", recorded[0].seq, at)
            set_identity(copies, call_id, self._name({}, copies))

    def _name(self, block: Json, copies: list[Json]) -> Any:
        names = (holder.get("name") for holder in (block, *copies))
        return next(filter(is_name, names), None) or self._names.get(repr(block.get("arguments")), _UNNAMED)

    def _expect(self, chain: Chain) -> None:
        self._chains.append(chain)
        self._unstarted_ids[chain.written_id] += 1
        self._unstarted["id alone", chain.written_id].append(chain)
        block = chain.block
        keys = [key for one in (chain.written_id, block["id"]) for key in _likenesses(one, block)]
        for key in dict.fromkeys(keys):
            self._unstarted[key].append(chain)

    def _first_unstarted(self, key: tuple[str, ...]) -> Chain | None:
        queue = self._unstarted.get(key, deque())
        while queue and queue[0].call:
            queue.popleft()
        return queue[0] if queue else None

    def _pair_call(self, line: Line) -> None:
        data, call_id = line.data, usable(line.data.get("callId"))
        keys, namesakes = _likenesses(call_id, data), self._unstarted_ids[call_id] if call_id else 0
        if namesakes:
            keys = [("id alone", call_id)] if namesakes == 1 else keys[:2]
        if best := next(filter(None, map(self._first_unstarted, keys)), None):
            best.call = line
            self._unstarted_ids[best.written_id] -= 1
            self._started.add(repr(data))
        elif repr(data) in self._started:
            self._drop_repeat(line)

    def _drop_repeat(self, line: Line) -> None:
        if self._reason == _MISMATCH:
            line.mark("remove", _MISMATCH)

    def _drop_needless_closers(self) -> None:
        """The harness gave up on a call whose own result came after all."""
        answered = {repr(result_id(line)) for line in self._lines if is_answer(line) and not is_closer(line)}
        made = Counter(repr(chain.written_id) for chain in self._chains)
        for line in filter(is_closer, self._lines):
            if (call_id := repr(result_id(line))) in answered and made[call_id] == 1:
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
                self._case.obstacles.add("a tool call has two different results")
            else:
                chains[0].result = line
        if not pair_uncited(self._lines, self._chains, uncited):
            self._case.obstacles.add("nothing tells which call a tool result answers")

    def _rename_mentions(self) -> None:
        """Approvals, jobs and sub-calls name the call that was started last and is still running."""
        running: dict[str, list[Chain]] = defaultdict(list)
        calls, passed = {chain.call: chain for chain in self._chains}, set[Line | None]()
        for line in self._lines:
            passed.add(line)
            if chain := calls.get(line):
                running[chain.called_as].append(chain)
            if not line.type.startswith(("approval/", "job/", "tool/code-", "tool/ptc-")):
                continue
            for holder in (line.data, as_object(line.data.get("toolCall"))):
                for key in holder.keys() & _MENTIONS:
                    meant = running[usable(holder[key])]
                    while meant and meant[-1].result in passed:
                        meant.pop()
                    if meant:
                        line.edit(self._reason)
                        holder[key] = meant[-1].block["id"]
                    elif line.type == "approval/asked" and not is_name(holder[key]):
                        line.edit(self._reason)
                        del holder[key]

    def _write(self, chain: Chain) -> Line | None:
        """Return the call that its result lacks, if any."""
        block, result = chain.block, chain.result
        identity = {"callId": block["id"], "name": block["name"], "arguments": block.get("arguments")}
        if chain.call:
            chain.call.edit(self._reason)["data"] = chain.call.data | identity
        if result:
            _rename_result(result, block["id"], self._reason)
        if result and not chain.call and self._reason == _MISMATCH and not says_not_started(result):
            return Line.new("tool/call", step_of(result) | identity, _MISMATCH)
        return None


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
