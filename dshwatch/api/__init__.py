"""Typed operations for the command line, the daemon, the panel and the agent tool."""
