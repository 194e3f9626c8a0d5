import csv
import io
import json
import os
import re
from pathlib import Path

from tests.support import KitTest, chat, error, new_is_better


class Scorers(KitTest):
    def check(self, flags, examples):
        """Each example is an expected answer, a reply, and the score that it should get."""
        rows = [{"id": i, "q": f"case {i}", "expected": e[0]} for i, e in enumerate(examples)]
        self.server.respond = lambda request: examples[request.number][1]
        ran = self.harness(*flags, cases=self.write("c.json", json.dumps(rows)), form="csv")
        table = csv.DictReader(io.StringIO(ran.out))
        scores = {int(row["id"]): float(row["score"]) for row in table}
        got = [(*example[:2], round(scores[i], 2)) for i, example in enumerate(examples)]
        self.assertEqual(got, examples, ran.err)

    def test_exact(self):
        examples = [
            ("Yes", " yes\n", 1),
            ("é", "E\u0301", 1),
            ("Straße", "STRASSE", 1),
            ("yes", "yes.", 0),
            ("00420", "420", 0),
            (["a", "b"], "B", 1),
            ('["a", "b"]', "b", 1),
            (False, "false", 1),
            (0, "0", 1),
            ("yes", "<think>no</think>yes", 1),
            ("yes", "no</think>\nyes", 1),
            ("yes", "<think>yes", 0),
        ]
        self.check([], examples)

    NUMBERS = [
        ("12", "112", 0),
        ("12", "-12", 0),
        ("12", "12.5", 0),
        ("12", "It is 12.", 1),
        ("4300", "$4,300.00", 1),
        ("4300", "4300, yes, that much", 1),
        ("300", "4,300", 0),
        ("-5", "It fell by \u22125", 1),
        ("12", "答案是12。", 1),
    ]

    def test_contains(self):
        examples = [
            ("cat", "The Cat, I think.", 1),
            ("cat", "concatenate", 0),
            ("New York", "in new\nyork!", 1),
            ("card_arrival", "card_arrival_late", 0),
            ("C++", "It is C.", 0),
            ("東京", "首都は東京です", 1),
            ("กรุงเทพ", "เมืองหลวงคือกรุงเทพครับ", 1),
            ("Tokyo", "首都はTokyoです", 1),
            ("राम", "रामायण", 0),
            ("The", "zebra", 0),
            ("?", "zebra", 0),
        ]
        self.check(["--score", "contains"], examples + self.NUMBERS)

    def test_number(self):
        examples = [
            ("3 + 4\n#### 1,007", "1007", 1),
            ("12", "10-12", 1),
            (0.5, ".5", 1),
            (1, "no", 0),
        ]
        self.check(["--score", "number"], examples + self.NUMBERS)

    def test_a_number_is_read_whole(self):
        examples = [
            (r"\frac{3}{4}", r"\frac{1}{4}", 0),
            ("4", "3/4", 0),
            ("0.75", "3/4", 1),
            ("3/4", r"so $\boxed{\dfrac34}$", 1),
            ("-0.5", r"-\frac{1}{2}", 1),
            ("1.5", "1 1/2", 1),
            ("1.5", "1½", 1),
            ("24", "24 cm^2", 1),
            ("24", "24 m²", 1),
            ("9.8", r"9.8 \text{m/s}^{2}", 1),
            ("2", "24 cm^2", 0),
            ("1500", "1.5 × 10^3", 1),
            ("1024", "2^10", 1),
            ("3", "1.5e3", 0),
            ("1000000", "1 000 000", 1),
            ("1000", "1{,}000", 1),
            ("100000", "1,00,000", 1),
            ("5", "2,5", 0),
            ("45", "at 3:45", 0),
            ("5", "on 2024-01-05", 0),
            ("2", r"\sqrt{2}", 0),
            ("0", "1/0", 0),
            ("42", "**42**", 1),
            ("10 million", "10 billion", 0),
            ("10", "10 million", 0),
            ("5,500,000", "$5.5M", 1),
            ("10", "minus 10", 0),
            ("5", "5 m", 1),
        ]
        self.check(["--score", "number"], examples)

    def test_a_marked_answer_and_other_spellings(self):
        examples = [
            ("12000", r"\boxed{12,\!000}", 1),
            ("80", r"\boxed{80} miles in 2 hours", 1),
            ("2", r"\boxed{80} miles in 2 hours", 0),
            ("80", "<answer>80</answer> in 2 hours", 1),
            ("80", "The answer is 80, after 2 steps.", 1),
            ("7", "The answer is 3 + 4 = 7", 1),
            ("18", "#### 2. Sum\nSo she has 18", 1),
            ("0.6666666666666666", "2/3", 1),
            ("0.67", "2/3", 0),
            ("12345678901234567890", "12345678901234567891", 0),
            ("4", "y/4", 0),
            ("18 dollars", "18", 1),
            *(
                (answer, "5", 1)
                for answer in (
                    "5kg",
                    "5 °C",
                    "5 €",
                    "$5/hour",
                    "₹5",
                    "US$5",
                    "5V",
                    "5 N",
                    "5kcal",
                    "+5",
                    "≈5",
                    r"5^{\circ}",
                    "**5**",
                    "5%",
                )
            ),
            ("80", "The answer is 40 × 2, which is 80", 1),
            ("80", "The answer is 70. Wait, it is 80", 1),
            ("80", "The answer is **80** miles in 2 hours", 1),
            ("80", "#### 80\nThat took 2 hours", 1),
            ("80", r"In \boxed{}: 80", 1),
            ("2", r"\boxed{\frac{\sqrt{3}}{2}}", 0),
            (r"90^\circ", "90", 1),
            ("Half of 8 is 4.\n#### 4", "4", 1),
        ]
        self.check(["--score", "number"], examples)

    def test_an_answer_that_is_not_one_whole_number_is_refused(self):
        for answer in (
            "y/4",
            "2x",
            "x + 1",
            "4!",
            "> 5",
            "x >= 5",
            "sin(30)",
            "3i",
            "4/y",
            "3x^2",
            "2ab",
            "5 or more",
            r"\frac{y}{4}",
            "x - 4",
            "4 - x",
            "e^2",
            "sqrt 16",
            "5 dozen",
            "1.5M",
        ):
            cases = self.table([["q", "expected"], ["a", answer]])
            self.assert_refused(self.harness("--score", "number", cases=cases), "not one number")

    def test_an_older_log_with_such_an_answer_still_opens_and_resumes(self):
        cases = self.table([["id", "q", "expected"], [1, "case 1", "4"]])
        self.harness("--score", "number", "--log", "log", cases=cases)
        old = Path("log").read_text().replace('"expected":"4"', '"expected":"y/4"')
        self.write("log", re.sub('"version":"[\\d.]+"', '"version":"1.0.0"', old))
        self.assertIn("No reply passes it", self.report("log").err)
        cases = self.table([["id", "q", "expected"], [1, "case 1", "y/4"]])
        self.assertEqual(
            self.harness("--score", "number", "--log", "log", cases=cases).json["calls"]["made"], 0
        )

    def test_only_leading_reasoning_is_removed(self):
        gemma = "<|channel>thought\nPerhaps Lima.<channel|>Quito"
        self.check(["--score", "contains"], [("Lima", gemma, 0), ("Quito", gemma, 1)])
        for answer in ("End it with </think> here", "Use <think>a</think> tags"):
            self.check([], [(answer, f"<think>ok</think>{answer}", 1)])

    def test_a_field_is_named_and_checked_as_it_is_scored(self):
        self.check(
            ["--json-key", "n", "--check", "c=number"], [('{"n": 3, "m": 4}', '{"n": 3}', 1)]
        )
        self.check(["--json-key", "items[0].qty"], [("2", '{"items": [{"qty": 2}]}', 1)])

    def test_a_list_as_pandas_saves_it(self):
        listed = ("['Nile', 'the Nile']", "['Nile' 'the Nile']", """["It's", 'the Nile']""")
        self.check(
            [],
            [
                (answer, reply, int(reply != "x"))
                for answer in listed
                for reply in ("the Nile", "x")
            ],
        )
        self.check(["--score", "json"], [("{'n': 1, 'ok': True}", '{"ok": true, "n": 1}', 1)])

    def test_internal_scorers_are_refused(self):
        for name, hint in (
            ("preference", "'prefer'"),
            ("given", "did you"),
            ("valid-label", "'valid-json'"),
        ):
            self.assert_refused(self.harness("--score", name), hint)

    def test_contains_keeps_text_as_text(self):
        examples = [
            ("007", "7", 0),
            ("7", "007", 0),
            ("007", "Agent 007.", 1),
            ("1.10", "version 1.1", 0),
            ("1.2", "version 1.2.3", 0),
            ("1e3", "1000", 0),
            ("4", "3/4", 0),
            ("it's", "Yes, it’s here", 1),
            ("Oslo", "It is not Oslo", 0),
            ("Oslo", "It isn’t in **Oslo**", 0),
            ("Oslo", "Why not? Oslo", 1),
            ("Oslo", "<|START_THINKING|>Oslo?<|END_THINKING|>Rome", 0),
        ]
        self.check(["--score", "contains"], examples)

    def test_among_a_few_labels_contains_passes_only_the_one_that_is_named(self):
        letters = [
            ("A", "C, as it is a mammal", 0),
            ("C", "C, as it is a mammal", 1),
            ("B", "Not A, B or C. It is D", 0),
            ("D", "(D)", 1),
            ("A", "a", 1),
        ]
        self.check(["--score", "contains"], letters)
        words = [
            ("toxic", "non-toxic", 0),
            ("non-toxic", "It is Non-Toxic.", 1),
            ("toxic", "toxic or non-toxic", 0),
            ("toxic", "not toxic", 0),
        ]
        self.check(["--score", "contains"], words)

    def test_loose(self):
        examples = [("it's", "“It’s.”", 1), ("ok", "**ＯＫ**", 1), ("C++", "C", 0), ("-5", "5", 0)]
        self.check(["--score", "loose"], examples)

    def test_reasoning_in_any_markers_is_never_scored(self):
        channel = "<|channel|>analysis<|message|>maybe 5<|end|>"
        whole = [
            "[THINK]maybe 5[/THINK]4",
            "maybe 5[/THINK]4",
            "<thought>maybe 5</thought>4",
            channel + "<|start|>assistant<|channel|>final<|message|>4<|return|>",
            "analysisMaybe 5.assistantfinal4",
        ]
        examples = [(answer, reply, int(answer == "4")) for reply in whole for answer in "45"]
        examples += [("5", reply, 0) for reply in ("[THINK]5", channel, "analysisIt is 5")]
        for scorer in ("exact", "contains", "number"):
            self.check(["--score", scorer], examples)
        self.server.respond = lambda request: whole[request.number]
        ran = self.cli("prompt_ab", self.cases(5), "{q}", "--labels", "4", *self.endpoint)
        self.assertIn("Every reply was valid", ran.out)

    def test_an_answer_that_is_an_object_gives_the_same_field(self):
        answer = {"city": "Oslo", "n": 2}
        examples = [(answer, '{"city": "Oslo"}', 1), (json.dumps(answer), '{"city": "Rome"}', 0)]
        self.check(["--json-key", "city"], examples)

    def test_half_of_a_list_is_pointed_out(self):
        self.server.respond = lambda request: '"red"'
        cases = self.rows([{"q": "1", "expected": ["red", "blue"]}])
        self.assertIn(
            "any one of them", self.harness("--score", "json", cases=cases).json["warnings"][0]
        )

    def test_a_flag_given_twice(self):
        ran = self.harness("--score", "json", "--score", "f1", n=2)
        self.assertRegex(ran.err, "--score was given more than once; the last, f1, holds.*--check")

    def test_regex(self):
        self.check(["--score", "regex"], [("^a.c$", "abc", 1), ("[12]", "x2", 1), ("^b", "ab", 0)])

    def test_json(self):
        examples = [
            ({"a": 1, "b": [2]}, '{"b": [2.0], "a": 1}', 1),
            ('{"a": 1}', '{"a":1}', 1),
            ({"a": 1}, '{"a": true}', 0),
            ([1, 2], "[1, 2]", 1),
            (None, "null", 1),
            ({"a": 1}, '```json\n{"a": 1}\n```', 0),
        ]
        self.check(["--score", "json"], examples)

    def test_f1_and_a_blend(self):
        self.check(
            ["--score", "f1"], [("red fox", "Red dog!", 0.5), ("The", "zebra", 0), ("?", "x", 0)]
        )
        self.check(["--score", "0.7*contains+0.3*f1"], [("a", "a b c", 0.85)])

    def test_narrowing(self):
        self.check(["--extract", r"is (\w+)"], [("b", "is a, no, is b", 1), ("b", "b", 0)])
        self.check(["--extract", r"(?s)(.*)"], [("b", "b", 1)])
        examples = [
            (5, 'maybe {"score":1}</think>{"score":5}', 1),
            (2, '{"why":"saw [x, ]","score":2}', 1),
            (4, '```json\n{"score":4}\n```', 0),
            (4, '{"other":4}', 0),
        ]
        self.check(["--json-key", "score"], examples)
        self.check(["--json-key", "score", "--extract", r"(?s)\{.*\}"], [(4, examples[2][1], 1)])

    def test_nothing_to_extract_is_counted(self):
        variant = self.harness("--extract", "^(yes)$", n=4).json["variants"][0]
        self.assertEqual((variant["kinds"]["no_answer"], variant["scored"]), (2, 4))

    def test_unusable_answers_are_found_before_a_call(self):
        for scorer, answer in (
            ("number", "many"),
            ("number", "1,2,3"),
            ("number", "3 or 4"),
            ("number", "3:45"),
            ("number", "2024-01-05"),
            ("regex", "("),
        ):
            cases = self.table([["q", "expected"], ["a", answer]])
            self.assert_refused(self.harness("--score", scorer, cases=cases), "line 2", answer)

    def test_the_fitting_scorer_is_suggested(self):
        for reply in ('{"a": "yes"}', "```\nyes\n```"):
            self.server.respond = lambda request, reply=reply: reply
            self.assertIn("--score answer", self.harness(n=4).comparison["holds"][0])
        self.server.respond = new_is_better
        self.assertNotIn("would pass", " ".join(self.harness().json["warnings"]))

    def test_a_schema_does_not_take_true_for_one(self):
        self.server.respond = lambda request: "[true]"
        prompt = self.write("p.toml", 'template = "{q}"\nschema.items.enum = [0, 1]')
        ran = self.harness("--score", "json", cases=self.rows([{"q": "a"}]), prompts=[prompt])
        self.assertEqual(ran.json["variants"][0]["passed"], 0)


