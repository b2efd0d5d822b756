"""What each format accepts as a row, declared once and used both to decode and to explain."""
