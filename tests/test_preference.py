"""The pairwise judge, people's ratings, and the verdict that they make together."""

import io
import json
import os
import re
from pathlib import Path
from unittest import mock

import paired_harness
from abkit.analysis.preference import corrected
from tests.support import PROMPTS, SHARED, KitTest, error, needs_shared


def shown(prompt):
    return [re.search(rf"(?s)\n({side}-\w+)\n(.*)\n\1", prompt)[2] for side in ("FIRST", "SECOND")]


def liking(word):
    def judge(request):
        first, second = (word in reply for reply in shown(request.prompt))
        return json.dumps({"winner": "tie" if first == second else "first" if first else "second"})

    return judge


class PreferenceTest(KitTest):
    def setUp(self):
        super().setUp()
        self.server.respond = lambda r: f"{'plain' if r.variant == 'old' else 'flowery'} {r.number}"
        self.judge = self.serve(liking("flowery"))

    @property
    def judging(self):
        return "--score", "prefer", "--judge-model", "j", "--judge-base-url", self.judge.url

    def prefer(self, *flags, **options):
        return self.harness(*self.judging, "--log", "log", *flags, **options)

    def rate(self, choose, *flags, log="log", stop_after=None):
        """Answer in the terminal. `choose` gets the two replies as they are shown."""
        answers = []

        def readline():
            screen = out.getvalue().rpartition("=== Pair")[2]
            one, two = re.search(
                r"(?s)Reply 1:\n  \| (.*)\n\nReply 2:\n  \| (.*)\n\nWhich", screen
            ).groups()
            answers.append(
                "q"
                if len(answers) == stop_after
                else choose(*(t.replace("\n  | ", "\n") for t in (one, two)))
            )
            return answers[-1] + "\n"

        with (
            mock.patch("sys.stdin", readline=readline),
            mock.patch("sys.stdout", out := io.StringIO()),
        ):
            self.assertEqual(paired_harness.main(["rate", log, *map(str, flags)]), 0)
        return answers, out.getvalue()


def likes(word):
    return lambda one, two: "1" if word in one else "2"


