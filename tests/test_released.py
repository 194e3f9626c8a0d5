"""What each earlier release promised. Never change an expected value here."""

import importlib
import json
import re
import shutil
import socket
from pathlib import Path
from unittest import mock

from paired_harness import compare
from tests.support import ROOT, KitTest

SAMPLES = ROOT / "tests/samples"
PUBLIC = {
    "paired_harness": ["compare", "main", "report"],
    "prompt_ab": ["main", "measure"],
    "ab_live": ["PromptExperiment", "main"],
    "ab_client": ["CallError", "Client"],
    "ab_input": ["InputError"],
}
FLAGS = {
    "paired_harness run": (
        "alpha api api-key-env api-key-header base-url baseline by check concurrency criteria "
        "dry-run encoding expected extract fail-if format header help json-key judge-api-key-env "
        "judge-base-url judge-max-tokens judge-model judge-price judge-sees limit log margin "
        "max-calls max-cost-increase max-latency-increase max-tokens max-tokens-increase "
        "min-score model output pick-best price repeats retries reuse rpm rubric score seed "
        "ship-at stop-early temperature timeout tools unit version"
    ),
    "paired_harness report": (
        "alpha base-url baseline by check concurrency criteria encoding expected extract fail-if "
        "format header help json-key judge-api-key-env judge-base-url judge-max-tokens "
        "judge-model judge-price judge-sees log margin max-calls max-cost-increase "
        "max-latency-increase max-tokens-increase min-score model output pair pick-best price "
        "retries rpm rubric score seed ship-at stop-early timeout unit version"
    ),
    "paired_harness rate": ("baseline encoding from help judge-sees limit page unit version"),
    "paired_harness plan": (
        "alpha cases concurrency disagreement effect fail-if format help margin max-calls output "
        "pick-best pilot power price rpm stop-early unit variants version"
    ),
    "prompt_ab": (
        "alpha api api-key-env api-key-header base-url concurrency dry-run encoding expected "
        "fail-if format header help json-key labels limit log margin max-calls max-tokens "
        "min-valid model output pick-best price repeats retries reuse reword rpm seed temperature "
        "temperatures timeout tools unit version"
    ),
    "ab_live": ("alpha experiment format help margin output ship-at version"),
}
CHANGING = {"holds", "date", "warnings", "kind"}  # The day of the run, and advice in prose.
CHANGING |= {"assumes_no_rare_failures"}  # No manual showed it.
# The step for graded scores changed in 1.2, which widens their intervals.
FROM_THE_STEP = {
    "low",
    "high",
    "p",
    "worst_low",
    "cases_to_settle",
    "cases",
    "calls",
    "cost",
    "seconds",
}


UNDOCUMENTED = {"prove", "race_on"}  # Keys of `rules` that no manual showed.


class Released(KitTest):
    def assert_still(self, old, new, path):
        """Every key is there with its value. New keys may stand beside them."""
        if isinstance(old, dict):
            is_graded = old.get("graded") or old.get("log") == "blend.jsonl"
            keys = old.keys() - CHANGING - UNDOCUMENTED - (FROM_THE_STEP if is_graded else set())
            self.assertLessEqual(keys, new.keys(), path)
            for key in keys:
                self.assert_still(old[key], new[key], f"{path} {key}")
        elif isinstance(old, list):
            self.assertEqual(len(old), len(new), path)
            for before, after in zip(old, new, strict=True):
                self.assert_still(before, after, path)
        else:
            self.assertAlmostEqual(old, new, 9, path)

    def test_the_names_that_the_manual_shows(self):
        for module, names in PUBLIC.items():
            self.assertLessEqual(set(names), set(importlib.import_module(module).__all__))

    def test_call_keys(self):
        cases = [{"id": "k", "q": "Grüße", "expected": "x"}]
        variants = {"a": "{q}", "twin": "{q}", "b": {"template": "{q}!", "system": "s"}}
        with mock.patch("sys.stderr"):
            compare(cases, variants, model=str, repeats=2, max_tokens=5, log="log")
        self.assertEqual(
            self.records("log", "case")[0]["calls"],
            {
                "a": ["6dc7f090313b7e04790b", "c2688bc332386f2c0cb1"],
                "twin": ["1880a894a4c47639a31e", "fb37151c2a8e25d37df2"],
                "b": ["883b96e29793a9be1ef7", "28e355dbfe8f1d3f6f73"],
            },
        )

    def test_flags(self):
        for command, flags in FLAGS.items():
            page = self.cli(*command.split(), "--help-all").out
            offered = re.findall(r"(?m)^  (?:-\w(?: \w+)?, )?--([a-z-]+)", page)
            self.assertLessEqual(set(flags.split()), set(offered), command)

    def assert_same_figures_with_no_call(self, folder):
        shutil.copytree(SAMPLES / folder, ".", dirs_exist_ok=True)
        # The logs name the server that made them. Nothing may try to reach it.
        connect = self.enterContext(
            mock.patch.object(socket.socket, "connect", side_effect=OSError)
        )
        for line in Path("printed.jsonl").read_text().splitlines():
            script, arguments, printed = json.loads(line).values()
            if "app.py:listed" in arguments:  # Resuming calls the user's own code again.
                printed = {"comparisons": [{"p": printed["comparisons"][0]["p"]}]}
            if "reused.jsonl" in arguments:  # Times from two runs are no longer compared.
                printed["comparisons"][0]["guardrails"]["latency"] = None
            with self.subTest(arguments):
                self.assert_still(
                    printed, self.cli(script, *arguments, "--format", "json").json, ""
                )
        connect.assert_not_called()

    def test_logs_of_62f322a(self):
        shutil.copy(SAMPLES / "live-format-1.jsonl", "live.jsonl")
        self.assert_same_figures_with_no_call("format-1")

    def test_logs_of_565a0f8(self):
        self.assert_same_figures_with_no_call("format-1-565a0f8")
        logs = ("stopped.jsonl", "judged.jsonl")
        kinds = {record["type"] for log in logs for record in self.records(log)}
        self.assertLessEqual({"stop", "judging", "sample", "rating", "note"}, kinds)
        self.assertIn("refuses max_tokens", self.report("stopped.jsonl").json["warnings"][0])

    def test_logs_of_986707c(self):
        self.assert_same_figures_with_no_call("format-1-986707c")

    def test_logs_of_1fdd892(self):
        self.assert_same_figures_with_no_call("format-1-1fdd892")

    def test_the_download_of_a_page_that_565a0f8_made(self):
        shutil.copytree(SAMPLES / "format-1-565a0f8", ".", dirs_exist_ok=True)
        self.cli("paired_harness", "rate", "page.jsonl", "--from", "page.csv")
        then = {"losses": 2, "ties": 2, "low": -0.8499610108478506, "high": 0.23483625468189614}
        self.assert_still(then, self.report("page.jsonl").comparison, "")
