"""Repairs of rows that only refer to other rows: titles, retries, markers, sub-calls and the inbox."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from dshwatch.check.rules.sub_calls import SETTLES, STARTS
from dshwatch.formats.inbox import SPLICE, Inbox
from dshwatch.formats.lines import Json, Line, as_object, is_name, objects_in
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case, step_of

_CALL_IDS = ("rootCallId", "parentCallId", "subCallId")


def cite_humans(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    humans: dict[Any, None] = {}
    for line in lines:
        if line.type == "user/message" and as_object(line.data.get("source")).get("kind") == "user":
            humans[line.seq] = None
        elif line.number in case.flagged and line.type != "session/title":
            line.mark("remove", Code.TITLE_INVALID)
        elif line.number in case.flagged:
            data = line.edit_data(Code.TITLE_INVALID)
            written = data.get("messageSeqs")
            seqs = [seq for seq in written if type(seq) is int] if type(written) is list else []
            cited = [seq for seq in dict.fromkeys(seqs) if seq in humans] or list(islice(humans, 1))
            data["messageSeqs"] = [] if as_object(data.get("source")).get("kind") == "user" else cited
            if not data["messageSeqs"]:
                data["source"] = {"kind": "user"}  # the one kind of title that cites nothing
        yield line


def recount_retries(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    provider, scheduled, step = None, None, dict[str, Any]()
    chains: dict[str, tuple[Any, int]] = {}
    used: set[str] = set()
    for line in lines:
        kind = line.type
        if kind == "request/header":
            provider = as_object(as_object(line.data.get("header")).get("config")).get("provider")
        elif kind in ("step/start", "turn/end"):
            step, chains = step_of(line) if kind == "step/start" else {}, {}
        elif kind == "llm/retry" and provider and step:
            data = line.edit_data(Code.RETRY_INVALID)
            policy, written = repr((provider, data.get("policyKey"))), data.get("retryId")
            fresh = written if is_name(written) and written not in used else case.derive("retry-", line.seq)
            retry_id, count = chains.get(policy, (fresh, 0))
            chains[policy] = retry_id, count + 1
            used.add(retry_id)
            scheduled = step | {"retryId": retry_id, "retry": count + 1}
            data.update(scheduled, provider=provider)
        elif kind == "llm/retry-started" and scheduled:
            line.edit_data(Code.RETRY_INVALID).update(scheduled)
            scheduled = None
        elif kind in ("llm/retry", "llm/retry-started"):
            line.mark("remove", Code.RETRY_INVALID)
        yield line


def mend_markers(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    running: dict[str, str] = {}
    for line in lines:
        kind, flagged = line.type, line.number in case.flagged
        written = line.data.get("commandId") if kind.startswith("command/") else None
        if kind == "command/run" and type(written) is str:
            running[written] = case.derive("command-", line.seq) if flagged else written
            line.edit_data(Code.MARKER_INVALID)["commandId"] = running[written]
        elif kind == "command/done" and type(written) is str and written in running:
            data = line.edit_data(Code.MARKER_INVALID)
            data["commandId"] = running[written]
            if flagged:
                data.pop("sourceEventSeq", None)
        elif flagged:
            line.mark("remove", Code.MARKER_INVALID)
        elif running and (kind.startswith("compaction/") or b'"sourceCommandId"' in line.raw):
            holder = as_object(line.data.get("source")) or line.data
            if type(written := holder.get("sourceCommandId")) is str and written in running:
                line.edit(Code.MARKER_INVALID)
                holder["sourceCommandId"] = running[written]
        yield line


def rename_sub_calls(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    seen: set[str] = set()
    running: dict[tuple[str, str], list[Json]] = {}
    """By root and written id, the starts that have not settled."""
    latest: dict[tuple[str, str], str] = {}
    for line in lines:
        if (line.type in STARTS or line.type in SETTLES) and all(
            is_name(line.data.get(k)) for k in _CALL_IDS
        ):
            data = line.edit_data(Code.SUB_CALL_INVALID)
            key = data["rootCallId"], data["subCallId"]
            data["parentCallId"] = latest.get((key[0], data["parentCallId"]), data["parentCallId"])
            starts = running.setdefault(key, [])
            if line.type in STARTS:
                data["subCallId"] = latest[key] = case.derive("sub-", line.seq) if key[1] in seen else key[1]
                seen.add(key[1])
                starts.append(data)
            elif same := [
                one for one in starts if all(one.get(k) == data.get(k) for k in ("name", "arguments"))
            ]:
                starts.remove(same[0])
                data["subCallId"] = same[0]["subCallId"]
        yield line


def fit_inbox(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    inbox = Inbox()
    for line in lines:
        if line.type == SPLICE and type(line.data.get("start")) is int:
            _fit_splice(line, inbox, case)
        yield line


def _fit_splice(line: Line, inbox: Inbox, case: Case) -> None:
    data = line.edit_data(Code.INBOX_INVALID)
    target, count = data.get("target"), data.get("removedCount")
    start = data["start"] = max(0, min(data["start"], inbox.length(target)))
    if type(count) is int and count > 0:
        data["removedCount"] = len(inbox.splice(target, start, count, []))
    inserted: list[Json] = []
    for at, message in enumerate(objects_in(data.get("inserted"))):
        namesakes = inbox.named(message.get("id"))
        if message not in namesakes or not is_name(message.get("id")):
            inserted.append(
                message | {"id": case.derive("restored-", line.seq, at)} if namesakes else message
            )
            inbox.splice(target, start + len(inserted) - 1, 0, inserted[-1:])
    data["inserted"] = inserted
