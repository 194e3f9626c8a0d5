"""Delete any extra, or all, and the rest works."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import PROMPTS, ROOT, KitTest
from tests.test_layout import EXTRAS

RATED = ROOT / "tests/samples/format-1-565a0f8/people.jsonl"
RUN = ("paired_harness", "run", "cases.csv")
USES = {
    "bundle": [("paired_harness", "bundle")],
    "code": [(*RUN, "old {q}", "app.py:f"), (*RUN, *PROMPTS, "--score", "app.py:grade")],
    "imports": [("paired_harness", "report", "scores.csv"), (*RUN, *PROMPTS, "-o", "out.csv")],
    "judge": [(*RUN, *PROMPTS, "--score", "judge"), ("paired_harness", "report", RATED)],
    "live": [("ab_live", ROOT / "tests/samples/live-format-1.jsonl")],
    "pages": [
        (*RUN, *PROMPTS, *flags)
        for flags in (["-o", "out.html"], ["--format", "markdown"], ["--details"], ["-o", "a.txt"])
    ],
    "plan": [("paired_harness", "plan", "--effect", "10")],
    "responses": [(*RUN, *PROMPTS, "--api", "responses")],
    "reword": [("prompt_ab", "--reword", "2")],
    "switch": [(*RUN, *PROMPTS, "--goal", "tokens")],
    "tools": [("paired_harness", "run", ROOT / "fixtures/tools.toml")],
}


class Extras(KitTest):
    def copy_without(self, extra):
        shutil.rmtree("kit", ignore_errors=True)
        for folder in ("abkit", "fixtures"):
            shutil.copytree(ROOT / folder, f"kit/{folder}")
        for path in ROOT.glob("*.py"):
            shutil.copy(path, "kit")
        gone = Path("kit/abkit/extras", extra)
        shutil.rmtree(gone) if gone.is_dir() else gone.with_suffix(".py").unlink()
        self.cases(4)
        self.write("app.py", "def f(case): return 'yes'\ndef grade(reply, case): return 1")
        self.table([["id", "variant", "score"], [1, "a", 0], [1, "b", 1]], "scores.csv")

    def run_copy(self, script, *arguments):
        where = self.endpoint if "cases.csv" in arguments else ()
        return self.finish(self.spawn(self.folder / "kit" / script, *arguments, *where))

    def assert_named(self, extra):
        self.requests.clear()
        for use in USES[extra]:
            self.assert_refused(self.run_copy(*use), f"the extra '{extra}'")

    def test_the_core_alone(self):
        self.copy_without("")
        self.assertIn("Ship it.", self.run_copy("paired_harness").out)
        self.assertIn("breaks the parser", self.run_copy("prompt_ab").out)
        self.cases(40)
        self.assertIn("Ship it.", self.run_copy(*RUN, *PROMPTS, "--log", "log").out)
        self.assertIn("Ship it.", self.run_copy("paired_harness", "report", "log").out)
        for extra in EXTRAS:
            self.assert_named(extra)

    def test_each_alone(self):
        self.server.respond = lambda r: '{"relevance":5,"clarity":5,"completeness":5,"tone":5}'
        for extra in EXTRAS:
            self.copy_without(extra)
            self.assert_named(extra)
            # Loading a module shows that it leans on no other extra.
            left = Path("kit/abkit/extras").rglob("*.py")
            names = [".".join(path.with_suffix("").parts[1:]) for path in left]
            subprocess.run(
                [sys.executable, "-c", f"import {', '.join(names)}"], cwd="kit", check=True
            )
            other = EXTRAS[EXTRAS.index(extra) - 1]
            self.assertEqual(self.run_copy(*USES[other][0]).status, 0, (extra, other))
