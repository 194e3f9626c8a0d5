"""A prompt as it is in a commit: git:REV:PATH."""

import os
import posixpath
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from abkit.errors import InputError
from abkit.inputs.tables import MAX_FILE_BYTES, read_toml
from abkit.jsondata import Json
from abkit.text import one_line, plain_name

GIT = re.compile(r"git:(?P<revision>[^:\n]*):(?P<path>[^\n]*)")
FILE_SETTINGS = ("template", "system", "schema", "tools")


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
        """The file, written there. A TOML file's settings, with the files that they name too."""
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
