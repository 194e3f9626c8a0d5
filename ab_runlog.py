"""The kit's version, as its logs record it."""

from abkit.base import VERSION

__all__ = ["VERSION"]
