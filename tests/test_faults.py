"""No fault may change a verdict or waste a paid call."""

import json
import os
import random
import shlex
import signal
import subprocess
import sys
import threading
import time
import unittest
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

from abkit.console import shell_words
from tests.support import PROMPTS, KitTest, chat, error, needs_posix, new_is_better

posix = unittest.skipUnless(os.name == "posix", "needs signals and resource limits")


class Outages(KitTest):
    def test_errors_are_never_wrong_answers_and_resume_retries_only_them(self):
        self.server.respond = lambda r: (
            error(429, "busy") if r.variant == "new" and r.number < 4 else "yes"
        )
        ran = self.harness("--log", "log", "--retries", 2, n=10)
        new = ran.json["variants"][1]
        self.assertEqual((ran.status, ran.comparison["verdict"]), (3, "incomplete"))
        self.assertEqual((ran.comparison["pairs"], new["errors"], new["mean"]), (6, 4, 1))
        self.assertEqual(len(self.requests), 16 + 4 * 3)
        self.server.respond = lambda request: "yes"
        ran = self.harness("--log", "log", n=10)
        self.assertEqual(
            (ran.status, ran.json["calls"]["made"], ran.comparison["pairs"]), (0, 4, 10)
        )

    def test_a_verdict_that_no_missing_score_could_change_stands(self):
        self.server.respond = lambda r: error(500, "oops") if r.number == 7 else new_is_better(r)
        ran = self.harness()
        self.assertEqual((ran.status, ran.comparison["verdict"]), (0, "better"))
        self.assertIn("To continue", ran.err)

    def test_an_endpoint_that_keeps_failing_ends_the_run_without_a_winner(self):
        self.server.respond = lambda request: error(503, "down")
        ran = self.harness("--retries", 1, n=500)
        self.assertEqual((ran.status, ran.comparison["verdict"]), (3, "incomplete"))
        self.assertEqual((ran.comparison["ship"], ran.json["variants"][0]["mean"]), (False, None))
        self.assertLess(len(self.requests), 30)

    def test_calls_that_always_fail_do_not_block_the_rest_for_ever(self):
        doomed = set()

        def respond(request):
            doomed.update([request.prompt] * (len(doomed) < 10))
            return error(500, "never") if request.prompt in doomed else "yes"

        self.server.respond = respond
        flags = ("--log", "log", "--retries", 0, "--concurrency", 1)
        self.assertEqual([self.harness(*flags).comparison["pairs"] for _ in range(3)], [0, 0, 35])

    def test_an_endpoint_that_starts_to_reject_everything_ends_the_run(self):
        self.server.respond = lambda request: "yes" if request.index < 9 else error(400, "gone")
        self.assertEqual((self.harness("--concurrency", 1).status, len(self.requests)), (3, 16))

    def test_resuming_during_an_outage_stays_cheap(self):
        self.server.respond = lambda request: error(500, "down")
        for _ in range(5):
            self.requests.clear()
            self.harness("--log", "log", "--concurrency", 1)
            self.assertLessEqual(len(self.requests), 8 * 5 + 16)

    def test_a_prompt_over_the_context_is_a_setting_unless_it_sometimes_fits(self):
        too_long = error(400, "request exceeds the available context size")
        self.server.respond = lambda request: too_long if request.variant == "old" else "yes"
        self.assertEqual(self.harness("--log", "log").status, 2)
        self.server.respond = lambda request: too_long if request.number == 3 else "yes"
        old = self.harness("--log", "log").json["variants"][0]
        self.assertEqual((old["mean"], old["errors"], old["kinds"]["too_long"]), (39 / 40, 0, 1))


