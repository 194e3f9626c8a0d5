"""Ways in which a wrong prompt, an outage or a typo could win, and must not."""

import json

from tests.support import (
    PROMPTS,
    SHARED,
    KitTest,
    calling,
    chat,
    error,
    needs_shared,
    new_is_better,
)

BBH = SHARED / "data/bbh"


class HoldTest(KitTest):
    def assert_held(self, ran, *words):
        c = ran.comparison
        self.assertFalse(c["ship"])
        for word in words:
            self.assertIn(word, " ".join(c["holds"]))
        if ran.json["log"]:  # The log and its export must not forget.
            text = self.report(ran.json["log"], form="text").prose
            self.assertIn("Hold: ", text)
            self.assertNotIn("Ship it", text)
            self.write("export.csv", self.report(ran.json["log"], form="csv").out)
            self.assertFalse(self.report("export.csv").comparison["ship"])


class Readings(HoldTest):
    def test_the_headline_has_the_plain_rates(self):
        self.assertIn("B passes 98%, up from 50%. Ship it.", self.harness(form="text").prose)

    def test_a_win_of_form_is_held_unless_the_user_chose_the_scorer(self):
        for said in ["Yes.", "I would say yes", '{"a": "yes"}', "```\nyes\n```"]:
            self.server.respond = lambda r, said=said: said if r.variant == "old" else "yes"
            self.assert_held(ran := self.harness(), "--score answer")
            self.assertEqual(ran.comparison["verdict"], "better")
        chosen = self.harness("--score", "exact").json
        self.assertTrue(chosen["comparisons"][0]["ship"])
        self.assertIn("40 of 40 failed replies of A would pass", chosen["warnings"][0])

    def test_a_loss_of_form_is_held_and_a_gate_fails_only_if_the_reading_could_fail_it(self):
        cases = self.table([["q", "expected"], *([n, "it's"] for n in range(30))])
        self.server.respond = lambda request: "it's" if request.variant == "old" else "it’s"
        self.assert_held(self.harness(cases=cases), "--score answer")
        self.server.respond = lambda request: "it’s" if request.variant == "old" else "it's"
        self.assertEqual(self.harness("--fail-if", "worse", cases=cases).status, 0)
        self.server.respond = lambda r: (
            "it's" if r.number < 5 else "it’s" if r.variant == "old" else "no"
        )
        self.assertEqual(self.harness("--fail-if", "worse", cases=cases).status, 1)

    def test_a_few_stray_replies_do_not_hold_an_early_stop(self):
        self.server.respond = lambda r: (
            "Yes." if r.variant == "old" and r.number % 10 == 1 else new_is_better(r)
        )
        self.assertTrue(self.harness("--stop-early", n=300).comparison["ship"])

    def test_a_prompt_that_lists_the_wrong_letters_does_not_win(self):
        def respond(request):
            right, wrong = "ABCD"[request.number % 4], "BCDA"[request.number % 4]
            if request.variant == "old":
                return right if request.number < 24 else wrong
            return f"I rule out {', '.join(sorted(set('ABCD') - {wrong}))}. It is {wrong}."

        self.server.respond = respond
        cases = self.table([["q", "expected"], *([n, "ABCD"[n % 4]] for n in range(40))])
        for scorer in ("exact", "answer", "contains"):
            ran = self.harness("--score", scorer, cases=cases)
            held = ["reading"] if scorer == "answer" else []  # The right letter is in each reply.
            found = ran.comparison["verdict"], ran.comparison["hold_names"]
            self.assertEqual(found, ("worse", held))
        self.assertFalse(self.harness(cases=cases).comparison["ship"])

    def test_a_prompt_that_is_shown_the_answer(self):
        self.assert_held(self.harness(prompts=["old {q}", "new {q} {expected}"]), "{expected}")
        self.harness("-o", "x.csv", prompts=["new {q} {expected}", "old {q}"])
        self.assert_held(self.report("x.csv", "--baseline", "B"), "'A' is shown the answer")


