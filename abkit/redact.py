"""Keeping keys out of logs, reports and errors."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

HIDDEN = "[hidden]"
TELLING = 16  # So many characters of a key are as secret as all of it.
KEY_VARIABLES: set[str] = set()  # Those that the user has named as holding a key.
# Any value in a URL's query may be a key, bar the one that Azure needs.
QUERY_VALUE = re.compile(r"(?<=[?&])(?!api-version=)(?:[^&=]*=)?([^&]+)")
KEY_NAME = re.compile(
    r"(?i).*(api.?key|authorization|password|secret|(access|auth|api).?token)|key"
)
KEY_LOOK = re.compile(r"(?<![\w/.-])(?:(?:sk|gsk|xai|hf|pplx|csk|nvapi)[-_]|AIza|Bearer )\S{12}")


def variable(name: str | None) -> str | None:
    return os.environ.get(name or "", "").strip() or None


def environment_secrets() -> list[str]:
    """List the keys in the environment, any of which the user's own code may use."""
    # SORT_KEY=order_id is a setting, and hiding it would spoil right answers.
    setting = re.compile(r"(?!.*API)\w*KEY=[a-z]+(_[a-z\d]+)*")
    named = (name for name in os.environ if re.search("(KEY|TOKEN|SECRET|PASSWORD)$", name))
    guessed = (name for name in named if not setting.fullmatch(f"{name}={variable(name)}"))
    return [key for key in map(variable, {*guessed, *KEY_VARIABLES}) if key and len(key) >= 8]


@lru_cache(maxsize=64)
def any_spelling(secret: str) -> re.Pattern[str]:
    """Return the secret as it is, or with its marks escaped for a URL, for JSON or for HTML."""

    def spelt(character: str) -> str:
        if character.isalnum():
            return character
        n = ord(character)
        escapes = rf"%(?:25)*{n:02x}|\\+u{n:04x}|&#0*{n};|&#x0*{n:x};|&[a-z]{{2,6}};"
        return rf"(?:(?i:{escapes})|\\{{0,4}}{re.escape(character)})"

    edge = "" if len(secret) >= 8 else r"\b"  # A placeholder such as "x" is in many words.
    return re.compile(edge + "".join(map(spelt, secret)) + edge)


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = any_spelling(secret).sub(HIDDEN, text)
        for start in range(len(secret) - TELLING + 1):
            while (at := text.find(secret[start : start + TELLING])) >= 0:
                part = os.path.commonprefix([text[at : at + len(secret)], secret[start:]])
                text = text.replace(part, HIDDEN)
    return text


def public_url(url: str) -> str:
    return QUERY_VALUE.sub(lambda found: found[0].removesuffix(found[1]) + HIDDEN, url)


def holds_a_key(value: object, name: str = "") -> bool:
    """Say whether a setting has a key in it, by its look, by its name or by the environment's."""
    if isinstance(value, Mapping):
        return any(holds_a_key(inner, str(key)) for key, inner in value.items())
    if isinstance(value, list | tuple):
        return any(holds_a_key(inner, name) for inner in value)
    if not isinstance(value, str) or not value:
        return False
    is_known = any(len(secret) >= 20 and secret in value for secret in environment_secrets())
    return is_known or bool(KEY_NAME.fullmatch(name) or KEY_LOOK.search(value))
