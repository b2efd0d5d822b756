"""Surveys the projection cache, and asks for its clean-up."""

from collections.abc import Mapping

import msgspec

from dshwatch.cache.survey import Survey, survey_home
from dshwatch.config import CacheConfig
from dshwatch.errors import UsageError
from dshwatch.platform import files
from dshwatch.settings import Settings
lazy from dshwatch.jobs.intents import Job, Reclaim


def _options(settings: Settings, given: Mapping[str, object] | None) -> CacheConfig:
    """The config's, but for those that are `given` and not None."""
    if not files.exists(settings.home.storages):
        settings.require_home()
        if "--store" in settings.flags or settings.config.store:
            raise UsageError(f"{settings.home.storages} does not exist")
    values = msgspec.structs.asdict(settings.config.cache)
    values |= {name: value for name, value in (given or {}).items() if name in values and value is not None}
    try:
        return msgspec.convert(values, CacheConfig)
    except msgspec.ValidationError as error:
        raise UsageError(str(error).replace("`$.", "`--").replace("_", "-")) from error


def survey(settings: Settings, options: Mapping[str, object] | None = None) -> Survey:
    config = _options(settings, options)
    return survey_home(settings, config)


def reclaim(settings: Settings, options: Mapping[str, object] | None = None) -> list[Job]:
    return [Reclaim(cache=_options(settings, options))]