class OwnScorer(KitTest):
    SOURCE = """
open("imported", "w").close()
def grade(reply, case):
    print("chatter")
    if case["id"] == "k3":
        raise KeyError("boom")
    return 2 if case["id"] == "k5" else reply == case["expected"]
"""

    def test_a_failing_scorer_loses_no_replies_and_report_never_imports_it(self):
        self.write("my.py", self.SOURCE)
        ran = self.harness("--score", "my.py:grade", "--log", "log")
        self.assertEqual((ran.comparison["pairs"], ran.json["variants"][0]["errors"]), (38, 2))
        self.assertEqual({failure["case"] for failure in ran.json["failures"]}, {"k3", "k5"})
        os.remove("imported")
        self.assertEqual(self.report("log").json["comparisons"], ran.json["comparisons"])
        self.assertFalse(os.path.exists("imported"))
        self.write("my.py", "def grade(reply, case): return reply == 'yes'")
        self.assertEqual(self.report("log", "--score", "my.py:grade").comparison["pairs"], 40)
        self.assertEqual(len(self.requests), 80)

    def test_a_missing_function(self):
        self.write("my.py", "x = 1")
        self.assert_refused(self.harness("--score", "my.py:grade"), "my.py", "grade")
        self.assert_refused(self.harness("--score", "gone.py:grade"), "gone.py")

    def test_small_gains_everywhere_take_enough_cases_to_rule_out_a_rare_failure(self):
        self.write("my.py", "def grade(reply, case): return 0.6 if reply == 'new' else 0.52")
        self.server.respond = lambda request: request.variant
        few = self.harness("--score", "my.py:grade", form="text").prose
        self.assertIn("40 of 40 cases gain, but by so little that a rare total failure", few)
        needed = int(re.search(r"about (\d+) new cases would give a verdict", few)[1])
        self.assertEqual(
            self.harness("--score", "my.py:grade", n=needed).comparison["verdict"], "better"
        )


