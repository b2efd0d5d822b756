"""Runs the checker in this process."""

from dshwatch.check.checker import Checker
from tests.support import files


def outcome_of(conversation):
    checker = Checker(conversation.version)
    checker.feed(map(files.line, conversation.rows))
    return checker.outcome()


def codes_of(outcome):
    return [str(finding.code) for finding in outcome.findings]
