"""Gains that the set-up made are held, and real gains that look like them are not."""

import json
import os
import random
import sys
from pathlib import Path
from unittest import mock

from paired_harness import compare
from tests.support import PROMPTS, chat
from tests.test_holds import HoldTest
from tests.test_mangled import mangled
from tests.test_peers import promptfoo

LABELS = ("red", "green", "blue")
NOTICES = (
    "Service busy, try later.",
    "Servicio no disponible",
    "服务繁忙，请稍后再试",
    "Bad Gateway",
)


def right(request):
    return LABELS[request.number % 3]


def wrong(request):
    return LABELS[(request.number + 1) % 3]


def hit(request):
    """A third of the cases, of every label."""
    return request.number % 9 < 3


class SetUpTest(HoldTest):
    def compare(self, old, new, *flags, n=90, answer=lambda n: LABELS[n % 3], **options):
        self.server.respond = lambda r: (old if r.variant == "old" else new)(r)
        rows = [["q", "expected"], *([f"case {i}", answer(i)] for i in range(n))]
        options.setdefault("cases", self.table(rows, "plain.csv"))
        return self.harness(*flags, **options)

    def assert_named(self, ran, name, *words):
        self.assertEqual(ran.comparison["verdict"], "better")
        self.assertEqual(ran.comparison["hold_names"][:1], [name])
        self.assertTrue(ran.comparison["holds"][0].endswith(f"--accept {name}."))
        self.assert_held(ran, *words)

    def assert_ships(self, ran):
        self.assertEqual((ran.comparison["holds"], ran.comparison["ship"]), ([], True))


