"""Builds conversations as the harness writes them, in any format from v0 to v4."""

import copy
import json
import random
import re

ROUTE = {"provider": "deepseek-official", "model": "deepseek-v4-flash"}
USAGE = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}
PROMPT_PLUGIN = "@deepseek-ai/dsh-system-prompt"
FRESH = object()
"""In place of a call id: any new one."""


def text(value):
    return [{"type": "text", "text": value}]


def width(row):
    return len(row["data"].get("texts") or row["data"]["args"]) if "seq0" in row else 1


class Conversation:
    def __init__(self, session_id, version, pack=8):
        self.version, self.pack, self.random = version, pack, random.Random(session_id)
        self.seq = self.turns = self.steps = self.serial = 0
        self.time = 1_790_000_000_000
        self.surface = []
        self.header = {"type": "session", "version": version, "id": session_id, "createdAt": self.time}
        self.header |= {"cwd": "/tmp", **({"isSeeded": False} if version > 1 else {}), "delegationDepth": 0}
        self.rows = [self.header]
        self.add("permission/preset", {"preset": "workspace-write"})
        self.add("sandbox/mode", {"mode": "workspace-write"})
        self.add("approval/policy", {"policy": "ask"})

    def add(self, kind, data, **envelope):
        packed = "0" if kind.endswith("-chunks") else ""
        row = {
            "type": kind,
            f"seq{packed}": self.seq,
            f"time{packed}": self.time,
            "data": copy.deepcopy(data),
        }
        self.rows.append(row | envelope)
        if envelope.get("surfaceOp") == "append":
            self.surface.append(self.seq)
        self.seq += width(row)
        self.time += 20 * width(row)
        return self.rows[-1]

    def find(self, kind, nth=0):
        return [row for row in self.rows if isinstance(row, dict) and row["type"] == kind][nth]

    def unique(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def message(self, role, content, source, **extra):
        return {"role": role, "content": content, "source": source, **extra, "id": self.unique("message-")}

    def plugin(self, name, current=None, **members):
        """A plugin's source. v4 gives each its own kind."""
        old = {"kind": "plugin", "plugin": name}
        return (old if self.version < 4 else {"kind": current or f"plugin:{name}"}) | members

    def replacing(self, seqs):
        """The envelope of a row that replaces these nodes of the surface."""
        start, end = ("start", "end") if self.version < 3 else ("startSeq", "endSeq")
        at = self.surface.index(seqs[0])
        self.surface[at : at + len(seqs)] = [self.seq]
        return {
            "surfaceOp": {"op": "replace", start: seqs[0], end: seqs[-1]},
            "sourceEventSeqs": sorted(seqs),
        }

    @property
    def here(self):
        return {"turn": self.turns, "step": self.steps}

    def say(self, content, source=None):
        content = text(content) if isinstance(content, str) else content
        return self.add(
            "user/message", self.message("user", content, source or {"kind": "user"}), surfaceOp="append"
        )

    def open_turn(self, prompt=None):
        self.turns, self.steps = self.turns + 1, 0
        asked = self.message("user", text(prompt or f"KEEP-ask-{self.turns}"), {"kind": "user"})
        self.add("agent/inbox/spliced", {"target": "next-turn", "start": 0, "inserted": [asked]})
        self.add("turn/start", {"turn": self.turns})
        self.add(
            "agent/inbox/spliced", {"target": "next-turn", "start": 0, "removedCount": 1, "inserted": []}
        )
        self.open_step()
        if self.turns == 1 and self.version > 2:
            system = self.message("system", text("Be helpful."), self.plugin(PROMPT_PLUGIN, "system-prompt"))
            self.add("system/message", self.here | {"message": system}, surfaceOp="append")
        self.asked = self.add("user/message", asked, surfaceOp="append")["seq"]
        if self.turns == 1:
            self.request("initial")
            self.add("request/context", ROUTE | {"contextWindow": 1_000_000})
            title = {"title": "A title", "messageSeqs": [self.asked], "source": {"kind": "fallback"}}
            self.add("session/title", title)
        return self

    def request(self, reason):
        header = {
            "config": ROUTE | {"maxTokens": 8000, "reasoningEffort": "high"},
            "adapterDefaults": {"maxTokens": True},
            "tools": [{"name": "bash", "description": "Run a command.", "parameters": {"type": "object"}}],
        }
        prompt = {"system": "Be helpful."} if self.version < 3 else {}
        return self.add("request/header", {"header": header | prompt, "reason": reason})

    def open_step(self):
        self.steps += 1
        self.add("step/start", self.here)

    def next_step(self):
        self.add("step/end", self.here)
        self.open_step()

    def close_turn(self, reason=None):
        self.add("step/end", self.here)
        self.add("turn/end", {"turn": self.turns, "reason": reason or {"kind": "completed"}})
        return self

    def fragments(self, blocks):
        for index, block in enumerate(blocks):
            yield "chunk", {"type": "block-start", "index": index, "blockType": block["type"]}
            is_call = block["type"] == "tool-call"
            tokens = re.findall(r"\s*\S{1,5}|\s+", block["arguments" if is_call else "text"])
            size = self.pack if self.version < 2 else len(tokens)
            for at in range(0, len(tokens), size):
                run = tokens[at : at + size]
                body = {"id": block["id"], "name": block["name"], "args": run} if is_call else {"texts": run}
                gaps = [self.random.randrange(20) for _ in run[1:]]
                yield f"{block['type']}-chunks", {"index": index, "dt": gaps, **body}

    def stream(self, pieces, message=None, **members):
        """Record a stream, and the reply that it makes if there is one."""
        data = self.here | ({"message": message} if message else {}) | members
        if self.version > 1:
            data["stream"] = [
                {"type": kind, "time": self.time, "chunk": body}
                if kind == "chunk"
                else {"type": kind, "time0": self.time, **body}
                for kind, body in pieces
            ]
            return (
                self.add("assistant/message", data, surfaceOp="append")
                if message
                else self.add("assistant/attempt", data)
            )
        start = self.seq
        for kind, body in pieces:
            self.add(
                *(
                    ("assistant/chunk", self.here | {"chunk": body})
                    if kind == "chunk"
                    else (kind, self.here | body)
                )
            )
        cited = self.random.choice([list(range(start, self.seq)), [[start, self.seq - 1]]])
        return message and self.add("assistant/message", data, sourceEventSeqs=cited, surfaceOp="append")

    def reply(self, words=None, call_ids=(), thought="Let me think", name="bash", replay=None):
        """Add a reply, and return its tool-call blocks."""
        calls = [
            {
                "type": "tool-call",
                "id": self.unique("call_") if call_id is FRESH else call_id,
                "name": name,
                "arguments": json.dumps({"command": self.unique("echo ")}),
            }
            for call_id in call_ids
        ]
        blocks = [
            {"type": "reasoning", "text": thought},
            *text(words or self.unique("KEEP-say-") + " 你好"),
            *calls,
        ]
        state = {"replayState": replay} if replay else {}
        pieces = [
            *self.fragments(blocks),
            *(("chunk", {"type": "block-end", "index": at, "block": dict(b)}) for at, b in enumerate(blocks)),
            ("chunk", {"type": "usage", "usage": dict(USAGE)}),
            (
                "chunk",
                {
                    "type": "finish",
                    "reason": {"kind": "tool-calls" if calls else "stop"},
                    **copy.deepcopy(state),
                },
            ),
        ]
        self.stream(
            pieces, self.message("assistant", blocks, {"kind": "model", **ROUTE, **state}), usage=USAGE
        )
        return calls

    def call(self, block):
        data = {"callId": block["id"], "name": block["name"], "arguments": block["arguments"]}
        return self.add("tool/call", self.here | data)

    def result_message(self, call_id, output, failed=False):
        source, body = {"kind": "tool", "callId": call_id}, {"toolCallId": call_id, "isError": failed}
        if self.version > 3:
            return self.message("tool", text(output), source, **body)
        return self.message("user", [{"type": "tool-result", "content": text(output), **body}], source)

    def result(self, call, output=None, **members):
        message = self.result_message(
            call["data"]["callId"], output or self.unique("KEEP-out-"), "error" in members
        )
        data = self.here | {"message": message} | members
        return self.add("tool/result", data, sourceEventSeqs=[call["seq"]], surfaceOp="append")

    def tools(self, call_ids=(FRESH,), name="bash"):
        """One step of parallel calls. Returns the result rows."""
        calls = [self.call(block) for block in self.reply(call_ids=call_ids, name=name)]
        results = [self.result(call) for call in calls]
        self.next_step()
        return results

    def finish(self):
        self.reply()
        return self.close_turn()

    def turn(self, call_ids=(FRESH,), name="bash"):
        self.open_turn()
        if call_ids:
            self.tools(call_ids, name)
        return self.finish()
