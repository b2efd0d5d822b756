"""A minimal MCP client for `dshwatch mcp`."""

import contextlib
import itertools
import json
import subprocess

from tests.support.user import COMMAND


@contextlib.contextmanager
def server(user):
    """Yields call(tool, **arguments), which returns the structured result, or the text of an error."""
    numbers = itertools.count()
    with subprocess.Popen(
        [*COMMAND, "mcp"], env=user.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def send(method, **members):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **members}), file=process.stdin, flush=True)

        def ask(method, **params):
            send(method, id=next(numbers), params=params)
            return json.loads(process.stdout.readline())["result"]

        def call(tool, **arguments):
            result = ask("tools/call", name=tool, arguments=arguments)
            return result["content"][0]["text"] if result.get("isError") else result["structuredContent"]

        ask(
            "initialize",
            protocolVersion="2025-06-18",
            capabilities={},
            clientInfo={"name": "test", "version": "0"},
        )
        send("notifications/initialized")
        yield call
