"""Fewer calls: the race, reuse, pairing old logs, and forecasts."""

import os
import random
import re
from pathlib import Path

from tests.support import KitTest, chat, error, new_is_better

RATES = {"base": 0.5, "poor": 0.1, "fair": 0.45, "good": 0.6, "best": 0.9}
RACERS = {name: name + " {q}" for name in RATES}


def racing(request):
    return "yes" if random.Random(request.prompt).random() < RATES[request.variant] else "no"


class Race(KitTest):
    def race(self, *flags, names=RATES, respond=racing, **options):
        self.server.respond = respond
        prompts = [self.write(f"{name}.txt", RACERS[name]) for name in names]
        return self.harness("--pick-best", *flags, prompts=prompts, **{"n": 120} | options)

    def ends(self, ran):
        return ran.json["best"], [
            (c["stopped"], c["pairs"], c["low"], c["ship"]) for c in ran.json["comparisons"]
        ]

    def test_losers_are_dropped_the_same_way_however_it_is_run(self):
        ran = self.race("--log", "log", "--concurrency", 1)
        best, ends = self.ends(ran)
        self.assertEqual(
            (best, [(end[0], end[3]) for end in ends]),
            ("best", [("dropped", False)] * 3 + [(None, True)]),
        )
        self.assertEqual(ran.json["calls"]["saved"], 600 - len(self.requests))
        self.assertLess(len(self.requests), 360)
        self.assertEqual(self.race("--log", "log").json["calls"]["made"], 0)
        self.assertEqual(self.race("--log", "slow", "--max-calls", 100).status, 3)
        self.write("export.csv", self.report("log", form="csv").out)
        for again in (
            self.race("--concurrency", 16),
            self.race("--log", "slow"),
            self.report("log"),
            self.report("export.csv"),
        ):
            self.assertEqual(self.ends(again), (best, ends))
        prose = self.report("log", form="text").prose
        self.assertRegex(
            prose,
            r"^best is better.*best finished 120.*poor dropped 1\d.*runner-up.*race saved",
        )

    def test_with_an_early_stop_and_with_units(self):
        ran = self.race("--stop-early")
        self.assertEqual(
            (ran.json["best"], ran.json["comparisons"][3]["stopped"]), ("best", "verdict")
        )
        cases = self.table([["q", "u", "expected"], *([n, n // 3, "yes"] for n in range(120))])
        ran = self.race("--unit", "u", cases=cases)
        self.assertEqual([c["pairs"] % 5 for c in ran.json["comparisons"]], [0] * 4)
        self.assertEqual((ran.json["best"], ran.json["comparisons"][3]["pairs"]), ("best", 40))

    def test_an_outage_drops_nobody_and_a_dropped_loser_passes_no_gate(self):
        ran = self.race(
            respond=lambda r: error(500, "x") if r.variant == "best" and r.number % 2 else racing(r)
        )
        self.assertIsNone(ran.json["comparisons"][3]["stopped"])
        for gate in ("worse", "unproven", "no-ship"):
            ran = self.race("--fail-if", gate, names=["best", "poor"])
            self.assertEqual(
                (ran.status, ran.json["best"], ran.comparison["stopped"]), (1, "best", "dropped")
            )

    def test_the_tester_races_its_rewordings(self):
        self.server.respond = lambda request: "yes" if "REVIEW" in request.prompt else "no"
        flags = (
            "--reword",
            9,
            "--pick-best",
            "--labels",
            "yes,no",
            "--log",
            "log",
            "--format",
            "json",
        )
        data = self.cli(
            "prompt_ab", self.cases(), "Say yes or no.\n\nReview: {q}", *flags, *self.endpoint
        ).json
        self.assertEqual(
            [r["edit"] for r in data["rows"] if r["name"] == data["best"]], ["headings in capitals"]
        )
        self.assertLess(len(self.requests), 250)
        self.assertEqual(self.report("log").json["best"], data["best"])


class Reuse(KitTest):
    def test_a_second_edit_makes_only_its_own_calls(self):
        first = self.harness().json["log"]
        before = Path(first).read_bytes()
        ran = self.harness("--reuse", first, prompts=["old {q}", "newer {q}"])
        self.assertEqual([ran.json["calls"][key] for key in ("made", "reused")], [40, 40])
        self.assertEqual((Path(first).read_bytes(), len(self.requests)), (before, 120))
        os.remove(first)
        self.assertRegex(
            self.report(ran.json["log"], form="text").prose, r"Ship it.*80 reused from 2\d{3}-"
        )
        self.requests.clear()
        for path in ("gone.jsonl", "cases.csv"):
            self.assert_refused(self.harness("--reuse", path), path)

    def test_a_run_names_the_log_that_would_save_calls_and_still_calls_afresh(self):
        stopped = self.harness("--max-calls", 30).json["log"]
        ran = self.harness()
        self.assertIn(f"made 30 of these calls; to continue it, add --log {stopped}", ran.err)
        again = self.harness(prompts=["old {q}", "newer {q}"])
        self.assertIn(
            f"made 40 of these calls; to pay only once, add --reuse {ran.json['log']}", again.err
        )
        self.assertEqual(len(self.requests), 30 + 80 + 80)

    def test_an_afternoons_edits_are_paired_with_any_as_the_baseline(self):
        self.server.respond = lambda r: "no" if r.variant == "bad" else new_is_better(r)
        self.harness("--log", "1")
        self.harness("--log", "1", prompts=["old {q}", "bad {q}"])
        self.harness("--log", "2", "--reuse", "1", prompts=["old {q}", "newer {q}"], n=30)
        self.requests.clear()
        data = self.report("1", "2", "--pair", "--baseline", "B").json
        ends = [(c["variant"], c["verdict"], c["pairs"]) for c in data["comparisons"]]
        self.assertEqual(
            ends, [("A", "worse", 40), ("B-2", "worse", 40), ("B-3", "inconclusive", 30)]
        )
        self.assertEqual((self.requests, data["incomplete"]), ([], False))

    def test_one_prompt_on_last_months_model_and_todays(self):
        for month, said in (("may", "no"), ("june", "yes")):
            self.server.respond = lambda r, said=said, month=month: chat(said, model=month)
            self.harness("--log", month, prompts=["{q}"])
        c = self.report("may", "june", "--pair").comparison
        self.assertEqual((c["variant"], c["difference"], c["ship"]), ("A-2", 1, False))

    def test_pairing_tells_a_stop_from_an_unfinished_run(self):
        for number, how in enumerate(("--pick-best", "--stop-early")):
            self.harness(how, "--max-calls", 20, "--log", number, n=200)
            self.assertEqual(self.report(number, "--pair", "--fail-if", "worse").status, 3)
        ran = self.harness("--stop-early", "--log", 1, n=200).comparison
        c = self.report(1, "--pair").comparison
        self.assertEqual((c["ship"], c["tries"], c["low"]), (True, 1, ran["low"]))

    def test_pairing_trusts_neither_an_edited_scorer_nor_ids_alone(self):
        for log, passes in (("strict", False), ("loose", True)):
            self.write("s.py", f"def f(reply, case): return {passes}")
            self.harness("--log", log, "--score", "s.py:f", prompts=[log + " {q}"])
        self.assertEqual(self.report("strict", "loose", "--pair").status, 3)
        again = self.report("strict", "loose", "--pair", "--score", "s.py:f")
        self.assertEqual(again.comparison["ties"], 40)
        other = self.table([["id", "question", "expected"], ["k1", 1, "yes"]])
        self.harness("--log", "other", cases=other, prompts=["x {question}"])
        self.requests.clear()
        self.assert_refused(self.report("strict", "other", "--pair"), "share no input")

    def test_an_id_that_was_given_to_another_question_is_not_paired(self):
        for log in "12":
            cases = self.table([["id", "q", "expected"], ["a", 5, "yes"], ["b", log, "yes"]])
            self.harness("--log", log, cases=cases, prompts=[log + " {q}"])
        self.assertEqual(self.report("1", "2", "--pair").comparison["pairs"], 1)


class Forecasts(KitTest):
    def test_plan_gives_calls_and_days(self):
        def plan(*flags):
            return self.cli(
                "paired_harness", "plan", "--effect", 10, *flags, "--format", "json"
            ).json

        self.assertEqual([plan()[key] for key in ("expected_calls", "days")], [310, 7])
        self.assertEqual(plan("--max-calls", 1000)["days"], 1)
        race = plan("--variants", 9, "--pick-best")
        self.assertLess(race["expected_calls"], race["calls"] / 2)

    def test_a_dry_run_counts_what_is_left_to_pay(self):
        self.harness("--log", "log", "--max-tokens", 10, prompts=["old {q}"])
        out = self.harness(
            "--dry-run",
            "--reuse",
            "log",
            "--price",
            "0,1000",
            "--max-tokens",
            10,
            "--max-calls",
            15,
        ).out
        self.assertEqual(
            re.search(r"Expect (\d+) calls: (\d) days.*about ([\d.]+)\.", out).groups(),
            ("40", "3", "0.400000"),
        )
        self.assertEqual(len(self.requests), 40)
