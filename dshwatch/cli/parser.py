"""The command line. Each command names the module and function that runs it, so only those are imported."""

import argparse
import re
from collections.abc import Callable, Sequence
from typing import Any
lazy import time
lazy from datetime import date, datetime, timedelta

from dshwatch import __version__
from dshwatch.cli.output import columns


class _Layout(argparse.HelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=columns() - 2)  # argparse would import shutil for it, at every start


class _KeepingLines(_Layout, argparse.RawDescriptionHelpFormatter):
    pass


Parser = argparse.ArgumentParser

_EPILOG = """\
first steps:
  dshwatch                      scan, or a tour if there is no harness
  dshwatch scan                 what is broken, and what to type next
  dshwatch panel                the same in your browser, with buttons
  dshwatch service install      keep watching, and keep a copy of every session

exit codes:
  0 fine                        3 the harness is running, nothing written
  1 repairable or blocked       4 a job failed or a guard refused it
  2 bad usage, config or path"""
_ID = "a session's id, the start of it, or the path of its log"
_CLUE = "a session's id or a part of it, words from its title, or the path of its log"
_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _duration(text: str) -> float:
    """In seconds."""
    if not (found := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(m|min|h|hours?|d|days?|w|weeks?)?", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is no length of time; write one such as 12h, 30d or 2w")
    return float(found[1]) * _SECONDS[(found[2] or "d")[0]]


def _moment(text: str) -> float:
    """In seconds since the epoch."""
    days_ago = {"today": 0, "yesterday": 1}.get(text.lower())
    try:
        if days_ago is not None:
            text = str(date.today() - timedelta(days_ago))
        return datetime.fromisoformat(text).timestamp() if "-" in text else time.time() - _duration(text)
    except ValueError, OverflowError, OSError, argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is no time; write one such as 12h, 3d, yesterday or 2026-12-31"
        ) from None


def _path(text: str) -> str:
    if not text:  # as from a variable that is not set, which must not mean the usual home
        raise argparse.ArgumentTypeError("it is empty")
    return text


def _global_options(parser: Parser, default: Any) -> None:
    group = parser.add_argument_group("where to look")
    for flag, name, text in (
        ("--home", "DIR", "the harness's home (default: $DSH_HOME, the config, ~/.dsh)"),
        ("--config", "FILE", "dshwatch's own config.toml"),
        ("--sessions", "DIR", "the sessions root, if the harness's config does not tell"),
        ("--store", "DIR", "the storages root, likewise"),
        ("--dsh", "FILE", "the harness to ask for a second opinion (default: on PATH)"),
    ):
        group.add_argument(flag, metavar=name, default=default, help=text, type=_path)
    group.add_argument(
        "--no-validator", action="store_true", default=default, help="never ask the installed harness"
    )


class _Commands:
    """With `typed`, only the commands among those words are made, since making all delays every start."""

    def __init__(self, parser: Parser, required: bool = True, typed: Sequence[str] = ()) -> None:
        self._group = parser.add_subparsers(title="commands", metavar="COMMAND", required=required)
        self._typed = typed

    def add(
        self,
        name: str,
        text: str,
        run: str = "",
        *arguments: Callable[[Parser], object],
        json: bool = True,
        queues: bool = False,
        needs_home: bool = True,
    ) -> None:
        if self._typed and name not in self._typed:
            return
        parser = self._group.add_parser(
            name, help=text, description=text[0].upper() + text[1:] + ".", formatter_class=_Layout
        )
        for add in arguments:
            add(parser)
        if run:
            parser.set_defaults(run=run, needs_home=needs_home)
        if run and json:
            parser.add_argument("--json", action="store_true", help="print one JSON object")
        if queues:
            when = parser.add_mutually_exclusive_group()
            _flag("--now", "also run it at once, if the harness has stopped")(when)
            _flag("--dry-run", "only show what it would do")(when)
            _VERBOSE(parser)
        _global_options(parser, argparse.SUPPRESS)

    @property
    def made_any(self) -> bool:
        return bool(self._group.choices)


def _argument(*names: str, **options: Any) -> Callable[[Any], object]:
    return lambda parser: parser.add_argument(*names, **options)


def _flag(name: str, text: str) -> Callable[[Any], object]:
    return _argument(name, action="store_true", help=text)


def _option(name: str, value: str, text: str, **options: Any) -> Callable[[Any], object]:
    return _argument(name, metavar=value, help=text, **options)


class _Words(argparse.Action):
    """Words from a title need no quotes."""

    def __call__(self, parser: Parser, namespace: argparse.Namespace, values: Any, _: Any = None) -> None:
        setattr(namespace, self.dest, " ".join(values) if values else None)


