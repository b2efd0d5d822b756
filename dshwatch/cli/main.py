"""The entry point: parse, dispatch, and turn failures into a message and an exit code."""

import gc
import importlib
import io
import os
import sys

from dshwatch.cli import parser
from dshwatch.errors import DshwatchError, explain
from dshwatch.text import printable


def main(argv: list[str] | None = None) -> int:
    args = parser.build().parse_args(argv)
    gc.set_threshold(50_000)  # a scan makes millions of objects and next to no cycles
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    from dshwatch.settings import load_settings

    module, _, function = args.run.partition(":")
    try:
        settings = load_settings(
            config_file=args.config,
            home=args.home,
            sessions=args.sessions,
            store=args.store,
            dsh=args.dsh,
            no_validator=bool(args.no_validator),
        )
        code: int = getattr(importlib.import_module(f"dshwatch.cli.{module}"), function)(settings, args)
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (DshwatchError, OSError, MemoryError) as error:
        print(f"dshwatch: {printable(explain(error))}", file=sys.stderr)
        return error.exit_code if isinstance(error, DshwatchError) else 4
    except KeyboardInterrupt:
        return 130
