"""A function or a program as a variant."""

import contextlib
import io
import json
import os
import runpy
import unittest
from pathlib import Path

from paired_harness import compare
from tests.support import KitTest

APP = """
import os, time
def answer(case, passes):
    assert "expected" not in case
    with open("calls", "a") as calls:
        calls.write("x")
    while os.path.exists("slow") and os.path.getsize("calls") > 30:
        time.sleep(0.01)
    print("chatter")
    return "yes" if passes else "no"
def old(case):
    return answer(case, case["kind"] == "even")
def new(case):
    return {"text": answer(case, True), "input_tokens": 3, "output_tokens": 1, "cost": 0.5}
"""
SHELL = """
read -r line
printf x >> calls
while [ -e slow ] && [ "$(wc -c < calls)" -gt 30 ]; do sleep 0.02; done
case "$1$line" in *expected*) exit 9 ;; new*|*even*) echo yes ;; *) echo no ;; esac
"""


class OwnCode(KitTest):
    def start(self, prompts):
        return self.spawn(
            "paired_harness", "run", self.cases(), *prompts, "--log", "log", "--format", "json"
        )

    def kill_and_resume(self, prompts, program):
        self.write("slow", "")
        process = self.start(prompts)
        self.wait_for(lambda: os.path.exists("calls") and os.path.getsize("calls") > 30)
        process.kill()
        process.wait()
        os.remove("slow")
        ran = self.finish(self.start(prompts))
        self.assertEqual(
            (ran.comparison["variant"], ran.comparison["wins"], ran.comparison["ship"]),
            ("new", 20, True),
        )
        self.assertGreater(ran.json["calls"]["reused"], 20)
        self.assertLessEqual(os.path.getsize("calls"), 84)
        self.write(program, Path(program).read_text() + "\n")
        self.assertEqual(self.finish(self.start(prompts)).json["calls"]["made"], 80)
        os.remove("calls")
        self.assertEqual(self.report("log").comparison["wins"], 20)
        self.assertFalse(os.path.exists("calls"))
        return ran

    def test_a_python_function(self):
        self.write("app.py", APP)
        new = self.kill_and_resume(["app.py:old", "app.py:new"], "app.py").json["variants"][1]
        self.assertEqual((new["tokens"], new["cost"]), (160, 20))

    @unittest.skipUnless(os.name == "posix", "needs sh")
    def test_a_program_in_another_language(self):
        self.write("app.sh", SHELL)
        prompts = [
            self.write(f"{n}.toml", f'command = ["sh", "app.sh", "{n}"]') for n in ("old", "new")
        ]
        self.kill_and_resume(prompts, "app.sh")

    @unittest.skipUnless(os.name == "posix", "needs sh")
    def test_a_command_that_fails_or_hangs_is_an_error_and_json_stays_the_reply(self):
        usage = json.dumps({"text": "yes", "cost": 2})
        for script, error, mean in [
            ("echo yes; echo boom >&2; exit 3", "exited with 3: boom", None),
            ("sleep 600 & sleep 600", "no reply in 0.5 s", None),
            (f"echo '{usage}'", "", 1),
            ("""echo '{"text": "yes"}'""", "", 0),
        ]:
            self.write("p.toml", f"command = {json.dumps(['sh', '-c', script])}")
            data = self.harness("--timeout", 0.5, prompts=["p.toml"], n=1).json
            self.assertIn(error, str(data["failures"]))
            self.assertEqual(data["variants"][0]["mean"], mean)

    def test_editing_a_function_or_raising_its_version_calls_only_it_again(self):
        def made(helper, **options):
            exec(f"def helper(): return {helper}\ndef new(case): return helper()", space := {})
            variants = {"old": lambda case: "no", "new": space["new"]}
            with contextlib.redirect_stderr(io.StringIO()):
                return compare(self.cases(5), variants, log="log", **options).to_dict()["calls"][
                    "made"
                ]

        self.assertEqual(
            [made("'yes'"), made("'yes'"), made("'no'"), made("'no'", version=2)], [10, 0, 5, 10]
        )

    def test_mistakes(self):
        self.write("app.py", "def two(a, b): pass")
        for prompt, words in [
            ("app.py:gone", "no function 'gone'"),
            ("app.py:two", "def two(case)"),
            ("gone.py:f", "gone.py"),
            ("app.py", "app.py:answer"),
            (self.write("a.toml", 'command = "node app.js"'), "list of words"),
            (self.write("b.toml", 'command = ["no-such-program"]'), "no-such-program"),
            (self.write("c.toml", 'command = ["sh"]\ntemperature = 1'), "temperature"),
        ]:
            self.assert_refused(self.harness(prompts=["{q}", prompt]), words)

    def test_an_edit_to_a_cached_helper_or_a_class_calls_again(self):
        program = (
            "from functools import cache\n"
            "@cache\ndef helper(): return '{}'\n"
            "class Bot:\n    def say(self): return Bot.__name__[:0] + '{}'\n"
            "def answer(case): return helper() + Bot().say()\n"
        )
        for n, parts in enumerate([("a", "b"), ("x", "b"), ("x", "y")]):
            answer = runpy.run_path(self.write(f"app{n}.py", program.format(*parts)))["answer"]
            with contextlib.redirect_stderr(io.StringIO()):
                result = compare([{"q": "1", "expected": "xy"}], {"app": answer}, log="log")
            self.assertEqual(result.cases()[0]["replies"]["app"][0]["text"], "".join(parts))

    def test_a_function_may_enclose_a_name_that_is_not_set_yet(self):
        def answer(case):
            return "yes" if case else later

        with contextlib.redirect_stderr(io.StringIO()):
            result = compare([{"q": "1", "expected": "yes"}], {"app": answer})
        later = "no"
        self.assertEqual(result.all_scores(), {"app": 1})

    def test_what_a_method_merely_names_is_not_followed(self):
        names = [f"S{n}" for n in range(20)]
        method = f"def go(self): return NOW, {', '.join(names)}"
        states = "".join(f"class {name}:\n    {method}\n" for name in names)
        program = f"import time\nNOW = time.time()\n{states}def answer(case): return S0.__name__"
        for due in (1, 0):
            answer = runpy.run_path(self.write("states.py", program))["answer"]
            with contextlib.redirect_stderr(io.StringIO()):
                result = compare([{"q": "1", "expected": "S0"}], {"app": answer}, log="log")
            self.assertEqual(result.to_dict()["calls"]["made"], due)

    def answered(self, function):
        with contextlib.redirect_stderr(io.StringIO()):
            result = compare([{"q": "1", "expected": "a"}], {"app": function}, log="log")
        return result.cases()[0]["replies"]["app"][0]["text"]

    def test_an_edit_anywhere_in_the_file_calls_again(self):
        program = (
            "SETTINGS = {{'word': '{}'}}\n"
            "def helper(): return '{}' + SETTINGS['word']\n"
            "class Bot:\n    def say(self): return helper()\n"
            "def answer(case): return Bot().say()\n"
        )
        for word, start in [("a", "b"), ("x", "b"), ("x", "y")]:
            answer = runpy.run_path(self.write("app.py", program.format(word, start)))["answer"]
            self.assertEqual(self.answered(answer), start + word)

    def test_other_settings_for_the_same_code_call_again(self):
        class Bot:
            def __init__(self, word):
                self.word = word

            def __call__(self, case):
                return self.word

        def enclosing(word):
            settings = {"word": word}
            return lambda case: settings["word"]

        for make in (Bot, enclosing):
            self.assertEqual([self.answered(make(word)) for word in "ab"], ["a", "b"])
