"""The config file."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from dshwatch.errors import UsageError, explain
from dshwatch.platform import files
lazy from dshwatch.config.parsing import parse

Positive = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(gt=0, le=86400)]


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class NotifyConfig(_Section, frozen=True):
    desktop: bool = True
    command: tuple[str, ...] = ()
    timeout_seconds: Seconds = 10


class JobsConfig(_Section, frozen=True):
    auto_run: bool = False


class ValidatorConfig(_Section, frozen=True):
    enabled: bool = True
    dsh: str | None = None


class DaemonConfig(_Section, frozen=True):
    sweep_seconds: Seconds = 600
    startup_budget_ms: Annotated[int, Meta(ge=0)] = 50
    log_level: Literal["debug", "info", "warning", "error"] = "info"


class CacheConfig(_Section, frozen=True):
    clamp_bytes: Positive = 4096
    fallback_words: Positive = 5
    fallback_bytes: Positive = 40
    max_orphan_fraction: Annotated[float, Meta(ge=0, le=1)] = 0.5
    force: bool = False
    threshold_bytes: Positive = 1 << 20


class MirrorConfig(_Section, frozen=True):
    enabled: bool = True
    keep_days: Annotated[float, Meta(ge=0, le=36500)] = 14
    min_free_bytes: Annotated[int, Meta(ge=0)] = 2 << 30


class Config(_Section, frozen=True):
    home: str | None = None
    sessions: str | None = None
    store: str | None = None
    notify: NotifyConfig = NotifyConfig()
    jobs: JobsConfig = JobsConfig()
    validator: ValidatorConfig = ValidatorConfig()
    daemon: DaemonConfig = DaemonConfig()
    cache: CacheConfig = CacheConfig()
    mirror: MirrorConfig = MirrorConfig()


def read_config(path: Path, required: bool) -> Config:
    try:
        if not required and not files.exists(path):
            return Config()
        return parse(path.read_text("utf-8-sig"), Config)
    except OSError as error:
        raise UsageError(explain(error)) from error
    except UnicodeError as error:
        raise UsageError(
            f"{path} is not UTF-8 text (Windows PowerShell writes UTF-16). Save it as UTF-8: in Notepad "
            "under Save as, Encoding, or in PowerShell with Set-Content -Encoding UTF8"
        ) from error
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from error
