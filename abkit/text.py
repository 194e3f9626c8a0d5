"""Comparing names and answers, and saying amounts."""

import difflib
import hashlib
import json
import re
import sys
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

SERIAL = re.compile(r"(?<![\w:.-])(?=[\w:.-]{5})[\w:.-]*\d[\w:.-]*")  # An id, or the time.
CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str)


def digest(value: Any) -> str:
    """Return a fingerprint that is the same in every process and release. Logs depend on it."""
    return hashlib.sha256(CANONICAL.encode(value).encode()).hexdigest()[:20]


def normalized(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    """Return Unicode's normal form.

    A long run of accents is broken up, since sorting it is slow.
    """
    if unicodedata.is_normalized(form, text):
        return text
    return unicodedata.normalize(form, re.sub(r"[^\w\0-\x7f]{100}", "\\g<0>\u034f", text))


def fold(text: str) -> str:
    """Return the form in which answers are compared: trimmed, in one letter case and one line end.

    Turkish pairs I with ı and İ with i, so those four are one letter here.
    """
    text = normalized("NFC", text.strip().casefold()).replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\u0131", "i").replace("i\u0307", "i")


def caseless(text: str) -> str:
    """Return the form in which names and cases are compared. Logs and --split depend on it."""
    return unicodedata.normalize("NFC", text.strip().casefold())


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """Spell a name plainly, so that `Best Answer`, `best-answer` and `best_answer` are one."""
    return re.sub(r"[\s_-]+", "_", caseless(unicodedata.normalize("NFKC", name)))


def find_name(names: Iterable[str], wanted: str) -> str | None:
    if wanted in names:
        return wanted
    return next((name for name in names if plain_name(name) == plain_name(wanted)), None)


def nearest(wrong: str, names: Iterable[str]) -> str:
    """Return a guess at what a mistyped name was meant to be."""
    return f"did you mean {difflib.get_close_matches(wrong, list(names), 1, cutoff=0)[0]!r}?"


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def one_line(text: str, limit: int = sys.maxsize) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def listing(items: Iterable[str], most: int = 12) -> str:
    shown = [one_line(item, 40) for item in items]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def count(number: int, noun: str) -> str:
    plural = re.sub("(?<=[^ae])y$", "ie", noun) + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def rounded(*shares: float) -> list[str]:
    """Give whole percents, with decimals where rounding would make unequal shares look equal."""
    for decimals in range(6):
        shown = {share: f"{share:.{decimals}%}" for share in (*shares, 0.0, 1.0)}
        if len(set(shown.values())) == len({round(share, 9) for share in shown}):
            break
    return [shown[share] for share in shares]
