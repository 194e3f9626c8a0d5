"""What every HTML page shares: one file that loads nothing, in which text stays text."""

import base64
import hashlib
import html
import pkgutil
from collections.abc import Iterable, Iterator

from abkit.console import visible

# Until this runs, the style hides nothing but the controls.
SCRIPTS_ON = 'document.documentElement.className = "scripts"'


def escape(text: str) -> str:
    return html.escape(visible(text))


def asset(package: str, name: str) -> str:
    """Also where the kit is a zip file. A browser hashes a script with its line ends as \\n."""
    return (pkgutil.get_data(package, name) or b"").decode().replace("\r\n", "\n")


def document(title: str, body: Iterable[str], script: str) -> Iterator[str]:
    """Only our own script may run."""
    style = asset("abkit.reports", "page.css")
    hashes = (hashlib.sha256(text.encode()).digest() for text in (SCRIPTS_ON, script))
    allowed = " ".join(f"'sha256-{base64.b64encode(one).decode()}'" for one in hashes)
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src {allowed}"
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{style}</style><script>{SCRIPTS_ON}</script>"
        f"</head><body><h1>{escape(title)}</h1>\n"
    )
    yield from body
    yield f"<script>{script}</script></body></html>\n"
