"""Turn one request into one reply."""
