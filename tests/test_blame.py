"""Which edit did it."""

import contextlib
import io
import json
import os
import random
import re
import shlex
import tomllib
import unittest
from pathlib import Path

from abkit.blame.edits import Edits
from abkit.blame.report import changed_words
from abkit.inputs.variants import Variant
from paired_harness import blame
from tests import simulations
from tests.support import KitTest, chat, error

RULES = ["Be brief", "Use plain words", "Never guess", "Answer in English", "Mind the tone"]
OLD = "".join(f"{rule} at all times.\n" for rule in RULES) + "Q: {q}"
NEW = OLD.replace("at all times", "at most times")
HARM = "Never guess at most"


def edits_of(old, new):
    return Edits(Variant("old", old), Variant("new", new))


def random_text(rng):
    words = ["a", "cat", "sat.", "Then", "é", "猫。", "\n", "\n\n", " ", "{q}", '"', "\\", "1."]
    return " ".join(rng.choices(words, k=rng.randrange(1, 60)))


def edited(rng, text):
    words = text.split(" ")
    for _ in range(rng.randrange(1, 8)):
        at = rng.randrange(len(words) + 1)
        words[at : at + rng.randrange(3)] = random_text(rng).split(" ")[: rng.randrange(4)]
    return " ".join(words) or "x"


class Splitting(unittest.TestCase):
    def test_each_changed_word_of_a_long_sentence_is_quoted(self):
        middle = "and keep to the facts of the order as the system has them " * 3
        words = changed_words(
            f"Be brief {middle}but always refund", f"Be warm {middle}but never refund"
        )
        self.assertRegex(
            words, "'Be brief and' to 'Be warm and', 'but always refund' to 'but never"
        )

    def test_no_edits_give_the_old_prompt_and_all_the_new(self):
        rng = random.Random(1)
        for number in range(300):
            texts = [random_text(rng), random_text(rng)]
            pair = [
                self.variant(number % 3, some, rng)
                for some in (texts, [edited(rng, t) for t in texts])
            ]
            with self.subTest(pair):
                edits = Edits(*pair)
                self.assertLessEqual(len(edits), 16)
                for mix, wanted in (
                    (frozenset(), pair[0]),
                    (frozenset(range(len(edits))), pair[1]),
                ):
                    self.assertEqual(edits.variant(mix).settings(), wanted.settings())
                some = edits.variant(frozenset(n for n in range(len(edits)) if rng.random() < 0.5))
                if number % 3 == 2:
                    self.assertEqual(json.loads(some.template)[-1]["role"], "user")
                elif number % 3 == 0:
                    self.assertEqual("".join(piece.old for piece in edits.pieces)[1:], texts[0])
                    self.assertEqual("".join(p.new for p in edits.pieces)[1:], pair[1].template)

    @staticmethod
    def variant(form, texts, rng):
        if form == 0:
            return Variant("", texts[0])
        if form == 1:
            return Variant("", *texts, temperature=rng.choice([None, 1]), model=rng.choice("ab"))
        turns = [{"role": "system", "content": texts[0]}, {"role": "user", "content": texts[1]}]
        return Variant("", json.dumps(turns, indent=rng.choice([None, 2])))

    def test_what_counts_as_one_edit(self):
        for new, wanted in (
            ("One here. Two there.\nThree more.\nFour now.\n{q}\nFive last.", 1),
            ("One here too. Two over there.\nThree more.\nFour now.\n{q}", 2),
            ("Zero first. One here. Two there.\nThree more.\nFour now.\n{q}", 1),
            ("Three more.\nFour now.\nOne here. Two there.\n{q}", 1),
            ("Input: {q}\nOne here. Two there.\nThree more.\nFour now.", 1),
        ):
            with self.subTest(new):
                old = "One here. Two there.\nThree more.\nFour now.\n{q}"
                self.assertEqual(len(edits_of(old, new)), wanted)

    def test_what_would_make_no_sense_in_parts_is_one_edit(self):
        def chat_of(*texts):
            roles = ["user", "assistant", "user"]
            return json.dumps(
                [{"role": r, "content": t} for r, t in zip(roles, texts, strict=True)]
            )

        for old, new in (
            ("Be brief. Use English only. Be kind.", "Use English only. Be kind. Be brief."),
            ("Always answer in\nEnglish and be brief", "Always answer in English\nand be brief"),
            ("Always answer\nin English", "Always answer in English"),
            ("Use plain words only.\nA.\nB.", "A.\nB.\nUse only very plain words."),
            ("Review: I loved it\nLabel: good", "Review: terrible service\nLabel: bad"),
            ("Label it.", "Label it.\nReview: terrible service\nLabel: bad"),
            ('{\n "label": "x"\n}', '{\n "label": "x",\n "why": "y"\n}'),
            (chat_of("I loved it", "good", "{q}"), chat_of("Terrible", "bad", "{q}")),
        ):
            with self.subTest(new):
                self.assertEqual(len(edits_of(old, new)), 1)
        moved = Variant("", "Be brief.\n{q}", system="Use English only.")
        self.assertEqual(len(Edits(Variant("", "Be brief.\nUse English only.\n{q}"), moved)), 1)

    def test_past_sixteen_the_nearest_are_joined(self):
        old, new = ("".join(f"Rule {n} is {word}\n" for n in range(40)) for word in ("on", "off"))
        self.assertEqual(len(edits_of(old, new)), 16)

    def test_a_key_stays_with_its_server(self):
        old = Variant("", base_url="http://a", api_key_env="A", model="a")
        new = Variant("", base_url="http://b", api_key_env="B", model="b", temperature=1)
        self.assertEqual([len(edit.settings) for edit in Edits(old, new).all], [1, 3])


