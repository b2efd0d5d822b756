"""Repairs that keep every message."""
