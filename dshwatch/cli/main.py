"""The entry point: parse, dispatch, and turn failures into a message and an exit code."""

import atexit
import contextlib
import gc
import importlib
import os
import signal
import sys
from typing import NoReturn
lazy from argparse import Namespace

from dshwatch.errors import DshwatchError, Terminated, explain, own_failure
from dshwatch.libraries import sparingly
lazy from dshwatch.cli import parser
lazy from dshwatch.cli.output import warn
lazy from dshwatch.platform import terminal
lazy from dshwatch.settings import load_settings
lazy from dshwatch.text import printable


def _terminate(number: int, frame: object) -> NoReturn:
    signal.signal(number, signal.SIG_IGN)  # a second one must not cut the cleaning up short
    raise Terminated


def _dispatch(args: Namespace) -> int:
    settings = load_settings(
        config_file=args.config,
        home=args.home,
        sessions=args.sessions,
        store=args.store,
        dsh=args.dsh,
        no_validator=bool(args.no_validator),
        find_home=args.needs_home,
    )
    module, _, function = args.run.partition(":")
    try:
        code: int = getattr(importlib.import_module(f"dshwatch.cli.{module}"), function)(settings, args)
    except PermissionError as error:
        if fix := settings.remedy(error):
            error.add_note(f"To get access back, run: {fix}")
        raise
    sys.stdout.flush()
    return code


def main(argv: list[str] | None = None) -> int:
    gc.set_threshold(50_000)  # a scan makes millions of objects and next to no cycles
    words = sys.argv[1:] if argv is None else argv
    terminal.prepare()
    args = parser.build(words).parse_args(words)
    signal.signal(signal.SIGTERM, _terminate)
    try:
        return _dispatch(args)
    except (DshwatchError, OSError, MemoryError) as error:
        if isinstance(error, OSError) and terminal.reader_left(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        warn(explain(error))
        for line in getattr(error, "__notes__", ()):
            print(printable(line), file=sys.stderr)
        return error.exit_code if isinstance(error, DshwatchError) else 4
    except KeyboardInterrupt:
        return 130
    except Terminated:
        return 143
    except Exception as error:
        if os.environ.get("DSHWATCH_DEBUG"):
            raise
        print(f"{own_failure(error)}. Please report it; DSHWATCH_DEBUG=1 shows more.", file=sys.stderr)
        return 4


def _leave(code: int) -> NoReturn:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError):  # a command that succeeded has flushed its output already
            stream.flush()
    os._exit(code)


def run() -> int:
    """As a process. After its threads and exit handlers, it ends without taking the interpreter apart."""
    codes: list[int] = []
    atexit.register(lambda: codes and _leave(codes[0]))  # the first to be registered is the last to run
    with sparingly():
        importlib.import_module("msgspec.json")
    codes.append(main())
    return codes[0]