class Recount(SetUpTest):
    def test_a_limit_or_an_outage_that_hurts_the_baseline(self):
        faults = [("cut-off", chat("The col", "length")), ("empty", "")]
        for name, reply in faults + [("stock-text", notice) for notice in NOTICES]:
            ran = self.compare(lambda r, reply=reply: reply if hit(r) else right(r), right)
            self.assert_named(ran, name, "30 cases", "[row ")

    def test_a_notice_with_an_id_or_with_a_label_in_it(self):
        def old(r):
            return f"No red capacity (ref {r.index * 7919 + 10000:x}1)" if hit(r) else right(r)

        self.assert_named(self.compare(old, right, "--score", "contains"), "stock-text")

    def test_a_notice_with_a_wait_or_the_input_in_it(self):
        cases = [["q", "expected"], *([f"{n} is the case here", LABELS[n % 3]] for n in range(90))]
        for notice in (
            "Rate limit reached. Try again in {0}s.",
            "We could not serve '{0} is the case here'",
        ):
            ran = self.compare(
                lambda r, notice=notice: notice.format(r.number) if hit(r) else right(r),
                right,
                cases=self.table(cases),
            )
            self.assert_named(ran, "stock-text")

    def test_a_second_guess_is_a_hedge_and_an_article_is_not(self):
        def town(n):
            return "Town" + "".join(chr(97 + int(digit)) for digit in str(n))

        def old(r):
            return "Nowhere" + town(r.number) if hit(r) else town(r.number)

        def both(r):
            return f"Probably {old(r)}, though it could also be {town(r.number)}"

        flags = ("--score", "contains")
        self.assert_named(self.compare(old, both, *flags, answer=town), "hedge")
        self.assert_ships(
            self.compare(old, lambda r: f"A resposta é o {town(r.number)}", *flags, answer=town)
        )

    def test_an_example_that_has_lost_its_last_words(self):
        asked = [f"ticket {n} says the parcel is late. Thanks a lot" for n in range(50)]
        cases = self.table([["q", "expected"], *([q, LABELS[n % 3]] for n, q in enumerate(asked))])
        shots = " ".join(q.removesuffix("a lot") for q in asked[:12])
        ran = self.compare(
            lambda r: wrong(r) if r.number < 12 else right(r),
            right,
            cases=cases,
            prompts=["old {q}", "new {q} " + shots],
        )
        self.assert_named(ran, "example", "12 cases")

    def test_accepting_one_hold_leaves_the_others(self):
        def old(r):
            return chat("The", "length") if hit(r) else right(r)

        ran = self.compare(old, right, "--accept", "cut-off", "--log", "log")
        for again in (ran, self.report("log")):
            self.assert_ships(again)
            self.assertEqual(again.comparison["accepted"], ["cut-off"])
        self.assertIn("Accepted with --accept cut-off", self.report("log", form="text").prose)
        self.assert_named(self.compare(old, right, "--accept", "empty"), "cut-off")
        self.requests.clear()
        for name in ("cutoff", "missing"):
            self.assert_refused(self.compare(old, right, "--accept", name), "--accept")

    def test_two_causes_that_each_carry_half(self):
        def old(r):
            return ("" if r.number % 2 else chat("The", "length")) if hit(r) else right(r)

        self.assertFalse(self.compare(old, right).comparison["ship"])

    def test_copies(self):
        rows = [
            [f"k{i}", f"{'Case' if i % 5 else 'case '} {i % 12}".replace("  ", " "), LABELS[i % 3]]
            for i in range(180)
        ]
        cases = self.table([["id", "q", "expected"], *rows])
        ran = self.compare(lambda r: wrong(r) if r.number < 2 else right(r), right, cases=cases)
        self.assert_named(ran, "copy")

    def test_another_model_answers(self):
        def old(r):
            return chat(wrong(r) if hit(r) else right(r), model="mini")

        self.assert_named(
            self.compare(old, lambda r: chat(right(r), model="max")), "served", "mini"
        )

    def test_examples_from_the_cases(self):
        shots = " ".join(f"Case {n}: {LABELS[n % 3]}." for n in range(12))
        self.server.respond = lambda r: (
            LABELS[(n + (n < 12 and r.variant == "old")) % 3] for n in [int(r.prompt.split()[-1])]
        ).__next__()
        cases = self.table([["q", "expected"], *([f"case {n}", LABELS[n % 3]] for n in range(50))])
        self.assert_named(
            self.harness(cases=cases, prompts=["old {q}", f"new {shots} {{q}}"]), "example"
        )

    def test_a_leak_by_another_column_but_not_a_passage(self):
        rows = [
            [n, LABELS[n % 3], LABELS[n % 3].title(), f"It is {LABELS[n % 3]}."] for n in range(30)
        ]
        cases = self.table([["q", "expected", "tag", "passage"], *rows])
        leak = self.compare(wrong, right, cases=cases, prompts=["old {q}", "new {q} {tag}"])
        self.assert_named(leak, "leak", "{tag}")
        self.assert_ships(
            self.compare(wrong, right, cases=cases, prompts=["old {q}", "new {q} {passage}"])
        )

    def test_a_pattern_that_fits_one_side(self):
        def old(r):
            return f"Final{' answer' * (r.number % 2)}: {right(r)}"

        ran = self.compare(old, lambda r: f"Final: {right(r)}", "--extract", r"Final: (\w+)")
        self.assert_named(ran, "missed")

    def test_an_echo_but_not_a_quotation(self):
        filler = "The mill stood by the river for years. Nobody went there in winter or in spring."
        rows = [
            [f"{n}. {filler} Its old door was painted by Ann{n} last May.", f"Ann{n}"]
            for n in range(30)
        ]
        options = {"cases": self.table([["q", "expected"], *rows])}
        flags = (lambda r: f"Bo{r.number}", lambda r: r.prompt, "--score", "contains")
        self.assert_named(self.compare(*flags, **options), "echo")
        self.assert_ships(self.compare(flags[0], lambda r: r.prompt[-45:], *flags[2:], **options))

    def test_a_hedge_but_not_working(self):
        def run(form):
            new = lambda r: form.format(r.number - 1, r.number)  # noqa: E731
            return self.compare(lambda r: "-5", new, "--score", "number", answer=str, n=30)

        for form in ("{} or {}", "Es ist {} oder {}.", "{}或{}"):
            self.assert_named(run(form), "hedge")
        for form in ("{} + 1 = {}", "She has {} and gets one more, so {}."):
            self.assert_ships(run(form))

    def test_invented_fields(self):
        def answer(n, **more):
            return json.dumps({"a": n, "b": n + 1} | more)

        def run(**more):
            replies = (lambda r: answer(r.number, b=0), lambda r: answer(r.number, **more))
            return self.compare(*replies, "--score", "fields", answer=answer)

        self.assert_named(run(iban="X"), "padding", "iban")
        self.assert_ships(run())

    def test_cases_picked_by_failure(self):
        def old(r):
            return wrong(r) if hit(r) else right(r)

        def new(r):
            return wrong(r) if r.number % 4 else right(r)

        self.compare(old, old, "--log", "all", prompts=["old {q}"])
        rows = [[f"case {n}", LABELS[n % 3]] for n in range(90) if n % 9 < 3]
        failed = self.table([["q", "expected"], *rows])
        for flags in (("--reuse", "all", "--log", "few"), ("--log", "few")):
            self.assertIn(
                "picked", self.compare(old, new, *flags, cases=failed).comparison["hold_names"]
            )
        self.assert_ships(self.compare(old, right, "--reuse", "all", "--limit", 45))

    def test_noise_on_a_few_cases_does_not_hold_a_real_gain(self):
        for noise in ("", chat("The", "length"), NOTICES[0]):
            old = lambda r, x=noise: x if r.number > 85 else wrong(r) if hit(r) else right(r)  # noqa: E731
            self.assert_ships(self.compare(old, right))

    def test_marks_that_hide_a_regression_fail_the_gates(self):
        def new(r):
            return wrong(r) if r.number % 9 == 8 else right(r)

        for gate in ("worse", "unproven"):
            ran = self.compare(lambda r: "" if hit(r) else right(r), new, "--fail-if", gate)
            self.assertEqual((ran.status, ran.comparison["hold_names"]), (1, ["empty"]))
            noisy = self.compare(
                lambda r: right(r) if r.number else "", right, "--fail-if", gate, n=150
            )
            self.assertEqual(noisy.status, 0)

    def test_the_tester(self):
        self.compare(lambda r: chat("The", "length") if hit(r) else right(r), right)
        ran = self.cli("prompt_ab", "plain.csv", *PROMPTS, *self.endpoint, "--format", "json")
        self.assertEqual(ran.comparison["hold_names"], ["cut-off"])


