"""Runs the examples in the README and the docs, so that they cannot rot.

A `console` block runs offline, and must print the lines that it shows. A `python` block must print
the `text` block that follows it. The kit's commands in a `sh` block run against a local server.
"""

import contextlib
import glob
import io
import os
import re
import shlex
import shutil
import sys
from unittest import mock

from tests.support import ROOT, KitTest
from tests.test_peers import promptfoo

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = ("run", "blame", "report", "rate", "plan")
FLAG = r"(?<![\w-])--([a-z][a-z-]+[a-z])(?![\w-])"


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", page.read_text(encoding="utf-8"))


class Docs(KitTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(ROOT / "fixtures", "fixtures")
        self.enterContext(mock.patch("sys.stdin", io.StringIO("1\n2\nt\nq\n")))

    def command(self, line):
        line = line.partition(" > ")[0].replace("runs/LOG", "runs/*-harness-*")
        _, script, *args = shlex.split(line, comments=True)
        if script == "prompt-ab.pyz":
            script = {"wording": "prompt_ab", "live": "ab_live"}.get(args[0], "paired_harness")
            args = args if script == "paired_harness" else args[1:]
        args = [name for arg in args for name in glob.glob(arg) or [arg]]
        return self.cli(script.removesuffix(".py"), *args)

    def run_offline(self, code):
        offline = mock.patch.dict(os.environ, LLM_MODEL="", LLM_ENDPOINT="")
        with offline, mock.patch("sys.path", list(sys.path)):
            exec(code, {})

    def test_offline_commands_print_what_the_pages_show(self):
        sessions = [text for page in PAGES for kind, text in blocks(page) if kind == "console"]
        self.assertGreater(len(sessions), 5)
        for session in re.split(r"(?m)^\$ ", "".join(sessions))[1:]:
            line, *shown = session.splitlines()
            if line.startswith("cp "):
                shutil.copy(*line.split()[1:])
                continue
            ran = self.command(line)
            self.assertEqual(ran.status, 3 if "no_answers" in line else 0, (line, ran.err))
            printed = iter(ran.out.splitlines())
            for expected in (text for text in shown if text != "..."):
                self.assertIn(expected, printed, line)  # In order: `in` uses up the iterator.
        self.assertEqual(self.requests, [])

    def test_python_and_shell_examples_work(self):
        self.server.respond = lambda r: (
            '{"winner": "tie"}'
            if "FIRST" in r.prompt
            else str(len(str(r.body)))
            if "Be " in str(r.body)
            else "neutral"
        )
        self.rows([{"results": {"results": [promptfoo(0, 0), promptfoo(0, 1)]}}], "results.json")
        self.write("ratings.csv", "item,choice\n")
        self.write("mine.txt", "Label it: {review}")
        os.environ.update(LLM_ENDPOINT=self.server.url, LLM_MODEL="m")
        self.table([["question", "expected"], *([n, "neutral"] for n in range(20))])
        sources = ([n, f"text {n}", "neutral", n % 2] for n in range(20))
        self.table([["question", "source", "expected", "answerable"], *sources], "sources.csv")
        self.write("old.txt", "Label it.\n\nQuestion: {question}")
        self.write("brief.txt", "Be brief.")
        self.write("warm.txt", "Be warm.")
        self.write("new.txt", "Label this.\n\nQuestion: {question}")
        printed = []  # The handout's output is on the teacher's page.
        for page in PAGES[1:]:  # test_first_job.py follows the README.
            for kind, text in blocks(page):
                if kind == "python":
                    with contextlib.redirect_stdout(out := io.StringIO()):  # noqa: SIM117
                        with contextlib.redirect_stderr(io.StringIO()):
                            self.run_offline(text)
                    printed.append(out.getvalue())
                elif kind == "text":
                    self.assertIn(text, printed, page)
                elif kind == "toml":  # An experiment, or a prompt.
                    files = [self.write("tickets.toml", text)]
                    files = files if text.startswith("cases") else ["cases.csv", *files]
                    ran = self.cli("paired_harness", "run", *files)
                    self.assertEqual(ran.status, 0, ran.err)
                for line in re.findall(r"(?m)^python [\w-]+\.py.*", text) if kind == "sh" else []:
                    ran = self.command(line.replace("--rpm 15", "--rpm 60000"))
                    status = 1 if "--fail-if" in line else 3 if "people" in line else 0
                    status = status or 3 * ("report support.jsonl" in line and "judge" not in line)
                    self.assertEqual(ran.status, status, (line, ran.err))

    def test_links_flags_and_files_exist(self):
        flags = self.flags()
        for page in PAGES:
            text = page.read_text(encoding="utf-8")
            self.assertLessEqual(set(re.findall(FLAG, text)), flags, page)
            for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
                target = (
                    (page.parent / path if path else page).read_bytes().decode(errors="replace")
                )
                heading = anchor and f"# {anchor.replace('-', ' ')}\n"
                self.assertIn(heading, target.lower().replace(",", ""), (page, path))
        for name in re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/code.md").read_text()):
            self.assertTrue(any(ROOT.glob(f"**/{name}")), name)

    def test_the_reference_has_every_flag(self):
        page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
        self.assertEqual(self.flags() - set(re.findall(FLAG, page)), set())

    def flags(self):
        commands = ["prompt_ab", "ab_live", *(f"paired_harness {c}" for c in COMMANDS)]
        helps = "".join(self.cli(*command.split(), "--help-all").out for command in commands)
        return set(re.findall(FLAG, helps))
