"""Read and check a prompt's settings, from a file, a commit, a dict or a flag."""

import math
import os
import posixpath
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from abkit.errors import InputError, Problems
from abkit.inputs.options import Option, named_values
from abkit.inputs.tables import MAX_FILE_BYTES, read_text, read_toml
from abkit.inputs.templates import conversation, role_of
from abkit.inputs.variants import SETTINGS, checked_tools
from abkit.jsondata import Json, parse_json
from abkit.redact import holds_a_key
from abkit.text import nearest, one_line, plain_name

# The settings that are flags too.
MODEL_FLAGS = {
    "template": Option("TEXT", "the user's message, if the prompts are system prompts", text=True),
    "model": Option("NAME", "the model; else LLM_MODEL, MC_MODEL or OPENAI_MODEL", text=True),
    "base_url": Option("URL", "else LLM_ENDPOINT, MC_BASE_URL or OPENAI_BASE_URL", text=True),
    "api_key_env": Option("NAME", "the key's variable (with --base-url: LLM_API_KEY)", text=True),
    "api_key_header": Option("NAME", "the key's header, if the server has its own", text=True),
    "api": Option(("chat", "responses"), "which API to call (chat)"),
    "temperature": Option("T", "the sampling temperature (0)", 0.0),
    "max_tokens": Option("N", "the longest reply", 1),
    "json_key": Option("KEY", "score only this field of a JSON reply", text=True),
    "price": Option("[MODEL=]IN,OUT[,CACHED]", "for a million tokens", many=True),
    "header": Option("NAME=VARIABLE", "a header from the environment", many=True),
    "tools": Option("FILE_OR_COLUMN", "tools to offer; they are never run"),
}
DECLARED = MODEL_FLAGS | {
    "system": Option("TEXT", "the system message", text=True),
    "reasoning_effort": Option("LEVEL", "how long the model may think", text=True),
    "replace_system": Option("", "drop the system message of a conversation"),
}
WORDING = ("template", "system")
KEYLESS = ("model", "api_key_header", "params", "command", "version", "json_key")
FILE_NAME = re.compile(r"\S+\.[a-zA-Z]\w{0,7}|\S*[/\\]\S+|(\S+ ){1,2}\S+\.(txt|md|toml|json|j2)")
FRONT_MATTER = re.compile(r"(?s)\s*(---|\+\+\+)\n\s*(#[^\n]*\n\s*)*[\w-]+ *[:=].*?\n\1(\n|$)")
BROKEN_MESSAGES = re.compile(r"""\s*(\[\s*\{\s*["']role\b|- role:|\{\\rtf)""")

GIT = re.compile(r"git:(?P<revision>[^:\n]*):(?P<path>[^\n]*)")
FILE_SETTINGS = ("template", "system", "schema", "tools")


def checked_settings(given: Mapping[str, Any], where: str = "", folder: Path = Path()) -> Json:
    """Check a prompt's settings before any call, and read the files that they name."""
    settings: Json = {}
    problems = Problems()
    for name, value in given.items():
        if value is not None:
            key = plain_name(name)
            with problems.gathering():
                check_setting(key, value, where)
                read = READERS.get(key)
                settings[key] = read(value, where + key, folder) if read else value
    problems.raise_any()
    return settings


def check_setting(key: str, value: object, where: str) -> None:
    if key not in SETTINGS:
        raise InputError(f"{where}unknown setting {key!r}; {nearest(key, SETTINGS)}")
    if key in KEYLESS and holds_a_key(value):
        fix = "put it in an environment variable, and name that with api_key_env or header"
        raise InputError(f"{where}{key} seems to hold a key, which would be logged; {fix}")
    if key == "api_key_header" and re.search(r"\d.*\d|^sk-|.{40}", str(value)):
        raise InputError(f"{where}{key} takes a header's name, such as api-key, not a key")
    if key in DECLARED:
        DECLARED[key].check(where + key, value)


def read_wording(value: str | Path, name: str, folder: Path) -> str:
    """Read a system message or a template, given as text or as the name of a file."""
    if isinstance(value, str) and not os.path.isfile(folder / value):
        if looks_like_a_file(value):
            raise InputError(f"{name} names {value!r}, and there is no such file; check the path")
        return value
    return wording_in(folder / value)


