"""What each log format is: its traits, the shapes of its rows, and access to messages."""
