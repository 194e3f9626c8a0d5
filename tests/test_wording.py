"""`prompt_ab.py`."""

import contextlib
import io
import re

from ab_input import InputError
from abkit.tester.sweep import rewordings
from prompt_ab import measure
from tests.support import KitTest, chat, error

PROMPT = """Label the review. Use Good, bad, or so-so. Reply as {"label": "bad", "why": "Note: x."}.

Review: {q}
Label:"""


class Wording(KitTest):
    def measure(self, *args, n=40, form="json", labels=("--labels", "yes,no")):
        return self.cli(
            "prompt_ab", self.cases(n), *args, *self.endpoint, *labels, "--format", form
        )

    def test_nothing_is_repaired_and_near_misses_are_sorted_by_cure(self):
        replies = [
            " YES\n",
            "no",
            "y",
            "yes.",
            "yes.",
            "I say yes",
            "```\nyes\n```",
            chat("ye", "length"),
        ]
        self.server.respond = lambda request: replies[request.number]
        row = self.measure("a {q}", n=8).json["rows"][0]
        counts = [row[key] for key in ("replies", "valid", "invalid_labels", "correct")]
        self.assertEqual(counts, [8, 2, 6, 1])
        misses = {"punctuation": 2, "inside_text": 1, "code_fence": 1, "cut_off": 1}
        self.assertEqual(row["near_misses"], misses | {"other_label": 1})
        self.assertEqual(row["label_counts"], {"yes": 1, "no": 1})
        commonest = row["commonest_invalid"][0]
        self.assertEqual((commonest["reply"], commonest["count"]), ("yes.", 2))
        self.assertRegex(commonest["example"], "case [34]")
        prose = self.measure("a {q}", "--details", n=8, form="text").prose
        self.assertIn("a hint, not a result", prose)
        self.assertIn("(2/8 valid)", prose)

    def test_json_failures_invalid_labels_and_errors_are_counted_apart(self):
        replies = ['{"mood": "yes"}', '{"mood": "y"}', '{"x": "yes"}', "[]", "yes", error(500, "x")]
        replies.append('```json\n{"mood": "yes"}\n```')
        self.server.respond = lambda request: replies[request.number]
        plain, as_json = self.measure("a {q}", 'b {q} as {"mood": "..."}', n=7).json["rows"]
        keys = ("replies", "valid", "invalid_labels", "json_errors", "errors")
        self.assertEqual([as_json[key] for key in keys], [6, 1, 3, 2, 1])
        self.assertEqual([plain[key] for key in keys], [6, 1, 5, 0, 1])
        self.assertEqual((plain["json_rate"], as_json["json_rate"]["mean"]), (None, 4 / 6))

    def test_the_change_from_the_first_prompt(self):
        self.server.respond = lambda r: "neg" if r.variant == "b" and r.number < 10 else "no"
        c = self.measure("a {q}", "b {q}").comparison
        self.assertEqual((c["difference"], c["verdict"]), (-0.25, "worse"))
        self.assertIn(
            "A says 'no'",
            self.measure("a {q}", "b {q}", form="text").prose,
        )

    def test_labels_come_from_a_list_a_file_or_the_answers(self):
        for labels, expected in [
            (
                ("--labels", self.write("l.txt", "\ufeffyes\r\n\r\nno, never\r\n")),
                ["yes", "no, never"],
            ),
            (("--labels", self.write("l.json", '["yes", "no"]')), ["yes", "no"]),
            ((), ["yes"]),
        ]:
            self.assertEqual(self.measure("a {q}", labels=labels, n=2).json["labels"], expected)
        self.assertIn(
            "1 label: yes", self.measure("a {q}", "--details", labels=(), form="text").prose
        )

    def test_a_sweep_says_which_failure_comes_first(self):
        replies = {0: '{"label": "no"}', 0.7: '{"label": "nah"}', 1.2: "{"}
        self.server.respond = lambda request: replies[request.body["temperature"]]
        args = ("JSON {q}", "--temperatures", "1.2,0,0.7", "--repeats", 2)
        rows = self.measure(*args, n=3).json["rows"]
        table = [[r[k] for k in ("variant", "temperature", "valid", "json_errors")] for r in rows]
        self.assertEqual(table, [["A", 0, 6, 0], ["A", 0.7, 0, 0], ["A", 1.2, 0, 6]])
        self.assertIn("A invalid labels (6) 0.7", self.measure(*args, n=3, form="text").prose)

    def test_rewording_finds_the_edit_that_matters(self):
        self.server.respond = lambda request: "hm" if "REVIEW" in request.prompt else "no"
        args = ("Say yes or no.\n\nReview: {q}", "--reword", 9)
        ran = self.measure(*args, n=12)
        spread, edits = ran.json["spread"], {r["name"]: r["edit"] for r in ran.json["rows"]}
        self.assertEqual((len(edits), spread["observed"], spread["noise"]), (10, 1, 0))
        self.assertLess(spread["p"], 0.001)
        self.assertEqual(edits[spread["worst"]], "headings in capitals")
        self.assertIn("(headings in capitals)", self.measure(*args, n=12, form="text").prose)

    def test_rewordings_are_distinct_seeded_and_keep_fields_labels_and_json(self):
        labels = ["good", "bad", "so-so"]
        found = rewordings(PROMPT, labels, 300, seed=0)
        self.assertEqual(len({text for text, _ in found} - {PROMPT}), 300)
        for text, _ in found:
            for part in ('{"label": "bad", "why": "Note: x."}', "{q}", "Good", "so-so"):
                self.assertEqual(text.count(part), 1, text)
            self.assertCountEqual(
                re.findall(r"\w+", text.lower()), re.findall(r"\w+", PROMPT.lower())
            )
            self.assertTrue(text.lower().endswith("label:"), text)
        self.assertEqual(found[:8], rewordings(PROMPT, labels, 8, seed=0))
        self.assertNotEqual(found[:8], rewordings(PROMPT, labels, 8, seed=1))
        pointing = rewordings("Label the text below.\n\nText: {q}", labels, 40, seed=0)
        self.assertTrue(all(text.endswith("{q}") for text, _ in pointing))

    def test_rewordings_leave_alone_what_order_or_quotes_give_meaning_to(self):
        for template, kept in [
            ("Say good, bad, or so-so (if mixed).\n\nText: {q}", r"so-so \(if mixed"),
            ("Labels:\n- good\n- bad: if in doubt\n\nText: {q}", "bad: if in doubt"),
            ("If it is not good, bad is the answer.\n\nText: {q}", "not good, bad"),
            ("Say good or bad, the first if in doubt.\n\nText: {q}", "good or bad"),
            ('Take "Oh great. Just great!" as irony.\n\nText: {q}', "Oh great. Just great!"),
            ("Is it 'fast, cheap, and fine'?\n\nText: {q}", "fast, cheap, and fine"),
            ('Say good or bad.\n"nice" -> good\nText: {q}', r"\{q\}$"),
            ("Text: {q}\n\nGood or bad? The answer is", "answer is$"),
        ]:
            for text, _ in rewordings(template, ["good", "bad", "so-so"], 30, seed=0):
                self.assertRegex(text, kept)

    def test_which_prompts_are_read_as_json_and_where(self):
        prompts = ("Do not use JSON {q}", '{q} {"why": "...", "mood": "yes|no"}', "In JSON {q}")
        ran = self.measure(*prompts, n=1)
        self.assertEqual([row["json_key"] for row in ran.json["rows"]], [None, "mood", "label"])
        self.assertIn("B is read as JSON at 'mood'", ran.err)
        self.requests.clear()
        self.assert_refused(self.measure('{q} {"why": "", "mood": ""}'), "why, mood", "--json-key")

    def test_gates(self):
        self.server.respond = lambda r: "hm" if r.variant == "b" and r.number < 10 else "no"
        for flags, status in [
            (("--min-valid", 75), 0),
            (("--min-valid", 76), 1),
            (("--min-valid", 10, "--max-calls", 70), 3),
            (("--fail-if", "worse"), 1),
        ]:
            self.assertEqual(self.measure("a {q}", "b {q}", *flags).status, status, flags)
        self.server.respond = lambda request: error(500, "x") if request.number < 2 else "no"
        self.assertEqual(self.measure("a {q}", "--min-valid", 99).status, 3)

    def test_resume_and_a_total_outage(self):
        self.measure("a {q}", "--log", "log", "--max-calls", 30)
        self.assertEqual(self.measure("a {q}", "--log", "log").json["calls"]["made"], 10)
        self.server.respond = lambda request: error(500, "down")
        for form in ("text", "html"):
            ran = self.measure("a {q}", "b {q}", form=form)
            self.assertEqual(ran.status, 3)
            self.assertIn("Incomplete", ran.out)

    def test_bad_input(self):
        self.assert_refused(self.measure("a {q}", labels=("--labels", " ,")), "no labels")
        self.assert_refused(self.measure("a {q}", labels=("--labels", "gone.txt")), "gone.txt")
        self.assert_refused(self.measure("a {q}", "--temperatures", "0,warm"), "warm")
        self.assert_refused(self.measure("{q}", "--reword", 3), "only 0 distinct")
        self.assert_refused(self.measure("a {q}", "b {q}", "--reword", 3), "one prompt")

    def test_the_built_in_example_replays_only_what_was_recorded(self):
        data = self.cli("prompt_ab", "--reword", 8, "--format", "json").json
        self.assertEqual((len(data["rows"]), data["calls"]["made"]), (9, 0))
        self.assertTrue(data["recorded"])
        self.assert_refused(self.cli("prompt_ab", "--temperature", 0.3), "recording", "--model")
        self.assert_refused(self.cli("prompt_ab", "run", self.cases(), "{q}"), "leave out 'run'")

    def test_from_python(self):
        with contextlib.redirect_stderr(io.StringIO()):
            result = measure([{"q": "yes"}, {"q": "maybe"}], {"echo": "{q}"}, ["yes"], model=str)
        with self.assertRaisesRegex(InputError, "unknown option 'stop_early'"):
            measure([{"q": "yes"}], ["{q}"], ["yes"], model=str, stop_early=True)
        row = result.to_dict()["rows"][0]
        self.assertEqual((row["variant"], row["valid"], row["correct"]), ("echo", 1, None))

    def test_a_hold_on_accuracy_that_is_accepted_leaves_a_note(self):
        cases = [{"q": f"case {n}", "expected": "red" if n % 10 else "green"} for n in range(80)]
        prompts, said = {"A": "green {q}", "B": "red {q}"}, lambda prompt: prompt.split()[0]
        with contextlib.redirect_stderr(io.StringIO()):
            found = measure(cases, prompts, model=said, accept=["chance"]).to_dict()
        self.assertEqual(found["comparisons"][0]["accepted"], ["chance"])
        self.assertIn("Accepted with --accept chance", " ".join(found["warnings"]))


class NearMisses(KitTest):
    def test_the_real_cause_is_named(self):
        for reply, prompt, cause in (
            ("{'label': 'yes'}", "In JSON: {q}", "single_quotes"),
            ('{"answer": "yes"}', "In JSON: {q}", "other_key"),
            ('{"label": "yes",}', "In JSON: {q}", "broken_json"),
            ('{"label": "yes"} I hope', "In JSON: {q}", "inside_text"),
            ('{"label": "yes"}', "{q}", "unasked_json"),
        ):
            self.server.respond = lambda request, reply=reply: reply
            ran = self.cli("prompt_ab", self.cases(2), prompt, *self.endpoint, "--format", "json")
            self.assertEqual(ran.json["rows"][0]["near_misses"], {cause: 2})
