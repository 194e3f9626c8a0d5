"""`paired_harness.py run`: what is asked, in what order, and what is concluded."""

import json
import os
import threading
from collections import Counter
from pathlib import Path

from tests.support import PROMPTS, KitTest, chat, new_is_better


class Verdicts(KitTest):
    def test_a_better_prompt_ships_and_names_the_case_it_broke(self):
        ran = self.harness()
        c, (old, new) = ran.comparison, ran.json["variants"]
        self.assertEqual((ran.status, c["verdict"], c["ship"]), (0, "better", True))
        self.assertEqual([c[k] for k in ("pairs", "wins", "losses", "ties")], [40, 20, 1, 19])
        self.assertEqual((c["difference"], c["broken"]), (19 / 40, ["k0"]))
        self.assertEqual((old["name"], old["mean"], new["mean"]), ("A", 0.5, 39 / 40))
        self.assertEqual(c["win_share"]["mean"], 29.5 / 40)
        self.assertEqual((ran.json["calls"]["made"], ran.json["calls"]["reused"]), (80, 0))

    def test_the_text_report_leads_with_the_verdict(self):
        ran = self.harness(form="text")
        self.assertTrue(ran.out.startswith("B is better than A: +47.5 points (95% interval"))
        for words in (
            "Ship it.",
            "fixed 20 cases, broke 1 and tied 19",
            "(the paired t)",
            "Broken by B (1 of",
        ):
            self.assertIn(words, ran.prose)

    def test_baseline_flag_turns_the_comparison_round(self):
        c = self.harness("--baseline", "B").comparison
        self.assertEqual((c["baseline"], c["verdict"], c["ship"]), ("B", "worse", False))

    def test_equal_prompts_are_inconclusive_until_there_are_enough_cases(self):
        self.server.respond = lambda request: "yes"
        ran = self.harness(n=25, form="text")
        self.assertIn("rule out a loss of more than 13.3 points", ran.prose)
        self.assertIn("about 73 new cases would give a verdict", ran.prose)
        self.assertEqual(self.harness(n=73).comparison["verdict"], "equivalent")

    def test_a_tie_at_zero_points_at_the_set_up(self):
        self.server.respond = lambda request: chat("", "length")
        ran = self.harness(n=4)
        self.assertIn("4 of 4 replies of A were cut off", ran.json["warnings"][0])
        self.assertIn("a higher --max-tokens", ran.comparison["holds"][0])

    def test_prompts_that_give_a_constant_answer_or_contain_the_answer(self):
        rows = [["q", "expected"], *([n, "yes" if n < 3 else "no"] for n in range(10))]
        self.server.respond = lambda request: "yes"
        ran = self.harness(cases=self.table(rows), prompts=["{q}", "{q} {Expected}"])
        self.assertIn("Prompt B contains {expected}", ran.err)
        self.assertIn("says 'yes'", ran.json["warnings"][-1])

    def test_a_win_below_the_threshold_is_held(self):
        ran = self.harness("--ship-at", 50, form="text")
        self.assertIn("it is below the 50 points", ran.prose)

    def test_several_variants_are_corrected_for(self):
        two = self.harness().comparison
        three = self.harness(prompts=(*PROMPTS, "newer {q}")).comparison
        self.assertAlmostEqual(three["p"], 2 * two["p"])
        self.assertLess(three["low"], two["low"])

    def test_alpha_is_a_fraction_or_points(self):
        low = [self.harness("--alpha", alpha).comparison["low"] for alpha in (0.01, 1, 0.05)]
        self.assertEqual(low[0], low[1])
        self.assertLess(low[0], low[2])

    def test_repeats_are_real_calls_but_the_case_is_the_unit(self):
        answers = iter(["x", "y", "yes"] * 2)
        self.server.respond = lambda request: next(answers)
        ran = self.harness("--repeats", 3, "--concurrency", 1, "--log", "log", n=1)
        texts = Counter(record["text"] for record in self.records("log", "reply"))
        self.assertEqual((texts, ran.comparison["pairs"]), ({"x": 2, "y": 2, "yes": 2}, 1))
        self.assertIn(["k0"], [variant["unstable"] for variant in ran.json["variants"]])


class Order(KitTest):
    def sequence(self, *flags):
        self.requests.clear()
        self.harness("--concurrency", 1, *flags)
        return [(request.number, request.variant) for request in self.requests]

    def test_cases_are_shuffled_and_their_calls_go_back_to_back_in_random_order(self):
        calls = self.sequence()
        numbers = [number for number, _ in calls]
        self.assertEqual(numbers[::2], numbers[1::2])
        self.assertNotEqual(numbers, sorted(numbers))
        self.assertEqual({variant for _, variant in calls[::2]}, {"old", "new"})
        self.assertEqual(calls, self.sequence())
        self.assertNotEqual(calls, self.sequence("--seed", 1))
        self.assertEqual(calls[:10], self.sequence("--limit", 5))

    def test_one_slow_reply_does_not_hold_up_the_others(self):
        everything_else_came = threading.Event()

        def respond(request):
            if request.index == 80:
                everything_else_came.set()
            return "yes" if request.index > 1 or everything_else_came.wait(20) else "held up"

        self.server.respond = respond
        self.assertEqual([v["mean"] for v in self.harness().json["variants"]], [1, 1])

    def test_concurrency_is_the_number_of_calls_in_flight(self):
        together = threading.Barrier(6, timeout=20)
        self.server.respond = lambda request: str(together.wait() * 0 or "yes")
        self.assertEqual(
            self.harness("--concurrency", 6, "--retries", 0, n=6).comparison["ties"], 6
        )


