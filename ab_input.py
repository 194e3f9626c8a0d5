"""The error that bad input raises."""

from abkit.errors import InputError

__all__ = ["InputError"]
