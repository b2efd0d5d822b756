"""Runs an installed harness in a scratch home, on copies, with no telemetry and no model."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct, field

from dshwatch import jsontext
from dshwatch.errors import DshwatchError, explain
from dshwatch.home.layout import Home, is_compressed, log_name
from dshwatch.platform import children
from dshwatch.platform.files import blocks, create_private, is_absolute, open_regular, private_folder
from dshwatch.scratch import scratch_folder
from dshwatch.text import clip
lazy from dshwatch.formats.rows import parse_header
lazy from dshwatch.home.frames import compressor
lazy from dshwatch.logs.read import batches

_BOOT_SECONDS = 60
_BYTES_PER_SECOND = 100_000


class ProbeError(DshwatchError):
    """The harness gave no answer."""


class Sample(Struct, frozen=True):
    """A file to be loaded as the log with this header."""

    path: str
    id: str
    cwd: str | None
    format: int
    migrated: str = ""
    """Where to put the log in the harness's own format."""
    parent: str | None = None


class Answer(Struct):
    format: int = 0
    types: list[str] = field(default_factory=list)
    inventory: dict[str, list[str]] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    """Per sample, the harness's error or nothing."""
    failure: str = ""


@contextlib.contextmanager
def _scratch(state: Path) -> Iterator[tuple[Path, dict[str, str]]]:
    private = ("DSH_", "DEEPSEEK_", "NOTIFY_SOCKET", "WATCHDOG_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(private)}
    environment |= {
        "DSH_TELEMETRY_DISABLED": "1",
        "DEEPSEEK_BASE_URL": "http://127.0.0.1:9",
        "DEEPSEEK_API_KEY": "none",
    }
    try:
        with scratch_folder(state) as folder:
            yield private_folder(folder), environment | {"DSH_HOME": str(folder / "home")}
    except OSError as error:
        raise ProbeError(f"the harness could not be asked: {explain(error)}") from error


@contextlib.contextmanager
def _running(
    words: list[str], folder: Path, environment: dict[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    """It ends when its stdin closes, so it cannot outlive us. Its output goes to files in `folder`."""
    with (folder / "stdout").open("wb") as out, (folder / "stderr").open("wb") as errors:
        process = children.start(
            words, env=environment, cwd=folder, stdin=subprocess.PIPE, stdout=out, stderr=errors
        )
    with process:
        try:
            yield process
        finally:
            children.stop(process, grace=0)


def _last_words(folder: Path) -> str:
    """The harness's own error: the first line that names one, or else the last."""
    with (folder / "stderr").open("rb") as file:
        lines = (
            file.read(1 << 16).decode(errors="replace").replace(str(folder / "home"), "$DSH_HOME").split("\n")
        )
    lines = [line.strip() for line in lines if line.strip()]
    named = [line for line in lines if re.match(r"(?i)[\w \[\]]*(error|dsh)[\w \[\]]*:", line)]
    return f": {clip(named[0] if named else lines[-1], 300)}" if lines else ""


def ask_version(program: str, state: Path) -> str:
    with _scratch(state) as (folder, environment):
        with _running([program, "--version"], folder, environment) as process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=30)
            failed = process.returncode != 0
        found = re.fullmatch(rb"(?:dsh )?v?(\d+\.\d+\.\d+[\w.+-]*)", (folder / "stdout").read_bytes().strip())
        if failed or not found:
            raise ProbeError(
                f"{program} --version does not answer as DeepSeek Harness does{_last_words(folder)}"
            )
    return found[1].decode()


def _copy(sample: Sample, cwd: str | None, target: Path) -> None:
    foreign = cwd != sample.cwd
    with open_regular(sample.path) as source, create_private(target) as file:
        if is_compressed(sample.path) and not foreign:
            file.writelines(blocks(source))
            return
        compress = compressor().compress
        for number, batch in enumerate(batches(sample.path)):
            text = batch.text
            if not number:
                header, _, text = text.partition(b"\n")
                header = jsontext.dumps(parse_header(header) | {"cwd": cwd}) if foreign else header
                file.write(compress(header + b"\n"))
            file.write(compress(text) if text else b"")


def _stage(samples: Sequence[Sample], home: Home, waiting: Path) -> list[dict[str, object]]:
    """The harness lists the whole store for each old log that it opens, so each is shown to it on its own.

    Only its children lie beside it then, since a migration compares it with them.
    """
    families: dict[str | None, list[tuple[str, str]]] = {}
    for number, sample in enumerate(samples):
        # A harness refuses another system's `cwd`, which says nothing of the rest.
        cwd = sample.cwd if sample.cwd is None or is_absolute(sample.cwd) else str(home.root)
        _copy(sample, cwd, copy := private_folder(waiting) / str(number))
        place = os.path.join(home.folder(cwd, sample.id), log_name(sample.format, compressed=True))
        for relative in {sample.id, sample.parent}:
            families.setdefault(relative, []).append((str(copy), place))
    return [
        {"id": one.id, "format": one.format, "migrated": one.migrated, "files": families[one.id]}
        for one in samples
    ]


def ask(program: str, state: Path, samples: Sequence[Sample] = ()) -> Answer:
    """One start of the harness. The samples must have distinct ids."""
    with _scratch(state) as (folder, environment):
        home = Home(folder / "home", folder / "home/sessions", folder / "home/storages")
        logs = _stage(samples, home, folder / "waiting")
        request, answer = folder / "request.json", folder / "answer.json"
        request.write_bytes(jsontext.dumps({"logs": logs, "answer": str(answer)}))
        plugin = shutil.copyfile(Path(__file__).with_name("probe.mjs"), folder / "probe.mjs")
        patch = [{"insert": [{"id": "dshwatch-probe", "name": plugin.as_uri()}]}]
        (folder / "patch.yml").write_bytes(jsontext.dumps(patch))
        size = sum(os.path.getsize(sample.path) for sample in samples)
        allowed = _BOOT_SECONDS + size / _BYTES_PER_SECOND + len(samples)
        deadline = time.monotonic() + allowed
        # No path among the arguments: a dsh.cmd would hand it to cmd.exe.
        words = [program, "--profile", "sdk", "--patch", "patch.yml"]
        with _running(words, folder, environment | {"DSHWATCH_REQUEST": str(request)}) as process:
            while process.poll() is None and not answer.exists() and time.monotonic() < deadline:
                time.sleep(0.02)
        if not answer.exists():
            raise ProbeError(f"{program} gave no answer{_last_words(folder)}")
        result = jsontext.load_as(answer.read_bytes(), Answer)
    if result.failure:
        raise ProbeError(f"{program} could not be asked: {result.failure}")
    result.refusals = [re.sub(r" \(raw log: .*", "", refusal) for refusal in result.refusals]
    return result