def read_system(value: str | Path, name: str, folder: Path) -> str:
    text = read_wording(value, name, folder)
    if text != value and conversation(text):
        raise InputError(f"{folder / value} is a list of messages; give it as the template")
    return text


def looks_like_a_file(text: str) -> bool:
    """Say whether this is more likely a mistyped path than a prompt."""
    return len(text) < 300 and "{" not in text and FILE_NAME.fullmatch(text.strip()) is not None


def wording_in(path: Path) -> str:
    """Read a prompt's file, and refuse anything else that would be sent as text by mistake."""
    if path.suffix.lower() == ".py":
        raise InputError(f"{path} is a program; name its function, as in {path}:answer")
    text, suffix = checked_wording(read_text(path), str(path)), path.suffix.lower()
    roles = set(map(role_of, conversation(text)))
    is_a_chat = roles and roles <= {
        "",
        "system",
        "developer",
        "user",
        "assistant",
        "tool",
        "function",
    }
    has_settings = suffix in (".yml", ".yaml", ".prompty") or FRONT_MATTER.match(text)
    if (has_settings and suffix != ".txt") or ((roles or "json" in suffix) and not is_a_chat):
        raise InputError(
            f"{path} looks like another tool's prompt file; give a .txt file, which is sent as it "
            "is, a JSON list of chat messages, or a .toml file of settings"
        )
    return text


def checked_wording(text: str, where: str) -> str:
    """Drop an editor's line ends and its final newline, which are not wording."""
    text = re.sub(r"\r\n?", "\n", text).rstrip("\n")
    if not text.strip():
        raise InputError(f"{where} is empty; write the prompt in it, and save it")
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{where} is a pointer of Git LFS; give a checked-out copy of the file")
    if BROKEN_MESSAGES.match(text) and not conversation(text):
        raise InputError(f"{where} is neither plain text nor a valid JSON list of messages")
    opens_with_a_setting = re.match(r"(?:\s*#.*\n)*\s*[\w.-]+ *=", text)
    names_a_prompt = re.search(r"""(?im)^ *(template|system|command|function) *= *["'\[]""", text)
    if opens_with_a_setting and names_a_prompt:
        fix = "give it as the prompt, with a name that ends in .toml"
        raise InputError(f"{where} holds a prompt's settings in TOML, not just its text; {fix}")
    return text


def read_price(value: Any, name: str, folder: Path) -> list[float]:
    """Read IN,OUT or IN,OUT,CACHED, given as text or as a list."""
    parts = value.split(",") if isinstance(value, str) else value
    try:
        price = [float(part) for part in parts]
    except (TypeError, ValueError):
        price = []
    if len(price) not in (2, 3) or not all(0 <= part < math.inf for part in price):
        raise InputError(f"{name} must be IN,OUT or IN,OUT,CACHED for a million tokens: 0.15,0.60")
    return price


def read_json(value: object, name: str, folder: Path) -> Any:
    """Read JSON that is given as it is, as text, or as the name of a file."""
    if not isinstance(value, str | Path):
        return value
    is_inline = str(value).lstrip().startswith(("{", "["))
    text = str(value) if is_inline else read_text(folder / value)
    try:
        return parse_json(text)
    except ValueError as error:
        raise InputError(f"{name if is_inline else value} is not valid JSON: {error}") from None


def read_table(value: object, name: str, folder: Path) -> Json:
    table = read_json(value, name, folder)
    if not isinstance(table, dict):
        raise InputError(f"{name} must be a table, or a JSON object")
    if table.get("stream"):
        raise InputError(f"{name}: replies are read whole; remove stream")
    return dict(table)


def read_tools(value: object, name: str, folder: Path) -> str | list[Json]:
    """Return the tools, or the name of the column that holds each case's."""
    if isinstance(value, str) and not os.path.isfile(folder / value):
        is_json = re.search(r"^\s*[\[{]|\.json$", value, re.IGNORECASE)
        if not is_json:
            return value
    is_short = isinstance(value, str | Path) and len(str(value)) <= 80
    return checked_tools(read_json(value, name, folder), str(value) if is_short else name)


def read_headers(value: object, name: str, folder: Path) -> Json:
    headers = named_values(name, value, "NAME=VARIABLE")
    for header, variable in headers.items():
        if not re.fullmatch(r"[\w-]+=\w+", f"{header}={variable}", re.ASCII):
            raise InputError(f"{name} takes NAME=VARIABLE: the value stays in the environment")
    return headers


