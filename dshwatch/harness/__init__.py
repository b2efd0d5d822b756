"""The installed harness: finding it, and asking it."""
