"""`paired_harness.compare`."""

import contextlib
import io
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ab_client import CallError, Client
from ab_input import InputError
from paired_harness import compare, report
from tests.support import KitTest, error

CASES = [{"question": f"q{i}", "context": f"c{i}", "expected": f"c{i}"} for i in range(10)]
VARIANTS = {"bare": "{question}", "informed": {"template": "{question}\n{context}"}}


def last_line(prompt):
    return prompt.splitlines()[-1]


class Compare(KitTest):
    def setUp(self):
        super().setUp()
        self.enterContext(contextlib.redirect_stderr(io.StringIO()))

    def test_the_result(self):
        # The context is the answer itself, which is a leak unless it is meant.
        self.assertIsNone(compare(CASES, VARIANTS, model=last_line).winner())
        result = compare(CASES, VARIANTS, model=last_line, accept="leak")
        self.assertEqual(result.winner(), "informed")
        self.assertEqual(result.all_scores(), {"bare": 0, "informed": 1})
        self.assertEqual({case["best"] for case in result.cases()}, {"informed"})
        self.assertEqual(result.winning_variant().format(question="a", context="b"), "a\nb")
        result.print_report(file=(out := io.StringIO()))
        self.assertIn("informed is better than bare", out.getvalue())
        self.assertEqual(os.listdir(), [])

    def test_a_winner_takes_evidence(self):
        self.assertIsNone(compare(CASES[:3], VARIANTS, model=last_line).winner())
        self.assertEqual(
            compare(CASES, VARIANTS, last_line, baseline="informed").winner(), "informed"
        )

    def test_a_result_in_doubt_has_no_winner(self):
        result = compare(CASES, VARIANTS, model=last_line, extract=r"c\d")
        self.assertEqual((result.all_scores()["informed"], result.winner()), (1, None))

    def test_an_object_with_generate_whose_exceptions_are_call_errors(self):
        class Flaky:
            def generate(self, prompt):
                if prompt == "q3":
                    raise RuntimeError("refused " + os.environ["MY_API_KEY"])
                return None if prompt == "q4" else last_line(prompt)

        os.environ["MY_API_KEY"] = "a-long-secret"
        data = compare(CASES, VARIANTS, model=Flaky()).to_dict()
        self.assertEqual((data["variants"][0]["errors"], data["comparisons"][0]["pairs"]), (2, 8))
        self.assertIn("RuntimeError: refused [hidden]", [f["message"] for f in data["failures"]])

    def test_functions_as_scorers_in_a_blend(self):
        score = {(lambda reply, case: 1): 1, (lambda reply, case: 0.5): 1, "exact": 2}
        result = compare(CASES, VARIANTS, model=last_line, score=score)
        self.assertEqual(result.all_scores(), {"bare": 0.375, "informed": 0.875})

    def test_a_function_as_the_judge(self):
        def judge(prompt):
            return '{"tone": 10}' if re.search(r"(?m)^c\d$", prompt) else '{"tone": 1}'

        result = compare(CASES, VARIANTS, last_line, "judge", judge_model=judge, criteria=["tone"])
        self.assertEqual(result.all_scores(), {"bare": 0, "informed": 1})

    def test_a_temperature_that_a_function_cannot_take_is_not_dropped_silently(self):
        compare(CASES, VARIANTS, model=last_line, temperature=1)
        self.assertIn("bare loses temperature", sys.stderr.getvalue())

    def test_the_kits_client_and_a_path(self):
        client = Client("m", self.server.url, max_tokens=7)
        self.assertEqual(client.generate("new 1 {x}"), "yes")
        variants = {"old": "old {q}", "new": "new {q}"}
        for made in (80, 0):
            result = compare(self.cases(), variants, model=client, log="log")
            self.assertEqual((result.winner(), result.to_dict()["calls"]["made"]), ("new", made))
        self.assertEqual({request.body["max_tokens"] for request in self.requests}, {7})
        self.server.respond = lambda request: error(401, "no")
        with self.assertRaisesRegex(CallError, "API key"):
            compare(self.cases(), variants, model=client)

    def test_mistakes_raise_before_any_call(self):
        asked = []
        for cases, options, words in [
            ([*CASES, {"question": "q", "expected": "e"}], {}, r"case 11.*\{context\}"),
            (CASES, {"repeat": 2}, "unknown option 'repeat'"),
            (["text"], {}, "dict"),
        ]:
            with self.assertRaisesRegex(InputError, words):
                compare(cases, VARIANTS, model=asked.append, **options)
        self.assertEqual(asked, [])

    def test_report_weighs_every_log_that_it_is_given_or_refuses(self):
        for log in ("one", "two"):
            compare(CASES, VARIANTS, model=last_line, log=log)
        for logs, words in ((["one", "two"], "pair=True"), ([], "takes a run log")):
            with self.assertRaisesRegex(InputError, words):
                report(logs)
        scores = report("one", details=True, format="json").all_scores()
        self.assertEqual(scores, {"bare": 0, "informed": 1})

    def test_main_runs_in_any_thread(self):
        with ThreadPoolExecutor() as pool:
            self.assertIn("Ship it.", pool.submit(self.cli, "paired_harness").result().out)

    def test_a_client_never_retries_for_ever(self):
        self.server.respond = lambda request: error(500, "down")
        with self.assertRaisesRegex(InputError, "retries"):
            Client("m", self.server.url, retries=-1)
        with self.assertRaises(CallError):
            Client("m", self.server.url, retries=None).generate("hello")
        self.assertEqual(len(self.requests), 1)

    def test_the_advice_for_a_damaged_log_works(self):
        self.harness("--log", "log")
        Path("log").write_text(Path("log").read_text().replace('"calls":', '"cals":', 1))
        self.assertIn("as --reuse", self.report("log").err)
        self.assertEqual(self.harness("--reuse", "log", "--log", "new").json["calls"]["made"], 0)
        self.assertTrue(self.report("new").comparison["ship"])

    def test_an_empty_check_is_a_mistake(self):
        with self.assertRaisesRegex(InputError, "NAME=HOW"):
            compare(CASES, VARIANTS, model=last_line, check="")