def skewed(n):
    return "remove" if n % 12 == 0 else "keep"


class Swap(SetUpTest):
    def skew(self, new, *flags):
        def old(r):  # It finds every `remove`, and scores 75%.
            return "remove" if r.number % 12 < 4 else "keep"

        return self.compare(old, new, *flags, answer=skewed, n=240)

    def test_a_constant_answer_and_a_rare_label_given_up(self):
        self.assert_named(self.skew(lambda r: "keep"), "chance")
        self.assert_named(self.skew(lambda r: "keep" if r.number % 60 else "remove"), "chance")
        for gate in (("--fail-if", "unproven"), ("--fail-if", "worse"), ("--min-score", 90)):
            self.assertEqual(self.skew(lambda r: "keep", *gate).status, 1)
        tester = self.cli("prompt_ab", "plain.csv", *PROMPTS, *self.endpoint, "--format", "json")
        self.assertEqual(tester.comparison["hold_names"], ["chance"])

    def test_real_gains(self):
        self.assert_ships(self.skew(lambda r: skewed(r.number)))
        for form in ("{}", "The colour is {}."):
            replies = (lambda r, f=form: f.format("red"), lambda r, f=form: f.format(right(r)))
            self.assert_ships(self.compare(*replies, "--score", "contains"))

    def test_the_users_scorer_is_fooled_unless_it_ignores_the_case(self):
        self.write(
            "s.py",
            "def has(r, case): return case['expected'] in r\ndef long(r, case): return len(r) > 9",
        )
        for old in (wrong, lambda r: "?"):
            ran = self.compare(old, lambda r: "".join(LABELS), "--score", "s.py:has")
            self.assert_named(ran, "chance")
        self.assert_ships(self.compare(wrong, lambda r: "long" * 5, "--score", "s.py:long"))

    def test_another_tools_results(self):
        rows = []
        for n in range(120):
            for prompt, said in enumerate(["remove" if n % 12 < 4 else "keep", "keep"]):
                score, test = (
                    int(said == skewed(n)),
                    {"assert": [{"type": "equals", "value": skewed(n)}]},
                )
                own = {"response": {"output": said}, "score": score, "success": bool(score)}
                rows.append(promptfoo(n, prompt) | own | {"testCase": test})
        self.assertIn("chance", self.report(self.rows(rows)).comparison["hold_names"])


