"""The command line. Each command names the module and function that runs it, so only those are imported."""

import argparse
from typing import Any

from dshwatch import __version__

_EPILOG = """\
first steps:
  dshwatch scan                 what is broken, and what to type next
  dshwatch repair --all --now   mend it, once the harness has stopped
  dshwatch service install      keep watching

exit codes:
  0 fine                        3 the harness is running, nothing written
  1 repairable or blocked       4 a job failed or a guard refused it
  2 bad usage, config or path"""
_ID = "a session's id, or a unique prefix"


def _global_options(parser: argparse.ArgumentParser, default: Any) -> None:
    group = parser.add_argument_group("where to look")
    for flag, name, text in (
        ("--home", "DIR", "the harness's home (default: $DSH_HOME, the config, ~/.dsh)"),
        ("--config", "FILE", "default: ~/.config/dshwatch/config.toml"),
        ("--sessions", "DIR", "the sessions root, if it was moved out of the home"),
        ("--store", "DIR", "the storages root, if it was moved out of the home"),
        ("--dsh", "FILE", "the harness to ask for a second opinion (default: on PATH)"),
    ):
        group.add_argument(flag, metavar=name, default=default, help=text)
    group.add_argument(
        "--no-validator", action="store_true", default=default, help="never ask the installed harness"
    )


class _Commands:
    def __init__(self, parser: argparse.ArgumentParser, required: bool = True) -> None:
        self._group = parser.add_subparsers(title="commands", metavar="COMMAND", required=required)

    def add(
        self, name: str, text: str, run: str = "", json: bool = True, queues: bool = False
    ) -> argparse.ArgumentParser:
        parser = self._group.add_parser(name, help=text, description=text[0].upper() + text[1:] + ".")
        _global_options(parser, argparse.SUPPRESS)
        if run:
            parser.set_defaults(run=run)
        if run and json:
            parser.add_argument("--json", action="store_true", help="print one JSON object")
        if queues:
            when = parser.add_mutually_exclusive_group()
            when.add_argument(
                "--now", action="store_true", help="also run it at once, if the harness has stopped"
            )
            when.add_argument("--dry-run", action="store_true", help="only show what it would do")
        return parser


def _some_or_all(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help=_ID)
    parser.add_argument("--all", action="store_true", help=text)


def _add_reports(commands: _Commands) -> None:
    scan = commands.add("scan", "check every session and the store", "reports:scan")
    scan.add_argument("--verify", action="store_true", help="also have the installed harness load every log")
    commands.add("show", "explain one session", "reports:show").add_argument("id", metavar="ID", help=_ID)
    commands.add("status", "the health line, what is running, pending jobs", "reports:status")
    export = commands.add(
        "export", "write out a conversation, even a broken one", "reports:export", json=False
    )
    export.add_argument("id", metavar="ID", help=_ID)
    export.add_argument("--format", choices=("markdown", "jsonl"), default="markdown")
    export.add_argument("-o", "--output", metavar="FILE", help="a new file (default: standard output)")


def _add_jobs(commands: _Commands) -> None:
    repair = commands.add("repair", "queue lossless repairs", "jobs:repair", queues=True)
    _some_or_all(repair, "every repairable session, and the store")
    repair.add_argument("--for-upgrade", action="store_true", help="include what only a migration refuses")
    repair.add_argument(
        "--ignorable",
        action="append",
        default=[],
        metavar="TYPE",
        help="an unknown v4 event type to mark ignorable",
    )
    salvage = commands.add("salvage", "queue a rescue of a blocked log", "jobs:salvage", queues=True)
    salvage.add_argument("ids", nargs="+", metavar="ID", help=_ID)
    restore = commands.add("restore", "queue a return to a backup", "jobs:restore", queues=True)
    restore.add_argument("id", metavar="ID", help=_ID)
    restore.add_argument("--backup", metavar="B", help="default: the latest from before a change")
    undo = commands.add("undo", "queue the reversal of a job", "jobs:undo", queues=True)
    undo.add_argument(
        "job", nargs="?", type=int, metavar="JOB", help="default: all that the last run changed"
    )
    for parser in (restore, undo):
        parser.add_argument(
            "--force",
            action="store_true",
            help="even if that discards newer turns, or the session was deleted",
        )
    listing = commands.add("jobs", "list or cancel queued jobs", "jobs:list_jobs")
    listing.add_argument("--all", action="store_true", help="finished ones too")
    cancel = _Commands(listing, required=False).add("cancel", "take jobs off the queue", "jobs:cancel")
    cancel.add_argument("numbers", nargs="*", type=int, metavar="JOB")
    cancel.add_argument("--all", action="store_true", help="every pending job")
    commands.add("run-pending", "run the queue, once the harness has stopped", "jobs:run_pending")


