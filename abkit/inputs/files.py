"""A user's file to text."""

import os
import re
import unicodedata
from pathlib import Path

from abkit.base.errors import InputError

MAX_FILE_BYTES = 256 * 2**20


def read_text(path: str | Path, encoding: str | None = None) -> str:
    try:
        with open(path, "rb") as file:
            if os.path.getsize(path) > MAX_FILE_BYTES:
                limit = MAX_FILE_BYTES // 2**20
                raise InputError(f"{path} is over the limit of {limit} MB; use a sample of it")
            text = file.read().decode(encoding or "utf-8").removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError as error:
        raise not_text(path, error.object.count(b"\n", 0, error.start) + 1, encoding) from None
    except (LookupError, UnicodeError):
        raise InputError(f"--encoding {encoding} does not fit; try cp1252 or utf-16") from None
    if "\0" in text[:4]:  # UTF-16 without its mark is valid UTF-8, and nonsense.
        raise not_text(path, 1, encoding)
    return text


def not_text(path: str | Path, line: int, encoding: str | None) -> InputError:
    return InputError(
        f"{path}, line {line}: not {encoding or 'UTF-8'} text; save it as UTF-8, or for a "
        "table name its encoding, as in --encoding cp1252 or --encoding utf-16"
    )


def read_toml(path: Path) -> dict[str, object]:
    import tomllib  # Only when it is needed: start-up time is mostly imports.

    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        fix = 'write each as key = "value"'
        if place := re.search(r"line (\d+), column (\d+)", str(error)):
            found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
            if found == "`" or not found.isascii():  # Pasted from a chat or a word processor.
                what = "code fence" if found == "`" else unicodedata.name(found, "mark").lower()
                fix = f"remove or retype the {what} there"
        raise InputError(f"{path}: not valid TOML: {error}; {fix}") from None
