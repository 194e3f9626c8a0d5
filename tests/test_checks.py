"""Named checks, the classifier view, one prompt alone, and experiment files."""

import json
import os
from pathlib import Path

from tests.support import PROMPTS, ROOT, KitTest, error, new_is_better


def extract(request):
    """new mends two fields, and breaks the city in 28% of the cases."""
    wrong = ["name", "item"] if request.number % 5 < 2 else []
    if request.variant == "new":
        wrong = ["city"] if request.number % 25 < 7 else []
    return json.dumps({key: "?" if key in wrong else key for key in ("name", "city", "item")})


class Checks(KitTest):
    def orders(self, *flags, n=100, **options):
        self.server.respond = extract
        answer = {"name": "Name", "city": "city", "item": "item"}
        cases = self.rows({"q": number, "expected": answer} for number in range(n))
        return self.harness("--score", "fields", *flags, cases=cases, **options)

    def test_a_gain_overall_is_held_for_the_field_that_fell(self):
        ran = self.orders("--fail-if", "worse", "--log", "log")
        c = ran.comparison
        self.assertEqual(
            (ran.status, c["verdict"], c["ship"], round(c["difference"], 2)),
            (1, "better", False, 0.17),
        )
        self.assertRegex(c["holds"][0], "'city' fell from 100% to 72%")
        self.assertEqual(
            [(k["name"], k["verdict"]) for k in c["checks"]],
            [("name", "better"), ("city", "worse"), ("item", "better")],
        )
        self.assertEqual(ran.json["variants"][1]["checks"], {"name": 1, "city": 0.72, "item": 1})
        for form in ("text", "markdown", "html"):
            self.assertRegex(self.report("log", form=form).out, r"(?s)city.*worse.*72.0%.*-28.0")
        self.write("export.csv", self.report("log", form="csv").out)
        self.assertEqual(self.report("export.csv").comparison["holds"], c["holds"])

    def test_an_early_stop_waits_for_a_check_that_is_falling(self):
        for seed in range(4):
            self.assertFalse(self.orders("--stop-early", "--seed", seed, n=200).comparison["ship"])

    def test_checks_of_form_share_alpha(self):
        self.server.respond = lambda r: (
            "sorry, yes" if r.variant == "new" and r.number < 5 else "yes"
        )
        one = self.harness("--check", "short=max-words:1", "--log", "log").comparison
        self.assertEqual(one["checks"][0]["verdict"], "worse")
        more = (
            "--check",
            "j=valid-json",
            "--check",
            "m=matches:y.s",
            "--check",
            "l=lacks:(?i)SORRY",
        )
        data = self.report("log", *more).json
        self.assertEqual(
            data["variants"][1]["checks"], {"short": 0.875, "j": 0, "m": 1, "l": 0.875}
        )
        self.assertAlmostEqual(data["comparisons"][0]["checks"][0]["p"], 4 * one["checks"][0]["p"])

    def test_a_scorer_may_return_several(self):
        self.write(
            "my.py", "def f(reply, case): return {'right': reply == 'yes', 'no': reply == 'no'}"
        )
        ran = self.harness("--score", "my.py:f", "--log", "log")
        self.assertEqual(ran.json["variants"][1]["checks"], {"right": 39 / 40, "no": 1 / 40})
        self.assertIn("The check 'no' fell", ran.comparison["holds"][0])
        os.remove("my.py")
        self.assertEqual(self.report("log").comparison, ran.comparison)

    def test_a_check_that_keeps_failing_holds_the_win(self):
        self.write("my.py", "def f(reply, case): return 1 / 0")
        self.assertIn(
            "the check 'safe', so it could be worse",
            self.harness("--check", "safe=my.py:f").comparison["holds"][0],
        )

    def test_bad_checks(self):
        for check in ("short", "a=max-words:few", "a=matches:(", "a=vibes", "a=prefer", "a=fields"):
            self.assert_refused(self.harness("--check", check, n=1))
        self.assert_refused(self.harness("--check", "a=f1", "--check", "a=json"), "once")

    def test_the_testers_log_gives_the_same_verdict_in_report(self):
        self.server.respond = lambda r: "Hm" if r.variant == "new" and r.number < 9 else "no"
        flags = ("--labels", "yes,no", "--log", "log", "--format", "json", *self.endpoint)
        ours = self.cli("prompt_ab", self.cases(), *PROMPTS, *flags).comparison
        self.assertEqual(ours["verdict"], "worse")
        self.assertLessEqual(ours.items(), self.report("log").comparison.items())


