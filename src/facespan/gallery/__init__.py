"""People and decisions."""
