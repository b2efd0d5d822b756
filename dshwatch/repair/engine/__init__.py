"""Plans rounds of repairs, and lays them over a log."""
