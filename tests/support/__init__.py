"""What the tests and benchmarks build logs with, and the real harness as their judge."""
