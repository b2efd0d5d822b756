"""One log file at a time: checks it as it grows, reads and writes its lines, compares it with another."""