class Nothing(HoldTest):
    def test_a_misspelt_key_passes_no_gate(self):
        self.server.respond = lambda request: '{"label": "yes"}'
        for gate in (("--fail-if", "worse"), ("--fail-if", "unproven"), ("--min-score", 0)):
            ran = self.harness("--json-key", "lable", *gate, n=80)
            self.assertEqual(ran.status, 1)
        self.assert_held(ran, "--json-key lable")
        self.server.respond = lambda request: "no"
        self.assertEqual(self.harness("--fail-if", "worse").status, 1)
        flags = ("--labels", "yes", "--fail-if", "worse", *self.endpoint)
        self.assertEqual(self.cli("prompt_ab", self.cases(), *PROMPTS, *flags).status, 1)

    def test_the_tester_has_the_harnesss_holds(self):
        self.server.respond = lambda request: "yes"
        arguments = (self.cases(100), "old {q}", "new {q} {expected}", *self.endpoint)
        ran = self.cli("prompt_ab", *arguments, "--fail-if", "unproven")
        self.assertEqual(ran.status, 1)
        self.assertRegex(ran.prose, r"Hold: .*\{expected\}")

    def test_one_lucky_reply_does_not_clear_a_broken_pattern(self):
        self.server.respond = lambda r: "yes" if r.variant == "old" and r.number else "is yes"
        self.assert_held(self.harness("--extract", "is (.+)"), "39 of A's 40 replies")

    def test_a_reply_that_lists_every_answer(self):
        cases = self.table([["q", "expected"], *([n, n % 10] for n in range(40))])
        self.server.respond = lambda r: "?" if r.variant == "old" else " ".join("0123456789")
        self.assert_held(self.harness("--score", "contains", cases=cases), "only guessing")
        every = json.dumps({"a": " ".join("0123456789")})
        self.server.respond = lambda r: '{"a": "?"}' if r.variant == "old" else every
        for flags in (
            ("contains", "--json-key", "a"),
            ("contains", "--extract", ': "(.*)"'),
            ("0.9*contains+0.1*f1",),
            ("regex",),
        ):
            self.assert_held(self.harness("--score", *flags, cases=cases), "only guessing")
        self.server.respond = lambda r: "?" if r.variant == "old" else f"It is {r.number % 10}."
        self.assertTrue(self.harness("--score", "contains", cases=cases).comparison["ship"])

    def test_no_floor_is_met_by_a_leak_a_share_or_a_judge_that_says_one_thing(self):
        leak = self.harness("--min-score", 90, prompts=["old {q}", "new {q} {expected}"])
        self.server.respond = lambda r: '{"tone": 10}' if "REPLY-" in r.prompt else "yes"
        kind = self.harness("--score", "judge", "--criteria", "tone", "--min-score", 90)
        self.assertEqual((leak.status, kind.status), (1, 1))
        self.requests.clear()
        self.assert_refused(self.cli("prompt_ab", "--min-valid", 0.95), "95")

    def test_typos_that_would_leave_less_to_check(self):
        cases = self.table([["q", "Expectd"], [1, "{}"]])
        self.assert_refused(self.harness("--score", "json", cases=cases), "--expected expectd")
        self.write("e.toml", 'cases = "c.csv"\n[prompts]\na = "{q}"\nfail_if = "worse"')
        self.assert_refused(self.cli("paired_harness", "run", "e.toml"), "fail_if", "move it")
        ran = self.harness("--check", "c=matches:Ctiy", prompts=["{q}", "{q} $kind"])
        self.assertRegex(" ".join(ran.json["warnings"]), r"write \{kind\}.*passed the check 'c'")

    def test_more_outages_that_look_like_replies(self):
        self.write("app.py", "def f(case): return {'text': '', 'error': 'upstream 503'}")
        self.assertEqual(self.harness(prompts=["app.py:f", "new {q}"], n=3).status, 3)
        down = error(503, "filter unavailable", code="content_filter")
        for reply in (chat("ye", "timeout"), chat("", "OTHER", usage={}), down):
            self.server.respond = lambda r, reply=reply: reply if r.variant == "old" else "yes"
            self.assertEqual(self.harness("--retries", 0, n=3).json["variants"][0]["errors"], 3)

    def test_a_baseline_that_never_gets_to_answer(self):
        for reply, words in [
            ("yes", "--extract 'is (.+)'"),
            (chat("", "length"), "--max-tokens"),
            (calling(("f", "{}")), "--score tools"),
        ]:
            self.server.respond = lambda r, reply=reply: reply if r.variant == "old" else "is yes"
            self.assert_held(self.harness("--extract", "is (.+)"), "40 replies", words)

    @needs_shared
    def test_real_results_are_held_for_a_broken_pattern_and_only_then(self):
        broken = self.report(BBH / "sports_understanding.jsonl", "--extract", r"answer is (\w+)")
        self.assert_held(broken, r"answer is (\w+)")
        pattern = json.loads((BBH / "published.json").read_text())["extract"]
        for task, verdict in [
            ("sports_understanding", "better"),
            ("word_sorting", "worse"),
            ("snarks", "inconclusive"),
            ("ruin_names", "worse"),
        ]:
            c = self.report(BBH / f"{task}.jsonl", "--extract", pattern).comparison
            self.assertEqual(
                (c["verdict"], c["ship"], c["holds"]), (verdict, verdict == "better", [])
            )

    def test_min_score(self):
        for floor, status in ((97.5, 0), (98, 1)):
            self.assertEqual(self.harness("--min-score", floor).status, status)
        self.assertEqual(self.harness("--min-score", 10, "--max-calls", 70).status, 3)
        self.requests.clear()
        self.assert_refused(self.harness("--min-score", 0.9), "90")


