"""Each rule of the analysis, just inside and just outside its threshold, on a table."""

import unittest
from dataclasses import replace

from abkit.holds.decision import decide
from abkit.holds.hold import Hold, doubts_from
from abkit.inputs.experiment import Past
from abkit.inputs.options import CheckSpec, Marking, Rules
from abkit.models.reply import Reply
from tests.table import (
    BOTH_RIGHT,
    BOTH_WRONG,
    BROKEN,
    CUT,
    ERROR,
    FIXED,
    RIGHT,
    WRONG,
    decision,
    holds,
    result,
)


class Verdicts(unittest.TestCase):
    def test_four_wins_are_the_fewest_that_ship(self):
        self.assertFalse(decision([FIXED] * 3 + [BOTH_RIGHT] * 17).ship)
        self.assertTrue(decision([FIXED] * 4 + [BOTH_RIGHT] * 16).ship)

    def test_equivalent_takes_an_interval_inside_the_margin(self):
        self.assertEqual(decision([BOTH_RIGHT] * 72).difference.verdict, "inconclusive")
        self.assertEqual(decision([BOTH_RIGHT] * 74).difference.verdict, "equivalent")

    def test_a_missing_score_that_could_change_it_leaves_no_verdict(self):
        wins = [FIXED] * 6 + [BOTH_RIGHT] * 14
        self.assertEqual(decision([*wins, (WRONG, ERROR)]).difference.verdict, "better")
        self.assertEqual(decision([*wins, (RIGHT, ERROR)]).difference.verdict, "incomplete")

    def test_the_unproven_gate_takes_missing_scores_against_the_variant(self):
        same = [BOTH_RIGHT] * 80
        self.assertEqual(result(same, fail_if="unproven").exit_status, 0)
        self.assertNotEqual(result([*same, (RIGHT, ERROR)], fail_if="unproven").exit_status, 0)

    def test_a_floor_is_met_exactly(self):
        pairs = [FIXED] * 8 + [BOTH_WRONG] * 2
        self.assertEqual(result(pairs, min_score=80).exit_status, 0)
        self.assertEqual(result(pairs, min_score=80.1).exit_status, 1)


class Stopping(unittest.TestCase):
    def test_a_variant_that_a_race_dropped_never_ships(self):
        won = decision([FIXED] * 10)
        dropped = replace(won.claim, difference=replace(won.difference, stopped="dropped"))
        self.assertEqual((won.ship, decide(dropped, won.doubts).ship), (True, False))

    def test_a_win_does_not_stop_the_run_while_a_check_is_falling(self):
        checked = Marking([(1.0, "exact")], chosen=True, checks={"x": CheckSpec("lacks:[05]$")})
        pairs = [FIXED] * 60
        alone = decision(pairs, stop_early=True).difference.pairs
        self.assertGreater(
            decision(pairs, stop_early=True, marking=checked).difference.pairs, alone
        )


