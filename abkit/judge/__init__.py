"""Let a model or people score the replies."""
