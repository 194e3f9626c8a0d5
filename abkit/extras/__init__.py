"""Features that the two main jobs do not need."""
