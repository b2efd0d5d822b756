"""The harness's files: layout, frames, cache records, locks and processes. No rules."""
