"""Parsing and rendering only."""
