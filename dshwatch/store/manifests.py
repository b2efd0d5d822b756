"""Checks each profile's package.json, without which the harness does not start."""

from pathlib import Path

from dshwatch.errors import explain
from dshwatch.home.documents import read_document
from dshwatch.home.layout import Home
from dshwatch.home.profiles import MANIFEST_NAME, profile_names, read_config_file
from dshwatch.problems.codes import Code
from dshwatch.problems.of_stores import AFTER_JSON, CUT_JSON
from dshwatch.scan.report import Check
from dshwatch.store.checks import store_check


def review_manifests(home: Home) -> tuple[list[Check], dict[Path, bytes]]:
    """The checks, and the mended bytes of each file for which those are evident."""
    checks, mended = [], {}
    for name in profile_names(home.root):
        path = home.root / "profiles" / name / MANIFEST_NAME
        try:
            data = read_config_file(path)
        except PermissionError:
            continue  # that is a check of access
        except (OSError, ValueError) as error:
            checks.append(store_check(Code.NOT_CHECKED, "warning", path, explain(error)))
            continue
        if data is None:
            continue
        document = read_document(data)
        if not document or type(document.value) is not dict:
            detail = (
                "it is not a JSON object. Correct it, or move it away to have a shipped profile made anew"
            )
            quote: str | None = "" if data.strip() else CUT_JSON
            checks.append(store_check(Code.PROFILE_INVALID, "blocked", path, detail, quote=quote))
        elif document.complaints:
            quote = AFTER_JSON if data.startswith(document.text.rstrip()) else None
            detail = "; ".join(document.complaints)
            checks.append(store_check(Code.PROFILE_INVALID, "repairable", path, detail, quote=quote))
            mended[path] = document.text
    return checks, mended