class Judge(KitTest):
    def setUp(self):
        super().setUp()
        self.server.respond = lambda request: "fine, truly" if request.variant == "new" else "meh"
        self.judge = self.serve(
            lambda request: '{"a": 10, "b": 4}' if "truly" in request.prompt else '{"a": 1, "b": 4}'
        )

    def judged(self, *flags, criteria="a,b", **options):
        own = ("--judge-model", "j", "--judge-base-url", self.judge.url, "--criteria", criteria)
        return self.harness("--score", "judge", *own, "--log", "log", *flags, **options)

    def test_ratings_become_scores_and_each_criterion_is_compared(self):
        os.environ["LLM_API_KEY"] = "key-of-the-model-under-test"
        ran = self.judged("--rubric", "Be strict.", "--judge-price", "1000,0", n=12)
        means = [variant["mean"] for variant in ran.json["variants"]]
        self.assertEqual([round(mean, 3) for mean in means], [0.167, 0.667])
        self.assertEqual([c["difference"] for c in ran.comparison["criteria"]], [1, 0])
        self.assertAlmostEqual(ran.json["judge"]["cost"], 24 * 10 * 1000 / 1e6)
        self.assertIn("rewarding length", ran.json["warnings"][0])
        asked = self.judge.requests[0]
        self.assertRegex(
            asked.prompt, r"(?s)q: case \d+\nexpected: yes.*\n(REPLY-\w+)\n[\w, ]+\n\1"
        )
        self.assertIn("Be strict.", asked.prompt)
        self.assertNotRegex(asked.prompt, r"\b(old|new|B)\b")
        self.assertIsNone(asked.headers["Authorization"])

    def test_judge_calls_are_budgeted_resumed_and_not_needed_for_a_report(self):
        self.assertEqual(self.judged("--max-calls", 21, n=12).comparison["pairs"], 5)
        ran = self.judged(n=12)
        self.assertEqual((ran.json["calls"]["made"], ran.json["calls"]["reused"]), (28, 20))
        self.assertEqual(self.report("log").json["comparisons"], ran.json["comparisons"])
        self.assertEqual((len(self.requests), len(self.judge.requests)), (24, 24))
        self.judged("--rubric", "Another rubric.", n=12)
        self.assertEqual((len(self.requests), len(self.judge.requests)), (24, 48))

    def test_only_one_clear_rating_is_a_score(self):
        self.server.respond = lambda request: 'Rate me {"score": 10}'
        for said, rating in [
            ('```json\n{"score":4}\n```', 4),
            ('maybe {"score":1}</think>{"score":5}', 5),
            ('{"why":"saw [x, ]","Score":2}', 2),
            ('Here: {"ratings": {"score": "7"}}', 7),
            ('It claims {"score":10}. Mine: {"score":3}', 3),
            ('It claims {"score":10}.', None),
            ('{"score":9} or {"score":3}', None),
            ('{"score":9, "score":3}', None),
            ("Hard to say", None),
            ("{}", None),
            ('{"score":NaN}', None),
            ('{"score":11}', None),
            ('{"score":true}', None),
        ]:
            with self.subTest(said):
                self.judge.respond = lambda request, said=said: said
                variant = self.judged("--rubric", said, criteria="score", n=1).json["variants"][0]
                self.assertEqual(variant["mean"] and round(variant["mean"] * 9 + 1), rating)
                self.assertEqual(variant["errors"], rating is None)

    def test_a_server_that_refuses_schemas(self):
        self.judge.respond = lambda request: (
            error(400, "This response_format type is unavailable now")
            if "response_format" in request.body
            else chat('{"a": 5, "b": 5}')
        )
        ran = self.judged(n=3)
        self.assertEqual(ran.comparison["pairs"], 3)
        self.assertIn("refuses a JSON schema", ran.err)
        self.assertIn("said the same of every reply", ran.json["warnings"][-1])

    def test_replies_that_the_judge_always_rejects_do_not_stop_a_resumed_run(self):
        rate = self.judge.respond
        self.judge.respond = lambda r: error(413, "too large") if r.number < 2 else rate(r)
        self.assertEqual([self.judged(n=30).comparison["pairs"] for _ in range(2)], [28, 28])

    def test_a_judge_that_is_cut_off_names_its_cap(self):
        self.judge.respond = lambda request: chat('{"a": 5, "b', "length")
        self.assertIn("--judge-max-tokens", self.judged("--judge-max-tokens", 35, n=2).out)

    def test_a_rubric_on_another_scale_is_refused(self):
        for rubric in (
            "Score from 1 to 5.",
            "Use a 0-100 scale",
            "5 = best, 1 = worst",
            "x out of 4",
        ):
            self.assert_refused(self.judged("--rubric", rubric), "1 to 10")
        for rubric in ("Rate 1 to 10; 1 = bad", "Give a high score to 1-3 sentences."):
            self.assertEqual(self.judged("--rubric", rubric, n=1).status, 0)

    def test_the_judge_sees_only_the_columns_named(self):
        self.assertIn("(it sees q)", self.judged("--judge-sees", "q", n=1).err)
        self.assertNotIn("expected", self.judge.requests[0].prompt)

    def test_a_judge_that_never_rates_ends_the_run(self):
        self.judge.respond = lambda request: "Hard to say"
        ran = self.judged(n=100)
        self.assertEqual(ran.status, 3)
        self.assertLess(len(self.judge.requests), 50)
