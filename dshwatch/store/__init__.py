"""What lies around the logs: their places, duplicates, workspaces and profiles."""