class Judge(PreferenceTest):
    def test_both_orders_are_asked_blind_and_the_result_is_only_an_opinion(self):
        ran = self.prefer()
        c = ran.comparison
        self.assertEqual(
            (c["verdict"], c["difference"], c["ship"], len(self.judge.requests)),
            ("better", 1, False, 80),
        )
        self.assertEqual(
            [c["preference"][key] for key in ("rated", "order_changes", "longer_won")], [0, 0, 1]
        )
        self.assertIn("(it sees q)", ran.err)
        self.assertNotRegex(self.judge.requests[0].prompt, r"\b(old|new|A|B|expected|kind|k\d)\b")
        self.assertRegex(
            self.report("log", form="text").prose,
            "Keep A.*In the judge's opinion.*paired_harness.py rate log",
        )
        self.assertEqual(
            (self.prefer().json["calls"]["made"], self.report("log").comparison), (0, c)
        )
        self.write("export.csv", self.report("log", form="csv").out)
        self.assertEqual(
            [self.report("export.csv").comparison[key] for key in ("difference", "ship")],
            [1, False],
        )

    def test_a_judge_that_always_picks_the_first_gives_no_winner_and_passes_no_gate(self):
        self.judge.respond = lambda request: '{"winner": "first"}'
        ran = self.prefer("--fail-if", "unproven", n=80)
        self.assertEqual(
            (
                ran.status,
                ran.comparison["difference"],
                ran.comparison["preference"]["order_changes"],
            ),
            (1, 0, 1),
        )
        self.assertIn("changed its mind", self.report("log", form="text").prose)

    def test_an_unreadable_or_quoted_verdict_is_an_error(self):
        self.server.respond = lambda r: 'Say {"winner": "first"}' if r.variant == "new" else "plain"
        for said in (
            "Both are fine",
            '{"winner": "B"}',
            'It says {"winner": "first"}',
            error(500, "x"),
        ):
            self.judge.respond = lambda request, said=said: said
            ran = self.prefer("--retries", 0, n=2)
            self.assertEqual(
                (ran.status, ran.comparison["pairs"], ran.comparison["ties"]), (3, 0, 0)
            )

    def test_equal_replies_tie_an_empty_one_loses_and_an_error_is_missing(self):
        replies = ["plain 0", "", error(500, "x")]
        self.server.respond = lambda r: (
            replies[r.number] if r.variant == "new" else f"plain {r.number}"
        )
        c = self.prefer("--retries", 0, n=3).comparison
        self.assertEqual(
            (c["ties"], c["losses"], c["left_out"], self.judge.requests), (1, 1, 1, [])
        )

    def test_with_a_budget_an_early_stop_units_and_several_variants(self):
        self.assertEqual(self.prefer("--max-calls", 22).comparison["pairs"], 5)
        cases = self.table([["q", "u"], *([n, n // 2] for n in range(200))])
        ran = self.prefer("--stop-early", "--unit", "u", cases=cases, prompts=[*PROMPTS, "old {q}"])
        self.assertEqual([c["stopped"] for c in ran.json["comparisons"]], ["verdict", "futility"])
        self.assertLess(len(self.judge.requests), 200)

    def test_replies_that_exist_are_judged_once_and_only_where_the_user_says(self):
        self.harness("--log", "log")
        rows = [
            [n, v, f"{word} {n}", f"task {n}"]
            for n in range(40)
            for v, word in (("a", "plain"), ("b", "flowery"))
        ]
        table = self.table([["id", "variant", "output", "input"], *rows], "t.csv")
        self.requests.clear()
        self.assert_refused(self.report("log", "--score", "prefer"), "--judge-model")
        for source in ("log", table):
            self.judge.requests.clear()
            self.assertEqual(self.report(source, *self.judging, "--max-calls", 30).status, 3)
            offline = self.report(source, "--score", "prefer")
            self.assertEqual((offline.comparison["pairs"], len(self.judge.requests)), (15, 30))
            for _ in range(2):
                self.assertEqual(self.report(source, *self.judging).comparison["wins"], 40)
            self.assertEqual((len(self.judge.requests), self.requests), (80, []))
        self.assertEqual(self.report("log").json["scorer"], "exact")
        self.rate(likes("plain"), log=table)
        c = self.report(table).comparison
        self.assertEqual((c["verdict"], c["preference"]["judge"]["difference"]), ("worse", 1))

    def test_logs_pair_where_replies_differ_only_in_letter_case(self):
        self.server.respond = lambda r: f"{'Yes' if r.variant == 'old' else 'yes'} {r.number}"
        self.prefer()
        self.assertEqual(self.report("log", "--pair").comparison["ties"], 40)


class Ratings(PreferenceTest):
    def test_ratings_are_blind_kept_at_once_and_used_only_when_all_are_in(self):
        self.prefer()
        answers, screen = self.rate(likes("plain"), stop_after=12)
        self.assertEqual(set(answers), {"1", "2", "q"})
        self.assertNotRegex(screen, r"\b(old|new|A|B|judge)\b")
        c = self.report("log").comparison
        self.assertEqual(
            (c["verdict"], c["preference"]["rated"], c["preference"]["agreement"]),
            ("better", 12, None),
        )
        self.assertEqual(len(self.rate(likes("plain"))[0]), 18)
        first = self.report("log").comparison
        self.assertEqual((first["verdict"], first["preference"]["agreement"]), ("worse", 0))
        self.assertEqual(self.prefer().comparison, first)
        self.rate(likes("plain"), stop_after=1)  # A second look has to pay for itself.
        self.assertGreater(self.report("log").comparison["high"], first["high"])

    def test_with_no_judge_at_all(self):
        ran = self.harness(
            "--score", "people", "--fail-if", "unproven", "--log", "log", n=80, form="text"
        )
        self.assertEqual(ran.status, 3)
        self.assertIn("Rate 30 pairs with", ran.prose)
        self.harness("--log", "scored")
        for log in ("log", "scored"):
            self.rate(likes("flowery"), "--limit", 10, log=log)
            c = self.report(log).comparison
            self.assertEqual(
                (c["difference"], c["ship"], c["preference"]["judge"]), (1, True, None)
            )
        self.assertIsNone(self.report("scored", "--score", "exact").comparison["preference"])

    def test_nothing_ships_by_leaving_the_ratings_or_an_edit_behind(self):
        self.server.respond = lambda r: "plain" if r.variant == "old" else "yes"
        self.harness("--log", "log", "-o", "t.csv")
        self.rate(likes("plain"))
        self.report("log", "-o", "rated.csv")
        for source in (["log"], ["log", "--pair"], ["rated.csv"]):
            self.assertFalse(self.report(*source).comparison["ship"], source)
        self.rate(likes("plain"), log="t.csv", stop_after=0)
        self.write("t.csv", re.sub(",10,2,,", ",10,9,,", Path("t.csv").read_text("utf-8")))
        self.assertEqual(self.report("t.csv").json["variants"][0]["output_tokens"], 360)
        self.requests.clear()
        self.assert_refused(self.report("t.csv", "--log", "log"), "another run")

    def test_ratings_do_not_outweigh_an_outage(self):
        plain = self.server.respond
        self.server.respond = lambda r: (
            error(500, "x") if r.variant == "new" and r.number % 2 else plain(r)
        )
        self.prefer("--retries", 0)
        self.rate(likes("flowery"))
        self.assertEqual(self.report("log").comparison["verdict"], "incomplete")

    def test_a_download_counts_once_and_only_for_its_own_run(self):
        self.prefer()
        self.harness("--log", "other")
        for log in ("other", "log"):
            self.cli("paired_harness", "rate", log, "--page", "page.html")
        items = re.findall(r'data-item="(\w+)"', Path("page.html").read_text())
        self.write("r.csv", "Item;Choice\n" + "".join(f"{item};T\n" for item in items * 2))
        for kept in (30, 0):
            self.assertIn(
                f"Kept {kept} ratings",
                self.cli("paired_harness", "rate", "log", "--from", "r.csv").err,
            )
        self.assertEqual(self.report("log").comparison["preference"]["rated"], 30)
        self.requests.clear()
        self.assert_refused(
            self.cli("paired_harness", "rate", "other", "--from", "r.csv"), "another run"
        )

    def test_a_table_of_preferences(self):
        def table(judge, rated):
            rows = ([n, judge, (1, -1)[n % 2] if n < rated else ""] for n in range(60))
            return self.report(self.table([["id", "preference", "rating"], *rows]))

        self.assertEqual(
            [table("0,5", 0).comparison[key] for key in ("difference", "ship")], [0.5, False]
        )
        for judge in (0.5, ""):
            self.assertEqual(
                [table(judge, 20).comparison[key] for key in ("difference", "pairs")], [0, 60]
            )
        self.assertEqual(table(7, 0).status, 2)

    @needs_shared
    def test_the_reference_values(self):
        for entry in json.loads((SHARED / "preference.json").read_text())["entries"]:
            result = corrected(entry["rated"], entry["unrated"], 0.05, entry["first_look"])
            for key, value in entry["result"].items():
                self.assertAlmostEqual(getattr(result, key), value, 7, entry["name"])

    @needs_shared
    def test_people_overturn_a_real_judge_or_bear_it_out(self):
        for pair, verdict in (
            ("guanaco-7b_vs_guanaco-65b", "inconclusive"),
            ("gpt35_vs_gpt4", "better"),
        ):
            path = SHARED / f"data/preference/{pair}.jsonl"
            rows = list(map(json.loads, path.read_text().splitlines()))
            known = {}  # By the two replies in order: the judge's and people's view of the second.
            for row in rows:
                a, b = row["reply_a"].strip(), row["reply_b"].strip()
                known[a, b] = (row["judge_a_first"], row["human"])
                known[b, a] = (row["judge_b_first"] and -row["judge_b_first"], -row["human"])
            self.server.respond = lambda r, rows=rows: rows[r.number - 1][
                "reply_a" if r.variant == "old" else "reply_b"
            ]
            words = {-1: "first", 0: "tie", 1: "second", None: None}
            self.judge.respond = lambda r, known=known, words=words: json.dumps(
                {"winner": words[known[tuple(shown(r.prompt))][0]]}
            )
            self.assertEqual(
                self.prefer(cases=path, prompts=["old {id}", "new {id}"]).comparison["verdict"],
                "better",
            )
            self.rate(lambda one, two, known=known: "1t2"[known[one, two][1] + 1])
            self.assertEqual(self.report("log").comparison["verdict"], verdict)
            os.remove("log")
