"""Indexes the logs of a home, and assesses each."""
