"""Prompts straight from git, and the recipe for a pull request."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
import unittest
from pathlib import Path
from unittest import mock

from tests import simulations
from tests.support import ROOT, needs_posix
from tests.test_blame import NEW, OLD, BlameTest


@unittest.skipUnless(shutil.which("git"), "needs git")
class InARepository(BlameTest):
    def setUp(self):
        super().setUp()
        os.mkdir("prompts")
        self.write("prompt.txt", OLD)
        self.write("prompts/p.toml", 'template = "{q}"\nsystem = "../system.txt"')
        self.write("system.txt", "As committed.")
        self.write("far.toml", f"system = '{self.folder}/system.txt'")
        self.git("init", "-q", "-b", "main")
        self.git("add", ".")
        self.git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "A")
        self.git("update-ref", "refs/remotes/origin/main", "HEAD")

    def git(self, *words):
        subprocess.run(["git", *words], check=True, capture_output=True)

    def test_a_prompt_is_named_after_its_revision(self):
        self.write("prompt.txt", NEW)
        found = self.harness(prompts=["git:main:prompt.txt", "prompt.txt"]).comparison
        self.assertEqual((found["baseline"], found["verdict"]), ("main", "worse"))

    def test_the_files_that_it_names_come_from_the_commit_too(self):
        self.write("system.txt", "As edited.")
        for folder, path in ((".", "prompts/p.toml"), ("prompts", "p.toml")):
            with self.subTest(folder):
                cases = self.folder / self.cases(1)
                os.chdir(self.folder / folder)
                self.harness(cases=cases, prompts=[f"git:HEAD:{path}"])
                self.assertEqual(self.requests[-1].body["messages"][0]["content"], "As committed.")

    def test_what_is_missing_is_named(self):
        for prompt, words in (
            ("git:nowhere:prompt.txt", "no revision 'nowhere'"),
            ("git:--output=x:prompt.txt", "no revision"),
            ("git:main:other.txt", "no file 'other.txt'"),
            ("git:main:prompts", "no file"),
            ("git:main:far.toml", "outside the commit"),
        ):
            with self.subTest(prompt):
                self.assert_refused(self.harness(prompts=[prompt]), words)
        with mock.patch.dict(os.environ, PATH=""):
            self.assert_refused(self.harness(prompts=["git:main:prompt.txt"]), "cannot run git")

    def commit(self):
        self.git("add", ".")
        self.git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "B")

    def test_a_pointer_and_a_huge_file_are_refused(self):
        self.write("big.txt", "version https://git-lfs.github.com/spec/v1\noid sha256:1\nsize 9")
        self.commit()
        self.assert_refused(self.harness(prompts=["git:main:big.txt"]), "Git LFS")
        with mock.patch("abkit.inputs.settings.MAX_FILE_BYTES", 2**20):
            self.write("big.txt", "{q}" * 2**19)
            self.commit()
            self.assert_refused(self.harness(prompts=["git:main:big.txt"]), "limit of 1 MB")

    def test_a_file_with_braces_in_its_name(self):
        self.write("s{1}.txt", "As committed.")
        self.write("p.toml", 'template = "{q}"\nsystem = "s{1}.txt"')
        self.commit()
        self.harness(prompts=["git:main:p.toml"], n=1)
        self.assertEqual(self.requests[0].body["messages"][0]["content"], "As committed.")

    def test_it_says_when_it_takes_the_file_at_the_top(self):
        cases = self.folder / self.cases(1)
        os.chdir("prompts")
        ran = self.harness(cases=cases, prompts=["git:main:prompt.txt"])
        self.assertIn("at the top of the repository", ran.err)

    def test_the_working_copy_is_never_overwritten(self):
        self.prompts = ["git:main:prompt.txt", "new.txt"]
        self.assert_refused(self.blame("--keep", "prompt.txt"), "is an input")
        self.prompts[1] = self.folder / "new.txt"
        cases = self.folder / self.cases()
        os.chdir("prompts")
        ran = self.cli(
            "paired_harness",
            "blame",
            cases,
            *self.prompts,
            "--keep",
            "../prompt.txt",
            *self.endpoint,
        )
        self.assert_refused(ran, "is an input")

    def recipe(self, event="pull_request"):
        page = (ROOT / "docs/working-day.md").read_text("utf-8")
        script = textwrap.dedent(re.search(r"(?s)  run: \|\n(.*?) +env:", page)[1])
        script = re.sub(r"(?m)^( *)python ", rf"\1{sys.executable} ", script)
        self.cli("paired_harness", "bundle")
        settings = {"LLM_ENDPOINT": self.server.url, "LLM_MODEL": "m", "GITHUB_BASE_REF": "main"}
        settings |= {
            "GITHUB_STEP_SUMMARY": self.write("summary.md", ""),
            "GITHUB_EVENT_NAME": event,
        }
        self.cases(80)
        ran = subprocess.run(["sh", "-ec", script], env=os.environ | settings, capture_output=True)
        self.job_log = ran.stdout.decode()
        return ran.returncode, Path("summary.md").read_text()

    @needs_posix
    def test_the_recipe_fails_on_any_other_event(self):
        self.assertEqual(self.recipe("pull_request_target"), (1, ""))

    def test_most_harmless_changes_merge(self):
        [share] = simulations.means(lambda rng: simulations.merged(rng, loss=0), runs=60)
        self.assertGreaterEqual(share, 0.85)

    @needs_posix
    def test_the_recipe_fails_a_harmful_change_and_names_the_edit(self):
        self.write("prompt.txt", NEW)
        status, summary = self.recipe()
        self.assertEqual((status, len(self.requests)), (1, 160 + 160))
        self.assertIn("Take back edit 3 of 5. That edit loses about 20 points", summary)
        self.assertRegex(
            self.job_log, r"^Gate \(unproven\) failed for prompt. These cases rule out"
        )

    @needs_posix
    def test_the_recipe_passes_a_harmless_change(self):
        self.write("prompt.txt", OLD.replace("brief", "short"))
        status, summary = self.recipe()
        self.assertEqual((status, len(self.requests)), (0, 160))
        shown, _, folded = summary.partition("<details>")
        self.assertRegex(shown, r"^\*\*Gate \(unproven\) passed")
        self.assertNotIn("Keep", shown)
        self.assertLess(len(shown.splitlines()), 25)
        self.assertIn("</details>", folded)

    @needs_posix
    def test_the_recipe_passes_an_unchanged_prompt_with_no_calls(self):
        status, summary = self.recipe()
        self.assertEqual((status, self.requests), (0, []))
        self.assertIn("identical requests", summary)


class IdenticalRequests(BlameTest):
    def test_they_pass_a_gate_against_harm_in_every_format(self):
        for form in ("text", "json", "markdown", "html", "csv"):
            ran = self.harness("--fail-if", "worse", prompts=["old.txt", "old.txt"], form=form)
            self.assertEqual((ran.status, self.requests), (0, []), form)

    def test_a_floor_or_a_wish_for_a_gain_needs_the_calls(self):
        self.server.respond = lambda request: "no"
        for flags in (["unproven", "--min-score", 50], ["no-ship"]):
            ran = self.harness("--fail-if", *flags, prompts=["old.txt", "old.txt"], n=4)
            self.assertEqual((ran.status, ran.json["calls"]["made"]), (1, 8))

    def test_another_setting_is_a_change(self):
        for setting in ("temperature = 1", 'json_key = "label"'):
            prompts = ["{q}", self.write("new.toml", f'template = "{{q}}"\n{setting}')]
            ran = self.harness("--fail-if", "unproven", prompts=prompts, n=4)
            self.assertEqual((ran.status, ran.json["calls"]["made"]), (1, 8))

    def test_so_is_the_order_of_a_schema(self):
        prompts = []
        for keys in ("ab", "ba"):
            properties = ", ".join(f"{key} = {{}}" for key in keys)
            text = f'template = "{{q}}"\nschema = {{ properties = {{ {properties} }} }}'
            prompts.append(self.write(f"{keys}.toml", text))
        self.assertEqual(
            self.harness("--fail-if", "worse", prompts=prompts, n=4).json["calls"]["made"], 8
        )

    def test_your_own_code_is_always_called(self):
        code = (
            "import pathlib\ndef f(case): return pathlib.Path(__file__).with_name('a').read_text()"
        )
        for folder, answer in (("v1", "yes"), ("v2", "no")):
            os.mkdir(folder)
            self.write(f"{folder}/app.py", code)
            self.write(f"{folder}/a", answer)
        ran = self.harness("--fail-if", "worse", prompts=["v1/app.py:f", "v2/app.py:f"], n=9)
        self.assertEqual(ran.status, 1)
