"""Changes that the user asks for, which mend no fault."""
