"""The manual's page of problems: python -m dshwatch.problems.manual > docs/problems.md"""

from dshwatch.problems.catalogue import CATALOGUE
from dshwatch.problems.problem import Problem

_INTRODUCTION = """\
# Problems

Search this page for the error that the harness shows, or for the code that dshwatch reports. Numbers, ids
and format versions in the harness's errors vary. The page is generated from `dshwatch/problems/catalogue.py`.

A log is `repairable` if the repairs below together clear all of its faults, and otherwise `blocked`: see
[salvage](safety.md#salvage).
"""


def _section(problem: Problem) -> str:
    facts = [f"Applies to: {problem.formats}"]
    facts += [f"The harness says: `{error}`" for error in problem.error.split(" / ") if error]
    if problem.weight == "fault":
        facts.append(f"Repair: {problem.repair or 'None without loss.'}")
    else:
        facts.append(
            "Severity: `warning`" + (", or `info` while live" if problem.weight == "unfinished" else "")
        )
    facts += ["Before v4, only a migration refuses it."] if problem.upgrade_only else []
    return f"\n## {problem.code}\n\n{problem.explanation}\n\n" + "".join(f"- {fact}\n" for fact in facts)


def page() -> str:
    return _INTRODUCTION + "".join(map(_section, CATALOGUE.values()))


if __name__ == "__main__":
    print(page(), end="")