def _add_cache(commands: _Commands) -> None:
    cache = _Commands(commands.add("cache", "survey or reclaim the projection cache"))
    survey = cache.add("survey", "measure the cache, changing nothing", "cache:survey")
    reclaim = cache.add(
        "reclaim",
        "queue the removal of orphans and the clamping of title inputs",
        "cache:reclaim",
        queues=True,
    )
    for parser in (survey, reclaim):
        parser.add_argument(
            "--clamp-bytes", type=int, metavar="N", help="title input to keep (default: 4096)"
        )
        parser.add_argument(
            "--fallback-words", type=int, metavar="N", help="words in the harness's fallback title (5)"
        )
        parser.add_argument(
            "--fallback-bytes", type=int, metavar="N", help="bytes in the harness's fallback title (40)"
        )
        parser.add_argument(
            "--max-orphan-fraction", type=float, metavar="F", help="refuse above this share of orphans (0.5)"
        )
        parser.add_argument("--force", action="store_true", default=None, help="lift that one guard")


def _add_backups(commands: _Commands) -> None:
    _some_or_all(
        commands.add("checkpoint", "keep a trusted copy of a sound log", "backups:checkpoint"),
        "every sound log",
    )
    backups = _Commands(commands.add("backups", "list, compare or delete backups"))
    backups.add("list", "list backups and checkpoints", "backups:list_backups").add_argument(
        "id", nargs="?", metavar="ID", help=_ID
    )
    diff = backups.add("diff", "compare a session with its backups", "backups:diff")
    diff.add_argument("id", metavar="ID", help="a session or a backup")
    diff.add_argument("--backup", metavar="B", help="only this one")
    clear = backups.add("clear", "delete backups; checkpoints and quarantine only by name", "backups:clear")
    clear.add_argument(
        "names", nargs="*", metavar="B", help="a backup, or a session for its backups (default: all)"
    )
    clear.add_argument("-y", "--yes", action="store_true", help="do not ask")
    commands.add("audit", "the record of every change and refusal", "backups:show_audit").add_argument(
        "id", nargs="?", metavar="ID", help=_ID
    )


def _add_setup(commands: _Commands) -> None:
    commands.add("daemon", "watch, notify and queue repairs", "setup:daemon", json=False)
    service = _Commands(commands.add("service", "install or remove the systemd user unit"))
    service.add("install", "run the daemon for this home from now on", "setup:install", json=False)
    service.add("uninstall", "stop it and remove the unit", "setup:uninstall", json=False)
    mcp = commands.add(
        "mcp", "serve the read-only agent tool on stdio", "setup:mcp", json=False
    ).add_mutually_exclusive_group()
    mcp.add_argument(
        "--print-skill", action="store_true", help="print the skill for <home>/skills/dshwatch/SKILL.md"
    )
    mcp.add_argument("--print-config", action="store_true", help="print the row for <home>/cordis.patch.yml")
    commands.add("demo", "a tour on a throwaway home", "demo:demo", json=False)
    completion = commands.add("completion", "print a shell completion script", "setup:completion", json=False)
    completion.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))


def build() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dshwatch",
        description="Watches DeepSeek Harness session logs, and repairs them once the\nharness has stopped.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"dshwatch {__version__}")
    _global_options(parser, None)
    commands = _Commands(parser)
    for add in (_add_reports, _add_jobs, _add_cache, _add_backups, _add_setup):
        add(commands)
    return parser
