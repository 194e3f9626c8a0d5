"""A finished result, which can be written in any format."""

from abkit.reports.result import Result

__all__ = ["Result"]
