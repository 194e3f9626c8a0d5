"""Stopping early, planning, gates, guardrails, groups, history and other tools' tables."""

import json
import os
import random
import re
from pathlib import Path

from paired_harness import report
from tests.support import PROMPTS, SHARED, KitTest, chat, error, needs_shared, new_is_better

BBH = SHARED / "data" / "bbh"


class StoppingEarly(KitTest):
    def test_a_clear_win_stops_and_resume_report_and_csv_agree_with_it(self):
        ran = self.harness("--stop-early", "--log", "log", n=300)
        c, calls = ran.comparison, ran.json["calls"]
        self.assertEqual((ran.status, c["verdict"], c["stopped"]), (0, "better", "verdict"))
        self.assertLess(len(self.requests), 200)
        self.assertEqual(calls["saved"], 600 - len(self.requests))
        again = self.harness("--stop-early", "--log", "log", n=300)
        self.assertEqual((again.comparison, again.json["calls"]["made"]), (c, 0))
        self.assertEqual(self.report("log").comparison, c)
        table = self.report(self.write("r.csv", self.report("log", form="csv").out)).comparison
        for key in ("verdict", "pairs", "low", "high", "p", "stopped"):
            self.assertEqual(table[key], c[key])
        self.assertIn("false verdict", self.harness("--stop-early", "--log", "log", n=400).err)

    def test_a_decided_variant_is_dropped_and_a_hopeless_one_given_up(self):
        self.server.respond = lambda r: (
            new_is_better(r) if r.variant != "same" else ["yes", "no"][r.number % 2]
        )
        data = self.harness("--stop-early", prompts=[*PROMPTS, "same {q}"], n=300).json
        new, same = data["comparisons"]
        self.assertEqual((new["stopped"], same["stopped"]), ("verdict", "futility"))
        self.assertLess(new["pairs"], same["pairs"])
        self.assertLessEqual(sum(r.variant == "new" for r in self.requests), new["pairs"] + 16)

    def test_a_gate_that_needs_proof_does_not_give_up(self):
        self.server.respond = lambda request: "yes"
        ran = self.harness("--stop-early", "--fail-if", "unproven", n=120)
        self.assertEqual((ran.status, ran.comparison["pairs"]), (0, 120))

    def test_missing_scores_put_the_stop_off(self):
        clean = self.harness("--stop-early", n=300).comparison["pairs"]
        self.server.respond = lambda r: error(500, "x") if r.number % 7 == 0 else new_is_better(r)
        c = self.harness("--stop-early", "--retries", 0, n=300).comparison
        self.assertGreater(c["pairs"], clean)
        self.assertGreater(c["worst_low"], 0)

    @needs_shared
    def test_real_data_takes_at_most_40_percent_of_the_calls(self):
        pattern = json.loads((BBH / "published.json").read_text())["extract"]
        path = BBH / "sports_understanding.jsonl"
        runs = [report(path, extract=pattern, stop_early=True, seed=seed) for seed in range(30)]
        ends = [run.to_dict()["comparisons"][0] for run in runs]
        self.assertEqual({c["verdict"] for c in ends}, {"better"})
        self.assertLessEqual(sum(c["pairs"] for c in ends) / 30 / 250, 0.4)


