"""Tells from a process's program, command line and environment whether it is a harness."""

import contextlib
import enum
import itertools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from dshwatch.platform.files import open_regular, stamp_of
from dshwatch.platform.processes import Inspected

_RUNTIME = re.compile(r"deepseek-harness-sdk-runtime(?!.*-rg$)")
_JAVASCRIPT = re.compile(r"(node|nodejs|bun|deno)[-.\d]*$")
_PYTHON = re.compile(r"python[.\dw]*$")
_DESKTOP = re.compile(r"deepseek[-_ ]?(harness(?!-sdk)|gui)|dsh[-_ ]?desktop", re.IGNORECASE)
_VIEWER = re.compile(r"(n?vim?|nano|emacs|code|notepad.*|less|more|cat|head|tail|e?grep|rg)$")
_BUNDLED = re.compile(r"\.asar|[/\\]resources[/\\]app|\.app/Contents/(?!MacOS/Python)", re.IGNORECASE)
_NPM_ENTRY = re.compile(r"@deepseek-ai[/\\]dsh[/\\]lib[/\\]bin\.js$")
_CHECKOUT_ENTRY = re.compile(r"apps[/\\]cli[/\\](src|lib)[/\\]bin\.[jt]s$")
_SCRIPT_SUFFIXES = (".js", ".cjs", ".mjs", ".ts")
_RUNNER = re.compile(r"(^(run|watch)|(^|[/\\])(tsx|ts-node|nodemon)([/\\]dist[/\\]\w+\.m?js)?)$")
"""Words that stand between an interpreter and the script that it is to run."""
_PACKAGE = b'"@deepseek-ai/dsh"'
_HELPER_VARIABLES = ("DSH_SUBPROCESS_RUNNER", "DSH_PTC_RUNTIME_NODE")
_OTHER_TITLES = ("npm", "pnpm", "yarn", "PM2")
_EMBEDS_NODE_BYTES = 30_000_000


class Kind(enum.Enum):
    HARNESS = enum.auto()
    """It uses $DSH_HOME, or else ~/.dsh."""
    BUNDLED = enum.auto()
    """The harness inside a desktop app. Without $DSH_HOME, the app may have chosen its home."""
    APP = enum.auto()
    """Another part of a desktop app."""
    SUSPECT = enum.auto()
    """Node, with $DSH_HOME set, under a title that hides what it runs."""

    @property
    def is_desktop(self) -> bool:
        return self in (Kind.BUNDLED, Kind.APP)


class Match(NamedTuple):
    kind: Kind
    program: str


def _name(path: str) -> str:
    return os.path.basename(path).lower().removesuffix(".exe")


def _start_of(path: str) -> bytes | None:
    try:
        with open_regular(path) as file:
            return file.read(1 << 16)
    except OSError:
        return None


def _scripts(words: list[str]) -> Iterator[str]:
    """The words that may name the script. One that follows a flag may only be that flag's value."""
    for previous, word in itertools.pairwise(words):
        if not word.startswith("-") and not _RUNNER.search(word):
            yield word
            if not previous.startswith("-") or "=" in previous:
                return


def _is_entry_point(process: Inspected, script: str) -> str | None:
    """The script's path, if it starts the harness."""
    path = process.absolute(script)
    real = os.path.realpath(path) if path and os.path.exists(path) else None
    if _NPM_ENTRY.search(real or path or script):
        return path or script
    if real is None:  # removed by an upgrade, or relative to a folder that is secret
        named = _CHECKOUT_ENTRY.search(script) or (_name(script) == "dsh" and os.path.dirname(script))
        return path or script if named else None
    if os.path.basename(real) in ("bin.js", "bin.ts"):
        manifest = _start_of(os.path.join(os.path.dirname(os.path.dirname(real)), "package.json"))
        if manifest is None:
            return real if _CHECKOUT_ENTRY.search(real) else None
        return real if re.search(rb'"name"\s*:\s*' + _PACKAGE, manifest) else None
    launches = _name(script) == "dsh" and b"deepseek" in (_start_of(real) or b"").lower()
    return real if launches else None