class Usage(KitTest):
    def test_cost_comes_from_the_price_or_the_provider_and_unknown_is_not_zero(self):
        self.assertIsNone(self.harness(n=4).json["variants"][0]["cost"])
        priced = self.harness("--price", "100,1000", n=4).json["variants"][0]
        self.assertAlmostEqual(priced["cost"], 4 * (10 * 100 + 2 * 1000) / 1e6)
        self.server.respond = lambda request: chat("yes", usage={"cost": 0.25})
        variant = self.harness(n=4).json["variants"][0]
        self.assertEqual((variant["cost"], variant["tokens"]), (1, None))

    def test_refusals_and_cut_off_replies_are_tallied_and_count_against_the_prompt(self):
        flagged = {"choices": [{"message": {"content": None, "refusal": "yes"}}]}
        replies = [
            flagged,
            "I'm sorry, but I can't help with that.",
            chat("ye", "length"),
            "",
            "yes",
        ]
        self.server.respond = lambda request: replies[request.number]
        v = self.harness(n=5).json["variants"][0]
        counts = [v["mean"], v["refusals"], v["cut_off"], v["kinds"]["empty"], v["errors"]]
        self.assertEqual(counts, [0.2, 2, 1, 1, 0])

    def test_a_changed_model_is_pointed_out(self):
        self.server.respond = lambda request: chat("yes", model=f"m{request.index // 6}")
        self.assertIn("more than one model", self.harness(n=4).json["warnings"][0])


class Log(KitTest):
    def test_every_run_writes_a_new_log_and_calls_again(self):
        logs = [self.harness(n=3).json["log"] for _ in range(2)]
        self.assertEqual((len(os.listdir("runs")), len(self.requests)), (2, 12))
        header, reply = self.records(logs[0])[0], self.records(logs[0], "reply")[0]
        self.assertEqual((header["format"], header["seed"]), (1, 0))
        self.assertEqual([v["template"] for v in header["variants"]], list(PROMPTS))
        self.assertLessEqual({"case", "text", "latency", "input_tokens", "model"}, set(reply))

    def test_report_repeats_the_run_and_can_score_it_another_way(self):
        self.server.respond = lambda request: f"I say {new_is_better(request)}."
        ran = self.harness("--log", "log", "--margin", 20)
        os.remove("cases.csv")
        again = self.report("log").json
        self.assertEqual(again["comparisons"], ran.json["comparisons"])
        self.assertEqual((again["calls"]["made"], again["calls"]["reused"]), (0, 80))
        self.assertIn("--score answer", again["comparisons"][0]["holds"][0])
        self.assertEqual(self.report("log", "--score", "contains").comparison["wins"], 20)
        self.assertEqual(len(self.requests), 80)

    def test_the_sample_of_format_1_still_opens_whole(self):
        sample = Path(__file__).with_name("samples") / "run-format-1.jsonl"
        data = self.report(sample).json
        self.assertEqual(data["calls"]["missing"], 0)
        self.assertEqual((data["comparisons"][0]["pairs"], data["judge"]["calls"]), (3, 6))

    def test_a_newer_format_asks_for_an_upgrade(self):
        self.write("log", json.dumps({"kit": "prompt-ab", "type": "run", "format": 2}) + "\n")
        self.assert_refused(self.report("log"), "format 2", "upgrade")


class BadInput(KitTest):
    def test_bad_flags(self):
        for flags in [
            ("--repeats", 0),
            ("--concurrency", "many"),
            ("--alpha", 0),
            ("--alpha", "nan"),
            ("--margin", -1),
            ("--price", 3),
            ("--score", "vibes"),
            ("--extract", "("),
            ("--baseline", "Z"),
            ("--by", "colour"),
            ("--expected", "answer"),
            ("--max-calls", 1),
            ("--timeout", "inf"),
            ("--rubric", "Be strict."),
            ("--frobnicate",),
        ]:
            with self.subTest(flags):
                self.assert_refused(self.harness(*flags), flags[0].lstrip("-"))

    def test_missing_files_and_prompts(self):
        self.assert_refused(self.harness(cases="nope.csv"), "nope.csv")
        self.assert_refused(self.harness(prompts=["nope.txt", "{q}"]), "nope.txt")
        self.assert_refused(self.harness("--fail-if", "worse", prompts=["{q}"]), "two prompts")
        self.assert_refused(self.report("nope.jsonl"), "nope.jsonl")
        self.assert_refused(self.cli("paired_harness", "runn"), "runn")

    def test_own_files_never_get_a_replay(self):
        self.assert_refused(self.cli("paired_harness", "run", self.cases(), *PROMPTS), "--model")
