"""What release 62f322a promised. Never change an expected value here."""

import importlib
import inspect
import json
import shutil
import socket
from unittest import mock

from paired_harness import compare
from tests.support import ROOT, KitTest

SAMPLES = ROOT / "tests/samples"
PUBLIC = {
    "paired_harness": {
        "Comparison": None,
        "compare": "cases variants model score options",
        "main": "argv",
        "report": "file options",
    },
    "prompt_ab": {"main": "argv", "measure": "cases prompts labels model options"},
    "ab_live": {
        "LiveReply": "request_id variant text kind latency input_tokens output_tokens",
        "PromptExperiment": "name variants weights model log planned_users retries",
        "main": "argv",
    },
    "ab_client": {
        "CallError": "kind cause fix wait status",
        "Client": "model base_url timeout retries settings",
    },
    "ab_input": {"InputError": None},
    "ab_output": {"Result": None},
    "ab_prompts": {
        "Variant": "name template system model base_url api_key_env api_key_header api "
        "temperature max_tokens reasoning_effort schema json_key price params"
    },
    "ab_runlog": {"VERSION": None},
}
CHANGING = ("date", "warnings")  # The day of the run, and advice in prose.


class Released(KitTest):
    def assert_still(self, old, new, path):
        """Every key is there with its value. New keys may stand beside them."""
        if isinstance(old, dict):
            self.assertLessEqual(old.keys(), new.keys(), path)
            for key in old.keys() - CHANGING:
                self.assert_still(old[key], new[key], f"{path} {key}")
        elif isinstance(old, list):
            self.assertEqual(len(old), len(new), path)
            for before, after in zip(old, new, strict=True):
                self.assert_still(before, after, path)
        else:
            self.assertAlmostEqual(old, new, 9, path)

    def test_public_names_and_their_arguments(self):
        for name, members in PUBLIC.items():
            module = importlib.import_module(name)
            self.assertEqual(set(module.__all__), set(members))
            for member, arguments in members.items():
                value = getattr(module, member)
                if arguments:
                    names = " ".join(inspect.signature(value).parameters)
                    self.assertTrue(names.startswith(arguments), (member, names))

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

    def test_old_logs_report_the_same_figures_and_resume_with_no_call(self):
        shutil.copytree(SAMPLES / "format-1", ".", dirs_exist_ok=True)
        shutil.copy(SAMPLES / "live-format-1.jsonl", "live.jsonl")
        # The logs name the server that made them. Nothing may try to reach it.
        connect = self.enterContext(
            mock.patch.object(socket.socket, "connect", side_effect=OSError)
        )
        for line in (SAMPLES / "format-1/printed.jsonl").read_text().splitlines():
            script, arguments, printed = json.loads(line).values()
            with self.subTest(arguments):
                self.assert_still(
                    printed, self.cli(script, *arguments, "--format", "json").json, ""
                )
        connect.assert_not_called()
