"""The manual's page of problems: python -m dshwatch.problems.manual > docs/problems.md"""

from dshwatch.problems.catalogue import REFERENCE_RELEASE
from dshwatch.problems.of_logs import OF_LOGS
from dshwatch.problems.of_sessions import OF_SESSIONS
from dshwatch.problems.of_stores import OF_STORES
from dshwatch.problems.problem import Problem
from dshwatch.problems.shape_errors import SHAPE_ERRORS
from dshwatch.problems.variants import Variant

_INTRODUCTION = f"""\
# Problems

Search this page for a few words of the error that the harness shows, or for the code that dshwatch reports.
The errors are those of release {REFERENCE_RELEASE}, without their numbers and ids. The
[glossary](glossary.md) explains the terms. The page is generated from `dshwatch/problems/`.

A fault is `repairable` if the repairs below, or a copy of the log, clear all the faults of that log, and
otherwise `blocked`: see [repairs](repairs.md).
"""
_MALFORMED = """
## Other errors of a malformed row

These come with `payload-invalid`, or with one of the codes next to it. `dshwatch show` names the row.

"""
_SEVERITIES = {"warning": "`warning`", "unfinished": "`warning`, or `info` while live", "info": "`info`"}


def _quoted(errors: list[str]) -> list[str]:
    """Each error once, unless a longer one holds it."""
    distinct = list(
        dict.fromkeys(error.replace("{}", "…").replace("{member}", "…") for error in errors if error)
    )
    return [f"`{one}`" for one in distinct if not any(one != other and one in other for other in distinct)]


def _section(problem: Problem) -> str:
    ways = [variant.way for variant in Variant if variant.way.code == problem.code]
    errors = [
        *problem.error.split(" / "),
        *(error for way in ways for error in (way.error, *way.older.values())),
    ]
    is_fault = problem.weight == "fault"
    severity = ", ".join(filter(None, (_SEVERITIES.get(problem.weight), problem.severity_note)))
    facts = {
        f"Applies to: {problem.formats}": True,
        f"Severity: {severity}": severity,
        f"Repair: {problem.repair or 'None without loss.'}": problem.repair
        or (is_fault and not problem.content_gone),
        "Where rows are gone, `repair` fills them in from a copy, if there is one.": problem.content_gone,
        problem.advice: problem.advice,
        "While it lasts, no session opens.": problem.stops_store,
        "While it lasts, the list of sessions fails, and logs before v4 do not open.": problem.breaks_listing,
        "Before v4, only a migration refuses it.": problem.upgrade_only,
        f"The daemon notifies it as `{problem.event}`.": problem.event,
    }
    lines = [f"- {fact}\n" for fact, holds in facts.items() if holds]
    if quoted := _quoted(errors):
        lines += ["- The harness says:\n", *(f"  - {error}\n" for error in quoted)]
    return f"\n### {problem.code}\n\n{problem.explanation}\n\n" + "".join(lines)


def page() -> str:
    parts = {"In a log": OF_LOGS, "Of a session": OF_SESSIONS, "Of the store": OF_STORES}
    text = _INTRODUCTION + "".join(
        f"\n## {name}\n" + "".join(map(_section, rows)) for name, rows in parts.items()
    )
    others = [error for error in _quoted([error for _, _, error in SHAPE_ERRORS]) if error[1:-1] not in text]
    return text + _MALFORMED + "".join(f"- {error}\n" for error in sorted(others))


if __name__ == "__main__":
    print(page(), end="")
