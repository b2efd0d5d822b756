"""Joins files, checks, plans, the index and the installed harness into a report."""
