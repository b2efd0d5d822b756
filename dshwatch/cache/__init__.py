"""The projection cache."""
