"""The inside of prompt-ab. Nothing here is public; docs/code.md is the map. MIT licence."""

import sys

VERSION = "1.3.0"

# Both scripts import this first, and any Python can read it.
if sys.version_info < (3, 11):  # noqa: UP036
    version = sys.version.split()[0]
    sys.stderr.write("prompt-ab needs Python 3.11 or later; this is " + version + "\n")
    sys.exit(2)
