"""`ab_live`."""

import contextlib
import os
import subprocess
import sys
import unittest
from collections import Counter
from pathlib import Path

from ab_client import CallError, Client
from ab_input import InputError
from ab_live import PromptExperiment
from abkit.inputs.options import Rules
from abkit.live.verdict import Group, Withheld, compare_groups
from tests.support import ROOT, KitTest, error

VARIANTS = {"a": {"system": "Be plain."}, "b": {"system": "Be warm."}}
WORKER = """
import sys
from concurrent.futures import ThreadPoolExecutor
from ab_live import PromptExperiment
live = PromptExperiment("test", {"a": "{input}", "b": "b {input}"}, model=str, log="log")
def serve(n):
    live.record(live.run("x" * 5000, user_id=f"{sys.argv[1]}-{n}").request_id, 1)
list(ThreadPoolExecutor(4).map(serve, range(200)))
print("".join(live.assign_variant(n) for n in range(40)))
"""
FORKER = """
import os, signal
from ab_live import PromptExperiment
from abkit.live import traffic
live, write = PromptExperiment("test", {"a": "{x}", "b": "b {x}"}, log="log"), traffic.write_all
def fork_with_the_lock_held(file, data):
    traffic.write_all = write
    if not os.fork():
        signal.alarm(20)
        live.record("child", 1)
        os._exit(0)
    write(file, data)
traffic.write_all = fork_with_the_lock_held
live.record("parent", 1)
assert os.wait()[1] == 0
"""


def experiment(name="test", variants=VARIANTS, **options):
    return PromptExperiment(name, variants, **{"model": str, "log": "log"} | options)


def traffic(live, users, outcome=lambda user, variant: variant == "b" or user % 2 == 0):
    for user in users:
        reply = live.run("hello", user_id=user)
        live.record(reply.request_id, outcome(user, reply.variant))
    return live


class Assignment(KitTest):
    def test_pinned_vectors(self):
        """Users keep their variants in every release: never change these."""
        even = PromptExperiment("greeting", VARIANTS)
        self.assertEqual(
            "".join(even.assign_variant(f"user-{n}") for n in range(20)), "aabaaababaaabbbbaaab"
        )
        uneven = PromptExperiment("größe", dict.fromkeys("cab", "{x}"), weights=[1, 7, 2])
        self.assertEqual(
            "".join(uneven.assign_variant(n) for n in range(20)), "acabbaccaabaaaaaaaaa"
        )
        self.assertEqual(os.listdir(), [])

    def test_experiments_split_independently_and_by_weight(self):
        one, two, skewed = (
            experiment("one"),
            experiment("two"),
            experiment(weights={"a": 9, "b": 1}),
        )
        pairs = Counter(one.assign_variant(n) + two.assign_variant(n) for n in range(10_000))
        for pair in ("aa", "ab", "ba", "bb"):
            self.assertAlmostEqual(pairs[pair], 2500, delta=150)
        self.assertAlmostEqual(
            list(map(skewed.assign_variant, range(10_000))).count("b"), 1000, delta=100
        )
        self.assertEqual({one.assign_variant() for _ in range(60)}, {"a", "b"})

    def test_mistakes(self):
        for weights in ([1], [1, -1], [1, 0], {"a": 1, "c": 1}):
            self.assertRaises(InputError, experiment, weights=weights)
        for score in (2, float("nan"), "1", None):
            self.assertRaises(InputError, experiment().record, "id", score)
        self.write("log", "notes")
        self.assertRaises(InputError, experiment(model=Client("m", self.server.url)).run, "1")
        self.assertEqual((Path("log").read_text(), self.requests), ("notes", []))


