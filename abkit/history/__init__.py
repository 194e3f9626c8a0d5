"""Several runs in order of date, and what changed between them."""
