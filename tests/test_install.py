"""The kit outside its checkout. Set PROMPT_AB_TEST_INSTALL to try pip too, which needs an index."""

import os
import shlex
import shutil
import subprocess
import sys
import unittest
import zipfile
from pathlib import Path

from tests.support import PROMPTS, ROOT, KitTest, needs_posix

BUNDLE = [sys.executable, "-I", "prompt-ab.pyz"]
with_pip = unittest.skipUnless(os.environ.get("PROMPT_AB_TEST_INSTALL"), "needs a package index")


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Install(KitTest):
    def check(self, harness, tester):
        for command in (harness, tester):
            self.assertTrue(output(*command).startswith("Replaying a recording of "))
        self.assertIn("<script>", output(*harness, "--format", "html"))
        self.assertIn("Ship it", output(*harness, "run", self.cases(), *PROMPTS, *self.endpoint))

    def check_pip(self, source):
        output(sys.executable, "-m", "venv", "venv")
        (site,) = Path("venv").glob("lib/*/site-packages")
        before = set(os.listdir(site))
        output("venv/bin/pip", "install", source)
        for name in set(os.listdir(site)) - before - {"__pycache__"}:
            self.assertRegex(name, "^(ab_|abkit|prompt_ab|paired_harness)")
        self.check(["venv/bin/paired-harness"], ["venv/bin/prompt-ab"])
        output("venv/bin/paired-harness", "bundle")
        self.check(BUNDLE, [*BUNDLE, "wording"])

    @needs_posix
    def test_the_bundle_alone_in_a_folder(self):
        self.assertEqual(self.cli("paired_harness", "bundle").status, 0)
        self.assertEqual(os.listdir(), ["prompt-ab.pyz"])
        with zipfile.ZipFile("prompt-ab.pyz") as bundle:
            self.assertEqual(bundle.read("LICENSE"), (ROOT / "LICENSE").read_bytes())
        self.check(BUNDLE, [*BUNDLE, "wording"])
        asked = (self.cases(), *PROMPTS[::-1], *self.endpoint)
        gated = subprocess.run([*BUNDLE, "run", *asked, "--fail-if", "worse"], capture_output=True)
        self.assertEqual(gated.returncode, 1)
        stopped = subprocess.run(
            [*BUNDLE, "wording", *asked, "--max-calls", "78"], capture_output=True, text=True
        )
        resume = shlex.split(stopped.stderr.partition("To continue: ")[2])
        self.assertIn("2 calls made, 78 reused", " ".join(output(*resume).split()))
        self.assertIn("LOG...", output(*BUNDLE, "live", "--help"))
        code = "import sys; sys.path.insert(0, 'prompt-ab.pyz'); import ab_live, abkit as m"
        self.assertIn(".pyz", output(sys.executable, "-I", "-c", code + "; print(m.__file__)"))

    def test_a_copied_folder(self):
        shutil.copytree(ROOT / "fixtures", "kit/fixtures")
        shutil.copytree(ROOT / "abkit", "kit/abkit")
        for path in ROOT.glob("*.py"):
            shutil.copy(path, "kit")
        python = (sys.executable, "-S")  # Without site-packages: the standard library is enough.
        self.check([*python, "kit/paired_harness.py"], [*python, "kit/prompt_ab.py"])

    @with_pip
    def test_a_wheel(self):
        output(sys.executable, "-m", "pip", "wheel", "--wheel-dir", "dist", ROOT)
        self.check_pip(*Path("dist").glob("*.whl"))

    @with_pip
    def test_from_git(self):
        self.check_pip(f"git+{ROOT.as_uri()}")
