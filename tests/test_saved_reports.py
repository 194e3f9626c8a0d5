"""The report of every fixture and sample log, in every format, as it was saved.

After a change that you meant, read the differences and save them again:
python -m tests.test_saved_reports
"""

import contextlib
import importlib
import io
import json
import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from tests.support import ROOT

SAVED = ROOT / "tests/saved"
SAMPLES = ROOT / "tests/samples"
FORMATS = {
    "text": [],
    "details": ["--details"],
    "markdown": ["--format", "markdown"],
    "json": ["--format", "json"],
    "html": ["--format", "html"],
    "csv": ["--format", "csv"],
}


def commands():
    """Each saved report's name, and the folder, script and arguments that give it."""
    fixtures = ROOT / "fixtures"
    for log in sorted(fixtures.glob("recordings/*.jsonl")):
        yield f"recording-{log.stem}", log.parent, "paired_harness", ["report", log.name]
    for log in sorted(SAMPLES.glob("format-*/*.jsonl")):
        if log.stem != "printed":
            yield (
                f"{log.parent.name}-{log.stem}",
                log.parent,
                "paired_harness",
                ["report", log.name],
            )
    yield "tester", fixtures, "prompt_ab", []
    yield "tester-temperatures", fixtures, "prompt_ab", ["--temperatures", "0,0.7,1.2"]
    yield "tester-reword", fixtures, "prompt_ab", ["--reword", "8"]
    yield "live", SAMPLES, "ab_live", ["live-format-1.jsonl"]
    yield "run-format-1", SAMPLES, "paired_harness", ["report", "run-format-1.jsonl"]
    older = SAMPLES / "format-1"
    yield "export", older, "paired_harness", ["report", "export.csv"]
    yield "history", older, "paired_harness", ["report", "blend.jsonl", "early.jsonl"]
    yield "pair", older, "paired_harness", ["report", "blend.jsonl", "early.jsonl", "--pair"]
    yield "plan", older, "paired_harness", ["plan", "--effect", "10", "--pilot", "blend.jsonl"]


def printed(script, arguments):
    with (
        contextlib.redirect_stdout(out := io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        status = importlib.import_module(script).main(arguments)
    return f"{out.getvalue()}exit {status}\n"


def in_every_format(folder, script, arguments):
    """Of the formats that repeat every case, the start is saved."""
    sections = []
    outside = re.compile("(LLM|MC|OPENAI)_")
    environment = {name: value for name, value in os.environ.items() if not outside.match(name)}
    with tempfile.TemporaryDirectory() as copy, contextlib.chdir(copy):
        shutil.copytree(folder, ".", dirs_exist_ok=True)
        for name, flags in FORMATS.items():
            with (
                mock.patch.dict(os.environ, environment, clear=True),
                mock.patch("time.gmtime", return_value=(2026, 1, 1, 0, 0, 0, 3, 1, 0)),
            ):
                text = printed(script, arguments + flags)
            if name == "json":
                text = one_key_a_line(text)
            elif name == "html":
                text = up_to_the_second_case(text)
            elif name == "csv":
                rows = text.splitlines()
                text = "\n".join([*rows[:4], f"{len(rows)} lines in all", rows[-1], ""])
            sections.append(f"==== {name}\n{text}")
    return "".join(sections)


def up_to_the_second_case(page):
    """The markup without its style and scripts, with each paragraph and row on a line."""
    body = re.sub(r"(?s)^.*<body>|<script>.*?</script>", "", page)
    start, end, rest = body.partition("</article>")
    lines = re.sub(r"</(p|tr|h2|div|figure)>", "\\g<0>\n", start + end)
    return f"{lines}\n{rest.count('</article>')} more cases\n"


def one_key_a_line(text):
    """With figures rounded, since their last digits depend on the machine."""
    body, _, status = text.rpartition("exit ")
    data = json.loads(body, parse_float=lambda digits: float(f"{float(digits):.8g}"))
    lines = (f"{key}: {json.dumps(data[key], sort_keys=True)}\n" for key in sorted(data))
    return "".join(lines) + f"exit {status}"


@unittest.skipIf(os.name == "nt", "the saved commands are quoted for a POSIX shell")
class SavedReports(unittest.TestCase):
    maxDiff = None

    def test_each_is_as_it_was_saved(self):
        for name, *command in commands():
            with self.subTest(name):
                saved = (SAVED / f"{name}.txt").read_text("utf-8")
                self.assertEqual(in_every_format(*command).splitlines(), saved.splitlines())


if __name__ == "__main__":
    shutil.rmtree(SAVED, ignore_errors=True)
    SAVED.mkdir()
    for name, *command in commands():
        Path(SAVED, f"{name}.txt").write_text(in_every_format(*command), "utf-8")
