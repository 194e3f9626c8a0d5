"""The reader and its holds on real replies, and on small tables of the same faults."""

import json
import random

from tests import agreement, simulations
from tests.support import KitTest, needs_shared

FLOORS = {
    "short_answers": 0.83,
    "latex": 0.89,
    "options": 0.945,
    "competition_maths": 0.993,
    "word_problems": 0.997,
}


@needs_shared
class RealReplies(KitTest):
    def test_agreement_with_the_true_marks(self):
        for name, floor in FLOORS.items():
            rows = agreement.rows_in(agreement.FOLDER / f"{name}.jsonl")
            with self.subTest(name):
                self.assertGreaterEqual(1 - len(agreement.disagreements(rows)) / len(rows), floor)

    def test_each_verdict_is_the_true_one_or_is_held(self):
        for name in FLOORS:
            for found in agreement.verdicts(agreement.rows_in(agreement.FOLDER / f"{name}.jsonl")):
                true, read = found["true"], found["answer"]
                with self.subTest(name, pair=(true["baseline"], true["variant"])):
                    self.assertEqual(found["no flags"]["hold_names"], ["reading"])
                    if name.endswith(("problems", "maths")) or not read["hold_names"]:
                        self.assertEqual((read["verdict"], read["holds"]), (true["verdict"], []))
                    else:
                        self.assertEqual(read["hold_names"], ["reading"])


class SmallTables(KitTest):
    def weigh(self, rows, *flags, form="json"):
        """Each row is an expected answer, and the old and the new prompt's reply."""
        lines = [
            {"id": number, "variant": name, "output": reply, "expected": expected}
            for number, (expected, *replies) in enumerate(rows)
            for name, reply in zip(("old", "new"), replies, strict=True)
        ]
        return self.report(self.rows(lines), *flags, form=form)

    def tagged(self):
        rng, rows = random.Random(1), []
        for _ in range(120):
            *tags, extra = rng.sample(["api", "bug", "docs", "login", "ui"], 4)
            old = tags if rng.random() < 0.86 else tags[1:]
            new = sorted(tags) if rng.random() < 0.6 else [*sorted(tags), rng.choice([extra, "x1"])]
            rows.append([", ".join(one) for one in (sorted(tags), old, new)])
        return rows

    def test_tags_in_a_cell_raise_the_question_of_lists(self):
        for flags in ((), ("--score", "answer"), ("--score", "loose")):
            with self.subTest(flags):
                held = self.weigh(self.tagged(), *flags).comparison
                self.assertEqual(held["hold_names"], ["reading"])
                read = self.weigh(self.tagged(), *flags, "--lists", "all").comparison
                self.assertEqual((read["verdict"], read["hold_names"]), ("worse", []))
                figures = f"(old {read['baseline_mean']:.0%}, new {read['variant_mean']:.0%})"
                self.assertIn(f"{figures}. Repeat the command with --lists all", held["holds"][0])

    def test_any_one_tag_passes_under_lists_any(self):
        rows = [(tags, tags.split(", ")[1], "none") for tags, _, _ in self.tagged()]
        self.assertEqual(self.weigh(rows, "--lists", "any").comparison["baseline_mean"], 1)

    def test_a_gain_that_is_mostly_form_is_held(self):
        rows = [(f"w{n}", f"It is w{n}." if n % 5 else "Who knows?", f"w{n}") for n in range(100)]
        self.assertEqual(self.weigh(rows).comparison["hold_names"], ["reading"])

    def test_two_chatty_prompts_get_one_hold_and_a_command(self):
        rows = [(n, f"So it is {n + n % 2}.", f"It makes {n}.") for n in range(10, 70)]
        ran = self.weigh(rows, "--fail-if", "unproven", form="text")
        self.assertIn("With --score answer: new is better than old: +50.0", ran.out[:240])
        self.assertEqual((ran.out.count("Hold:"), ran.status), (1, 1))
        self.assertRegex(ran.out, r"report cases.jsonl .* --score answer\n")

    def test_unsure_replies_hold_a_verdict_under_answer(self):
        rows = [(n, f"It was {n} in 2019.", str(n)) for n in range(10, 50)]
        found = self.weigh(rows, "--score", "answer").comparison
        self.assertEqual((found["verdict"], found["hold_names"]), ("better", ["reading"]))
        self.assertIn(" in 2019.'", found["holds"][0])
        self.assertIn("held too", self.weigh(rows).comparison["holds"][0])
        self.assertTrue(
            self.weigh(rows, "--score", "answer", "--accept", "reading").comparison["ship"]
        )

    def test_a_json_key_is_read_inside_a_code_fence_under_answer(self):
        reply = "```json\n" + json.dumps({"answer": "7", "reasoning": "3 of 12"}) + "\n```"
        ran = self.weigh([("7", reply, reply)], "--score", "answer", "--json-key", "answer")
        self.assertEqual(ran.comparison["variant_mean"], 1)

    def test_wrong_answers_are_no_outage(self):
        shapes = [
            (lambda n: f"ORD-{1000 + n}", "{}"),
            (lambda n: f"ORD-{1000 + n}", "The order is {}."),
            (lambda n: f"20{n + 10}-03-04", "{}"),
            (lambda n: "ABCD"[n % 4], "The answer is ({})."),
        ]
        for answer, form in shapes:
            rows = []
            for n in range(60):
                old = answer(n if n % 3 else n + 21)
                rows.append((answer(n), form.format(old), form.format(answer(n))))
            with self.subTest(rows[0]):
                self.assertTrue(self.weigh(rows, "--score", "answer").comparison["ship"])

    def test_an_outage_is_quoted_as_it_came(self):
        notice = "Error {}: try again in 20 s"
        rows = [(n, n if n % 2 else notice.format(500 + n), n) for n in range(40)]
        hold = self.weigh(rows, "--score", "answer").comparison["holds"][0]
        self.assertRegex(hold, r"outage.* 'Error 5\d\d: try again in 20 s'")

    def test_bare_real_gains_are_seldom_held(self):
        for name in ("names", "dates", "ids"):
            rng, shape = random.Random(1), simulations.SHAPES[name]
            gain = simulations.gain_in_one_form
            held = [simulations.is_held(rng, gain, 60, shape) for _ in range(50)]
            self.assertLessEqual(sum(held), 2, name)
