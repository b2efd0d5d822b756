"""The queue, backups and audit record, and the only code that writes in the home."""
