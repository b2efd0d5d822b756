"""export, report and panel."""

import sys
from argparse import Namespace

from dshwatch.settings import Settings


def export(settings: Settings, args: Namespace) -> int:
    from dshwatch.scan.scanner import Scanner
    from dshwatch.transcript.export import Export

    (session,) = Scanner(settings).find([args.id])
    parts = Export(session.path).render(args.format or "markdown", session.title or session.id, {})
    sys.stdout.buffer.writelines(part.encode() for part in parts)
    return 0
