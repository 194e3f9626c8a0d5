"""A verdict with no answer key: only the pairs that differ are rated."""

import re
from pathlib import Path

from tests.simulations import means, rated_differences
from tests.support import calling, error, needs_posix
from tests.test_preference import PreferenceTest, likes

LABELS = ("red", "green", "blue")


class NoKeyTest(PreferenceTest):
    def edit(self, *flags, fixed=(), broken=(), n=300, same=None, **options):
        """The replies agree, but for the cases that the new prompt fixes or breaks."""

        def respond(r):
            if r.number not in (*fixed, *broken):
                label = LABELS[r.number % 3]
                return same(r) if same else label if r.variant == "old" else label.upper()
            return "right" if (r.number in fixed) == (r.variant == "new") else "wrong"

        self.server.respond = respond
        Path("log").unlink(missing_ok=True)
        rows = [[i, f"case {i}", i // 3, i % 2, "right"] for i in range(n)]
        cases = self.table([["id", "q", "u", "half", "key"], *rows])
        return self.harness("--score", "people", "--log", "log", *flags, cases=cases, **options)


class BeforeRating(NoKeyTest):
    def test_what_changed_is_reported(self):
        ran = self.edit(fixed=range(30), broken=range(30, 38))
        c = ran.comparison
        self.assertEqual(
            (ran.status, c["verdict"], ran.json["calls"]["missing"]), (3, "incomplete", 0)
        )
        self.assertEqual([round(v, 4) for v in c["differ"].values()], [38, 0.1267, 0.0937, 0.1691])
        text = self.report("log", form="text").prose
        self.assertRegex(text, "differ in 38 of 300.*Rate 30 pairs.*wrong right 30 right wrong 8")

    def test_few_differences_are_safe_with_no_label(self):
        for broken, status in ((range(3), 0), (range(20), 3)):
            self.assertEqual(self.edit("--fail-if", "unproven", broken=broken).status, status)

    def test_agreement_for_no_good_reason_is_not_safe(self):
        notice = "Servicio no disponible."
        for same in (
            lambda r: "",
            lambda r: notice,
            lambda r: "Error",
            lambda r: f"Busy, request {r.number + 10000}",
            lambda r: notice if r.number % 20 > 2 else f"label{r.number}",
        ):
            self.assertEqual(self.edit("--fail-if", "unproven", same=same, n=100).status, 1)
            self.assertIn("Hold:", self.report("log", form="text").out)

    def test_two_refusals_or_two_different_calls_are_no_agreement(self):
        blocked = error(400, "no", code="content_filter")
        ran = self.edit(
            "--fail-if", "unproven", same=lambda r: blocked if r.number % 20 > 2 else f"x{r.number}"
        )
        self.assertEqual(ran.status, 1)
        ran = self.edit("--json-key", "a", same=lambda r: calling((r.variant, "{}")), n=9)
        self.assertEqual(ran.comparison["differ"]["count"], 9)

    def test_an_error_is_never_an_agreement(self):
        def same(r):
            return error(500, "x") if r.number % 10 == 0 else LABELS[r.number % 3]

        ran = self.edit("--fail-if", "unproven", "--retries", 0, same=same)
        self.assertEqual((ran.status, ran.comparison["left_out"]), (3, 30))

    def test_the_baselines_own_noise(self):
        seen = set()

        def same(r):
            first = r.prompt not in seen
            seen.add(r.prompt)
            return "odd" if first and r.number < 5 else LABELS[r.number % 3]

        ran = self.edit("--repeats", 2, "--concurrency", 1, same=same, n=20, form="text")
        self.assertIn("differs from itself across repeats in 5 of 20", ran.prose)


class Rating(NoKeyTest):
    def test_rating_every_difference_gives_the_answer_keys_interval(self):
        for flags in ((), ("--unit", "u"), ("--repeats", 2)):
            self.edit(*flags, fixed=range(28), broken=range(40, 50), n=240)
            keyed = self.report("log", "--score", "exact", "--expected", "key").comparison
            self.assertEqual(len(self.rate(likes("right"))[0]), 30)
            sampled = self.report("log").comparison
            self.assertLess(sampled["high"] - sampled["low"], 0.2)
            self.rate(likes("right"), "--limit", 100)
            rated = self.report("log").comparison
            for key in ("difference", "low", "high", "p", "verdict", "pairs"):
                self.assertAlmostEqual(rated[key], keyed[key], 9, (flags, key))

    def test_an_open_verdict_says_how_many_ratings_would_settle_it(self):
        self.edit(fixed=range(120), broken=range(120, 200))
        self.rate(likes("right"))
        self.assertRegex(
            self.report("log", form="text").prose, r"About \d+ more ratings|not settle it"
        )

    def test_a_sample_does_not_hide_an_outage(self):
        def same(r):
            return "" if r.variant == "old" and r.number >= 380 else f"right{r.number}"

        self.edit(broken=range(50), same=same, n=500)
        self.rate(likes("right"))
        ran = self.report("log", "--fail-if", "unproven")
        self.assertEqual((ran.status, ran.comparison["hold_names"]), (1, ["empty"]))

    def test_peoples_verdict_follows_the_replies(self):
        self.server.respond = lambda r: f"plain{r.number}" if r.variant == "old" else "yes"
        self.assertTrue(self.harness("--log", "log", n=90).comparison["ship"])
        self.rate(likes("plain"))
        self.assertEqual(self.harness("--reuse", "log", n=90).comparison["verdict"], "worse")
        self.assertIn(
            "ratings", self.harness("--log", "log", "--seed", 3, n=90).comparison["hold_names"]
        )

    def test_an_export_waits_for_ratings_as_its_run_does(self):
        self.edit("-o", "out.csv", fixed=range(40))
        self.assertRegex(self.report("out.csv", form="text").prose, "^No verdict.*differ in 40")

    def test_the_interval_covers_the_truth_in_a_few_simulations(self):
        covered, found = means(lambda rng: rated_differences(rng, 300, 0.1, 0.65, None), 15)
        self.assertTrue(covered >= 0.8 and found >= 0.6, (covered, found))

    def test_a_half_is_never_data(self):
        ran = self.edit("--stop-early", "--by", "half", broken=range(100), n=100)
        self.assertEqual((ran.json["calls"]["made"], ran.json["variants"][1]["mean"]), (200, None))
        self.assertEqual({group["verdict"] for group in ran.comparison["groups"]}, {"incomplete"})
        self.rate(likes("right"))
        self.assertNotEqual(self.report("log", "--min-score", 45).status, 0)
        self.rate(likes("right"), "--limit", 100)
        ran = self.report("log", "--min-score", 45)
        self.assertEqual((ran.status, ran.comparison["groups"][0]["verdict"]), (1, "worse"))
        self.assertEqual(self.edit("--min-score", 45, prompts=["old {q}"], n=9).status, 1)

    def test_a_judge_and_a_rater_see_only_differences(self):
        self.server.respond = lambda r: (
            f"{'flowery' if r.variant == 'new' and r.number < 9 else 'plain'} {r.number}"
        )
        self.prefer("--rubric", "Be kind.")
        answers, screen = self.rate(likes("plain"))
        self.assertEqual((len(self.judge.requests), len(answers)), (18, 9))
        self.assertIn("Rubric:\n  | Be kind.", screen)

    def test_long_replies_show_where_they_differ(self):
        words = " ".join(f"word{n}" for n in range(100))
        self.server.respond = lambda r: f"{words} {r.variant}er {words}"
        self.harness("--score", "people", "--log", "log", n=1)
        self.cli("paired_harness", "rate", "log", "--page", "page.html")
        self.assertIn("<mark>newer </mark>", Path("page.html").read_text())
        self.assertRegex(self.rate(likes("newer"))[1], r"word99 \[1: \w+er \] \[2: \w+er \]")

    def test_conflicts_are_named_and_a_grown_log_keeps_its_ratings(self):
        self.edit(fixed=range(20), n=40)
        self.cli("paired_harness", "rate", "log", "--page", "page.html")
        items = re.findall(r'data-item="(\w+)"', Path("page.html").read_text())
        self.table([["item", "choice"], *([item, 1] for item in items), [items[0], 2]], "r.csv")
        grown = self.table([["id", "q"], *([i, f"case {i}"] for i in range(1, 400))])
        self.harness("--score", "people", "--log", "log", cases=grown)
        said = self.cli("paired_harness", "rate", "log", "--from", "r.csv").err
        self.assertRegex(said, r"(?s)Kept 19 ratings.*1 conflict .*line 22.*Left out 1 rating")

    def test_a_rating_can_be_corrected(self):
        self.edit(fixed=range(1), n=10)
        self.cli("paired_harness", "rate", "log", "--page", "page.html")
        [item] = re.findall(r'data-item="(\w+)"', Path("page.html").read_text())
        ties = []
        for choice, *flags in (["t"], ["1"], ["1", "--correct"]):
            download = self.table([["item", "choice"], [item, choice]], "r.csv")
            self.cli("paired_harness", "rate", "log", "--from", download, *flags)
            ties.append(self.report("log").comparison["ties"])
        self.assertEqual(ties, [10, 10, 9])


class WaysIn(PreferenceTest):
    TURNS = [{"role": "system", "content": "Logged"}, {"role": "user", "content": "case 1"}]

    @needs_posix
    def test_a_file_with_no_answers_gives_the_command(self):
        ran = self.harness(cases=self.table([["q"], ["a"]]))
        self.assert_refused(ran, "--expected", "--score people")

    def test_a_fine_tuning_file(self):
        self.server.respond = lambda request: "yes"
        rows = [
            {"messages": [*self.TURNS, {"role": "assistant", "content": a}]} for a in ("yes", "no")
        ]
        ran = self.harness(cases=self.rows(rows), prompts=["{messages}"])
        self.assertEqual(ran.json["variants"][0]["mean"], 0.5)
        self.assertEqual(self.requests[0].body["messages"], self.TURNS)

    def test_a_gateways_log_with_a_new_system_message(self):
        self.server.respond = lambda request: "yes"
        response = {"choices": [{"message": {"content": "yes"}}]}
        cases = self.rows(
            [{"request": {"model": "x", "messages": self.TURNS}, "response": response}]
        )
        for setting, sent in (("", ["New", "Logged"]), ("replace_system = true", ["New"])):
            prompt = self.write(
                "p.toml", f'template = "{{request.messages}}"\nsystem = "New"\n{setting}'
            )
            ran = self.harness(
                "--expected", "response.choices[0].message.content", cases=cases, prompts=[prompt]
            )
            self.assertEqual(
                [t["content"] for t in self.requests[-1].body["messages"]], [*sent, "case 1"]
            )
            self.assertEqual(
                (ran.json["variants"][0]["mean"], "replace_system" in ran.err), (1, not setting)
            )
