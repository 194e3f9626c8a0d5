#!/usr/bin/env python3
"""Experiments on live traffic. Run this file on their logs for the report."""

from abkit.base.errors import exit_without

try:
    from abkit.extras.live.experiment import LiveReply, PromptExperiment
    from abkit.extras.live.report import main
except ModuleNotFoundError:
    exit_without("live", __name__)

__all__ = ["LiveReply", "PromptExperiment", "main"]

if __name__ == "__main__":
    raise SystemExit(main())