class Planning(KitTest):
    def plan(self, *flags):
        return self.cli("paired_harness", "plan", *flags, "--format", "json").json

    def test_cases_for_an_effect_and_the_reverse(self):
        for flags, cases in [
            (("--effect", 10), 155),
            (("--effect", 5), 626),
            (("--effect", 20, "--disagreement", 0.3, "--power", 80), 57),
            (("--fail-if", "unproven"), 644),
        ]:
            self.assertEqual(self.plan(*flags)["cases"], cases)
        for flags in (("--variants", 2), ("--stop-early",), ("--power", 0.9)):
            self.assertGreater(self.plan("--effect", 10, *flags)["cases"], 180)
        self.assertAlmostEqual(self.plan("--cases", 155)["effect"], 0.1, delta=0.001)
        self.assertIsNone(self.plan("--cases", 3)["effect"])
        self.assertIn(
            "155 cases (310 calls)", self.cli("paired_harness", "plan", "--effect", 10).out
        )

    def test_a_pilot_gives_disagreement_cost_and_time(self):
        self.harness("--log", "log", "--price", "1000,0")
        plan = self.plan("--effect", 10, "--pilot", "log", "--rpm", 1)
        self.assertEqual((plan["disagreement"], plan["seconds"]), (21 / 40, plan["calls"] * 60))
        self.assertAlmostEqual(plan["cost"], plan["calls"] * 0.01)

    def test_questions_without_an_answer(self):
        for flags in ((), ("--effect", 0), ("--effect", 30, "--disagreement", 0.1)):
            self.assert_refused(self.cli("paired_harness", "plan", *flags))

    def test_one_line_comes_before_a_run_and_a_dry_run_stops_there(self):
        ran = self.harness("--dry-run", n=155)
        self.assertEqual(
            ran.err, "310 calls; 155 cases can detect a difference of about 10 points.\n"
        )
        self.assertRegex(ran.out, r"(?s)old case \d+.*new case \d+")
        self.assertEqual((ran.status, self.requests, os.path.exists("runs")), (0, [], False))
        self.assertEqual(self.harness(n=155).err, ran.err)


EQUALS = ["old {q}", "old {q}."]  # Two requests that get the same reply.


class Gates(KitTest):
    def test_each_gate_passes_and_fails(self):
        twins, backwards = EQUALS, PROMPTS[::-1]
        for gate, prompts, n, status in [
            ("worse", twins, 25, 0),
            ("worse", backwards, 25, 1),
            ("unproven", twins, 80, 0),
            ("unproven", twins, 25, 1),
            ("no-ship", PROMPTS, 25, 0),
            ("no-ship", twins, 80, 1),
        ]:
            ran = self.harness("--fail-if", gate, prompts=prompts, n=n)
            self.assertEqual(ran.status, status, (gate, n))

    def test_a_report_applies_only_its_own_gate_but_stops_where_the_run_did(self):
        flags = ("--fail-if", "unproven", "--stop-early", "--log", "log")
        ran = self.harness(*flags, prompts=EQUALS, n=25)
        again = self.report("log")
        self.assertEqual((ran.status, again.status, again.comparison["pairs"]), (1, 0, 25))
        self.assertEqual(self.report("log", "--fail-if", "unproven").status, 1)

    def test_a_pass_says_what_could_have_been_missed(self):
        ran = self.harness("--fail-if", "worse", prompts=EQUALS, n=25, form="text")
        self.assertIn("A drop of up to 13.3 points could have been missed", ran.prose)

    def test_an_incomplete_run_never_passes(self):
        for gate in ("worse", "unproven", "no-ship"):
            ran = self.harness("--fail-if", gate, "--max-calls", 78)
            again = self.report(ran.json["log"], "--fail-if", gate)
            self.assertEqual((ran.status, again.status), (3, 3))

    def test_stopping_early_does_not_fail_a_small_loss_that_is_within_the_margin(self):
        rows = [[i, name, int(name == "a" or i % 40 > 0)] for i in range(1000) for name in "ab"]
        table = self.table([["id", "variant", "score"], *rows])
        for seed in range(3):
            ran = self.report(table, "--stop-early", "--fail-if", "unproven", "--seed", seed)
            self.assertEqual((ran.status, ran.comparison["verdict"]), (0, "worse"))

    def test_guardrails_hold_a_win_and_name_the_reason(self):
        def respond(request):
            tokens = 10 if request.variant == "old" else 14 + 2 * (request.number % 2)
            return chat(new_is_better(request), usage={"input_tokens": tokens, "output_tokens": 0})

        self.server.respond = respond
        c = self.harness("--max-tokens-increase", 40).comparison
        tokens = c["guardrails"]["tokens"]
        self.assertEqual((c["verdict"], c["ship"], tokens["difference"]), ("better", False, 5))
        self.assertAlmostEqual(tokens["high"], 5 + 2.02269 / 39**0.5, 4)
        self.assertEqual(c["hold_names"], ["tokens"])
        self.assertIn("by +50%, which is over your limit of +40%", c["holds"][0])
        self.assertTrue(self.harness("--max-tokens-increase", 50).comparison["ship"])
        self.assertIn("unknown", self.harness("--max-cost-increase", 99).comparison["holds"][0])


