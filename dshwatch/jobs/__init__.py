"""The queue and its executor: the only code that writes in the home."""
