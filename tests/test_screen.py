"""The default text report, its advice, and histories."""

import json
import os
import random
import re
import time
from pathlib import Path
from unittest import mock

from tests import simulations
from tests.support import ROOT, KitTest, chat, error, new_is_better


class OneScreen(KitTest):
    def scores(self, pairs, *flags):
        rows = [
            [n, name, s]
            for n, pair in enumerate(pairs)
            for name, s in zip("abc", pair, strict=False)
        ]
        return self.report(
            self.table([["id", "variant", "score"], *rows]), *flags, form="text"
        ).prose

    def test_each_example_fits_and_details_has_the_rest(self):
        examples = (
            ("paired_harness", "run", ROOT / f"fixtures/{name}.toml")
            for name in ("classifier", "extractor", "tools", "no_answers")
        )
        for command in (*examples, ("prompt_ab",)):
            short, full = self.cli(*command).out, self.cli(*command, "--details").out
            self.assertLessEqual(len(short.splitlines()), 30, short)
            self.assertIn("--details", short.splitlines()[-1])
            self.assertNotRegex(short, "unknown|decides nothing")
            self.assertGreater(len(full), len(short))

    def test_a_hold_and_a_warning_are_never_left_out(self):
        self.server.respond = lambda r: (
            chat("y", "length") if r.variant == "old" and r.number % 2 else "yes"
        )
        ran = self.harness(form="text")
        self.assertRegex(ran.prose, "^No decision yet. Keep A for now. As scored.*--accept cut-off")
        self.assertIn("20 of 40 replies of A were cut off", ran.prose)

    def test_a_settled_question_asks_for_no_more_cases(self):
        text = self.scores([(1, 0)] * 9 + [(0, 1)] * 3 + [(1, 1)] * 100)
        self.assertIn("Keep a: b is not 5 points better, and may be worse", text)
        self.assertNotIn("would give a verdict", text)
        self.assertIn(
            "would give a verdict", self.scores([(1, 0)] * 3 + [(0, 1)] * 9 + [(1, 1)] * 100)
        )

    def test_rounding_hides_nothing_and_one_line_says_what_to_ship(self):
        self.assertIn(
            "passes 99.6%, up", self.scores([(0, 0)] * 4 + [(0, 1)] * 99 + [(1, 1)] * 897)
        )
        self.assertIn(
            "99.4%, up from 98.6%", self.scores([(0, 0)] * 12 + [(0, 1)] * 16 + [(1, 1)] * 1972)
        )
        self.assertNotIn("Keep", self.scores([(0, 1, 0)] * 20 + [(1, 1, 0)] * 20))
        text = self.scores([(0, 1, 1)] * 20 + [(0, 0, 1)] * 5)
        self.assertEqual((text.count("Ship it"), text[:11]), (1, "c is better"))

    def test_written_files_are_named_and_a_long_run_is_not_silent(self):
        self.server.respond = lambda request: time.sleep(0.1) or "yes"
        with mock.patch("abkit.console.QUIET_SECONDS", 0.05):
            ran = self.harness("-o", "out.md", "--concurrency", 1, n=2)
        self.assertRegex(ran.err, r"(?s)\n\d/4 calls.*\nWrote out.md.\n$")

    def test_a_common_cause_is_given_once(self):
        answer = json.dumps(dict.fromkeys("abcdef", 1))
        self.server.respond = lambda r: (
            f"```json\n{answer}\n```" if r.variant == "new" and r.number < 33 else answer
        )
        cases = self.rows({"q": n, "expected": answer} for n in range(50))
        text = self.harness("--score", "fields", cases=cases, form="text").prose
        self.assertNotIn("Hold:", text)  # It is worse whatever the user says of its checks.
        self.assertIn("(33 of 33 failures): no answer found", text)

    def test_long_replies_are_shown_where_they_differ(self):
        def order(qty):
            return json.dumps({"note": "x" * 99, "items": [{"qty": qty}], "end": "y" * 99})

        self.server.respond = lambda r: order(2 if r.variant == "old" else 3)
        text = self.harness(
            "--score", "json", cases=self.rows([{"q": 1, "expected": order(2)}]), form="text"
        ).prose
        self.assertRegex(text, r'A: \.\.\..{0,20}"qty": 2.* B: \.\.\..{0,20}"qty": 3')

    def test_the_label_that_fell_is_named_and_listed_first(self):
        rows = [[n, v, f"l{n % 77}", f"l{n % 77}"] for n in range(77 * 8) for v in "ab"]
        for row in [row for row in rows if row[1:3] == ["b", "l50"]][:6]:
            row[2] = "l0"
        table = self.table([["id", "variant", "output", "expected"], *rows])
        self.assertIn("on 'l50', b gets 2 of 8 right", self.report(table, form="text").prose)
        self.assertIn(
            "expected replies a b l50", self.report(table, "--details", form="text").prose
        )