class Earlier(HoldTest):
    def test_a_stale_baseline(self):
        for mark in ("model", "system_fingerprint"):
            self.server.respond = lambda r, mark=mark: chat(new_is_better(r), **{mark: "may"})
            self.harness("--log", mark)
            self.server.respond = lambda r, mark=mark: chat("yes", **{mark: "june"})
            for flag in ("--reuse", "--log", "--log"):  # Running it again does not clear the hold.
                ran = self.harness(flag, mark, "--fail-if", "worse", prompts=["old {q}", "b {q}"])
                self.assertEqual(ran.status, 1)
                self.assert_held(ran, "A: may", "B: june")

    def test_a_resume_across_a_change_of_model_is_fair_to_both(self):
        self.server.respond = lambda r: chat(new_is_better(r), model=f"m{r.index > 40}")
        self.harness("--log", "log", "--max-calls", 40)
        self.assertTrue(self.harness("--log", "log").comparison["ship"])

    def test_each_edit_and_extension_is_a_try_and_a_resume_is_not(self):
        # Five clean wins give p = 0.025, which is enough once and not twice.
        self.server.respond = lambda r: "no" if r.variant == "old" and r.number % 100 < 5 else "yes"

        def tries(prompt, *flags, **options):
            self.ran = self.harness(*flags, prompts=["old {q}", prompt], **options)
            return self.ran.comparison["tries"], self.ran.comparison["ship"]

        self.harness("--log", "log", "--max-calls", 10, prompts=["old {q}", "unfinished {q}"])
        self.assertEqual([tries("b {q}", "--log", "log") for _ in "12"], [(1, True)] * 2)
        self.assertEqual(tries("c {q}", "--log", "log"), (2, False))
        self.assert_held(self.ran, "try 2", "fresh cases")
        self.assertEqual(tries("c {q}", "--log", "log", n=45), (3, False))
        self.assertEqual(tries("d {q}", "--reuse", "log", "--log", "next"), (4, False))
        self.assertEqual(tries("e {q}", "--reuse", "next"), (5, False))
        fresh = self.table([["q", "expected"], *([n, "yes"] for n in range(100, 140))], "f.csv")
        self.assertEqual(tries("c {q}", "--log", "log", cases=fresh), (1, True))

    def test_an_early_stop_waits_for_what_a_later_try_needs(self):
        self.harness("--stop-early", "--log", "log", n=200)
        c = self.harness(
            "--stop-early", "--log", "log", prompts=["old {q}", "b {q}"], n=200
        ).comparison
        self.assertEqual((c["tries"], c["ship"], c["stopped"]), (2, True, "verdict"))
        self.assertEqual(self.report("log").comparison, c)


class Units(KitTest):
    def passages(self, *flags, passages=10):
        """new wins three whole passages of ten, which could be luck."""
        self.server.respond = lambda r: "no" if r.variant == "old" and r.number < 3 else "yes"
        rows = [
            [f"Passage {p}. " + "Text. " * 19, f"q{n}", "yes"]
            for n in range(10)
            for p in range(passages)
        ]
        cases = self.table([["passage", "q", "expected"], *rows])
        return self.harness(*flags, cases=cases, prompts=["old {passage} {q}", "new {passage} {q}"])

    def test_related_cases_count_once(self):
        singly = self.passages("--unit", "none", "--log", "log")
        self.assertEqual((singly.comparison["pairs"], singly.comparison["ship"]), (100, True))
        self.assertEqual(self.report("log").comparison["pairs"], 100)
        by_default = self.passages("--log", "log2")
        self.assertIn("--unit none", by_default.json["warnings"][-1])
        self.assertEqual(self.report("log2", "--unit", "none").comparison["pairs"], 100)
        for ran in (by_default, self.report("log2"), self.report("log", "--unit", "passage")):
            c = ran.comparison
            self.assertEqual((c["pairs"], c["wins"], c["verdict"]), (10, 3, "inconclusive"))

    def test_a_few_passages_count_singly_and_the_verdict_says_so(self):
        ran = self.passages(passages=9)
        self.assertEqual(ran.comparison["pairs"], 90)
        self.assertIn("about these 9 values of passage only", ran.json["warnings"][-1])

    def test_a_short_field_is_never_the_unit(self):
        rows = [[f"topic {n % 12} " + "x" * 80, n, "yes"] for n in range(60)]
        cases = self.table([["topic", "q", "expected"], *rows])
        ran = self.harness(cases=cases, prompts=["old {q} {topic}", "new {q} {topic}"])
        self.assertEqual(ran.comparison["pairs"], 60)

    def test_limit_and_an_early_stop_take_whole_units(self):
        self.assertEqual(self.passages("--unit", "passage", "--limit", 4).comparison["pairs"], 4)
        self.assertEqual((len(self.requests), len({r.number for r in self.requests})), (80, 4))
        ran = self.passages("--unit", "passage", "--stop-early", "--log", "log", passages=60)
        self.assertEqual(ran.json["calls"]["needed"], 20 * ran.comparison["pairs"])
        self.write("export.csv", self.report("log", form="csv").out)
        self.assertEqual(self.report("export.csv").comparison["low"], ran.comparison["low"])

    def test_units_of_unequal_size_weigh_the_same(self):
        rows = [[n, v, int(v == "b" and n == 0), min(n, 1)] for n in range(10) for v in "ab"]
        data = self.report(self.table([["id", "variant", "score", "u"], *rows]), "--unit", "u").json
        self.assertEqual(data["comparisons"][0]["difference"], 0.5)
