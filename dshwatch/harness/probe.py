"""Runs an installed harness in a scratch home, on copies, with no telemetry and no model."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct, field

from dshwatch import jsontext
from dshwatch.errors import DshwatchError
from dshwatch.home import processes
from dshwatch.home.layout import Home, is_compressed, log_name
from dshwatch.platform.files import private_folder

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


class Answer(Struct):
    format: int = 0
    types: list[str] = field(default_factory=list)
    inventory: dict[str, list[str]] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    """Per sample, the harness's error or nothing."""
    failure: str = ""


@contextlib.contextmanager
def _scratch(state: Path) -> Iterator[tuple[Path, dict[str, str]]]:
    root = private_folder(state / "scratch")
    for old in root.iterdir():
        if not processes.is_running(int(old.name.partition("-")[0] or 0)):
            shutil.rmtree(old, ignore_errors=True)
    with tempfile.TemporaryDirectory(
        prefix=f"{os.getpid()}-", dir=root, ignore_cleanup_errors=True
    ) as folder:
        private = ("DSH_", "DEEPSEEK_", "NOTIFY_SOCKET", "WATCHDOG_")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(private)}
        environment |= {"DSH_HOME": f"{folder}/home", "DSH_TELEMETRY_DISABLED": "1"}
        yield (
            Path(folder),
            environment | {"DEEPSEEK_BASE_URL": "http://127.0.0.1:9", "DEEPSEEK_API_KEY": "none"},
        )


def ask_version(program: str, state: Path) -> str:
    try:
        with _scratch(state) as (folder, environment):
            done = subprocess.run(
                [program, "--version"],
                env=environment,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=20,
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ProbeError(f"{program} does not run: {error}") from error
    found = re.fullmatch(rb"(?:dsh )?v?(\d+\.\d+\.\d+[\w.+-]*)", done.stdout.strip())
    if done.returncode or not found:
        raise ProbeError(f"{program} --version does not answer as DeepSeek Harness does")
    return found[1].decode()


def _copy(sample: Sample, home: Home) -> None:
    folder = private_folder(Path(home.folder(sample.cwd, sample.id)))
    target = folder / log_name(sample.format, compressed=True)
    if is_compressed(sample.path):
        shutil.copyfile(sample.path, target)
        return
    from dshwatch.home.frames import compressor

    with open(sample.path, "rb") as plain, target.open("wb") as framed:
        framed.write(compressor().compress(plain.readline()))
        while lines := [line for line in plain.readlines(1 << 20) if line.endswith(b"\n")]:
            framed.write(compressor().compress(b"".join(lines)))


def ask(program: str, state: Path, samples: Sequence[Sample] = ()) -> Answer:
    """One boot. The samples must have distinct ids."""
    with _scratch(state) as (folder, environment):
        home = Home(folder / "home", folder / "home/sessions", folder / "home/storages")
        for sample in samples:
            _copy(sample, home)
        request, answer, patch = folder / "request.json", folder / "answer.json", folder / "patch.yml"
        request.write_bytes(jsontext.dumps({"logs": samples, "answer": str(answer)}))
        plugin = shutil.copyfile(Path(__file__).with_name("probe.mjs"), folder / "probe.mjs")
        patch.write_bytes(jsontext.dumps([{"insert": [{"id": "dshwatch-probe", "name": plugin.as_uri()}]}]))
        size = sum(os.path.getsize(sample.path) for sample in samples)
        deadline = (
            time.monotonic()
            + _BOOT_SECONDS
            + size / _BYTES_PER_SECOND
            + len(samples) * (1 + len(samples) / 500)
        )
        # It ends when its stdin closes, so it cannot outlive us.
        with subprocess.Popen(
            [program, "--profile", "sdk", "--patch", str(patch)],
            env=environment | {"DSHWATCH_REQUEST": str(request)},
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            while process.poll() is None and not answer.exists() and time.monotonic() < deadline:
                time.sleep(0.02)
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
        if not answer.exists():
            raise ProbeError(f"{program} stopped or timed out without an answer")
        result = jsontext.load_as(answer.read_bytes(), Answer)
    if result.failure:
        raise ProbeError(f"{program} could not be asked: {result.failure}")
    result.refusals = [re.sub(r" \(raw log: .*", "", refusal) for refusal in result.refusals]
    return result
