"""What the kit says, to someone who has not read its manual."""

import re
import unittest

from ab_live import PromptExperiment
from abkit.holds.decision import HOLD_NAMES
from tests.support import ROOT, KitTest, chat

PRIVATE = r"(?i)\b(recount|swap|skill|reading|stock text|weigh(ed)?|asked for|decides nothing)\b"


class Holds(unittest.TestCase):
    def test_the_manual_has_every_name(self):
        page = (ROOT / "docs/verdicts.md").read_text("utf-8")
        self.assertEqual([name for name in HOLD_NAMES if f"`{name}`" not in page], [])

    def test_no_report_has_a_private_term(self):
        for saved in (ROOT / "tests/saved").iterdir():
            with self.subTest(saved.name):
                text = saved.read_text("utf-8").partition("==== json")[0]
                self.assertEqual(
                    re.findall(PRIVATE, re.sub(r"(?m)^\s+(-|\[|\w+:).*|\|.*", "", text)), []
                )


class Reports(KitTest):
    def test_a_hold_gives_each_outcome_with_a_command_that_gives_it(self):
        log = self.write("quiz.jsonl", (ROOT / "fixtures/recordings/quiz.jsonl").read_bytes())
        out = self.report(log, form="text").out
        offers = re.findall(r"\(plain (\d+)%,\s+examples (\d+)%\)[^-]*\n +.* report (.*)", out)
        self.assertEqual(len(offers), 2)
        for *promised, command in offers:
            means = [one["mean"] for one in self.report(*command.split()).json["variants"]]
            self.assertEqual([f"{mean * 100:.0f}" for mean in means], promised)

    def test_apologies_are_named_and_more_tokens_are_not_urged(self):
        sorry = "I'm sorry for the confusion, but as a chatbot"
        self.server.respond = lambda r: chat(sorry, "length") if r.variant == "old" else "yes"
        ran = self.harness(form="text")
        self.assertIn('failures): begins "I\'m sorry for the confusion,"', ran.prose)
        self.assertEqual(ran.out.count("Hold:"), 2)
        self.assertNotIn("Raise --max-tokens", ran.prose)

    def test_a_try_is_said_once_with_what_follows(self):
        self.harness()
        prose = self.harness(prompts=["old {q}", "a {q}", "b {q}"], form="text").prose
        self.assertEqual(
            re.findall(r"This is try 2.*?so a win needs p < ([\d.]+) ", prose), ["0.033"]
        )

    def test_a_quota_is_spoken_of_only_if_one_is_given(self):
        self.assertNotIn("day", self.cli("paired_harness", "plan", "--effect", 10).out)
        ran = self.cli("paired_harness", "plan", "--effect", 10, "--max-calls", 50)
        self.assertIn("7 days at 50 calls a day", ran.out)

    def test_an_example_shows_the_part_that_differs(self):
        answer = (
            "The parcel left our depot on Monday and is due on {} of next week, by the usual post"
        )
        cases = self.table([["q", "expected"], ["case 1", answer.format("Friday")]])
        self.server.respond = lambda r: answer.format("Sunday")
        out = self.harness(cases=cases, prompts=["old {q}"], form="text").out
        self.assertRegex(out, r"expected: .*Friday.*\n +A: .*Sunday")

    def test_a_race_gives_no_label_rates_for_a_dropped_prompt(self):
        cases = self.table([["q", "expected"], *([f"case {n}", "ab"[n % 2]] for n in range(60))])
        self.server.respond = lambda r: "a" if r.variant == "bad" else "ab"[r.number % 2]
        prompts = ["old {q}", "new {q}", "bad {q}"]
        ran = self.harness("--pick-best", "--details", cases=cases, prompts=prompts, form="text")
        self.assertRegex(ran.out, r"expected +replies +A +B\n")

    def test_the_tester_names_the_commonest_cause(self):
        for reply, cause in (("yes", "as a bare label"), ('{"label": "mixed"}', "not allowed")):
            with self.subTest(cause):
                self.server.respond = lambda r, x=reply: x if r.number else '{"label": "yes."}'
                ran = self.cli("prompt_ab", self.cases(20), "In JSON: {q}", *self.endpoint)
                self.assertRegex(ran.prose, f"19 replies of A came [^.]*{cause}")

    def test_live_traffic_gets_one_piece_of_advice(self):
        variants = {name: f"{name} {{input}}" for name in "abc"}
        live = PromptExperiment("three", variants, model=str, log="log", planned_users=300)
        for user in range(300):
            reply = live.run("hello", user)
            live.record(reply.request_id, reply.variant == "b" or user % 2 == 0)
        out = self.cli("ab_live", "log").out
        self.assertEqual(re.findall("Ship it|Keep", out), ["Ship it"])


class Mistakes(KitTest):
    def test_the_columns_that_could_hold_the_answers_come_first(self):
        ran = self.harness(cases=self.table([["q", "note", "Category"], ["case 1", "", "yes"]]))
        self.assert_refused(ran, "could be in note, Category: add --expected Category")

    def test_a_scorer_in_capitals(self):
        self.assertEqual(self.harness("--score", "LOOSE").json["scorer"], "loose")

    def test_a_backslash_in_toml_is_named(self):
        path = self.write("e.toml", 'cases = "C:\\Users\\me\\x.csv"\n')
        self.assert_refused(self.cli("paired_harness", "run", path), "backslash", "single quotes")
