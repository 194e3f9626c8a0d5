"""One request to one reply."""
