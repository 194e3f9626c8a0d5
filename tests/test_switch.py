"""Switching to save, tuning on half of the cases, and experiments from Python."""

import time
from pathlib import Path
from unittest import mock

from paired_harness import compare
from prompt_ab import measure
from tests.simulations import harmful_switch, means, ten_edits
from tests.support import ROOT, chat, error
from tests.test_set_up import SetUpTest, hit, right, wrong

PRICES = ("--price", "big=10,30", "--price", "small=0.6,1.8")


class Switch(SetUpTest):
    def switch(self, big, small, *flags, n=150, models="big,small", **options):
        def either(r):
            return (big if r.body["model"] == "big" else small)(r)

        return self.compare(
            either, either, "--models", models, *flags, n=n, prompts=["old {q}"], **options
        )

    def test_an_equal_model_ships_for_its_saving_only_under_a_goal(self):
        ran = self.switch(right, right, *PRICES, "--goal", "cost", "--fail-if", "no-ship")
        c = ran.comparison
        self.assertEqual(
            (ran.status, c["ship"], c["goal"], round(c["saving"]["low"], 2)),
            (0, True, "cost", 0.94),
        )
        headline = "small is no more than 2.5 points worse, and costs 94% less. Ship it."
        self.assertIn(headline, self.report(ran.json["log"], form="text").prose)
        plain = self.switch(right, right, *PRICES, form="text").prose
        self.assertNotIn("Ship it", plain)

    def test_of_several_the_one_that_saves_most_is_named(self):
        flags = (*PRICES, "--price", "tiny=0.1,0.3", "--goal", "cost")
        text = self.switch(right, right, *flags, models="big,small,tiny", form="text").prose
        self.assertRegex(text, "^tiny is no more")
        self.assertEqual(text.count("Ship it"), 1)

    def test_too_few_cases_are_said_to_be_before_and_after(self):
        ran = self.switch(right, right, *PRICES, "--goal", "cost", n=30, form="text")
        self.assertIn("takes about 644", ran.err)
        self.assertIn("about 73 cases would show it", ran.prose)
        self.assertIn("644 cases", self.cli("paired_harness", "plan", "--goal", "cost").out)

    def test_what_hurts_the_baseline_or_blunts_the_test_is_held(self):
        def worse(r):
            return wrong(r) if r.number % 5 == 0 else right(r)

        for big, small, name in (
            (lambda r: chat("The", "length") if hit(r) else right(r), worse, "cut-off"),
            (lambda r: "Service busy, try later." if hit(r) else right(r), worse, "stock-text"),
            (lambda r: "red", lambda r: "red", "baseline"),
            (*[lambda r: right(r) if r.number < 4 else f"no{r.number}"] * 2, "baseline"),
            (lambda r: right(r) + ".", lambda r: worse(r) + ".", "reading"),
        ):
            c = self.switch(big, small, *PRICES, "--goal", "cost").comparison
            self.assertFalse(c["ship"])
            self.assertIn(name, c["hold_names"])
        flags = (*PRICES, "--goal", "cost", "--retries", 0)
        down = self.switch(
            lambda r: error(500, "x") if r.number % 5 == 0 else right(r), worse, *flags
        )
        self.assertFalse(down.comparison["ship"])

    def test_an_unknown_or_misspelt_price(self):
        self.assertEqual(
            self.switch(right, right, "--goal", "cost").comparison["hold_names"], ["saving"]
        )
        self.requests.clear()
        self.assert_refused(self.switch(right, right, "--price", "smal=1,2"), "'small'")

    def test_retries_and_other_runs_do_not_make_a_model_fast(self):
        failed = set()

        def flaky(r):
            if r.number in failed:
                return right(r)
            failed.add(r.number)
            time.sleep(0.04)
            return error(500, "x")

        flags = ("--goal", "latency", "--margin", 20)
        ran = self.switch(lambda r: time.sleep(0.01) or right(r), flaky, *flags, n=30)
        self.assertLess(ran.comparison["saving"]["relative"], 0)
        self.report(ran.json["log"], "-o", "out.csv")
        self.assertIn("saving", self.report("out.csv").comparison["hold_names"])
        self.switch(right, right, "--log", "first", models="big", n=30)
        self.assertIn(
            "saving",
            self.switch(right, right, *flags, "--reuse", "first", n=30).comparison["hold_names"],
        )

    def test_names_and_the_tester(self):
        names = [v["name"] for v in self.harness("--models", "x,y", n=1).json["variants"]]
        self.assertEqual(names, ["A@x", "A@y", "B@x", "B@y"])
        ran = self.cli(
            "prompt_ab",
            self.cases(1),
            "{q}",
            *self.endpoint,
            "--models",
            "x,y",
            "--price",
            "y=1,1",
            "--format",
            "json",
        )
        self.assertEqual(
            [(r["name"], bool(r["cost"])) for r in ran.json["rows"]], [("x", 0), ("y", 1)]
        )
        self.assertIn("more than once", self.harness("--model", "other", n=1).err)


class Split(SetUpTest):
    def half(self, half, rows, *flags):
        ran = self.harness(
            "--split", half, *flags, cases=self.table([["id", "q", "u", "expected"], *rows])
        )
        return {record["id"] for record in self.records(ran.json["log"], "case")}

    def test_the_halves_are_fixed_and_keep_units_and_copies_together(self):
        rows = [[f"k{n}", f"case {n % 50}", n // 2, "yes"] for n in range(60)]
        dev, test = (self.half(half, rows, "--unit", "u") for half in ("dev", "test"))
        self.assertEqual((dev & test, len(dev | test)), (set(), 60))
        self.assertEqual(self.half("dev", rows[::-1], "--unit", "u", "--seed", 5), dev)
        for n in range(60):
            self.assertEqual(len({f"k{m}" in dev for m in (n, n ^ 1, n % 50)}), 1)
        self.assertEqual(self.half("dev", rows[:8]), {"k0", "k4"})  # In every release.

    def test_a_win_on_dev_waits_for_test_which_pays_for_no_tries(self):
        for edit in range(3):
            options = {"prompts": ["old {q}", f"new {{q}} {edit}"], "n": 80}
            c = self.harness("--split", "dev", **options).comparison
            self.assertEqual((c["hold_names"], c["tries"]), (["dev"], edit + 1))
        c = self.harness("--split", "test", **options).comparison
        self.assertEqual((c["ship"], c["tries"]), (True, 1))


class FromPython(SetUpTest):
    def test_an_experiment_file_its_output_and_its_headline(self):
        with mock.patch("sys.stderr"):
            result = compare(ROOT / "fixtures/classifier.toml", output="out.md")
            tested = measure(str(ROOT / "fixtures/wording.toml"), output="out.json")
        self.assertRegex(repr(result), "^cued is better than plain.*Ship it.$")
        self.assertIn("Ship it.", Path("out.md").read_text())
        self.assertIn("breaks the parser", repr(tested))
        self.assertIn('"rows"', Path("out.json").read_text())


class ErrorRates(SetUpTest):
    """A few runs of what tests/simulations.py measures."""

    def test_a_worse_switch_and_ten_edits_seldom_ship(self):
        self.assertLess(means(lambda rng: harmful_switch(rng, 150, 0.2, False), 60)[0], 0.1)
        self.assertLess(means(ten_edits, 8)[0], 0.2)