def number_in(request):
    return int(request.prompt.split()[-1])


def one_harms(request):
    return "no" if HARM in json.dumps(request.body) and number_in(request) < 16 else "yes"


class BlameTest(KitTest):
    def setUp(self):
        super().setUp()
        self.server.respond = one_harms
        self.prompts = [self.write("old.txt", OLD), self.write("new.txt", NEW)]

    def blame(self, *flags, form="json", n=40):
        arguments = (self.cases(n), *self.prompts, *self.endpoint, "--format", form, *flags)
        return self.cli("paired_harness", "blame", *arguments)

    def verdicts(self, ran):
        return [edit["verdict"] for edit in ran.json["edits"]]


THE_THIRD = ["unclear", "unclear", "harms", "unclear", "unclear"]


class Blaming(BlameTest):
    def test_it_names_the_edit(self):
        ran = self.blame("--log", "log")
        self.assertEqual((ran.status, self.verdicts(ran)), (0, THE_THIRD))
        self.assertEqual(len(self.requests), 80 + 16 * 10)
        edit = ran.json["edits"][2]
        self.assertEqual((edit["old"], edit["effect"]), ("Never guess at all times.", -0.4))
        self.assertEqual(self.report("log").json["edits"], ran.json["edits"])
        prose = self.report("log", form="text").prose
        self.assertRegex(
            prose, r"^Take back edit 3 of 5. That edit loses about 40 .*new is worse than"
        )
        self.assertRegex(prose, r"3 changes 'at all times.' to 'at most.* harms.*Broken by edit 3")
        self.assertIn('<mark class="bad">edit 3: harms', self.report("log", form="html").out)
        self.assertIn("| harms |", self.report("log", form="markdown").out)
        self.assertEqual(len(self.requests), 240)

    def test_the_reverse_edit_helps_and_nothing_says_to_ship(self):
        self.prompts.reverse()
        ran = self.blame(form="text")
        self.assertIn("helps", ran.out)
        self.assertNotRegex(ran.out, "(?i)ship")

    def test_a_run_offers_it_and_then_only_the_mixes_are_paid_for(self):
        out = self.harness(prompts=self.prompts, form="text").out
        words = shlex.split(out.splitlines()[-1].replace("\\", "/"))
        self.assertIn("edit 3 of 5", self.cli("paired_harness", *words[words.index("blame") :]).out)
        self.assertEqual(len(self.requests), 240)

    def test_a_budget_stops_it_and_it_resumes_exactly(self):
        statuses = [self.blame("--log", "log", "--max-calls", 150).status for _ in range(3)]
        self.assertEqual((statuses[0], statuses[-1], len(self.requests)), (3, 0, 240))
        self.assertEqual(self.verdicts(self.blame("--reuse", "log")), THE_THIRD)
        self.assertEqual(len(self.requests), 240)

    def test_a_dry_run_counts_the_mixes(self):
        self.harness("--log", "log", prompts=self.prompts)
        self.assertIn("Expect 160 calls", self.blame("--log", "log", "--dry-run").out)
        self.assertEqual(len(self.requests), 80)

    def test_a_failed_call_is_never_harm(self):
        def respond(request):
            is_mix = not request.prompt.startswith((OLD[:-3], NEW[:-3]))
            is_down = is_mix and "Be brief at most" in request.prompt and number_in(request) < down
            return error(500, "down") if is_down else one_harms(request)

        self.server.respond = respond
        for down, status, verdicts in ((1, 0, THE_THIRD), (4, 3, ["unclear"] * 5)):  # noqa: B007
            ran = self.blame("--retries", 0, "--concurrency", 16)
            self.assertEqual((ran.status, self.verdicts(ran)), (status, verdicts))

    def test_a_hold_shows(self):
        self.server.respond = lambda r: "yes" if one_harms(r) == "yes" else "It is yes."
        self.assertRegex(self.blame(form="text").prose, "Hold: .*settle the hold first")

    def test_two_edits_are_each_run_on_every_case_and_one_needs_no_mix(self):
        one = OLD.replace("Never guess at all", HARM)
        for new, verdicts, calls in ((one, ["harms"], 80), (one + " ", ["harms", "unclear"], 160)):
            with self.subTest(verdicts):
                self.requests.clear()
                self.write("new.txt", new)
                self.assertEqual(
                    (self.verdicts(self.blame()), len(self.requests)), (verdicts, calls)
                )

    def test_too_few_changed_cases(self):
        self.server.respond = lambda r: one_harms(r) if number_in(r) < 2 else "yes"
        said = "only 2 cases, and it takes at least 7 to tell. At this rate that is 100 more cases"
        self.assertIn(said, self.blame(form="text").prose)

    def test_a_judge_scores_the_mixes(self):
        def respond(request):
            if "You are grading" not in request.prompt:
                return one_harms(request)
            return chat(json.dumps({"tone": 1 if "\nno\n" in request.prompt else 10}))

        self.server.respond = respond
        ran = self.blame("--score", "judge", "--criteria", "tone", n=20)
        self.assertEqual(self.verdicts(ran), THE_THIRD)

    def test_from_python_and_from_an_experiment_file(self):
        self.write(
            "e.toml",
            f'cases = "{self.cases()}"\nprompts = ["old.txt", "new.txt"]\nstop_early = true',
        )
        for found in (
            blame("e.toml", base_url=self.server.url, model="m"),
            blame(self.cases(), OLD, NEW, base_url=self.server.url, model="m"),
        ):
            self.assertEqual([edit["verdict"] for edit in found.to_dict()["edits"]], THE_THIRD)

    def test_bad_input_is_refused_before_any_call(self):
        self.write("app.py", "def answer(case): return 'yes'")
        self.write("my.py", "def f(reply, case): return 1")
        for prompts, flags, words in (
            (["old.txt", "old.txt"], [], "the same prompt"),
            (["old.txt"], [], "two prompts"),
            (["old.txt", "app.py:answer"], [], "your own code"),
            (["old.txt", "Something else entirely: {q}"], [], "so it is one edit"),
            (["old.txt", "new.txt"], ["--score", "people"], "--score people"),
            (["old.txt", "new.txt"], ["--keep", "new.txt"], "is an input"),
            (["old.txt", "new.txt"], ["--keep", "cases.csv"], "is an input"),
            (["old.txt", "new.txt"], ["--score", "my.py:f", "--keep", "my.py"], "is an input"),
        ):
            with self.subTest(words):
                self.prompts = prompts
                self.assert_refused(self.blame(*flags), words)

    def test_it_finds_most_harms_for_a_quarter_of_the_calls(self):
        found, calls, _ = simulations.means(simulations.blamed_edits, 6)
        self.assertGreaterEqual(found, 0.5)
        self.assertLessEqual(calls, 2400 / 4)