class FairChance(unittest.TestCase):
    def test_marked_pairs_may_carry_a_quarter_of_a_lead(self):
        rest = [FIXED] * 14 + [BROKEN] * 8 + [BOTH_RIGHT] * 10
        self.assertEqual(holds(rest + [(CUT, RIGHT)] * 2, alpha=0.2), [])
        self.assertEqual(holds(rest + [(CUT, RIGHT)] * 3, alpha=0.2), ["cut-off"])

    def test_a_win_that_stands_without_them_is_not_held(self):
        self.assertEqual(holds([FIXED] * 3 + [(CUT, RIGHT)] * 20), [])
        self.assertEqual(holds([FIXED] * 2 + [(CUT, RIGHT)] * 20), ["cut-off"])

    def test_stock_text_takes_three_cases(self):
        down = ("The service is down for now.", RIGHT)
        self.assertEqual(holds([down] * 2 + [FIXED] * 2 + [BOTH_RIGHT] * 9), [])
        self.assertEqual(holds([down] * 3 + [FIXED] * 1 + [BOTH_RIGHT] * 9), ["stock-text"])

    def test_two_models_have_to_be_one_sided(self):
        def served(old, new, numbers):
            return [(Reply(f"x{n}x", model=old), Reply(f"answer{n}", model=new)) for n in numbers]

        def with_reversed(times):
            return served("a", "b", range(20 - times)) + served("b", "a", range(20 - times, 20))

        self.assertEqual(holds(with_reversed(2)), ["served"])
        self.assertEqual(holds(served("a", "b", range(4)) + served("b", "a", range(4, 6))), [])

    def test_all_the_holds_show_at_once(self):
        self.assertEqual(holds([(CUT, RIGHT)] * 2 + [("", RIGHT)] * 2), ["cut-off", "empty"])

    def test_an_accepted_hold_ships_and_is_recorded(self):
        found = decision([("", RIGHT)] * 9 + [BOTH_RIGHT] * 9, accept=["empty"])
        self.assertTrue(found.ship)
        self.assertEqual([hold.name for hold in found.doubts.accepted], ["empty"])


class FairCases(unittest.TestCase):
    @staticmethod
    def ten_copies(number):
        return {"q": "the same question"} if number < 10 else {}

    def test_copies_cannot_carry_a_win(self):
        self.assertEqual(holds([FIXED] * 10 + [BOTH_RIGHT] * 10, fields=self.ten_copies), ["copy"])

    def test_copies_cannot_lift_a_prompt_over_a_floor(self):
        pairs = [BOTH_RIGHT] * 16 + [BOTH_WRONG] * 4
        self.assertEqual(result(pairs, min_score=75).exit_status, 0)
        self.assertEqual(result(pairs, fields=self.ten_copies, min_score=75).exit_status, 1)


class RightScore(unittest.TestCase):
    def test_a_constant_answer_cannot_win_on_skewed_cases(self):
        def skewed(number):
            return {"expected": "yes" if number < 36 else "no"}

        pairs = [(WRONG if number % 2 else RIGHT, "yes") for number in range(40)]
        self.assertEqual(holds(pairs, fields=skewed), ["chance"])

    def test_nothing_is_scored_from_19_replies_in_20(self):
        marking = Marking([(1.0, "exact")], extract=r"^answer\d+", chosen=True)
        self.assertIn("no-answer", holds([FIXED] * 19 + [BOTH_RIGHT], marking=marking))
        self.assertEqual(holds([FIXED] * 18 + [BOTH_RIGHT] * 2, marking=marking), [])

    def test_an_echo_has_most_of_its_prompt(self):
        def asked(number):
            return {"q": f"a b c d e f g h i j answer{number}"}

        def repeating(start):
            pairs = [(WRONG, f"{start} g h i j answer{n}") for n in range(10)]
            return holds(pairs, fields=asked, marking=Marking([(1.0, "contains")], chosen=True))

        self.assertEqual(repeating("d e f"), ["echo"])
        self.assertEqual(repeating("z e f"), [])

    def test_form_is_held_only_until_a_scorer_is_chosen(self):
        pairs = [(f"It is answer{number}.", RIGHT) for number in range(10)]
        self.assertEqual(holds(pairs, marking=Marking([(1.0, "exact")])), ["reading"])
        self.assertEqual(holds(pairs), [])


class TooOften(unittest.TestCase):
    def test_each_try_takes_its_share_of_alpha(self):
        pairs = [FIXED] * 6 + [BOTH_RIGHT] * 14  # p is 0.0143.
        self.assertEqual(holds(pairs, past=Past(tried=["a", "b"])), [])
        self.assertEqual(holds(pairs, past=Past(tried=["a", "b", "c"])), ["tries"])

    def test_a_win_on_dev_waits(self):
        self.assertEqual(holds([FIXED] * 10, split="dev"), ["dev"])
        self.assertEqual(holds([FIXED] * 10, split="test"), [])


