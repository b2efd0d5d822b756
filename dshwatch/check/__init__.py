"""Rows in, findings out. No I/O."""
