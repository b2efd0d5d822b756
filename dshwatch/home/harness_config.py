"""The two settings in the harness's own config that decide how its store must look."""

import contextlib
import re
from collections.abc import Iterator

from dshwatch.home.layout import Home
from dshwatch.platform.files import open_regular


def _values(home: Home, plugin: str, key: str) -> Iterator[str]:
    """The patch files are YAML with JavaScript expressions, so only literal values can be known."""
    for path in (home.root / "cordis.patch.yml", *home.root.glob("profiles/*/cordis.patch.yml")):
        with contextlib.suppress(OSError), open_regular(path) as file:
            text = re.sub(r"(?m)(^|\s)#.*", "", file.read().decode(errors="replace"))
            for entry in re.split(r"\bid[\"']?\s*:", text):
                if plugin in entry:
                    yield from re.findall(rf"\b{key}[\"']?\s*:\s*[\"']?([\w-]+)", entry)


def configured_compression(home: Home) -> str | None:
    return next(_values(home, "session-persistence-jsonl", "compression"), None)


def foreign_backend(home: Home) -> str | None:
    """The name of the cache's backend, if it is not JSON files."""
    for key in ("backend", "session_projcache"):
        for backend in _values(home, "storage-domain", key):
            if backend != "json":
                return backend
    if home.storages.is_file():
        return home.storages.name
    databases = (path for pattern in ("*.db", "*.sqlite*") for path in home.storages.glob(pattern))
    has_records = home.records.is_dir()
    return next((path.name for path in databases if not has_records or "projcache" in path.name), None)
