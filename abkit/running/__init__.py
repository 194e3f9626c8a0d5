"""Schedule, make and log the calls.

It is not called runs: a repository that ignores the logs in runs/ would lose it too.
"""
