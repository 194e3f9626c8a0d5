"""The user's own functions and commands."""
