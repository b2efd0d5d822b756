"""Every problem that dshwatch knows. Reports, the agent tool and docs/problems.md all read this table."""

from dshwatch.problems.of_logs import OF_LOGS
from dshwatch.problems.of_sessions import OF_SESSIONS
from dshwatch.problems.of_stores import OF_STORES

REFERENCE_RELEASE = "0.2.1-rc.2"
"""The newest harness release whose rules these are."""

CATALOGUE = {problem.code: problem for problem in (*OF_LOGS, *OF_SESSIONS, *OF_STORES)}
