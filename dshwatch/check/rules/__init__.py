"""Rules that relate a row to earlier ones. Each keeps small facts, never message bodies."""
