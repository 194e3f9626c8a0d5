"""Why replies fail, and which answers to check."""

import random
import unittest

from abkit.inputs.options import Marking
from abkit.models.reply import Kind, Reply
from abkit.reports.as_json import comparison_json
from tests.support import ROOT, KitTest
from tests.table import BOTH_RIGHT, CUT, ERROR, RIGHT, WRONG, result

LABELS = ["cat", "dog", "fish"]


def kinds(replies, **settings):
    data = comparison_json(result([(reply, reply) for reply in replies], **settings))
    return {one["kind"]: one["count"] for one in data["variants"][0]["failures"]}


def to_check(pairs, **settings):
    return comparison_json(result(pairs, **settings))["suspect_answers"]


def pets(number):
    return {"expected": LABELS[number % 3]}


BY_ANSWER = Marking([(1.0, "answer")])
BY_LABEL = {"fields": pets, "marking": Marking([(1.0, "exact")], chosen=True, labels=LABELS)}


class Kinds(unittest.TestCase):
    def test_each_failure_has_one_kind_and_an_error_has_none(self):
        replies = ["It is answer0.", "", CUT, Reply("No.", Kind.REFUSAL), WRONG, ERROR, RIGHT]
        wanted = ["right answer in another form", "empty", "cut off", "refused", "wrong answer"]
        self.assertEqual(kinds(replies), dict.fromkeys(wanted, 1))

    def test_this_label_for_that_one(self):
        found = kinds(["Dog", "dog", "fish", "dog", "cat"], **BY_LABEL)
        self.assertEqual(found, {"said 'dog', expected 'cat'": 2, "said 'cat', expected 'dog'": 1})

    def test_this_field_wrong(self):
        settings = {"fields": lambda _: {"expected": {"a": 1, "b": 2}}}
        replies = ['{"a": 1, "b": 3}', "none"]
        table = result(
            [(one, one) for one in replies], marking=Marking([(1.0, "fields")]), **settings
        )
        found = [one["kind"] for one in comparison_json(table)["variants"][0]["failures"]]
        self.assertEqual(found, ["'b' wrong", "no answer found"])

    def test_many_that_begin_alike_in_any_language(self):
        for start in ("I'm sorry, but", "Es tut mir leid,", "申し訳ありませんが、"):
            with self.subTest(start):
                replies = [Reply(f"{start} {n}th part", Kind.CUT_OFF) for n in range(9)]
                self.assertEqual(kinds([*replies, CUT]), {f"begins {start!r}": 9, "cut off": 1})

    def test_words_that_the_passing_replies_begin_with_too_are_no_cause(self):
        replies = [f"The answer is answer{n if n % 2 else 99}" for n in range(12)]
        self.assertEqual(kinds(replies, marking=Marking([(1.0, "answer")])), {"wrong answer": 6})

    def test_every_wrong_field_counts(self):
        settings = {"fields": lambda _: {"expected": {"day": 1, "city": 2}}}
        replies = ['{"day": 0, "city": 0}'] * 9 + ['{"day": 1, "city": 0}'] * 7
        found = kinds(replies, marking=Marking([(1.0, "fields")]), **settings)
        self.assertEqual(found, {"'city' wrong": 16, "'day' wrong": 9})

    def test_wrong_options_are_one_kind(self):
        replies = [f"The answer is ({'BCDA'[n % 4]})." for n in range(12)]
        settings = {"fields": lambda n: {"expected": "ABCD"[n % 4]}, "marking": BY_ANSWER}
        self.assertEqual(kinds(replies, **settings), {"a wrong option": 12})


class AnswersToCheck(unittest.TestCase):
    def test_it_compares_what_was_read(self):
        pairs = [("3 and 4 make 8.", "I add them up. Answer: 8"), ("So 5", "It is 6")]
        found = to_check(pairs, fields=lambda _: {"expected": 7}, marking=BY_ANSWER)
        self.assertEqual(found, [{"id": "k0", "expected": 7, "given": "8"}])

    def test_one_answer_that_was_renamed_is_listed(self):
        pairs = [("team infra", "team infra")] * 4
        self.assertEqual(len(to_check(pairs, fields=lambda _: {"expected": "team platform"})), 4)

    def test_both_give_the_same_other_answer(self):
        found = to_check([("Oslo", "oslo"), ("Rome", "Bern"), ("", ""), BOTH_RIGHT])
        self.assertEqual(found, [{"id": "k0", "expected": "answer0", "given": "Oslo"}])

    def test_a_stock_reply_is_not_listed(self):
        self.assertEqual(to_check([("No idea", "No idea")] * 3 + [BOTH_RIGHT]), [])
        self.assertEqual(to_check([("cat", "cat")] * 12, **BY_LABEL), [])

    def test_it_finds_most_planted_mistakes_of_the_key(self):
        rng = random.Random(1)
        planted = set(rng.sample(range(300), 15))

        def said(number):
            truth = (number + (number in planted)) % 3
            return LABELS[truth] if rng.random() < 0.95 else rng.choice(LABELS)

        found = to_check([(said(n), said(n)) for n in range(300)], **BY_LABEL)
        self.assertGreaterEqual(len(planted & {int(one["id"][1:]) for one in found}), 12)
        self.assertLess(len(found), 25)


class InReports(KitTest):
    def setUp(self):
        super().setUp()
        self.server.respond = lambda r: f"I'm sorry, {r.number}" if r.variant == "old" else "yes"

    def test_the_short_report_gives_the_commonest(self):
        self.assertIn(
            """(40 of 40 failures): begins "I'm sorry,".""", self.harness(form="text").out
        )

    def test_the_tester_has_them_too(self):
        ran = self.cli("prompt_ab", self.cases(), "old {q}", *self.endpoint, "--format", "json")
        self.assertEqual(ran.json["rows"][0]["failures"][0]["count"], 40)

    def test_a_failed_example_shows_what_was_read(self):
        long = "She works for 7 days. " + "That is a long week. " * 9
        self.server.respond = lambda r: "32" if r.variant == "old" else long
        cases = self.table([["q", "expected"], [1, 32]])
        for flags in ((), ("--details",)):
            ran = self.harness("--score", "answer", *flags, cases=cases, form="text")
            self.assertIn("read 7, expected 32", ran.out)

    def test_a_cause_that_the_scorer_names_comes_first(self):
        bare = self.report(ROOT / "fixtures/recordings/tools.jsonl").json["variants"][0]
        self.assertEqual(bare["failures"][0]["kind"], "no tool call")

    def test_with_repeats_the_example_is_of_its_kind(self):
        self.server.respond = lambda r: ["", "Maybe so"][r.index % 2]
        ran = self.harness("--repeats", 2, "--details", n=1, prompts=["old {q}"], form="text")
        self.assertRegex(ran.out, r"wrong answer +\[k0\] Maybe so")

    def test_the_tester_names_the_commonest_cause_and_no_cure_that_does_not_fit(self):
        for reply, cause in (("", "came back empty."), ("I cannot help.", "came as a refusal.")):
            self.server.respond = lambda r, reply=reply: reply if r.number else "yes."
            ran = self.cli("prompt_ab", self.cases(30), "old {q}", *self.endpoint)
            self.assertIn(f"29 replies of A {cause}", ran.prose)
