"""export, report and panel."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from dshwatch.api import reading
from dshwatch.api.diagnosis import Diagnosis
from dshwatch.cli.output import warn
from dshwatch.errors import UsageError
from dshwatch.platform import files
from dshwatch.settings import Settings
from dshwatch.text import plural
from dshwatch.transcript.export import SUFFIXES, Format
lazy from dshwatch.panel.server import IDLE_SECONDS, serve


def _write(settings: Settings, output: str | None, parts: Iterable[str]) -> None:
    """Always in UTF-8. A file is new, private, and either whole or absent."""
    data = (part.encode() for part in parts)
    if not output:
        sys.stdout.buffer.writelines(data)
        sys.stdout.flush()
        return
    if Path(os.path.realpath(output)).is_relative_to(os.path.realpath(settings.home.sessions)):
        raise UsageError(
            "a stray file in the sessions folder can stop every session from opening; write it elsewhere"
        )
    try:
        file = open(output, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115 (closed below)
    except FileExistsError as error:
        raise UsageError(f"{output} exists, and is never overwritten; name a new file") from error
    except FileNotFoundError as error:
        raise UsageError(f"{output}: {error.strerror}") from error
    try:
        with file:
            file.writelines(data)
    except BaseException:
        files.remove(Path(output))
        raise


def export(settings: Settings, args: Namespace) -> int:
    suffix = Path(args.output or "").suffix.lower()
    kinds: dict[str, Format] = {ending: kind for kind, ending in SUFFIXES.items()}
    kind: Format = args.format or kinds.get(suffix, "markdown")
    diagnosis = Diagnosis(settings)
    (session,) = diagnosis.find([args.id], loosely=True)
    with reading.export(diagnosis, session, kind) as (parts, gaps):
        _write(settings, args.output, parts)
    if gaps:
        warn(f"part of this conversation is missing; the export marks {plural(gaps, 'place')}")
    return 0


def report(settings: Settings, args: Namespace) -> int:
    diagnosis = Diagnosis(settings)
    session = diagnosis.explain(args.id) if args.id else None
    _write(settings, args.output, [reading.bug_report(diagnosis, session)])
    return 0


def panel(settings: Settings, args: Namespace) -> int:
    def announce(address: str) -> None:
        print(address, flush=True)
        warn(
            "the panel is at this address, which is for you alone. "
            f"Ctrl-C ends it, as do {IDLE_SECONDS // 60} minutes with no page open"
        )

    Diagnosis(settings).require_known()
    serve(settings, args.session, not args.no_browser, announce)
    return 0
