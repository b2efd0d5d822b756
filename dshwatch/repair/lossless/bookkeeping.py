"""Repairs of rows that only refer to other rows: titles, retries, markers, sub-calls and the inbox."""

from collections.abc import Iterable, Iterator
from typing import Any

from dshwatch.check.rules.sub_calls import SETTLES, STARTS
from dshwatch.formats.lines import Json, Line, as_object, objects_in
from dshwatch.problems.codes import Code
from dshwatch.repair.engine.case import Case


def cite_humans(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    humans: dict[Any, None] = {}
    for line in lines:
        if line.type == "user/message" and as_object(line.data.get("source")).get("kind") == "user":
            humans[line.seq] = None
        elif line.number in case.flagged and line.type != "session/title":
            line.mark("remove", Code.TITLE_INVALID)
        elif line.number in case.flagged:
            data = line.edit(Code.TITLE_INVALID)["data"]
            cited = [seq for seq in dict.fromkeys(data["messageSeqs"]) if seq in humans] or list(humans)[:1]
            data["messageSeqs"] = [] if data["source"].get("kind") == "user" else cited
            if not data["messageSeqs"]:
                data["source"] = {"kind": "user"}  # the one kind of title that cites nothing
        yield line


def recount_retries(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    provider, scheduled, step = None, None, dict[str, Any]()
    chains: dict[str, tuple[str, int]] = {}
    used: set[str] = set()
    for line in lines:
        kind = line.type
        if kind == "request/header":
            provider = as_object(as_object(line.data.get("header")).get("config")).get("provider")
        elif kind in ("step/start", "turn/end"):
            step, chains = {key: line.data[key] for key in ("turn", "step") if kind == "step/start"}, {}
        elif kind == "llm/retry" and provider and step:
            data = line.edit(Code.RETRY_INVALID)["data"]
            policy, written = repr((provider, data.get("policyKey"))), data.get("retryId")
            fresh = written if written and written not in used else case.derive("retry-", line.seq)
            retry_id, count = chains.get(policy, (fresh, 0))
            chains[policy] = retry_id, count + 1
            used.add(retry_id)
            scheduled = step | {"retryId": retry_id, "retry": count + 1}
            data.update(scheduled, provider=provider)
        elif kind == "llm/retry-started" and scheduled:
            line.edit(Code.RETRY_INVALID)["data"].update(scheduled)
            scheduled = None
        elif kind in ("llm/retry", "llm/retry-started"):
            line.mark("remove", Code.RETRY_INVALID)
        yield line


def mend_markers(lines: Iterable[Line], case: Case) -> Iterator[Line]:
    running: dict[str, str] = {}
    for line in lines:
        kind, flagged = line.type, line.number in case.flagged
        if kind == "command/run":
            written = line.data["commandId"]
            running[written] = case.derive("command-", line.seq) if flagged else written
            line.edit(Code.MARKER_INVALID)["data"]["commandId"] = running[written]
        elif kind == "command/done" and line.data["commandId"] in running:
            data = line.edit(Code.MARKER_INVALID)["data"]
            data["commandId"] = running[data["commandId"]]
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
        if line.type in STARTS or line.type in SETTLES:
            data = line.edit(Code.SUB_CALL_INVALID)["data"]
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
    inbox: dict[str, list[Json]] = {}
    for line in lines:
        if line.type == "agent/inbox/spliced":
            data = line.edit(Code.INBOX_INVALID)["data"]
            queue = inbox.setdefault(data["target"], [])
            start = data["start"] = min(data["start"], len(queue))
            if data.get("removedCount"):
                data["removedCount"] = min(data["removedCount"], len(queue) - start)
                del queue[start : start + data["removedCount"]]
            inserted: list[Json] = []
            for at, message in enumerate(objects_in(data["inserted"])):
                waiting = [*inserted, *(one for pending in inbox.values() for one in pending)]
                if message not in waiting:
                    clash = any(one.get("id") == message.get("id") for one in waiting)
                    inserted.append(
                        message | {"id": case.derive("restored-", line.seq, at)} if clash else message
                    )
            queue[start:start] = data["inserted"] = inserted
        yield line