_ONE = _option("id", "ID", _ID)
_SOME = _option("ids", "ID", _ID, nargs="*")
_ONE_TO_READ = _option("id", "ID", _CLUE, nargs="+", action=_Words)
_PERHAPS_ONE = _option("id", "ID", _CLUE, nargs="*", action=_Words)
_YES = _argument("-y", "--yes", action="store_true", help="do not ask")
_VERBOSE = _argument("-v", "--verbose", action="store_true", help="say every detail")
_OUTPUT = _argument("-o", "--output", metavar="FILE", help="a new file (default: standard output)")
_FORCE = _flag("--force", "even if that discards newer turns")


def _add_reading(commands: _Commands) -> None:
    commands.add(
        "scan",
        "check every session, and say what to do",
        "scan:scan",
        _flag("--verify", "also have the installed harness load every log"),
    )
    commands.add(
        "list",
        "list or search sessions, newest first",
        "listing:list_sessions",
        _option("--search", "TEXT", "this phrase in a title or conversation, ignoring case"),
        _option("--project", "DIR", "in this project folder, or below it"),
        _option("--since", "WHEN", "active since 12h, 3d, yesterday, 2026-12-31", type=_moment),
        _argument(
            "--severity",
            action="append",
            type=str.lower,
            choices=("healthy", "warning", "repairable", "blocked"),
            help="may be repeated",
        ),
        _option("--problem", "CODE", "with this problem"),
        _flag("--deleted", "only deleted sessions that can be restored"),
    )
    commands.add("show", "explain one session", "show:show", _ONE_TO_READ)
    commands.add("status", "what is running, protected and waiting", "status:show_status")
    commands.add(
        "panel",
        "open a local web page for all of this",
        "reading:panel",
        _flag("--no-browser", "only print its address"),
        _option("--session", "ID", "open it at this session"),
        json=False,
    )
    commands.add(
        "export",
        "write out a conversation, even a broken or deleted one",
        "reading:export",
        _ONE_TO_READ,
        _argument(
            "--format", choices=("markdown", "html", "jsonl"), help="default: by FILE's ending, else markdown"
        ),
        _OUTPUT,
        json=False,
    )
    commands.add(
        "report",
        "write a bug report that is safe to post",
        "reading:report",
        _PERHAPS_ONE,
        _OUTPUT,
        json=False,
    )


def _add_rebind(parser: Parser) -> None:
    rebind = _Commands(parser)
    for name, text, what in (
        ("folder", "follow a project folder that was moved or renamed", "path"),
        ("preset", "give sessions another agent preset", "preset"),
    ):
        old, new = (
            _option("old", "OLD", f"the {what} that is gone"),
            _option("new", "NEW", f"the {what} to use"),
        )
        rebind.add(name, text, f"rebind:{name}", old, new, queues=True)
    rebind.add(
        "workspaces",
        "put ungrouped sessions into the workspace of their folder",
        "rebind:workspaces",
        queues=True,
    )


def _add_mending(commands: _Commands) -> None:
    commands.add(
        "repair",
        "queue repairs that lose nothing",
        "mending:repair",
        _SOME,
        _flag("--all", "every repairable session, and the store"),
        _flag("--for-upgrade", "include what only a newer harness would refuse"),
        _option(
            "--ignorable", "TYPE", "an unknown event type to mark ignorable", action="append", default=[]
        ),
        _flag("--convert", "bring a whole store to the encoding that the harness's config asks for"),
        _option("--keep", "PATH", "of a session's copies that differ, the one to keep", default=""),
        queues=True,
    )
    commands.add(
        "salvage",
        "queue a rescue of what is left of a blocked session",
        "mending:salvage",
        _option("ids", "ID", _ID, nargs="+"),
        queues=True,
    )
    commands.add(
        "hide",
        "queue taking messages out of the model's sight",
        "mending:hide",
        _ONE,
        _option(
            "seqs", "SEQ", "a message's number, from `show` or `export --format jsonl`", nargs="*", type=int
        ),
        _option("--from-turn", "N", "every message from this turn on", type=int),
        queues=True,
    )
    commands.add("rebind", "follow a moved folder, change a preset, or regroup", "", _add_rebind)


def _add_going_back(commands: _Commands) -> None:
    commands.add(
        "restore",
        "queue bringing a session back from a copy",
        "going_back:restore",
        _option("id", "ID", _ID, nargs="?"),
        _flag("--all", "everything that is missing from the home"),
        _flag("--as-new", "as a session of its own, beside the present one"),
        _option("--backup", "B", "this copy, from `backups list`"),
        _FORCE,
        queues=True,
    )
    commands.add(
        "undo",
        "queue the reversal of a job",
        "going_back:undo",
        _option("job", "JOB", "default: all that the last run changed", nargs="?", type=int),
        _FORCE,
        queues=True,
    )
    commands.add(
        "dismiss",
        "accept a loss, which ends its warning",
        "backups:dismiss",
        _SOME,
        _flag("--all", "every loss"),
    )
    commands.add("forget", "erase all that dshwatch holds of a session", "backups:forget", _ONE, _YES)


