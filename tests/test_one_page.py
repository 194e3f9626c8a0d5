"""docs/one_page.py runs alone, and its figures are the kit's."""

import os
import random
import runpy
import shutil
import subprocess
import sys

from tests.support import PROMPTS, ROOT, KitTest, error, new_is_better

PAGE = ROOT / "docs/one_page.py"


class OnePage(KitTest):
    def run_alone(self, *arguments):
        shutil.copy(PAGE, ".")
        os.environ.update(LLM_ENDPOINT=self.server.url, LLM_MODEL="m", LLM_API_KEY="k-12345678")
        command = [sys.executable, "-I", "one_page.py", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    def test_it_is_one_page(self):
        self.assertLessEqual(len(PAGE.read_text().splitlines()), 200)

    def test_its_figures_are_the_kits(self):
        page, rng = runpy.run_path(str(PAGE)), random.Random(18)
        for _ in range(60):
            n, chances = rng.randint(1, 120), [rng.choice([0, 1, rng.random()]) for _ in "ab"]
            a, b = ([int(rng.random() < chance) for _ in range(n)] for chance in chances)
            rows = [[i, name, s[i]] for name, s in (("a", a), ("b", b)) for i in range(n)]
            kit = self.report(self.table([["id", "variant", "score"], *rows])).json
            c, first = kit["comparisons"][0], kit["variants"][0]
            gaps = [y - x for x, y in zip(a, b, strict=True)]
            ends = page["paired_interval"](gaps.count(1), gaps.count(-1), n)
            ours = [*page["wilson"](sum(a), n), *ends, page["paired_t"](gaps)]
            theirs = [first["low"], first["high"], c["low"], c["high"], c["t"]]
            for one, other in zip(ours, theirs, strict=True):
                self.assertAlmostEqual(one, other, 7)

    def test_a_failed_call_is_left_out_with_its_pair(self):
        self.server.respond = lambda r: (
            error(500, "x") if r.prompt == "old case 1" else new_is_better(r)
        )
        ran = self.run_alone(self.cases(), *PROMPTS)
        self.assertIn("39 pairs; 1 left out", ran.stdout)
        self.assertIn("B fixed 19 and broke 1", ran.stdout)
        self.assertRegex(ran.stdout, "valid label +20/39.*\n.*JSON parses +0/39")
        self.assertNotRegex(ran.stdout, "(?i)ship")
        self.assertEqual(self.requests[0].headers["Authorization"], "Bearer k-12345678")

    def test_a_misspelt_field_costs_no_call(self):
        ran = self.run_alone(self.cases(), "old {q}", "new {qq}")
        self.assertEqual((ran.returncode, self.requests), (1, []))
        self.assertEqual(len(ran.stderr.splitlines()), 1)
