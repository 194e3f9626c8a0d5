"""Notes and progress on stderr, and text made safe for a terminal."""

import re
import shlex
import sys
import time
from pathlib import Path
from typing import TextIO

from abkit.text import duration

HOME = Path(__file__).parents[1]  # The folder of the scripts, or the bundle.
# Control codes, marks that reorder text, and halves of surrogate pairs.
UNSAFE = "[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
CLEAR_LINE = "\r" + " " * 60 + "\r"
QUIET_SECONDS = 60


def visible(text: str) -> str:
    """Show control codes as escapes, so that a terminal prints them and does not obey them."""
    return re.sub(UNSAFE, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def shell_words(words: list[str]) -> str:
    """Return a command that can be pasted into the user's shell."""
    if not sys.platform.startswith("win"):
        return shlex.join(words)
    # cmd knows only double quotes. In them, double each quote and the backslashes before it.
    quoted = (re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word, flags=re.DOTALL) for word in words)
    plain = (re.fullmatch(r"[\w@+:./\\-]+", word) for word in words)
    return " ".join(p[0] if p else f'"{q}"' for p, q in zip(plain, quoted, strict=True))


def write_safely(text: str, file: TextIO) -> None:
    """Write text. What a narrow console cannot show becomes a question mark."""
    encoding = getattr(file, "encoding", None) or "utf-8"
    file.write(text.encode(encoding, "replace").decode(encoding))


def note(text: str) -> None:
    start = CLEAR_LINE if sys.stderr.isatty() else ""
    sys.stderr.write(start + visible(text).replace("\n", "\\n") + "\n")


class Progress:
    """On a terminal, one line that rewrites itself. Elsewhere, a line about once a minute."""

    def __init__(self) -> None:
        self.total, self.on_terminal = 0, sys.stderr.isatty()
        self.started = self.shown = time.monotonic()

    def show(self, done: int) -> None:
        now = time.monotonic()
        if now - self.shown > (0.1 if self.on_terminal else QUIET_SECONDS):
            self.shown, text = now, f"{done:,}/{self.total:,} calls"
            left = (now - self.started) / max(1, done) * max(0, self.total - done)
            text += f", about {duration(left)} left" if done else ""
            sys.stderr.write(CLEAR_LINE + text if self.on_terminal else text + "\n")
            sys.stderr.flush()

    def clear(self) -> None:
        if self.on_terminal and self.shown > self.started:
            sys.stderr.write(CLEAR_LINE)


def kit_command(*words: str) -> str:
    """Spell a command of the harness, as the user of this copy would type it."""
    return shell_words(["python", str(HOME) if HOME.is_file() else "paired_harness.py", *words])