class Keeping(BlameTest):
    KEPT = NEW.replace(HARM, "Never guess at all")

    def test_it_writes_the_other_edits_and_the_command_that_compares_them(self):
        out = self.blame("--keep", "kept.txt", form="text").out
        self.assertEqual(Path("kept.txt").read_text(), self.KEPT + "\n")
        words = shlex.split(re.search(r"To compare it, run\n(.*)", out)[1].replace("\\", "/"))
        ran = self.cli("paired_harness", *words[words.index("run") :])
        self.assertIn("kept passes 100%", ran.prose)

    def test_a_system_prompt_stays_one(self):
        self.prompts = [
            self.write(n, t.removesuffix("Q: {q}")) for n, t in (("a", OLD), ("b", NEW))
        ]
        self.blame("--template", "{q}", "--keep", "kept.txt")
        self.assertEqual(Path("kept.txt").read_text(), self.KEPT.removesuffix("Q: {q}"))

    def test_toml_stays_toml(self):
        more = "temperature = 1\nsystem = 'Say \"hi\" \\ '\n[params]\ntop_p = 0.5"
        for name, text in (("old.toml", OLD), ("new.toml", NEW)):
            self.write(name, f"template = {json.dumps(text)}\n{more}")
        self.prompts = ["old.toml", "new.toml"]
        self.assert_refused(self.blame("--keep", "kept.txt"), ".toml")
        self.blame("--keep", "kept.toml")
        wanted = {"template": self.KEPT, "system": 'Say "hi" \\ ', "temperature": 1}
        kept = tomllib.loads(Path("kept.toml").read_text())
        self.assertEqual(kept, wanted | {"params": '{"top_p": 0.5}'})

    def test_a_chat_stays_a_chat(self):
        for name, text in (("old.txt", OLD), ("new.txt", NEW)):
            self.write(name, json.dumps([{"role": "user", "content": text}], indent=1))
        self.blame("--keep", "kept.json")
        self.assertEqual(json.loads(Path("kept.json").read_text())[0]["content"], self.KEPT)

    def test_a_field_that_is_a_path(self):
        cases = self.rows({"user": {"q": f"case {n}"}, "expected": "yes"} for n in range(20))
        old, new = (text.replace("{q}", "{user.q}") for text in (OLD, NEW))
        blame(cases, old, new, base_url=self.server.url, model="m", keep="kept.txt")
        self.assertEqual(Path("kept.txt").read_text(), self.KEPT.replace("{q}", "{user.q}") + "\n")

    def test_nothing_from_the_environment_is_written(self):
        os.environ.update(LLM_ENDPOINT=f"{self.server.url}?key=secret-12345", LLM_MODEL="m")
        old = {"template": OLD, "base_url": self.serve(one_harms).url}
        blame(self.cases(), old, NEW, keep="kept.toml")
        self.assertEqual(tomllib.loads(Path("kept.toml").read_text()), {"template": self.KEPT})

    def test_with_no_harm_nothing_is_written(self):
        self.server.respond = lambda request: "yes"
        self.assertIn("wrote nothing", self.blame("--keep", "kept.txt", form="text").out)
        self.assertFalse(Path("kept.txt").exists())


