"""Studies of a finished run. Each computes a table; the report draws it."""