class Traffic(KitTest):
    def test_a_request_is_sent_and_logged(self):
        self.server.respond = lambda request: "<think>hm</think>Hi"
        priced = {name: settings | {"price": [1000, 0]} for name, settings in VARIANTS.items()}
        live = experiment(variants=priced, model=Client("m", self.server.url))
        reply = live.run("Hello {x}", user_id=7, schema={"type": "object"})
        body, record = self.requests[0].body, self.records("log", "request")[0]
        said = [VARIANTS[reply.variant]["system"], "Hello {x}"]
        self.assertEqual([message["content"] for message in body["messages"]], said)
        self.assertEqual((reply.text, body["response_format"]["type"]), ("Hi", "json_schema"))
        self.assertEqual((record["input"], record["cost"]), ({"input": "Hello {x}"}, 0.01))
        self.assertLessEqual({"text", "latency", "time", "output_tokens"}, set(record))
        self.server.respond = lambda request: error(500, "down")
        self.assertRaises(CallError, live.run, "again", user_id=7)
        self.assertNotIn("response_format", self.requests[-1].body)
        stats = next(v for v in live.get_stats()["variants"] if v["name"] == reply.variant)
        keys = ("users", "requests", "errors", "tokens", "cost", "outcome_share")
        self.assertEqual([stats[key] for key in keys], [1, 2, 1, 12, 0.01, 0])

    def test_templates_with_several_fields(self):
        live = experiment(variants=dict.fromkeys("ab", {"system": "Hi {Name}", "template": "{q}"}))
        self.assertEqual(live.run("hello", name="Bo").text, "Hi Bo\n\nhello")
        self.assertEqual(live.run({"q": "hello", "name": "Bo"}).text, "Hi Bo\n\nhello")
        self.assertRaises(InputError, live.run, "hello")

    def test_a_verdict_per_user_once_there_are_enough(self):
        self.assertEqual(experiment().get_stats()["comparisons"][0]["verdict"], "withheld")
        live = traffic(experiment(), range(40))
        self.assertIn("30 users", live.get_stats()["comparisons"][0]["withheld"])
        before = traffic(live, range(40, 300)).get_stats()["comparisons"][0]
        self.assertEqual((before["verdict"], before["ship"]), ("better", True))
        self.assertGreater(before["t"], 5)
        self.assertEqual(traffic(live, [1] * 200).get_stats()["comparisons"][0], before)

    def test_a_later_outcome_replaces_an_earlier_one(self):
        reply = experiment().run("hello")
        for score in (1, 0.25):
            experiment(model=None).record(reply.request_id, score)
        self.assertIn(
            0.25,
            [v["mean"] for v in self.cli("ab_live", "log", "--format", "json").json["variants"]],
        )

    def test_a_verdict_is_withheld_when_the_experiment_is_unsound(self):
        live = experiment()
        traffic(live, (n for n in range(400) if live.assign_variant(n) == "a" or n % 3 == 0))
        self.assertIn("sample-ratio mismatch", self.cli("ab_live", "log").prose)
        traffic(experiment(variants=VARIANTS | {"b": {"system": "Be warmer."}}), [1000])
        self.assertIn("settings changed midway (system of b)", self.cli("ab_live", "log").prose)

    def test_an_arm_does_not_win_by_failing_its_hard_users(self):
        def model(prompt):
            if "warm" in prompt and "hard" in prompt:
                raise TimeoutError
            return prompt

        live = experiment(model=model)
        for user in range(900):
            with contextlib.suppress(CallError):
                reply = live.run("easy" if user % 3 else "hard", user_id=user)
                live.record(reply.request_id, "easy" in reply.text)
        c = live.get_stats()["comparisons"][0]
        self.assertEqual(
            (c["verdict"], c["ship"], c["difference"] > 0.2), ("withheld", False, True)
        )
        self.assertIn("calls that failed", c["withheld"])

    def test_an_arm_does_not_win_by_silencing_its_unhappy_users(self):
        live = experiment()
        for user in range(600):
            reply = live.run("hello", user_id=user)
            if user % 2 or reply.variant == "a":
                live.record(reply.request_id, user % 2)
        self.assertIn("Hold: Its users give an outcome", self.cli("ab_live", "log").prose)

    def test_a_bad_record_is_skipped_and_counted(self):
        live = traffic(experiment(), range(3))
        live.record("\ud83d", True)
        self.write("log", Path("log").read_bytes() + b'{"type":"outcome","id":[],"score":"x"}\n')
        self.assertEqual(live.get_stats()["warnings"], ["Skipped 2 damaged lines of the logs."])

    @unittest.skipUnless(hasattr(os, "fork"), "needs fork")
    def test_a_child_forked_during_a_write_goes_on(self):
        options = {"env": os.environ | {"PYTHONPATH": str(ROOT)}, "timeout": 30}
        subprocess.run([sys.executable, "-W", "ignore", "-c", FORKER], check=True, **options)
        self.assertEqual(len(self.records("log", "outcome")), 2)

    def test_the_report_has_a_name_dates_progress_and_one_answer(self):
        traffic(experiment(variants=VARIANTS | {"c": {"system": "Hm."}}), range(400))
        prose = self.cli("ab_live", "log", "-o", "live.html").prose
        self.assertRegex(prose, r"^Experiment test b beats a. Ship it.*From 2\S+ to .* \(40%\)")
        self.assertEqual(prose.count("Ship it"), 1)
        self.assertIn("<h1>Experiment test</h1>", Path("live.html").read_text())

    def test_logs_of_several_hosts_merge_and_the_csv_reads_back(self):
        traffic(experiment(log="one"), range(150))
        traffic(experiment(log="two"), range(100, 300))
        whole = traffic(experiment(), range(300)).get_stats()["comparisons"]
        self.assertEqual(
            self.cli("ab_live", "one", "two", "one", "--format", "json").json["comparisons"], whole
        )
        self.write("all.csv", self.cli("ab_live", "one", "two", "--format", "csv").out)
        self.assertEqual(
            self.cli("ab_live", "all.csv", "--format", "json").json["comparisons"], whole
        )

    def test_processes_and_threads_share_a_log(self):
        options = {"env": os.environ | {"PYTHONPATH": str(ROOT)}, "stdout": subprocess.PIPE}
        workers = [subprocess.Popen([sys.executable, "-c", WORKER, n], **options) for n in "1234"]
        self.assertEqual(len({worker.communicate()[0] for worker in workers}), 1)
        self.assertEqual(
            [len(self.records("log", kind)) for kind in ("request", "outcome")], [800, 800]
        )

    def test_a_torn_line_or_a_rotated_log_loses_nothing_else(self):
        live = traffic(experiment(), range(3))
        self.write("log", Path("log").read_bytes() + b'{"type":"req')
        stats = traffic(live, range(3, 5)).get_stats()
        self.assertEqual(
            (sum(v["outcomes"] for v in stats["variants"]), len(stats["warnings"])), (5, 1)
        )
        os.rename("log", "log.1")
        traffic(live, [5])
        self.assertEqual(self.records("log")[0]["type"], "live")

    def test_the_wrong_file_or_no_choice_of_experiment(self):
        traffic(experiment("one"), [1])
        traffic(experiment("two"), [1])
        self.assert_refused(self.cli("ab_live", "log"), "--experiment", "one, two")
        self.assert_refused(self.cli("ab_live", "gone"), "gone")
        self.assert_refused(self.cli("ab_live", self.write("notes", "hi\n")), "not a live log")
        self.assert_refused(self.report("log"), "ab_live.py")

    def test_the_sample_of_format_1_still_opens_whole(self):
        data = self.cli(
            "ab_live", ROOT / "tests/samples/live-format-1.jsonl", "--format", "json"
        ).json
        self.assertEqual((sum(v["outcomes"] for v in data["variants"]), data["warnings"]), (6, []))


class Failures(KitTest):
    def test_two_timeouts_ask_for_more_users_and_many_for_a_new_start(self):
        def group(passed, failed, errors=0):
            made = Group()
            for figures in [(1, 1, 0)] * passed + [(0, 1, 0)] * failed + [(0, 0, 1)] * errors:
                made.add(*figures)
            return made

        for errors, reason in ((2, Withheld.SOME_FAILURES), (60, Withheld.MANY_FAILURES)):
            pairs = ((group(50, 50), group(n, 100 - n, errors)) for n in range(60, 80))
            found = (
                compare_groups("ab", {"a": a, "b": b}, (200, 200, 1), Rules(), None)
                for a, b in pairs
            )
            withheld = next(c for c in found if c.withheld)
            self.assertIs(withheld.withheld, reason)
