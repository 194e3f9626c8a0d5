"""Runs when PROMPT_AB_TEST_URL names a server of smollm2-360m-instruct."""

import os
import unittest

from tests.support import ROOT, KitTest

URL = os.environ.get("PROMPT_AB_TEST_URL")
FIXTURES = ROOT / "fixtures"


@unittest.skipUnless(URL, "set PROMPT_AB_TEST_URL to test against a real model")
class RealModel(KitTest):
    def setUp(self):
        super().setUp()
        os.environ.update(MC_BASE_URL=URL, MC_MODEL="smollm2-360m-instruct")

    def compare(self, *prompts_and_flags):
        args = (FIXTURES / "quiz.csv", *prompts_and_flags, "--max-tokens", 8, "--format", "json")
        return self.cli("paired_harness", "run", *args)

    def test_a_real_difference_is_found(self):
        ran = self.compare(FIXTURES / "plain.txt", FIXTURES / "examples.txt", "--stop-early")
        self.assertEqual((ran.comparison["verdict"], ran.json["recorded"]), ("better", None))

    def test_a_prompt_does_not_beat_itself_on_the_responses_api(self):
        ran = self.compare(*[FIXTURES / "examples.txt"] * 2, "--limit", 16, "--api", "responses")
        self.assertEqual((ran.comparison["verdict"], ran.comparison["pairs"]), ("inconclusive", 16))
        self.assertGreater(ran.json["variants"][0]["mean"], 0)

    def test_the_sensitivity_example_calls_the_model(self):
        data = self.cli("prompt_ab", "--limit", 6, "--format", "json").json
        self.assertEqual((data["calls"]["made"], data["calls"]["missing"]), (18, 0))
        self.assertGreater(data["rows"][0]["valid"], 0)
