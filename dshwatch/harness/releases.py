"""Finds the harness's program, and compares its versions."""

import contextlib
import os
import re
from pathlib import Path

from dshwatch.platform import children
from dshwatch.settings import Settings


def release_order(version: str) -> tuple[int, ...]:
    """Orders `0.2.1-rc.2` and `0.2.1rc2` alike, and before `0.2.1`."""
    found = re.match(r"(\d+)\.(\d+)\.(\d+)-?(?:(a|b|rc)[a-z]*\.?(\d+))?", version)
    if not found:
        return ()
    return (*map(int, found.group(1, 2, 3)), ("a", "b", "rc", None).index(found[4]), int(found[5] or 0))


def find_program(settings: Settings) -> str | None:
    """On Windows that is `dsh.exe` or `dsh.cmd`."""
    return children.find_program(settings.config.validator.dsh or "dsh")


def version_beside(program: str) -> str:
    """The version of a running harness, from the package that it lies in."""
    with contextlib.suppress(OSError, ValueError):
        for folder in Path(os.path.realpath(program)).parents[:4]:
            for info in folder.glob("deepseek_harness_runtime*.dist-info"):
                return info.name.removesuffix(".dist-info").rpartition("-")[2]
            if folder.name in ("dsh", "cli") and (manifest := folder / "package.json").is_file():
                found = re.search(r'"version":\s*"(.*?)"', manifest.read_text("utf-8"))
                return found[1] if found else ""
    return ""