class Looking(KitTest):
    def test_the_classifier_view(self):
        labels = ["cat", "dog", "eel"]
        self.server.respond = lambda r: (
            "Cat" if r.variant == "new" else [*labels, "?"][r.number % 4]
        )
        cases = self.table([["q", "expected"], *([n, labels[n % 3]] for n in range(24))])
        ran = self.harness("--log", "log", cases=cases)
        old, new = (variant["confusion"] for variant in ran.json["variants"])
        self.assertEqual(old["cat"], {"cat": 2, "dog": 2, "eel": 2, "(other)": 2})
        self.assertEqual(new, {label: {"cat": 8} for label in labels})
        prose = self.report("log", "--details", form="text").prose
        for words in (
            "B says 'cat'",
            "dog 8 25.0% 0.0%",
            "said 'cat', expected 'dog'",
        ):
            self.assertIn(words, prose)

    def test_one_prompt_alone(self):
        flags = ("--check", "short=max-words:1", "--by", "kind", "--log", "log")
        ran = self.harness(*flags, prompts=["old {q}"], form="text")
        for words in ("A passes 50.0%", "short 100.0%", "odd 0.0%", "Some that failed"):
            self.assertIn(words, ran.prose)
        self.assertEqual((ran.status, self.report("log").json["comparisons"]), (0, []))
        self.assertEqual(self.report("log", "--min-score", 60).status, 1)
        self.assertIn("<article", self.report("log", form="html").out)
        self.assertEqual(self.harness("--reuse", "log").json["calls"]["made"], 40)
        self.server.respond = lambda request: error(500, "down")
        self.assertEqual(self.harness(prompts=["{q}"], n=2).status, 3)


class ExperimentFiles(KitTest):
    def experiment(self, text, *flags, script=("paired_harness", "run")):
        os.makedirs("lab", exist_ok=True)
        os.replace(self.cases(), "lab/cases.csv")
        self.write("lab/old.txt", "old {q}")
        self.write("lab/my.py", "def f(reply, case): return True")
        head = f'cases = "cases.csv"\nmodel = "m"\nbase_url = "{self.server.url}"\n'
        return self.cli(*script, self.write("lab/e.toml", head + text), *flags)

    def test_paths_are_relative_to_the_file_and_flags_win(self):
        text = """
            prompts = ["old.txt", "new {q}"]
            limit = 30
            max_tokens = 7
            log = "log"
            format = "markdown"
            output = "r.html"
            checks.mine = "my.py:f"
            checks.kind = {score = "contains", expected = "kind", extract = "(.)"}
        """
        ran = self.experiment(text, "--limit", 20, "--check", "j=valid-json", "--format", "json")
        self.assertEqual((ran.comparison["baseline"], ran.comparison["pairs"]), ("old", 20))
        self.assertEqual(ran.json["variants"][0]["checks"], {"mine": 1, "kind": 0, "j": 0})
        self.assertEqual({request.body["max_tokens"] for request in self.requests}, {7})
        self.assertTrue(Path("lab/log").exists() and Path("lab/r.html").exists())

    def test_the_tester_reads_one_too(self):
        text = (
            'labels = ["yes", "no"]\n[prompts]\nfirst = "old.txt"\nhot = {template = "new {q}", '
            "temperature = 1}"
        )
        rows = self.experiment(text, "--format", "json", script=["prompt_ab"]).json["rows"]
        self.assertEqual(
            [(r["name"], r["temperature"], r["valid"]) for r in rows],
            [("first", 0, 40), ("hot", 1, 40)],
        )

    def test_mistakes(self):
        two = 'prompts = ["old.txt", "new {q}"]\n'
        for text, words in [
            (
                two + "stop_erly = true",
                "e.toml: unknown key 'stop_erly'; did you mean 'stop_early'?",
            ),
            (two + 'stop_early = "no"', "true or false"),
            (two + 'limit = "9"', "e.toml: limit"),
            (two + 'fail_if = "bad"', "unproven"),
            (two + "[checks.a]\njsonkey = 'k'", "did you mean 'json_key'"),
            ('prompts = ["gone.txt"]', "gone.txt"),
            ("prompts = [1]", "each prompt"),
            ("", "needs cases"),
        ]:
            self.assert_refused(self.experiment(text), words)

    def test_each_example_runs_with_nothing_set_up(self):
        self.server.respond = new_is_better
        for name in ("classifier", "extractor", "tools", "application"):
            ran = self.cli(
                "paired_harness", "run", ROOT / f"fixtures/{name}.toml", "--format", "json"
            )
            self.assertEqual((ran.status, bool(ran.json["recorded"])), (0, name != "application"))
            self.assertGreater(ran.json["variants"][1]["mean"], 0)

    def test_the_built_in_gain_survives_every_reading_and_breaks_some_cases(self):
        for scorer in ((), ("--score", "loose"), ("--score", "contains")):
            c = self.cli("paired_harness", *scorer, "--format", "json").comparison
            self.assertTrue(c["ship"] and c["broken"])
        _, labels, as_json = self.cli("prompt_ab", "--format", "json").json["rows"]
        self.assertTrue(labels["invalid_labels"] and as_json["json_errors"])

    def test_a_list_where_one_path_belongs(self):
        settings = f'cases = "{self.cases()}"\nprompts = ["{{q}}"]\nrecording = ["a.jsonl"]'
        ran = self.cli("paired_harness", "run", self.write("e.toml", settings))
        self.assert_refused(ran, "not a run log")