class WhatItShows(BlameTest):
    def pasted(self, ran):
        line = re.search(r", (?:and\s)?run\n(.*)", ran.out)[1]
        return shlex.split(line.replace("\\", "/"))[2:]  # Windows' quotes are read alike.

    def test_your_own_scorer_runs_in_the_main_thread(self):
        self.write(
            "own.py",
            "import sqlite3\ndb = sqlite3.connect(':memory:')\n"
            "def grade(reply, case): return db.execute('select ?', [reply == 'yes']).fetchone()[0]",
        )
        self.assertEqual(self.verdicts(self.blame("--score", "own.py:grade")), THE_THIRD)

    def test_a_report_cannot_change_the_baseline(self):
        self.blame("--log", "log", n=4)
        self.assertIn("drop --baseline", self.report("log", "--baseline", "new").err)

    def test_a_case_is_shown_only_under_the_edit_that_broke_it(self):
        def model(prompt):
            number = int(prompt.split()[-1])
            return "no" if f"Rule {[3, 5][number % 2]} is changed" in prompt else "yes"

        old, new = (
            "".join(f"Rule {n} is {state} here\n" for n in range(8)) + "Case {n}"
            for state in ("kept", "changed")
        )
        cases = [{"id": n, "n": n, "expected": "yes"} for n in range(40)]
        for seed in range(12):
            with contextlib.redirect_stderr(io.StringIO()):
                blame(cases, old, new, model=model, seed=seed).print_report(
                    file=(out := io.StringIO())
                )
            shown = re.findall(r"Broken by edit (\d).*\n +\[(\d+)\]", out.getvalue())
            self.assertEqual([(edit, int(n) % 2) for edit, n in shown], [("4", 0), ("6", 1)])

    def test_edits_in_two_settings_get_no_warning(self):
        self.prompts = [
            self.write(f"{name}.toml", f'system = "Be {name}."\ntemplate = """{text}"""')
            for name, text in (("old", OLD), ("new", NEW))
        ]
        self.assertEqual(self.blame(n=2).json["warnings"][:1], [])

    def test_the_command_to_compare_can_be_pasted(self):
        ran = self.blame("-o", "page.html", "--keep", "kept.txt", form="text")
        self.assertNotIn("page.html", self.pasted(ran))
        self.write(
            "e.toml", 'cases = "cases.csv"\nprompts = ["old.txt", "new.txt"]\nmax_tokens = 7'
        )
        ran = self.cli("paired_harness", "blame", "e.toml", "--keep", "kept.txt", *self.endpoint)
        self.assertIn("kept passes 100%", self.cli("paired_harness", *self.pasted(ran)).prose)
        self.assertEqual(self.requests[-1].body["max_tokens"], 7)
