"""What every reader of outside data shares: one error class, limits, names and JSON."""

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

__all__ = ["InputError"]

Json = dict[str, Any]

MAX_FILE_BYTES = 256 * 2**20
MAX_NESTING = 100


class InputError(ValueError):
    """A mistake that the user can put right. Its text names the place and the fix."""


def check_number(name: str, value: Any, low: float, high: float = math.inf) -> None:
    """Refuse a setting outside low..high. A whole `low` asks for a whole number."""
    whole = isinstance(low, int)
    numeric = type(value) is int or (isinstance(value, float) and not whole)
    if value is None or (numeric and low <= value <= high and value != math.inf):
        return
    kind = "a whole number" if whole else "a number"
    span = f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
    quoted = "the text " * isinstance(value, str)
    raise InputError(f"{name} must be {kind} {span}, not {quoted}{value!r}")


def read_text(path: str | Path, encoding: str | None = None) -> str:
    try:
        with open(path, "rb") as file:
            if Path(path).stat().st_size > MAX_FILE_BYTES:
                limit = MAX_FILE_BYTES // 2**20
                raise InputError(f"{path} is over the limit of {limit} MB; use a sample of it")
            return file.read().decode(encoding or "utf-8").removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: not {encoding or 'UTF-8'} text; save it as UTF-8, or for a "
            "table name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    except (LookupError, UnicodeError):
        raise InputError(f"--encoding {encoding} does not fit; try cp1252 or utf-16") from None


def fold(text: str) -> str:
    """The form in which answers are compared: trimmed, NFC, case-folded."""
    return unicodedata.normalize("NFC", text.strip().casefold())


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """`Best Answer`, `best-answer` and `best_answer` are one name."""
    return re.sub(r"[\s_-]+", "_", fold(unicodedata.normalize("NFKC", name)))


def find_name(names: Iterable[str], wanted: str) -> str | None:
    if wanted in names:
        return wanted
    return next((name for name in names if plain_name(name) == plain_name(wanted)), None)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def digest(value: Any) -> str:
    """A fingerprint that is the same in every process and release. Logs depend on it."""
    return hashlib.sha256(CANONICAL.encode(value).encode()).hexdigest()[:20]


def unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("an object has the same key twice")
    return value


def refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str)
LENIENT = json.JSONDecoder(parse_constant=lambda name: None)  # NaN means "unknown".
STRICT = json.JSONDecoder(parse_constant=refuse_constant)  # As other languages' parsers are.
UNAMBIGUOUS = json.JSONDecoder(parse_constant=lambda name: None, object_pairs_hook=unique_keys)


def json_at(text: str, start: int, decoder: json.JSONDecoder) -> tuple[Any, int]:
    """The JSON value that starts here, and where it ends. Every failure is a ValueError."""
    too_deep = f"JSON is nested more than {MAX_NESTING} levels deep"
    try:
        value, end = decoder.raw_decode(text, start)
    except RecursionError:
        raise ValueError(too_deep) from None
    if text.count("[", start, end) + text.count("{", start, end) > MAX_NESTING:
        level = [value]
        for _ in range(MAX_NESTING + 1):
            level = [child for item in level for child in children(item)]
        if level:
            raise ValueError(too_deep)
    return value, end


def parse_json(text: str, decoder: json.JSONDecoder = STRICT) -> Any:
    text = text.strip()
    value, end = json_at(text, 0, decoder)
    if end < len(text):
        raise ValueError("there is text after the JSON")
    return value


def children(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        yield from value.values() if isinstance(value, dict) else value
