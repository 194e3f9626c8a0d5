"""Keys stay out of logs, stops lose nothing, and no file is spoilt.

INTERRUPTIONS=50 gives the long form of the test of signals.
"""

import json
import os
import random
import shlex
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path
from unittest import mock

from ab_client import CallError
from paired_harness import compare, report
from tests.support import PROMPTS, KitTest, chat, error, needs_posix

if os.name == "posix":
    import resource

KEY = "sk-Proj-4fQz81LmXw07TbVn55KdRy62HcJp93GsEa"


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


class OwnCodeTest(KitTest):
    def function(self, body, *flags, top=""):
        self.write("app.py", f"import asyncio, os\n{top}\ndef f(case):\n    {body}\n")
        return self.harness("--log", "log", *flags, prompts=["app.py:f"], n=2)

    def command(self, line, *flags):
        self.write("app.toml", f"command = {json.dumps(['sh', '-c', line])}")
        return self.harness("--log", "log", *flags, prompts=["app.toml"], n=2)


class Door(OwnCodeTest):
    def assert_hidden(self, ran):
        everything = ran.out + ran.err + Path("log").read_text()
        self.assertIn("[hidden]", everything)
        self.assertNotIn(KEY[8:20].lower(), everything.lower())
        os.remove("log")

    @needs_posix
    def test_a_key_from_a_function_a_command_or_any_part_of_a_reply(self):
        os.environ["LLM_API_KEY"] = KEY
        self.assert_hidden(self.function("return os.environ['LLM_API_KEY']"))
        self.assert_hidden(self.command("echo $LLM_API_KEY"))
        for said in (chat("x", f"error {KEY}"), f"Key {KEY[:30]}...", chat("x", model=KEY[5:])):
            self.server.respond = lambda request, said=said: said
            self.assert_hidden(self.harness("--log", "log", "--retries", 0, n=1))

    @needs_posix
    def test_what_own_code_does_wrong_is_one_error(self):
        for run, words in (
            (lambda: self.function("raise asyncio.CancelledError"), "CancelledError"),
            (lambda: self.function("return 'x' * 20_000_000"), "over the limit"),
            (lambda: self.command(r"printf 'caf\351'"), "not UTF-8"),
        ):
            ran = run()
            self.assertEqual((ran.status, ran.json["variants"][0]["errors"]), (3, 2))
            self.assertIn(words, ran.json["failures"][0]["message"])

    def test_the_cache_is_not_output(self):
        usage = {"prompt_tokens": 12, "completion_tokens": 5, "total_tokens": 4017}
        for cache in (
            {"cache_read_input_tokens": 4000},
            {"prompt_tokens_details": {"cached_tokens": 4000}},
        ):
            self.server.respond = lambda request, cache=cache: chat("yes", usage=usage | cache)
            self.assertEqual(self.harness(n=1).json["variants"][0]["output_tokens"], 5)


class OwnCode(OwnCodeTest):
    @needs_posix
    def test_a_command_leaves_no_process(self):
        self.command("sleep 60 & echo $! >> pids; echo yes")
        self.wait_for(lambda: not any(map(is_running, Path("pids").read_text().split())))

    @needs_posix
    def test_a_command_runs_by_the_path_that_was_found(self):
        self.write("app.toml", 'command = ["npx", "yes"]')
        with mock.patch("shutil.which", return_value="/bin/echo"):
            self.assertEqual(self.harness(prompts=["app.toml"], n=1).json["variants"][0]["mean"], 1)

    def test_code_that_changes_the_folder(self):
        os.mkdir("sub")
        self.write("sub/word", "yes")
        for top, body in (
            ("os.chdir('sub')", "return open('word').read()"),
            ("sub = os.path.abspath('sub')", "os.chdir(sub); return 'yes'"),
        ):
            self.assertEqual(
                self.function(body, "-o", "out.md", top=top).json["variants"][0]["mean"], 1
            )
            os.remove(self.folder / "out.md")

    def test_two_versions_each_import_their_own_helper(self):
        for folder, word in (("v1", "yes"), ("v2", "no"), (".", "maybe")):
            os.makedirs(folder, exist_ok=True)
            self.write(f"{folder}/helper.py", f"WORD = {word!r}")
            self.write(f"{folder}/app.py", "import helper\ndef f(case): return helper.WORD")
        args = ("run", self.cases(2), "v1/app.py:f", "v2/app.py:f", "--format", "json")
        variants = self.finish(self.spawn("paired_harness", *args)).json["variants"]
        self.assertEqual([variant["mean"] for variant in variants], [1, 0])

    def test_a_function_finds_a_column_in_any_letter_case(self):
        self.assertEqual(self.function("return case['Q'] and 'yes'").json["variants"][0]["mean"], 1)

    def test_code_in_a_package(self):
        os.mkdir("rag")
        self.write("rag/search.py", "WORD = 'yes'")
        self.write("rag/app.py", "from rag import search\ndef f(case): return search.WORD")
        self.write("rag/near.py", "from .search import WORD\ndef f(case): return WORD")
        for prompt in ("rag/app.py:f", "rag/near.py:f"):
            ran = self.finish(self.spawn("paired_harness", "run", self.cases(2), prompt))
            self.assertIn("passes 100", ran.out, ran.err)
            self.write("rag/__init__.py", "")


