#!/usr/bin/env python3
"""Experiments on live traffic. Run this file on their logs for the report."""

from abkit.live.experiment import LiveReply, PromptExperiment
from abkit.live.report import main

__all__ = ["LiveReply", "PromptExperiment", "main"]

if __name__ == "__main__":
    raise SystemExit(main())
