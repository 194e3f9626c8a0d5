"""Scheduling, making and logging calls, and opening results that exist already.

It is not called runs: a repository that ignores the logs in runs/ would lose it too.
"""