def _add_cancel(parser: Parser) -> None:
    _Commands(parser, required=False).add(
        "cancel",
        "take jobs off the queue",
        "jobs:cancel",
        _argument("numbers", nargs="*", type=int, metavar="JOB"),
        _flag("--all", "every pending job"),
    )


def _add_queue(commands: _Commands) -> None:
    commands.add(
        "jobs",
        "list or cancel queued jobs",
        "jobs:list_jobs",
        _flag("--all", "finished ones too"),
        _add_cancel,
    )
    commands.add(
        "run-pending",
        "run the queue, once the harness has stopped",
        "jobs:run_pending",
        _flag("--wait", "wait for the harness to stop"),
        _VERBOSE,
    )


def _add_cache(parser: Parser) -> None:
    cache = _Commands(parser)
    options = (
        _option("--clamp-bytes", "N", "how much of a first message to keep (default: 4096)", type=int),
        _option("--fallback-words", "N", "words in the harness's fallback title (5)", type=int),
        _option("--fallback-bytes", "N", "bytes in the harness's fallback title (40)", type=int),
        _option("--max-orphan-fraction", "F", "refuse above this share of orphans (0.5)", type=float),
        _argument("--force", action="store_true", default=None, help="lift that one guard"),
    )
    cache.add("survey", "measure the cache, changing nothing", "cache:survey", *options)
    cache.add(
        "reclaim", "queue the removal of what the cache does not need", "cache:reclaim", *options, queues=True
    )


def _add_backups(parser: Parser) -> None:
    backups = _Commands(parser)
    backups.add("list", "list backups, checkpoints and mirror copies", "backups:list_backups", _PERHAPS_ONE)
    backups.add(
        "diff",
        "compare a session with its copies",
        "backups:diff",
        _option("id", "ID", "a session or a backup"),
        _option("--backup", "B", "only this one"),
    )
    backups.add(
        "clear",
        "delete backups; checkpoints and quarantine only by name",
        "backups:clear",
        _option("names", "B", "a backup, or a session for its backups (default: all)", nargs="*"),
        _option("--older-than", "AGE", "only those older than 12h, 30d, 2w", type=_duration),
        _YES,
    )


def _add_upkeep(commands: _Commands) -> None:
    commands.add(
        "checkpoint",
        "keep a trusted copy of a sound session",
        "backups:checkpoint",
        _SOME,
        _flag("--all", "every sound session"),
    )
    commands.add("backups", "list, compare or delete copies", "", _add_backups)
    commands.add("audit", "the record of every change and refusal", "backups:show_audit", _PERHAPS_ONE)
    commands.add("cache", "survey or reclaim the harness's projection cache", "", _add_cache)


def _add_service(parser: Parser) -> None:
    service = _Commands(parser)
    service.add("install", "run the daemon now, and at each logon", "service:install", json=False)
    service.add("uninstall", "stop it, and remove it", "service:uninstall", json=False)


def _add_mcp(parser: Parser) -> None:
    group = parser.add_mutually_exclusive_group()
    _flag("--print-skill", "print the skill for <home>/skills/dshwatch/SKILL.md")(group)
    _flag("--print-config", "print the row for <home>/cordis.patch.yml")(group)


def _add_setup(commands: _Commands) -> None:
    commands.add("service", "keep the daemon running in the background", "", _add_service)
    commands.add("daemon", "watch, mirror, notify and queue repairs", "setup:daemon", json=False)
    commands.add("mcp", "serve the read-only agent tool on stdio", "setup:mcp", _add_mcp, json=False)
    commands.add(
        "demo",
        "a tour on a throwaway home",
        "demo:demo",
        _flag("--panel", "open the panel on it"),
        json=False,
        needs_home=False,
    )
    commands.add(
        "completion",
        "print a shell completion script",
        "setup:completion",
        _argument("shell", choices=("bash", "zsh", "fish", "tcsh")),
        json=False,
        needs_home=False,
    )


def build(typed: Sequence[str] = ()) -> Parser:
    """A parser for every command, or just enough of one for the words that were `typed`."""
    parser = Parser(
        prog="dshwatch",
        description="Keeps your DeepSeek Harness conversations safe: it watches them, keeps a\n"
        "copy, and mends what breaks once the harness has stopped.",
        epilog=_EPILOG,
        formatter_class=_KeepingLines,
    )
    parser.add_argument("--version", action="version", version=f"dshwatch {__version__}")
    _global_options(parser, None)
    parser.set_defaults(run="setup:first_look", needs_home=True, json=False, verify=False, panel=False)
    commands = _Commands(parser, required=False, typed=() if {"-h", "--help"} & set(typed) else typed)
    for add in (_add_reading, _add_mending, _add_going_back, _add_queue, _add_upkeep, _add_setup):
        add(commands)
    return parser if commands.made_any else build()
