"""Score each reply."""
