"""The user's own code, as a variant, a model or a scorer."""