class WorthIt(unittest.TestCase):
    def test_a_gain_of_exactly_ship_at_ships(self):
        self.assertEqual(holds([FIXED] * 5 + [BOTH_RIGHT] * 95), [])
        self.assertEqual(holds([FIXED] * 5 + [BOTH_RIGHT] * 96), ["small"])

    def test_a_guardrail_is_met_exactly(self):
        def took(text, tokens):
            return Reply(text, input_tokens=tokens, output_tokens=0)

        pairs = [(took(f"x{n}x", 100), took(f"answer{n}", 120)) for n in range(10)]
        self.assertEqual(holds(pairs, max_tokens_increase=20), [])
        self.assertEqual(holds(pairs, max_tokens_increase=19.9), ["tokens"])
        self.assertEqual(holds(pairs, max_latency_increase=500), ["latency"])

    def test_a_group_has_to_be_shown_worse_among_all_the_groups(self):
        def kinds(number):
            return {"kind": "a" if number < 30 else "b"}

        self.assertEqual(holds([FIXED] * 30 + [BROKEN] * 5, fields=kinds, by="kind"), [])
        self.assertEqual(holds([FIXED] * 30 + [BROKEN] * 6, fields=kinds, by="kind"), ["group"])

    def test_a_group_holds_only_what_would_ship(self):
        def kinds(number):
            return {"kind": "a" if number < 6 else "b"}

        self.assertEqual(holds([FIXED] * 6 + [BROKEN] * 6, fields=kinds, by="kind"), [])

    def test_a_saving_that_could_be_noise_does_not_ship(self):
        def taking(new):
            pairs = []
            for n in range(100):
                sizes = (100, new(n))
                pairs.append([Reply(f"answer{n}", input_tokens=t, output_tokens=0) for t in sizes])
            return decision(pairs, goal="tokens")

        self.assertTrue(taking(lambda n: 90).ship)
        self.assertFalse(taking(lambda n: 180 * (n % 2)).ship)

    def test_a_check_that_falls_holds_a_win(self):
        marking = Marking([(1.0, "exact")], chosen=True, checks={"x": CheckSpec("matches:^x")})
        self.assertEqual(holds([FIXED] * 10, marking=marking), ["check"])


class Gates(unittest.TestCase):
    def test_even_accidents_that_fall_on_both_sides_can_fail_a_gate(self):
        pairs = [(CUT, RIGHT)] * 12 + [(RIGHT, CUT)] * 6 + [BROKEN] * 6 + [BOTH_RIGHT] * 76
        self.assertEqual(holds(pairs), [])
        self.assertEqual(holds(pairs, fail_if="worse"), ["cut-off"])

    def test_two_holds_of_one_name_fail_the_gates_of_both(self):
        found = [Hold("x", "", "", [], gates=[gate]) for gate in ("worse", "unproven")]
        [merged] = doubts_from(found, Rules(), None).holds
        self.assertEqual(set(merged.gates), {"worse", "unproven"})

    def test_a_gain_that_failed_calls_could_make_small_is_held(self):
        pairs = [FIXED] * 21 + [BOTH_RIGHT] * 379
        self.assertEqual(holds(pairs), [])
        self.assertEqual(holds(pairs + [(RIGHT, ERROR)] * 2), ["missing"])

    def test_a_race_that_drops_a_variant_widens_its_interval(self):
        pairs = [BROKEN, BROKEN, BOTH_RIGHT] * 40
        dropped = decision(pairs, pick_best=True).difference
        plain = decision(pairs[: dropped.pairs]).difference
        self.assertGreater(dropped.high, plain.high)

    def test_an_answer_behind_json_escapes_is_seen_as_right_in_another_form(self):
        pairs = [('{"answer": "caf\\u00e9"}', RIGHT)] * 20
        found = result(pairs, fields=lambda number: {"expected": "café"})
        self.assertEqual(found.failures["old"].counts[0].kind, "right answer in another form")
