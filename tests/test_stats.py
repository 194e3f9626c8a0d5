import doctest
import json
import math
import random
import unittest
from functools import partial

from abkit import stats
from abkit.analysis.difference import Lead, Pairing, classify, reason_to_stop
from abkit.inputs.options import Rules
from abkit.live.verdict import Group, compare_groups, sample_ratio_p, welch
from abkit.stats import Level, Sums
from abkit.tester.report import expected_range, wording_spread
from tests import simulations
from tests.support import SHARED, needs_shared


def load_tests(loader, tests, pattern):
    tests.addTests(doctest.DocTestSuite(stats))
    return tests


def counted(wins, losses, n):
    return Sums(n, wins, losses, wins, losses, wins + losses)


def paired(sums, level):
    low, high = stats.paired_interval(sums, level)
    return {"low": low, "high": high, "p": level.p(stats.paired_z(sums), sums.n)}


def arm(values):
    result = Sums()
    for value in values:
        result.add(value)
    return result


def paired_t(a, b, alpha):
    test = stats.paired_t(Sums.of(y - x for x, y in zip(a, b, strict=True)), alpha)
    return {"t": test.t, "p": test.p, "low": test.low, "high": test.high}


def pass_fail(rng, wins, losses):
    draw = rng.random()
    lead = 1 if draw < wins else -1 if draw < wins + losses else 0
    return Lead(lead, lead)


def simulate(rng, cases, wins, losses, rules):
    pairing = Pairing(None, "a", "b", rules.level(1, cases), rules)
    for _ in range(cases):
        pairing.add(pass_fail(rng, wins, losses))
        if reason_to_stop(pairing, 0):
            break
    return pairing


class ReferenceValues(unittest.TestCase):
    METHODS = {
        "wilson": lambda **a: dict(zip(("low", "high"), stats.wilson(**a), strict=True)),
        "t_cdf": lambda t, df: {"cdf": stats.t_sf(-t, df), "sf": stats.t_sf(t, df)},
        "t_quantile": lambda p, df: {"t": math.copysign(stats.t_isf(min(p, 1 - p), df), p - 0.5)},
        "chi2_sf": lambda x, df: {"p": stats.chi2_sf(x, df)},
        "paired_t": paired_t,
        "welch": lambda a, b, alpha: dict(zip(("t", "df"), welch(arm(a), arm(b)), strict=True)),
        "mcnemar": lambda wins, losses: {
            "score_p": paired(counted(wins, losses, 2000), Level())["p"]
        },
        "tango": lambda wins, losses, n, alpha: paired(counted(wins, losses, n), Level(alpha)),
        "kit_paired": lambda diffs, alpha, variants, max_n: paired(
            Sums.of(diffs), Level(alpha, variants, max_n)
        ),
        "cochran_q": lambda rows: vars(wording_spread(rows, range(len(rows[0])))),
        "sample_ratio": lambda **a: {"p": sample_ratio_p(**a)},
        "norm_isf": lambda p: {"z": stats.normal_isf(p)},
        "expected_range": lambda m: {"range": expected_range(m)},
        "cases_needed": lambda effect, mean_square, power, alpha: {
            "n": stats.cases_needed(effect, mean_square, stats.normal_isf(alpha / 2), power)
        },
        "anytime_multiplier": lambda users, planned_users, alpha: {
            "multiplier": stats.anytime(0, users, planned_users, alpha)[0]
        },
    }

    @needs_shared
    def test_every_method_that_the_kit_has_matches_scipy_and_statsmodels(self):
        entries = json.loads((SHARED / "reference.json").read_text())["entries"]
        self.assertEqual({e["kind"] for e in entries} - set(self.METHODS), {"holm", "student"})
        for entry in (e for e in entries if e["kind"] in self.METHODS):
            ours = self.METHODS[entry["kind"]](**entry["inputs"])
            keys = ours.keys() & entry["expected"].keys()
            self.assertTrue(keys)
            for key in keys:
                tolerance = {"rel_tol": entry["rel_tol"], "abs_tol": entry["abs_tol"]}
                close = math.isclose(ours[key], entry["expected"][key], **tolerance)
                self.assertTrue(close, (key, ours[key], entry))

    def test_graded_differences_match_a_second_implementation(self):
        for differences, low, high, p in [
            ([0.1] * 30, -0.0248647, 0.2562108, 0.0832645),
            ([0.1] * 100, 0.0701808, 0.1372179, 5.73303e-07),
            ([0.5] * 24 + [-0.25] * 8 + [0] * 8, 0.1086995, 0.3704602, 0.00117687),
        ]:
            ours = paired(Sums.of(differences), Level())
            for key, value in {"low": low, "high": high, "p": p}.items():
                self.assertAlmostEqual(ours[key] / value, 1, 4)

    def test_small_gains_that_hide_a_rare_failure_seldom_win(self):
        for cases, gain in [(20, 0.05), (40, 0.1), (80, 0.05), (20, 0.25)]:
            self.assertLess(simulations.false_wins_by_enumeration(cases, gain), 0.05)

    def test_textbook_values(self):
        self.assertAlmostEqual(stats.t_isf(0.025, 9), 2.262157, 6)
        self.assertAlmostEqual(stats.chi2_sf(3.841459, 1), 0.05, 6)
        self.assertAlmostEqual(paired(counted(4, 0, 25), Level())["p"], 0.0455, 4)
        self.assertAlmostEqual(paired(counted(6, 16, 161), Level())["high"], -0.0054, 4)


