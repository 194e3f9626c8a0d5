"""The README's job and the recipes, word for word, in a repo that has only the copied file."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from tests.support import ROOT, KitTest, needs_posix
from tests.test_docs import blocks

OLD = "Label the review.\nBe brief.\nSay positive or negative.\n"
NEW = "Label this review.\nBe very brief.\nSay positive or negative.\nIf in doubt, be gloomy.\n"
LABELS = ("positive", "negative")


def labeller(request):
    system = request.body["messages"][0]["content"]
    return "negative" if "gloomy" in system and request.number < 30 else LABELS[request.number % 2]


def python(*words):
    return subprocess.run([sys.executable, "-E", *words], capture_output=True, text=True)


@needs_posix
@unittest.skipUnless(shutil.which("git"), "needs git")
class InTheReadersRepo(KitTest):
    def setUp(self):
        super().setUp()
        subprocess.run(["git", "init", "-q"], check=True)
        self.cli("paired_harness", "bundle")
        rows = [[f"Review {n} of a kettle", LABELS[n % 2]] for n in range(60)]
        self.table([["review", "label"], *rows], "reviews.csv")
        self.write("old.txt", OLD)
        self.write("new.txt", NEW)
        self.server.respond = labeller
        os.environ.pop("PYTHONPATH", None)

    def shell(self, script):
        """Only the address of the server, and which Python it is, differ from the page."""
        script = script.replace("https://api.openai.com/v1", self.server.url)
        script = re.sub(r"(?m)^python ", f"'{sys.executable}' ", script)
        ran = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
        self.assertEqual(ran.returncode, 0, ran.stderr)
        return ran.stdout

    def test_the_job_in_the_readme(self):
        script = "".join(text for kind, text in blocks(ROOT / "README.md") if kind == "sh")
        out = self.shell(script)
        self.assertRegex(out, r"(?s)^new is worse than old.*Keep old.*Take back edit 3 of 3")
        self.assertEqual(Path("kept.txt").read_text(), NEW.rpartition("If in doubt")[0])
        self.assertIn("Review 7 of a kettle", Path("report.html").read_text("utf-8"))
        command = re.search(r"To compare it, run\n +(.*)", out)[1]
        paid = len(self.requests)
        out = self.shell(f"{script.splitlines()[0]}\n{command}")
        self.assertIn("kept passes 100%, as before", " ".join(out.split()))
        self.assertEqual(len(self.requests) - paid, 60)

    def test_the_recipe_for_pytest(self):
        [code] = [text for kind, text in blocks(ROOT / "docs/working-day.md") if kind == "python"]
        self.write("test_prompt.py", code)
        os.environ.update(LLM_ENDPOINT=self.server.url, LLM_MODEL="m")
        call = f"import test_prompt; test_prompt.{re.search(r'def (test_.*):', code)[1]}"
        self.assertIn("AssertionError: Gate (unproven) failed for new", python("-c", call).stderr)
        self.write("new.txt", NEW.replace("gloomy", "calm"))
        self.assertEqual(python("-c", call).returncode, 0)

    def test_a_student_changes_the_one_page_and_its_verdict(self):
        python("-m", "zipfile", "-e", "prompt-ab.pyz", "kit")
        os.chdir("kit")
        self.assertIn("Ship it", python("paired_harness.py").stdout)
        code = blocks(ROOT / "docs/classroom.md")[-1][1]
        handout = (ROOT / "docs/classroom.md").read_text("utf-8")
        old, new = re.search(r"change `(.*?)` to `(.*?)`", handout).groups()
        self.assertRegex(python("-Bc", code).stdout, r"(?s)B minus A: \+25.0%.*excludes zero")
        page = Path("docs/one_page.py")
        page.write_text(page.read_text().replace(old, new))
        self.assertIn("The interval includes zero", python("-Bc", code).stdout)


class Sources(KitTest):
    def test_a_prompt_that_invents_answers_does_not_ship(self):
        """It gains more on the questions that the source answers than it loses on the others."""
        rows = [[n, "text", f"town{n}" if n % 4 else "unknown", bool(n % 4)] for n in range(120)]
        self.table([["question", "source", "expected", "answerable"], *rows], "sources.csv")
        self.write("old.txt", "old {question} {source}")
        self.write("new.txt", "new {question} {source}")
        self.server.respond = lambda r: (
            f"town{r.number} [1]" if r.variant == "new" or r.number % 4 == 1 else "unknown [1]"
        )
        recipe = re.search(
            r"pyz (run sources.csv .*)", (ROOT / "docs/scoring.md").read_text("utf-8")
        )
        words = shlex.split(recipe[1])
        found = self.cli("paired_harness", *words, *self.endpoint, "--format", "json").comparison
        self.assertEqual((found["verdict"], found["hold_names"]), ("better", ["group"]))
