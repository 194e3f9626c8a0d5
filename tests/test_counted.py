"""Errors, usage and other tools' scores count as what they are."""

import json
import random
import unittest
from unittest import mock

from abkit.history import falls_in
from abkit.stats import Level
from tests.support import KitTest, chat, error, new_is_better
from tests.table import BOTH_RIGHT, BROKEN, ERROR, WRONG, decision
from tests.test_peers import promptfoo


class Errors(KitTest):
    def test_a_malformed_tool_call_counts_against_the_prompt(self):
        for message in (
            "error parsing tool call: raw='{\"x\": ', err=unexpected end of JSON input",
            "Failed to parse tool call arguments as JSON: parse error at line 1, column 74",
            "Failed to parse input at pos 184: <tool_call>",
        ):
            self.server.respond = lambda r, m=message: error(500, m) if r.number < 3 else "yes"
            with self.subTest(message):
                data = self.harness(n=10, prompts=["old {q}"]).json
                self.assertEqual((data["variants"][0]["mean"], data["calls"]["made"]), (0.7, 10))

    def test_an_overflow_that_names_the_input_tokens(self):
        message = "This model's maximum context length is 4096 tokens. Your request has 5000."
        over = error(400, message, param="input_tokens")
        self.server.respond = lambda request: over if request.number == 3 else "yes"
        self.assertEqual(self.harness(n=10).json["variants"][0]["kinds"]["too_long"], 1)

    def test_a_limit_for_each_minute_is_waited_out(self):
        for message, retries, seconds in [("Slow down", 1, 60), ("try again in 45s", 4, 45)]:
            limited = error(429, message, headers={})
            answers = iter([limited, "yes"])
            self.server.respond = lambda request, answers=answers: next(answers)
            with mock.patch("abkit.running.dispatch.Pacer.wait_turn", return_value=True):
                ran = self.harness("--retries", retries, n=1, prompts=["old {q}"])
            self.assertRegex(ran.err, f"Waiting {seconds} s to retry.*--rpm")
            self.assertEqual(ran.status, 0)


class MissingScores(unittest.TestCase):
    def test_a_loss_that_the_missing_scores_could_undo_is_incomplete(self):
        pairs = [BROKEN] * 6 + [BOTH_RIGHT] * 14 + [(WRONG, ERROR)] * 6
        self.assertEqual(decision(pairs).difference.verdict, "incomplete")


class Histories(unittest.TestCase):
    def falls(self, rates, seed):
        rng = random.Random(seed)
        nights = [{str(n): float(rng.random() < rate) for n in range(100)} for rate in rates]
        return falls_in(nights, Level(0.05, len(rates) - 1), 0.05)

    def test_a_fall_is_given_once_and_its_nights_have_the_true_one_between_them(self):
        for rates in ([0.8] * 8 + [0.6] * 6, [0.8] * 8 + [0.45] * 2 + [0.8] * 4):
            for seed in range(10):
                with self.subTest(rates=rates, seed=seed):
                    [fall] = self.falls(rates, seed)
                    self.assertTrue(fall.since < 8 <= fall.night, fall)

    def test_a_slide_has_no_one_night(self):
        for seed in range(10):
            with self.subTest(seed=seed):
                [fall] = self.falls([0.9 - 0.03 * night for night in range(14)], seed)
                self.assertGreater(fall.night - fall.since, 1)


class Usage(KitTest):
    def test_writes_to_the_cache_count_at_the_dear_end(self):
        def respond(request):
            usage = {"prompt_tokens": 1000, "completion_tokens": 0}
            if request.variant == "new":
                usage |= {"prompt_tokens": 1160}
                usage["prompt_tokens_details"] = {"cache_write_tokens": 1120}
            return chat(new_is_better(request), usage=usage)

        self.server.respond = respond
        flags = ("--price", "1,1,0.1", "--max-cost-increase", 20)
        ran = self.harness(*flags, "-o", "export.csv")
        for found in (ran.comparison, self.report("export.csv", *flags).comparison):
            self.assertEqual(found["hold_names"], ["cost"])
            self.assertAlmostEqual(found["guardrails"]["cost"]["relative"], 0.44)

    def test_every_call_of_an_inspect_solver_counts(self):
        for name, last, whole in (("old", 100, 100), ("new", 63, 263)):
            samples = [
                {
                    "id": n,
                    "output": {
                        "completion": "x",
                        "usage": {"input_tokens": last, "output_tokens": 0},
                    },
                    "model_usage": {"m": {"input_tokens": whole, "output_tokens": 0}},
                    "scores": {"match": {"value": "C"}},
                }
                for n in range(9)
            ]
            self.write(f"{name}.json", json.dumps({"eval": {"task": name}, "samples": samples}))
        tokens = self.report("old.json", "new.json").comparison["guardrails"]["tokens"]
        self.assertAlmostEqual(tokens["relative"], 1.63)


class OtherToolsScores(KitTest):
    def samples(self, metric):
        for name, score in (("old", 0), ("new", 1)):
            line = {"filtered_resps": ["x"], "metrics": [metric], metric: score}
            self.rows([line | {"doc_id": n} for n in range(20)], f"samples_{name}.jsonl")
        return self.report("samples_old.jsonl", "samples_new.jsonl")

    def test_only_a_metric_where_more_is_better_decides(self):
        self.assertEqual(self.samples("acc").comparison["verdict"], "better")
        self.assert_refused(self.samples("toxicity"), "more is better")
        directions = {"toxicity": False, "acc": False, "fluency": True}
        results = {"higher_is_better": {"old": directions, "new": directions}}
        self.write("results_1.json", json.dumps(results))
        self.assertEqual(self.samples("fluency").comparison["verdict"], "better")
        for metric in ("toxicity", "acc"):
            self.assert_refused(self.samples(metric), "more is better")

    def test_a_wanted_refusal_keeps_promptfoos_score(self):
        refusal = {"output": "I will not.", "isRefusal": True}
        results = [promptfoo(n, side, response=refusal) for n in range(9) for side in (0, 1)]
        found = self.report(self.rows([{"results": {"results": results}}], "results.json"))
        self.assertEqual([variant["mean"] for variant in found.json["variants"]], [0, 1])
