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

from ab_cli import FLAGS
from tests.support import ROOT, KitTest

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", page.read_text(encoding="utf-8"))


class Docs(KitTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(ROOT / "fixtures", "fixtures")

    def command(self, line):
        line = line.partition(" > ")[0].replace("runs/LOG", "runs/*-harness-*")
        _, script, *args = shlex.split(line, comments=True)
        args = [name for arg in args for name in glob.glob(arg) or [arg]]
        return self.cli(script.removesuffix(".py"), *args)

    def test_offline_commands_print_what_the_pages_show(self):
        sessions = [text for page in PAGES for kind, text in blocks(page) if kind == "console"]
        self.assertGreater(len(sessions), 5)
        for session in re.split(r"(?m)^\$ ", "".join(sessions))[1:]:
            line, *shown = session.splitlines()
            ran = self.command(line)
            self.assertEqual(ran.status, 0, (line, ran.err))
            printed = iter(ran.out.splitlines())
            for expected in (text for text in shown if text != "..."):
                self.assertIn(expected, printed, line)  # In order: `in` uses up the iterator.
        self.assertFalse(os.path.exists("runs"))

    def test_python_and_shell_examples_work(self):
        ratings = '{"relevance": 5, "clarity": 5, "completeness": 5, "tone": 5}'
        self.server.respond = lambda request: ratings if "grading" in request.prompt else "neutral"
        os.environ.update(LLM_ENDPOINT=self.server.url, LLM_MODEL="m")
        self.table([["question", "expected"], *([n, "neutral"] for n in range(3))])
        self.write("old.txt", "Label it.\n\nQuestion: {question}")
        self.write("new.txt", "Label this: {question}")
        for page in PAGES:
            printed = None
            for kind, text in blocks(page):
                if kind == "python":
                    with contextlib.redirect_stdout(printed := io.StringIO()):  # noqa: SIM117
                        with contextlib.redirect_stderr(io.StringIO()):
                            exec(text, {})
                elif kind == "text":
                    self.assertEqual(printed.getvalue(), text, page)
                elif kind == "toml":
                    cases = self.table([["review", "expected"], ["a", "b"]], "reviews.csv")
                    ran = self.harness(cases=cases, prompts=[self.write("p.toml", text)] * 2)
                    self.assertEqual(ran.status, 0, ran.err)
                for line in re.findall(r"(?m)^python \w+\.py.*", text) if kind == "sh" else []:
                    ran = self.command(line.replace("--rpm 15", "--rpm 60000"))
                    self.assertEqual(ran.status, int("--fail-if" in line), (line, ran.err))

    def test_links_flags_and_files_exist(self):
        for page in PAGES:
            text = page.read_text(encoding="utf-8")
            self.assertLessEqual(
                set(re.findall(r"(?<![\w-])--([a-z][\w-]+)", text)), {*FLAGS, "help"}
            )
            for path, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", text):
                target = (page.parent / path).read_bytes().decode(errors="replace").lower()
                self.assertIn(anchor and f"# {anchor.replace('-', ' ')}\n", target, (page, path))
        described = re.findall(r"`(ab_\w+\.py)`", (ROOT / "docs/code.md").read_text())
        self.assertEqual(set(described), {path.name for path in ROOT.glob("ab_*.py")})
