#!/usr/bin/env python3
"""Runs Windows Python under Wine, with this checkout's dependencies and the Windows harness installed.

    .ci/wine.py -m pytest tests/windows

The first run builds what it needs in the user's cache folder, and installs nothing in the system. It needs
Debian 12 or later on x86-64 with apt's package lists, and micromamba.

Its Python is the release before ours, for want of a Windows build of ours, so it runs a copy of the checkout
in which older.py has respelt the lazy imports.
"""

import fcntl
import hashlib
import inspect
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from older import AT_START, copy_for_older_python

PYTHON_VERSION = "3.14"
CHECKOUT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dshwatch-wine").resolve()
TOOLS, DEBIAN, PREFIX, PYTHON, PACKAGES, SOURCE = (
    CACHE / name for name in ("tools", "debian", "prefix", "python", "packages", "source")
)
LIBRARIES = DEBIAN / "usr/lib/x86_64-linux-gnu"
BUILT_IN = LIBRARIES / "wine/x86_64-windows"
WINE, SERVER = DEBIAN / "usr/lib/wine/wine64", DEBIAN / "usr/lib/wine/wineserver64"
ENVIRONMENT = os.environ | {
    "WINEPREFIX": str(PREFIX),
    "WINESERVER": str(SERVER),
    "WINEDEBUG": os.environ.get("WINEDEBUG", "-all"),
    "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=;winemenubuilder.exe=",
    "LC_ALL": "C.UTF-8",
}
REQUIREMENTS = [
    *tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"],
    "deepseek-harness-sdk==0.2.1rc2",
    "pytest",
]


def run(*words, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": sys.stderr} | options
    return subprocess.run(list(map(str, words)), check=True, text=True, **options).stdout


def build_tools():
    run(sys.executable, "-m", "venv", TOOLS)
    run(TOOLS / "bin/pip", "install", "-q", "uv", "patchelf")


def download_from_debian_13(folder, names):
    """Through an apt of our own, which asks the same archive as the system's."""
    query = ("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    if not run(*query, stdout=subprocess.PIPE):
        run("apt-get", "update", "-qq")
    archive = run(*query, stdout=subprocess.PIPE).split()[0]
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "debian-13.list").write_text(f"deb [signed-by={keyring}] {archive} trixie main\n")
    settings = {
        "Dir::Etc::SourceList": folder / "debian-13.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": folder / "lists",
        "Dir::State::status": os.devnull,
        "Dir::Cache": folder,
        "APT::Sandbox::User": "root",
    }
    apt = ["apt-get", "-qq", *(f"--option={name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    run(*apt, "download", *names, cwd=folder)


def build_debian():
    """The harness needs Wine 10, and Debian 12 has 8. So Debian 13's is unpacked, with its C library."""
    with tempfile.TemporaryDirectory() as name:
        download_from_debian_13(Path(name), ["libc6", "libunwind8", "libwine", "libz-mingw-w64", "wine64"])
        for package in Path(name).glob("*.deb"):
            run("dpkg-deb", "--extract", package, DEBIAN)
    for program in (WINE, SERVER):
        run(TOOLS / "bin/patchelf", "--set-interpreter", LIBRARIES / "ld-linux-x86-64.so.2", program)
        run(TOOLS / "bin/patchelf", "--force-rpath", "--set-rpath", LIBRARIES, program)
    # The rest is what Debian's wrapper and install scripts would have seen to.
    SERVER.with_name("wineserver").unlink()
    SERVER.with_name("wineserver").symlink_to(SERVER)
    (DEBIAN / "usr/share/wine/wine").symlink_to(DEBIAN / "usr/share/wine")
    zlib = bytearray((DEBIAN / "usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes())
    zlib[64:96] = b"Wine builtin DLL".ljust(32, b"\0")
    (BUILT_IN / "zlib1.dll").write_bytes(zlib)


def build_prefix():
    run(WINE, "wineboot", "--init", env=ENVIRONMENT | {"DISPLAY": ""})
    run(SERVER, "--wait", env=ENVIRONMENT)
    # With all of Linux as a drive, code that wrongly reads /proc would work.
    (PREFIX / "dosdevices/z:").unlink()
    (PREFIX / "dosdevices/p:").symlink_to(CACHE)
    (PREFIX / "drive_c/tmp").mkdir()  # the project folder of the tests' sessions


def build_python():
    with tempfile.TemporaryDirectory(dir=CACHE) as downloads:
        source = ("--override-channels", "--channel", "conda-forge", "--platform", "win-64")
        create = ("micromamba", "create", "--quiet", "--yes", "--root-prefix", downloads, "--prefix", PYTHON)
        run(*create, *source, f"python={PYTHON_VERSION}", env=os.environ | {"CONDA_PKGS_DIRS": downloads})
    shutil.rmtree(PYTHON / "lib", ignore_errors=True)  # Wine would take it for Lib
    (PYTHON / "Lib/site-packages").mkdir(exist_ok=True)
    (PYTHON / "Lib/site-packages/dshwatch.pth").write_text(f"P:\\packages\nS:\\\n{AT_START}\n")


def build_packages():
    """uv resolves as Windows would, which also proves that no dependency of another system is needed."""
    target = ("--python-platform", "windows", "--python-version", PYTHON_VERSION, "--target", PACKAGES)
    uv = (TOOLS / "bin/uv", "pip", "install", "--quiet", "--no-config", "--python", TOOLS / "bin/python")
    run(*uv, *target, *REQUIREMENTS)


def build():
    """A part is built again if its recipe has changed, or if an earlier build was broken off."""
    for folder, recipe, inputs in (
        (TOOLS, build_tools, []),
        (DEBIAN, build_debian, []),
        (PREFIX, build_prefix, []),
        (PYTHON, build_python, [PYTHON_VERSION, AT_START]),
        (PACKAGES, build_packages, [PYTHON_VERSION, *REQUIREMENTS]),
    ):
        digest = hashlib.sha256(repr((CACHE, inspect.getsource(recipe), inputs)).encode()).hexdigest()
        if not (done := folder / f".built-{digest[:16]}").exists():
            print(f"building {folder}", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            recipe()
            done.touch()


def main(arguments):
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock, tempfile.TemporaryFile() as output:
        fcntl.flock(lock, fcntl.LOCK_EX)  # one run at a time: they share the drive S: and the registry
        build()
        shutil.rmtree(SOURCE, ignore_errors=True)
        copy_for_older_python(CHECKOUT, SOURCE)
        (PREFIX / "dosdevices/s:").unlink(missing_ok=True)
        (PREFIX / "dosdevices/s:").symlink_to(SOURCE)
        # Wine can give Linux a wrong exit code for a program with threads, but gives cmd the right one.
        command = [WINE, "cmd", "/c", "P:\\python\\python.exe", *arguments]
        try:
            # The output goes to a file, since Node cannot use a Linux pipe that it inherits.
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            return subprocess.run(command, env=ENVIRONMENT, cwd=SOURCE, **streams).returncode
        finally:
            subprocess.run([SERVER, "--kill"], env=ENVIRONMENT, stderr=subprocess.DEVNULL)
            output.seek(0)
            shutil.copyfileobj(output, sys.stdout.buffer)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
