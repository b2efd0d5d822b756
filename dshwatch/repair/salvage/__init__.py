"""Repairs that may give something up, used only when the user asks for a salvage."""
