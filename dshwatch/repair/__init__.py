"""Rows and findings in, mended rows out. No I/O."""
