from dshwatch.cache.titles import fallback_title, keeps_title, utf8_prefix

__all__ = ["fallback_title", "keeps_title", "utf8_prefix"]