class Tries(SetUpTest):
    def edit(self, word, **options):
        """Five clean wins give p = 0.025, which is enough once and not twice."""
        old = lambda r: wrong(r) if r.number < 5 else right(r)  # noqa: E731
        self.ran = self.compare(old, right, prompts=["old {q}", word + " {q}"], n=40, **options)
        return self.ran.comparison["tries"], self.ran.comparison["ship"]

    def test_edits_count_with_no_flag_and_a_rerun_does_not(self):
        self.assertEqual([self.edit(word) for word in "bbc"], [(1, True), (1, True), (2, False)])
        self.assertIn(
            "try 2 on these cases, counted from runs/",
            self.report(self.ran.json["log"], form="text").prose,
        )
        self.assertEqual([self.edit(word)[0] for word in "cdefb"], [2, 3, 4, 5, 5])
        fresh = self.table([["q", "expected"], *([f"fresh {n}", LABELS[n % 3]] for n in range(40))])
        self.assertEqual(self.edit("g", cases=fresh), (1, True))

    def test_a_damaged_log_never_stops_a_run(self):
        self.edit("b")
        sound, rng = Path(self.ran.json["log"]).read_bytes(), random.Random(19)
        os.mkdir("runs/folder.jsonl")
        for n in range(40):
            self.write(f"runs/{n}.jsonl", mangled(rng, sound))
        self.assertGreaterEqual(self.edit("c")[0], 2)


class Gates(SetUpTest):
    def test_an_edit_to_an_imported_module_calls_again(self):
        self.write("app.py", "def f(case):\n    import helper\n    return helper.SAY")
        arguments = ("run", self.cases(), "old {q}", "app.py:f", *self.endpoint, "--log", "log")
        for word, status in (("yes", 0), ("no", 1)):
            self.write("helper.py", f"SAY = {word!r}")
            ran = self.finish(self.spawn("paired_harness", *arguments, "--fail-if", "no-ship"))
            self.assertEqual(ran.status, status, ran.err)

    def test_a_commands_replies_are_said_to_be_reused(self):
        self.write("c.toml", f"command = {json.dumps([sys.executable, '-V'])}")
        first, again = (self.harness("--log", "log", prompts=["c.toml"], n=2) for _ in "12")
        self.assertEqual([("raise version" in ran.err) for ran in (first, again)], [False, True])

    def test_a_function_from_python_is_known_by_its_source(self):
        one, two = lambda case: 1 and "1", lambda case: 1 and "2"
        with mock.patch("sys.stderr"):
            runs = [
                compare([{"expected": 1}], {"f": f}, log="log").to_dict() for f in (one, two, one)
            ]
        self.assertEqual([run["calls"]["made"] for run in runs], [1, 1, 0])

    def test_version_is_no_way_past_a_gate(self):
        self.assert_refused(self.harness("--fail-if", "no-ship", "--version", 2), "version = 2")
