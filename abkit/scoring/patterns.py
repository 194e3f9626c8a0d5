"""The user's regular expressions, which can take for ever on an ordinary sentence."""

import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from abkit.errors import InputError

MOST_SECONDS = 3  # Of the processor's time, for one reply.


class SlowPattern(InputError):
    """A pattern ran out of time. Whoever knows the case adds it to the message."""


def pattern_fault(pattern: str) -> str | None:
    """Why this is no regular expression, if it is none."""
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        return f"is not a regular expression ({error})"
    return None


def is_found(pattern: str, text: str) -> bool:
    """Whether the pattern matches anywhere in the text."""
    with time_limit(pattern):
        return re.search(pattern, text) is not None


def last_match(pattern: str, text: str) -> str | None:
    """Of the last match, the first group that matched, or all of it if the pattern has none."""
    last = None
    with time_limit(pattern):
        for match in re.finditer(pattern, text):
            if match[0]:  # (.*) also matches the empty end of the text, which nobody means.
                last = match
    if last is None:
        return None
    if not last.groups():
        return last[0]
    return next((group for group in last.groups() if group is not None), None)


@contextmanager
def time_limit(pattern: str) -> Iterator[None]:
    """Only a signal can stop a search. Windows has no timer, and only the main thread hears one."""

    def give_up(*_: object) -> None:
        problem = f"the pattern {pattern!r} took over {MOST_SECONDS} seconds on one reply"
        raise SlowPattern(f"{problem}; rewrite it with no repeat inside another, as (a+)+ has")

    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
    else:
        previous = signal.signal(signal.SIGVTALRM, give_up)
        signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, previous)