class Limits(KitTest):
    def test_a_50_call_day_gives_25_pairs(self):
        ran = self.harness("--max-calls", 51, "--log", "log")
        self.assertEqual((ran.status, ran.comparison["pairs"], len(self.requests)), (3, 25, 50))
        ran = self.harness("--max-calls", 51, "--log", "log")
        self.assertEqual((ran.status, ran.json["calls"]["reused"], len(self.requests)), (0, 50, 80))

    def test_a_daily_quota_leaves_whole_pairs(self):
        self.server.respond = lambda r: "yes" if r.index <= 50 else error(429, "PerDay")
        ran = self.harness("--concurrency", 1)
        self.assertEqual((ran.status, ran.comparison["pairs"], len(self.requests)), (3, 25, 51))

    def test_retries_count_against_max_calls(self):
        self.server.respond = lambda r: error(500, "oops") if r.index % 3 == 0 else "yes"
        self.assertEqual(self.harness("--max-calls", 20).status, 3)
        self.assertIn(len(self.requests), (19, 20))

    def test_rpm_paces_all_workers(self):
        started = time.monotonic()
        self.harness("--rpm", 3000, n=5)
        for number, arrival in enumerate(sorted(request.time for request in self.requests)):
            self.assertGreaterEqual(arrival - started, number * 0.02)

    def test_one_pause_holds_every_worker_and_is_no_part_of_latency(self):
        def respond(request):
            if request.index == 1:
                return error(429, "slow down", {"Retry-After": "0.8"})
            if request.index == 2:
                self.wait_for(lambda: "Waiting 0.8 s" in sys.stderr.getvalue())
            return "yes"

        self.server.respond = respond
        self.harness("--concurrency", 2, "--log", "log", n=3)
        self.assertGreaterEqual(self.requests[2].time - self.requests[0].time, 0.8)
        first, case = self.requests[0], f"k{self.requests[0].number}"
        place = {"case": case, "variant": "A" if first.variant == "old" else "B"}
        retried = next(r for r in self.records("log", "reply") if place.items() <= r.items())
        self.assertLess(retried["latency"], time.monotonic() - first.time - 0.8)


class Resume(KitTest):
    def made(self, *flags, **options):
        return self.harness("--log", "log", *flags, **{"n": 6} | options).json["calls"]["made"]

    def test_only_what_changed_is_called_again(self):
        self.assertEqual([self.made(), self.made()], [12, 0])
        self.assertEqual(self.made(prompts=["old {q}", "newer {q}"]), 6)
        self.assertEqual(self.made(prompts=PROMPTS[::-1]), 0)
        self.assertEqual(self.made("--score", "contains", "--seed", 5, "--price", "1,1"), 0)
        for flags in (
            ("--model", "m2"),
            ("--temperature", 1),
            ("--max-tokens", 5),
            ("--repeats", 2),
        ):
            self.assertEqual(self.made(*flags), 12, flags)
        self.assertEqual(self.made("--base-url", self.serve(new_is_better).url), 12)
        rows = [["Q", "expected"]] + [[f"case {i}", "no"] for i in reversed(range(7))]
        self.assertEqual(self.made(cases=self.table(rows)), 2)
        self.assertEqual(self.report("log").comparison["pairs"], 7)

    def test_a_changed_setting_is_called_again(self):
        self.harness("--log", "log", n=1)
        ran = self.harness("--log", "log", "--max-tokens", 3, n=1)
        self.assertEqual(ran.json["calls"]["made"], 2)

    def test_identical_variants_get_separate_calls(self):
        self.assertEqual([self.made(prompts=["old {q}"] * 2) for _ in range(2)], [12, 0])

    def test_a_log_cut_at_any_point_resumes_to_the_same_result(self):
        self.made()
        whole, expected = Path("log").read_bytes(), self.report("log").comparison["broken"]
        for size in [5, 30, len(whole) - 1, *range(300, len(whole), 450)]:
            self.write("log", whole[:size])
            kept = sum(line.endswith(b"}") for line in whole[:size].split(b"\n")[7:])
            self.assertEqual(self.made(), 12 - kept)
            self.assertEqual(self.report("log").comparison["broken"], expected)
            self.assertEqual(len(self.records("log", "reply")), 12)

    @needs_posix
    def test_a_log_that_is_moved_during_the_run(self):
        def respond(request):
            if request.index == 9:
                os.rename("log", "moved")
            return new_is_better(request)

        self.server.respond = respond
        self.assertEqual(self.harness("--log", "log").comparison, self.report("moved").comparison)

    def test_the_command_that_continues_is_quoted_for_cmd_on_windows(self):
        with mock.patch("abkit.console.sys.platform", "win32"):
            command = shell_words(["python", r"C:\a b\x.py", 'say "hi" & {q}', "--log", "runs\\a"])
        self.assertEqual(command, r'python "C:\a b\x.py" "say ""hi"" & {q}" --log runs\a')

    def test_a_file_that_is_not_a_log_is_never_written_to(self):
        for text in ("q,expected\n", '{"q": 1}\n', "notes", "\n"):
            self.assert_refused(self.harness("--log", self.write("other", text)), "other", "not a")
            self.assertEqual(Path("other").read_text(), text)


