"""A model or people as the scorer."""
