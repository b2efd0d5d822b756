"""How each kind of job is prepared."""
