"""Watches DeepSeek Harness session logs, and repairs them once the harness has stopped."""

__version__ = "0.3.1"
