"""Find which of a prompt's edits did the harm."""
