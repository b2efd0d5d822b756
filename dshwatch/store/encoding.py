"""Decides which encoding a store's logs must have, and whether any may be converted to it."""

from msgspec import Struct

from dshwatch.home.harness_config import prevailing_encoding, store_settings
from dshwatch.home.layout import Home, Listing, is_compressed
from dshwatch.home.roots import holds_anything
from dshwatch.problems.codes import Code
from dshwatch.scan.report import Check
from dshwatch.store.checks import store_check


class Encoding(Struct):
    compressed: bool
    certain: bool
    """Otherwise it only tells which logs are the odd ones, and none is converted."""
    wholly_wrong: bool
    """The harness may run with a `--patch` that we cannot see, so nothing is touched without `--convert`."""
    checks: list[Check]


def _describe(compressed: bool) -> str:
    return "compressed" if compressed else "plain"


def _is_wholly(listing: Listing, compressed: bool) -> bool:
    """Some session has only logs in this encoding, and none has only logs in the other."""
    found = False
    for folder in listing.folders.values():
        kinds = {is_compressed(name) for name in folder.names}
        if compressed not in kinds:
            return False
        found |= len(kinds) == 1
    return found


def review_encoding(home: Home, listing: Listing, convert: bool = False) -> Encoding:
    settings, root = store_settings(home), home.sessions
    compressed, unclear = settings.compressed, list(settings.unclear)
    mostly = settings.contested and prevailing_encoding(listing) and bool(listing.folders)
    wholly_wrong = compressed is not None and not convert and (mostly or _is_wholly(listing, not compressed))
    if wholly_wrong and not settings.configured:
        unclear.append("no profile keeps its sessions here, so the encoding that they have is taken as right")
        compressed, wholly_wrong = None, False
    unclear += [
        f"the profile {profile} keeps its sessions in {other}, which is checked only with --sessions"
        for other, profile in settings.other_roots.items()
        if settings.configured and holds_anything(other)
    ]
    usual = home.root / "sessions"
    if settings.configured and not holds_anything(root) and holds_anything(usual):
        unclear.append(
            f"it names {root}, which is empty, so the harness does not see the sessions in {usual}"
        )
    checks = [store_check(Code.SETTINGS_UNCLEAR, "warning", home.root, reason) for reason in unclear]
    if settings.sqlite:
        checks.append(store_check(Code.LOGS_STALE, "warning", root))
    if compressed is None:
        return Encoding(prevailing_encoding(listing), False, False, checks)
    if wholly_wrong:
        detail = (
            f"the logs are {_describe(not compressed)}, and the harness's config asks for "
            f"{_describe(compressed)} ones. If you start the harness with --patch and it works, put that "
            f"setting in {home.root / 'cordis.patch.yml'} instead of converting"
        )
        checks.append(
            store_check(Code.WRONG_ENCODING, "repairable", root, detail, ["repair", "--all", "--convert"])
        )
    return Encoding(compressed != wholly_wrong, not wholly_wrong, wholly_wrong, checks)
