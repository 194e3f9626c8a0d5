#!/usr/bin/env python3
"""Experiments on live traffic. Run this file on their logs for the report."""

from abkit.base.console import note
from abkit.base.errors import lacking

try:
    from abkit.extras.live.experiment import LiveReply, PromptExperiment
    from abkit.extras.live.report import main
except ModuleNotFoundError:
    if __name__ != "__main__":
        raise ImportError(lacking("live", __name__)) from None
    note(f"error: {lacking('live', 'this command')}")
    raise SystemExit(2) from None

__all__ = ["LiveReply", "PromptExperiment", "main"]

if __name__ == "__main__":
    raise SystemExit(main())
