"""A reply to named checks."""