@posix
class Processes(KitTest):
    def start(self, *flags, **options):
        args = (
            "run",
            "cases.csv",
            "old\n{q}",
            "new {q}",
            *self.endpoint,
            "--format",
            "json",
            *flags,
        )
        return self.spawn("paired_harness", *args, **options)

    def hang_after(self, calls):
        release = threading.Event()
        self.addCleanup(release.set)
        self.requests.clear()
        self.server.respond = lambda r: (r.index <= calls or release.wait()) and new_is_better(r)
        self.cases()

    def test_a_signal_does_not_wait_for_replies_and_the_printed_command_continues(self):
        for stop in (signal.SIGINT, signal.SIGTERM):
            self.hang_after(30)
            process = self.start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
            self.wait_for(lambda: len(self.requests) == 34)
            process.send_signal(stop)
            ran = self.finish(process)
            self.assertEqual(ran.status, 130)
            self.server.respond = new_is_better
            command = shlex.split(ran.err.partition("To continue: ")[2])
            calls = json.loads(subprocess.run(command, capture_output=True).stdout)["calls"]
            self.assertEqual((calls["made"], calls["reused"]), (50, 30))

    def test_a_second_process_is_turned_away(self):
        self.hang_after(2)
        self.start("--log", "log")
        self.wait_for(lambda: len(self.requests) == 6)
        before = Path("log").read_bytes()
        self.requests.clear()
        self.assert_refused(self.harness("--log", "log"), "another run")
        self.assertEqual(Path("log").read_bytes(), before)

    def test_a_full_disk(self):
        import resource

        self.cases()
        for room in (2000, 12_000):
            self.requests.clear()
            limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
            ran = self.finish(self.start("--log", room, preexec_fn=limit))
            self.assertEqual(ran.status, 3, ran.err)
            self.assertRegex(ran.err, "cannot write.*To continue")
            self.assertEqual(self.finish(self.start("--log", room)).comparison["pairs"], 40)
            self.assertLessEqual(len(self.requests), 80 + 4)

    def test_chaos_ends_with_the_scores_and_verdict_of_a_clean_run(self):
        self.cases(30)
        clean = self.finish(self.start()).json
        rng, served = random.Random(7), Counter()

        def respond(request):
            body = json.dumps(chat(new_is_better(request))).encode()
            head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body)

            def drip(out):
                for byte in head + body:
                    out.write(bytes([byte]))
                    time.sleep(0.02)

            faults = [error(429, "busy"), error(500, "oops"), drip, lambda out: None]
            faults.append(lambda out: out.write(head + body[:-9]))
            if rng.random() < 0.25:
                return rng.choice(faults)
            served[request.prompt] += 1
            return new_is_better(request)

        self.server.respond = respond
        flags, kills = ("--log", "log", "--timeout", 0.3, "--retries", 0), 4
        for _ in range(kills):
            goal, process = len(self.requests) + 12, self.start(*flags)
            self.wait_for(lambda goal=goal: len(self.requests) >= goal)
            process.kill()
            process.wait()
        for _ in range(20):
            if not (data := self.finish(self.start(*flags)).json)["calls"]["missing"]:
                break
        for key in ("verdict", "difference", "low", "high", "p", "t", "fixed", "broken"):
            self.assertEqual(data["comparisons"][0][key], clean["comparisons"][0][key])
        self.assertLessEqual(served.total(), 60 + kills * 4)