class Signals(KitTest):
    @needs_posix
    def test_each_signal_at_any_moment_keeps_what_is_done(self):
        self.server.protocol, rng = "HTTP/1.1", random.Random(1)
        args = ("run", self.cases(150), *PROMPTS, *self.endpoint, "--format", "json")
        whole = self.cli("paired_harness", *args).comparison
        stops = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
        plain = self.server.respond
        for stop in stops * int(os.environ.get("INTERRUPTIONS", 2)):
            moment, sent = len(self.requests) + rng.randrange(1, 250), []
            process = self.spawn(
                "paired_harness",
                *args,
                preexec_fn=lambda stop=stop: signal.signal(stop, signal.SIG_DFL),
            )

            def respond(request, moment=moment, process=process, stop=stop, sent=sent):
                if request.index == moment:
                    process.send_signal(stop)
                    sent.append(stop)
                elif request.index > moment + 30 and process.poll() is None:
                    time.sleep(0.2)  # So that the run cannot end before the signal is heard.
                return plain(request)

            self.server.respond = respond
            ran = self.finish(process)
            self.assertEqual((ran.status, len(ran.err.splitlines())), (130, 2), ran.err)
            again = shlex.split(ran.err.partition("paired_harness.py")[2])
            kept = len(self.records(again[-1], "reply"))
            self.server.respond = plain
            resumed = self.cli("paired_harness", *again)
            self.assertEqual(resumed.json["calls"]["made"], 300 - kept)
            self.assertEqual(resumed.comparison["fixed"], whole["fixed"])

    @needs_posix
    def test_a_stop_leaves_no_process(self):
        self.write("app.toml", 'command = ["sh", "-c", "sleep 60 & echo $! >> pids; wait"]')
        self.write("pids", "")
        process = self.spawn("paired_harness", "run", self.cases(), "app.toml")
        self.wait_for(lambda: Path("pids").read_text())
        process.terminate()
        self.assertEqual(self.finish(process).status, 130)
        self.wait_for(lambda: not any(map(is_running, Path("pids").read_text().split())))


class Files(KitTest):
    def test_an_input_under_any_name_is_not_written_over(self):
        os.link(self.cases(), "same.csv")
        self.assert_refused(self.harness("-o", "same.csv", cases="cases.csv"), "is an input")
        self.harness("--log", "log", n=1)
        self.requests.clear()
        self.assert_refused(self.report("log", "-o", "cases.csv"), "is an input")
        self.write("shape.json", "{}")
        self.write("p.toml", 'template = "{q}"\nschema = "shape.json"')
        self.assert_refused(self.harness("-o", "shape.json", prompts=["p.toml"]), "is an input")

    def open_files(self):
        return [os.path.realpath(link) for link in Path("/proc/self/fd").glob("*")]

    def test_a_log_can_be_deleted_once_compare_has_returned_or_raised(self):
        options = {"model": "m", "base_url": self.server.url, "log": "log"}
        with mock.patch("sys.stderr"):
            results = [compare(self.cases(3), PROMPTS, **options), report("log")]
            self.server.respond = lambda request: error(401, "no")
            with self.assertRaises(CallError) as caught:
                compare(self.cases(4), PROMPTS, **options | {"log": "other", "reuse": "log"})
        for name in ("log", "other"):
            self.assertNotIn(os.path.realpath(name), self.open_files(), caught)
            os.remove(name)
        for result in results:
            self.assertIn(result.cases()[0]["replies"]["A"][0]["text"], ("yes", "no"))

    @unittest.skipUnless(sys.platform == "linux", "needs a limit on memory")
    def test_a_small_machine_gets_one_line(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

        run = ("paired_harness", "run", self.cases(), *PROMPTS, *self.endpoint)
        ran = self.finish(self.spawn(*run, "--concurrency", 500, preexec_fn=limit))
        self.assertEqual((ran.status, len(ran.err.splitlines())), (2, 2), ran.err)
        self.assertIn("lower --concurrency", ran.err)
        with subprocess.Popen(["head", "-c", "300M", "/dev/zero"], stdout=subprocess.PIPE) as pipe:
            piped = ("paired_harness", "run", "/dev/stdin", *PROMPTS, *self.endpoint)
            ran = self.finish(self.spawn(*piped, stdin=pipe.stdout, preexec_fn=limit))
        self.assert_refused(ran, "over the limit of 256 MB")

    @needs_posix
    def test_a_full_disk_leaves_the_good_report(self):
        self.harness("--log", "log", "-o", "good.html")
        good = Path("good.html").read_bytes()

        def fill_disk():
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

        ran = self.finish(
            self.spawn("paired_harness", "report", "log", "-o", "good.html", preexec_fn=fill_disk)
        )
        self.assertEqual((ran.status, Path("good.html").read_bytes()), (3, good))
        self.assertEqual(sorted(os.listdir()), ["cases.csv", "good.html", "log"])

    def test_a_pattern_that_the_shell_left_alone(self):
        self.harness()
        self.harness()
        self.assertEqual(len(self.report("runs/*.jsonl").json["runs"]), 2)

    def test_the_example_replays_if_a_server_is_set_and_no_model(self):
        os.environ["LLM_ENDPOINT"] = self.server.url
        ran = self.cli("paired_harness")
        self.assertEqual((ran.status, self.requests), (0, []))
        self.assertIn("set LLM_MODEL", ran.err)