class History(KitTest):
    def night(self, day, respond, *flags, prompts=("old.txt", "new.txt"), **options):
        for name in ("old", "new"):
            self.write(f"{name}.txt", name + " {q}")
        self.server.respond = respond
        with mock.patch("time.gmtime", return_value=time.strptime(f"2026-01-{day}", "%Y-%m-%d")):
            flags = flags if "--log" in flags else (*flags, "--log", f"{day}.log")
            self.harness(*flags, prompts=prompts, **options)

    def history(self, *flags):
        return self.report("*.log", *flags, form="text").prose

    def test_a_held_night_and_one_that_was_resumed_later(self):
        self.night(11, lambda r: "yes", "--max-calls", 10)
        self.night(12, lambda r: "" if r.variant == "old" and r.number % 2 else "yes")
        self.night(13, lambda r: "yes", "--log", "11.log")
        self.assertRegex(
            self.history(),
            "The verdict on new flipped from inconclusive to better on 2026-01-12, in 12.log. "
            "But it is held: On 20 cases a reply was empty",
        )
        self.assertRegex(
            self.history(), "2026-01-11 .*keep.*100.0%.*2026-01-12 .*hold.*50.0%.*12.log"
        )

    def test_another_experiment_is_no_flip_and_a_renamed_baseline_is(self):
        self.night(11, new_is_better)
        self.night(
            12,
            lambda r: "yes",
            cases=self.table([["q", "expected"], *([n, "yes"] for n in range(40))], "o.csv"),
        )
        self.assertIn("No verdict flipped", self.history())
        self.night(13, lambda r: "yes", prompts=[self.write("v1.txt", "old {q}"), "new.txt"])
        self.assertEqual(
            [run["flipped_from"] for run in self.report("*.log").json["runs"]],
            [None, None, "better"],
        )

    def test_one_prompt_alone_that_falls_and_an_empty_log(self):
        self.night(11, lambda r: "yes", prompts=["old.txt"])
        self.night(12, new_is_better, prompts=["old.txt"])
        self.write("13.log", "")
        os.utime("13.log", (time.time() + 9,) * 2)
        self.assertRegex(
            self.history("-o", "h.html"),
            "^old fell from 100% to 50% on 2026-01-12.*13.log holds no run",
        )
        self.assertEqual(len(re.findall("1[12].log", Path("h.html").read_text())), 3)
        self.assertRegex(self.history(), r"2026-01-12 00:00 see above 50.0% 12.log")
        self.assertEqual(self.report("*.log", "--min-score", 40).status, 3)

    def test_a_fall_that_lasts_is_one_fall_on_its_night(self):
        for day in range(11, 19):
            rng, rate = random.Random(day), 0.9 if day < 13 else 0.55
            said = ["yes" if rng.random() < rate else "no" for _ in range(80)]
            self.night(day, lambda r, said=said: said[r.number], prompts=["old.txt"], n=80)
        self.assertEqual(self.history().count(" fell "), 1)
        self.assertRegex(
            self.history(), r"^old fell .* on 2026-01-13, in 13.log \(95% interval -\d+\.\d to -"
        )

    def test_a_steady_system_seldom_raises_an_alarm(self):
        self.assertLessEqual(simulations.means(simulations.steady_scores, 40)[0], 0.1)

    def test_a_last_night_with_many_failed_calls_comes_first(self):
        self.night(11, new_is_better)
        self.night(
            12,
            lambda r: error(400, "odd") if r.index % 2 and r.index > 82 else "yes",
            "--concurrency",
            1,
        )
        self.assertRegex(self.history(), "^The latest run, on 2026-01-12, is incomplete: 39 of")

    def test_an_earlier_night_on_which_the_calls_failed_comes_first(self):
        for day in (11, 12, 13):
            down = error(500, "down")
            self.night(
                day, (lambda r, down=down: down) if day == 12 else new_is_better, "--retries", 0
            )
        text = self.history("-o", "h.html")
        self.assertRegex(
            text, r"^(\d+) of \1 calls failed on 2026-01-12.*2026-01-12 .*incomplete, see"
        )
        self.assertRegex(Path("h.html").read_text(), '<tr class="bad"><td[^>]*>2026-01-12')

    def test_a_dip_comes_before_its_recovery(self):
        for day in (11, 13):
            self.night(day, new_is_better)
        self.night(12, lambda r: new_is_better(r) if r.variant == "old" else "no")
        self.assertRegex(
            self.history(), "^new fell .* on 2026-01-12.* worse to better on 2026-01-13"
        )

    def test_a_slow_fall(self):
        for day in range(11, 16):
            self.night(
                day,
                lambda r, day=day: "no" if r.number < 3 * (day - 11) else "yes",
                prompts=["old.txt"],
            )
        self.assertRegex(
            self.history(), "^old fell from 100% to 70% between 2026-01-11 and 2026-01-15"
        )