class Properties(unittest.TestCase):
    def test_interval_p_value_and_verdict_never_disagree(self):
        rng = random.Random(1)
        seen = set()
        for _ in range(1200):
            n, lean = rng.randint(1, 120), rng.choice([0, 0, 0.3, -0.3, 1])
            sizes = rng.choice([[1], [1, 0, 0], [0], [0.1, 0.5, 0], [1e-13], [rng.random(), 0.01]])
            signs = rng.choices([1, -1], [1 + lean, 1 - lean], k=n)
            sums = Sums.of(sign * rng.choice(sizes) for sign in signs)
            planned = rng.choice([None, n, 3 * n])
            level = Level(rng.choice([0.01, 0.05, 0.2]), rng.randint(1, 4), planned)
            result = paired(sums, level)
            verdict = classify(result["low"], result["high"], 0.05)
            seen.add(verdict)
            self.assertEqual(result["p"] < level.alpha, verdict in ("better", "worse"), sums)
            self.assertTrue(-1 <= result["low"] <= sums.mean <= result["high"] <= 1, sums)
            self.assertLess(result["low"], result["high"])
        self.assertEqual(seen, {"better", "worse", "equivalent", "inconclusive"})

    def test_exact_false_verdict_rate(self):
        def given_disagreements(k):
            sides = [stats.paired_side(counted(w, k - w, max(k, 1)), Level()) for w in range(k + 1)]
            return sum(math.comb(k, w) for w, side in enumerate(sides) if side) / 2**k

        conditional = [given_disagreements(k) for k in range(151)]

        def rate(n, share):
            chance = (math.comb(n, k) * share**k * (1 - share) ** (n - k) for k in range(n + 1))
            return sum(p * false for p, false in zip(chance, conditional, strict=False))

        peak = max(rate(n, share / 20) for n in range(10, 151) for share in range(1, 11))
        self.assertAlmostEqual(peak, 0.054, delta=0.0005)
        self.assertAlmostEqual(rate(21, 1), 0.078, delta=0.0005)
        self.assertEqual(max(conditional[10:]), conditional[21])

    def test_stopping_early_keeps_false_verdicts_under_five_percent(self):
        rng = random.Random(2)
        for cases, share in ((30, 0.5), (100, 0.2), (200, 0.3)):
            rules = Rules(stop_early=True)
            runs = [simulate(rng, cases, share / 2, share / 2, rules) for _ in range(700)]
            false = sum(bool(stats.paired_side(run.whole, run.level)) for run in runs)
            self.assertTrue(0 < false <= 0.05 * len(runs), (cases, false))

    def test_planned_cases_reach_their_power(self):
        rng, runs = random.Random(3), 600
        slack = 2 * math.sqrt(0.8 * 0.2 / runs)
        for early, effect, share in ((False, 0.1, 0.2), (True, 0.1, 0.2), (False, 0.2, 0.3)):
            rules = Rules(stop_early=early)
            cases = stats.cases_needed(effect, share, rules.level(1, 1).critical(1))
            shares = ((share + effect) / 2, (share - effect) / 2)
            done = (simulate(rng, cases, *shares, rules) for _ in range(runs))
            power = sum(stats.paired_side(run.whole, run.level) == 1 for run in done) / runs
            self.assertTrue(0.8 - slack <= power < 0.9, (early, effect, power))

    def test_daily_looks_at_live_traffic(self):
        def verdict(rng, gain):
            a, b = Group(), Group()
            for _ in range(28):
                for _ in range(40):
                    a.add(rng.random() < 0.5, 1, 0)
                    b.add(rng.random() < 0.5 + gain, 1, 0)
                found = compare_groups(
                    "ab", {"a": a, "b": b}, (2 * a.users, 2000, 1), Rules(), None
                ).verdict
                if found in ("better", "worse"):
                    return found
            return None

        rng = random.Random(4)
        self.assertLessEqual(sum(verdict(rng, 0) is not None for _ in range(300)), 15)
        self.assertGreater(sum(verdict(rng, 0.1) == "better" for _ in range(100)), 85)


class Simulations(unittest.TestCase):
    """A few runs of each, with room for their noise. docs/statistics.md has the full figures."""

    def test_units_keep_related_cases_honest(self):
        alone, in_units = (
            simulations.means(partial(simulations.related_cases, unit=unit), 30)[0]
            for unit in ("none", None)
        )
        self.assertTrue(in_units <= 0.1 < 0.25 < alone, (alone, in_units))

    def test_a_race_takes_about_a_third_of_the_calls(self):
        calls, _, regret = simulations.means(partial(simulations.race, spread=0.3), 10)
        self.assertTrue(calls <= 0.37 and regret < 0.02, (calls, regret))

    @needs_shared
    def test_ratings_mend_a_judges_interval(self):
        votes = simulations.real_votes()
        ours, judges = simulations.means(
            lambda rng: simulations.coverage(rng, rng.choice(votes), 30), 60
        )
        self.assertTrue(judges < 0.6 < 0.88 < ours, (ours, judges))