def environment_of(process: Inspected) -> dict[str, str] | None:
    """In its cluster mode, pm2 passes the whole environment in one variable."""
    environment = process.environment
    if environment and (text := environment.get("pm2_env") or environment.get("PM2_ENV")):  # as on Windows
        with contextlib.suppress(msgspec.DecodeError, UnicodeError):
            packed = msgspec.json.decode(text, type=dict[str, object])
            return environment | {name: value for name, value in packed.items() if isinstance(value, str)}
    return environment


def _harness(program: str) -> Match:
    return Match(Kind.BUNDLED if _BUNDLED.search(program) else Kind.HARNESS, program)


def _first_entry_point(process: Inspected, scripts: list[str]) -> Match | None:
    found = next(filter(None, (_is_entry_point(process, script) for script in scripts)), None)
    return _harness(found) if found else None


def _behind_title(process: Inspected, title: str) -> Match | None:
    """Node under a process manager, or with a title in place of its command line, which may be cut short."""
    first, _, rest = title.partition(" ")
    if first in _OTHER_TITLES:
        return None
    environment = environment_of(process) or {}
    if managed := environment.get("pm_exec_path") or environment.get("PM_EXEC_PATH"):
        return _first_entry_point(process, [managed])
    typed = environment.get("_", "")  # a shell leaves here the program that it started
    if found := _first_entry_point(process, [*filter(None, (rest, typed)), *_scripts(title.split())]):
        return found
    if first == "dsh":
        return Match(Kind.HARNESS, title)
    if os.path.realpath(typed).endswith(_SCRIPT_SUFFIXES) or not environment.get("DSH_HOME", "").strip():
        return None
    return Match(Kind.SUSPECT, title)


def _by_program(process: Inspected) -> Match | None:
    words = process.words or [process.program]
    name, program = _name(words[0]), _name(process.program)
    if program.startswith("wine"):  # its home lies among Wine's drives, for dshwatch for Windows to guard
        return None
    if _RUNTIME.match(name) or _RUNTIME.match(program):
        runs_a_script = any(word.endswith(_SCRIPT_SUFFIXES) or word == "--eval" for word in words[1:3])
        return None if runs_a_script else _harness(words[0] if _RUNTIME.match(name) else process.program)
    if _JAVASCRIPT.match(name) and " " not in os.path.basename(words[0]) and words[0][:5] != "node ":
        scripts = list(_scripts(words))
        if any(os.path.basename(script).startswith("ProcessContainer") for script in scripts):
            return _behind_title(process, "node")
        return _first_entry_point(process, scripts)
    if _JAVASCRIPT.match(program) or words[0].startswith("node "):
        return _first_entry_point(process, list(_scripts(words))) or _behind_title(process, words[0])
    if _PYTHON.match(name):
        return _first_entry_point(process, [one for one in _scripts(words) if _name(one) == "dsh"])
    if name == "dsh":  # also the name of a distributed shell, and of other small programs
        stamp = stamp_of(process.program)
        return _harness(process.program) if stamp and stamp.size >= _EMBEDS_NODE_BYTES else None
    script = next(_scripts(words), "")
    if _NPM_ENTRY.search(script) and not _VIEWER.match(name):  # an app's own program, in the role of Node
        return Match(Kind.BUNDLED, words[0])
    if _DESKTOP.match(program) or _DESKTOP.match(name):
        return Match(Kind.APP, process.program if _DESKTOP.match(program) else words[0])
    if name.startswith("electron") and _DESKTOP.search(script):
        return Match(Kind.APP, script)
    return None


def recognise(process: Inspected) -> Match | None:
    """A harness also runs its own program as a helper, which opens no session."""
    found = _by_program(process)
    if found and any(name in (process.environment or {}) for name in _HELPER_VARIABLES):
        return None
    return found