def read_command(value: object, name: str, folder: Path) -> list[str]:
    words = list(value) if isinstance(value, list | tuple) else []
    if not words or not all(isinstance(word, str) and "\0" not in word for word in words):
        raise InputError(f'{name} must be a list of words, such as ["node", "app.js"]')
    return words


READERS: dict[str, Callable[[Any, str, Path], object]] = {
    "template": read_wording,
    "system": read_system,
    "price": read_price,
    "schema": read_table,
    "params": read_table,
    "tools": read_tools,
    "header": read_headers,
    "command": read_command,
    "version": lambda value, name, folder: str(value),
}


@dataclass(frozen=True)
class Committed:
    """`path` starts at `folder`, as a working file's would, or else at the repository's top."""

    revision: str
    path: str
    folder: Path = Path()

    def __str__(self) -> str:
        return f"git:{self.revision}:{self.path}"

    def git(self, mode: str, name: str) -> bytes:
        """Ask about one object. Its name goes on stdin, so that it cannot pass for an option."""
        command = ["git", "-C", str(self.folder), "cat-file", mode, "--follow-symlinks"]
        try:
            ran = subprocess.run(command, input=f"{name}\n".encode(), capture_output=True)
        except OSError:
            raise InputError(f"{self}: cannot run git; install it, or give a file") from None
        if ran.returncode:
            said = one_line(ran.stderr.decode(errors="replace"), 120)
            raise InputError(f"{self}: git says {said!r}; check the folder and the path")
        return ran.stdout

    def content_of(self, name: str) -> bytes | None:
        found = re.fullmatch(
            rb"[0-9a-f]+ (?:blob|commit) (\d+)\s*", self.git("--batch-check", name)
        )
        if found and int(found[1]) > MAX_FILE_BYTES:
            limit = MAX_FILE_BYTES // 2**20
            raise InputError(f"git:{name} is over the limit of {limit} MB; check the path")
        return self.git("--batch", name).partition(b"\n")[2][:-1] if found else None

    def warnings(self) -> Iterator[str]:
        """Say which file was taken, if it is not the one that the path means in this folder."""
        if self.content_of(f"{self.revision}:./{self.path}".replace("\\", "/")) is None:
            why = "that revision has no such file in this folder"
            yield f"{self} is the file at the top of the repository, since {why}."

    def unpacked(self, into: Path) -> Path | Json:
        """Write the file into a folder, with any files that a TOML file's settings name."""
        if not self.revision or self.content_of(f"{self.revision}^{{commit}}") is None:
            fix = "check its name, and in CI fetch the history (fetch-depth: 0)"
            raise InputError(f"{self}: git has no revision {self.revision!r}; {fix}")
        typed = self.path.replace("\\", "/")
        for path in (f"./{typed}", typed):
            if file := self.copy(path, into / "prompt"):
                return (
                    self.settings_in(file, path, into) if file.suffix.lower() == ".toml" else file
                )
        raise InputError(f"{self}: that revision has no file {self.path!r}; check the path")

    def copy(self, path: str, folder: Path) -> Path | None:
        content = self.content_of(f"{self.revision}:{path}")
        if content is None:
            return None
        folder.mkdir()
        file = folder / posixpath.basename(path)
        file.write_bytes(content)
        return file

    def settings_in(self, file: Path, path: str, into: Path) -> Json:
        settings: Json = {plain_name(key): value for key, value in read_toml(file).items()}
        if "function" in settings or "command" in settings:
            raise InputError(f"{self}: code cannot be run from a commit; use git worktree add")
        for name in FILE_SETTINGS:
            value = settings.get(name)
            if isinstance(value, str) and re.fullmatch(r"[^\n\0]{1,200}", value):
                if os.path.isabs(value):
                    self.refuse_file(name, value)
                    continue
                beside = posixpath.normpath(posixpath.join(posixpath.dirname(path), value))
                start = "./" if path.startswith("./") else ""
                settings[name] = self.copy(start + beside, into / name) or value
        return settings

    def refuse_file(self, name: str, path: str) -> None:
        if os.path.exists(path):
            raise InputError(f"{self}: {name} is a file outside the commit; make its path relative")
