"""A prompt with its settings."""

from abkit.inputs.variants import Variant

__all__ = ["Variant"]