class Tables(KitTest):
    def test_a_group_that_loses_is_seen_behind_an_overall_win(self):
        rows = [["id", "variant", "score", "language"]]
        for i in range(100):
            language = "Welsh" if i < 15 else "English"
            rows += [[i, "a", int(i < 15), language], [i, "b", int(i >= 15), language]]
        ran = self.report(self.table(rows), "--by", "language", form="text")
        self.assertIn("b is better than a", ran.prose)
        self.assertIn("Where language is 'Welsh', b is worse", ran.prose)
        self.assertIn("Welsh worse 15 100.0% 0.0% -100.0", ran.prose)
        self.assertNotIn("Ship it", ran.prose)
        alone = self.report(self.table(rows[:31], "welsh.csv")).comparison
        grouped = self.report("cases.csv", "--by", "language").comparison["groups"][0]
        self.assertAlmostEqual(grouped["p"], 2 * alone["p"])

    def test_scores_as_other_tools_write_them(self):
        text = "Export\nID;Variant;Score\n1;a;0,5\n1;b;TRUE\n2;a;fail\n2;b;\n3;a;1\n"
        data = self.report(self.write("r.csv", text)).json
        self.assertEqual([v["mean"] for v in data["variants"]], [0.5, 1])
        self.assertEqual((data["comparisons"][0]["pairs"], data["calls"]["missing"]), (1, 2))

    def test_a_failed_call_that_another_tool_scored_0_is_an_error(self):
        text = "id,variant,score,error\n1,a,1,\n1,b,0,HTTP 500\n2,a,1,\n2,b,1,"
        b = self.report(self.write("r.csv", text)).json["variants"][1]
        self.assertEqual((b["mean"], b["errors"]), (1, 1))

    def test_a_variant_that_is_spelt_two_ways_is_pointed_out(self):
        ran = self.report(self.write("r.csv", "id,variant,score\n1,a,1\n1,b,0\n2,a,1\n2,B,0"))
        self.assertIn("'b' and 'B' look alike", ran.json["warnings"][0])

    def test_bad_tables(self):
        for text, words in [
            ("id,variant,score\n1,a,7\n1,b,1", "line 2"),
            ("id,score\n1,1", "variant"),
            ("id,variant,output\n1,a,x\n1,b,x", "expected"),
            ("id,variant,score\n1,a,1", "two variants"),
            ("id,variant,output,expected\n1,a,x,x\n1,b,x,y", "another expected answer"),
        ]:
            self.assert_refused(self.report(self.write("r.csv", text)), "r.csv", words)

    def test_the_order_of_rows_changes_nothing(self):
        rng = random.Random(5)
        rows = [[i, name, rng.random()] for i in range(30) for name in "ab"]
        results = [
            self.report(
                self.table([["id", "variant", "score"], *order]), "--baseline", "a"
            ).comparison
            for order in (rows, rng.sample(rows, len(rows)))
        ]
        self.assertEqual(*results)

    @needs_shared
    def test_published_results_are_reproduced(self):
        published = json.loads((BBH / "published.json").read_text())
        for task, facts in published["tasks"].items():
            data = self.report(BBH / f"{task}.jsonl", "--extract", published["extract"]).json
            c, paired = data["comparisons"][0], facts["paired"]
            counts = (paired["cot_only"], paired["direct_only"], paired["both"] + paired["neither"])
            self.assertEqual((c["wins"], c["losses"], c["ties"]), counts)
            for variant in data["variants"]:
                self.assertAlmostEqual(variant["mean"] * 100, facts["published"][variant["name"]])

    def test_several_logs_show_where_the_verdict_flipped(self):
        nights = [new_is_better, lambda request: error(429, "PerDay"), lambda request: "yes"]
        for day, self.server.respond in enumerate(nights, 1):
            self.harness("--log", log := Path(f"{9 - day}.jsonl"))
            log.write_text(re.sub(r'"date":"[\d-]+', f'"date":"2026-03-0{day}', log.read_text()))
        logs = sorted(Path().glob("*.jsonl"))
        runs = self.report(*logs).json["runs"]
        self.assertEqual([run["flipped_from"] for run in runs], [None, None, "better"])
        self.assertIn(
            "from better to inconclusive on 2026-03-03", self.report(*logs, form="text").prose
        )
