"""The error that bad input raises."""

from abkit.base.errors import InputError

__all__ = ["InputError"]
