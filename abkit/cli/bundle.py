"""The whole kit as one file, which Python runs as it is."""

import atexit
import shutil
import tempfile
import zipapp
import zipfile
from pathlib import Path

from abkit.cli.command import Command
from abkit.cli.flags import Parser
from abkit.console import HOME, note
from abkit.errors import InputError
from abkit.reports.files import replacing

NAME = "prompt-ab.pyz"
MODULES = "paired_harness prompt_ab ab_client ab_input ab_live"
ABOUT_BUNDLE = f"""Write the whole kit as {NAME}, in the current folder.

  python {NAME} run cases.csv old.txt new.txt   the harness
  python {NAME} wording cases.csv a.txt b.txt   the tester
  python {NAME} live runs/live-greeting.jsonl   the live report"""
# Not zipapp's own, which drops the exit status.
MAIN = """\
import importlib
import sys

script = {"wording": "prompt_ab", "live": "ab_live"}.get("".join(sys.argv[1:2]))
module = importlib.import_module(script or "paired_harness")
sys.exit(module.main(sys.argv[2:] if script else sys.argv[1:]))
"""


def bundle_command(command: Command) -> None:
    """`bundle`."""
    parser = Parser("bundle", ABOUT_BUNDLE, {})
    files, _ = command.parse(parser, skip=1)
    if files or HOME.is_file():
        parser.error("bundle takes no arguments, and runs from a clone or an install")
    clutter = shutil.ignore_patterns("__pycache__", ".*", "runs")
    fixtures = example_file("classifier.toml").parent
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(HOME / "abkit", Path(folder, "abkit"), ignore=clutter)
        shutil.copytree(fixtures, Path(folder, "fixtures"), ignore=clutter)
        for module in MODULES.split():
            shutil.copy(HOME / f"{module}.py", folder)
        Path(folder, "__main__.py").write_text(MAIN, encoding="utf-8")
        with replacing(NAME) as draft:
            zipapp.create_archive(folder, draft, "/usr/bin/env python3", compressed=True)
    note(f"Wrote {NAME}. Copy it anywhere, and run: python {NAME}")


def example_file(name: str) -> Path:
    """One of the built-in examples, wherever this copy of the kit has them."""
    if HOME.is_file():
        return unpacked_fixtures() / name
    # An install renames the folder, so that nothing generic lands in site-packages.
    for folder in (HOME / "prompt_ab_fixtures", HOME / "fixtures"):
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"the built-in example needs {folder}; copy it beside the scripts")


def unpacked_fixtures() -> Path:
    """The built-in examples are read as files, so they come out of the bundle for this run."""
    folder = tempfile.mkdtemp(prefix="prompt-ab-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with zipfile.ZipFile(HOME) as archive:
        archive.extractall(folder, [n for n in archive.namelist() if n.startswith("fixtures/")])
    return Path(folder, "fixtures")
