"""A logged reply is reused only for the same request, and `report` says what `run` said."""

import contextlib
import io
import json
import random
import re
import shutil
import sqlite3
from functools import partial
from pathlib import Path

from paired_harness import compare
from tests.support import ROOT, KitTest
from tests.test_blame import HARM, NEW, OLD


def some_object(rng):
    names = rng.sample(["label", "reason", "sure"], 2)
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


def some_prompt(rng):
    tools = [{"name": "f", "parameters": some_object(rng)}]
    settings = {
        "template": rng.choice(["{q}", "{chat}"]),
        "system": rng.choice([None, None, None, "Be brief."]),
        "api": rng.choice(["chat", "chat", "responses"]),
    }
    more = [{"schema": some_object(rng)}, {"tools": tools}, {"params": {"x": some_object(rng)}}, {}]
    return settings | rng.choice(more)


class Keys(KitTest):
    def test_two_requests_share_a_key_only_if_they_send_the_same(self):
        rng, sent = random.Random(35), {}
        self.server.respond = lambda request: "yes"
        for number in range(120):
            call = {"name": "f", "arguments": dict.fromkeys(rng.sample("ab", 2), 1)}
            chat = [
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "content": "1"},
                {"role": "user", "content": "Go on"},
            ]
            cases = [{"q": "Why?", "chat": chat, "expected": "yes"}]
            options = {"model": "m", "base_url": self.server.url, "log": f"{number}.jsonl"}
            with contextlib.redirect_stderr(io.StringIO()):
                compare(cases, {"p": some_prompt(rng)}, **options)
            request, [reply] = self.requests[-1], self.records(f"{number}.jsonl", "reply")
            sent.setdefault(reply["key"], set()).add(json.dumps([request.path, request.body]))
        self.assertLess(len(sent), 100)  # So some keys did come twice.
        self.assertEqual({len(requests) for requests in sent.values()}, {1})

    def test_an_older_log_is_reused_only_for_the_order_that_it_sent(self):
        shutil.copytree(ROOT / "tests/samples/format-1-1fdd892", ".", dirs_exist_ok=True)
        command = [
            "run",
            "reviews.csv",
            "before.txt",
            "schema.toml",
            "--max-tokens",
            4,
            "--dry-run",
        ]
        command += ["--base-url", "http://127.0.0.1:8080/v1", "--model", "smollm2-360m-instruct"]
        for flag in ("--log", "--reuse"):
            self.assertIn(
                "Expect 0 calls", self.cli("paired_harness", *command, flag, "schema.jsonl").out
            )
        text = Path("schema.toml").read_text()
        self.write("schema.toml", re.sub(r'("sure": {.*?}), ("label": {.*?})', r"\2, \1", text))
        self.assertIn(
            "Expect 12 calls", self.cli("paired_harness", *command, "--log", "schema.jsonl").out
        )


def app(case, held):
    return "yes"


class Functions(KitTest):
    def made(self, held, as_model=False, **options):
        function = partial(app, held=held)
        variants, model = (["{q}"], function) if as_model else ({"app": function}, None)
        with contextlib.redirect_stderr(io.StringIO()):
            result = compare([{"q": 1, "expected": "yes"}], variants, model, log="log", **options)
        return result.to_dict()["calls"]["made"]

    def test_what_a_function_holds_decides_whether_it_is_called_again(self):
        for as_model in (False, True):
            for one, other in [
                ({"a"}, set()),
                (Path("a"), Path("b")),
                (re.compile("a"), re.compile("b")),
            ]:
                with self.subTest(one, as_model=as_model):
                    made = [self.made(held, as_model) for held in (one, one, other)]
                    self.assertEqual(made, [1, 0, 1])

    def test_what_cannot_be_described_is_reused_only_under_a_version(self):
        database = self.enterContext(contextlib.closing(sqlite3.connect(":memory:")))
        for as_model in (False, True):
            with self.subTest(as_model=as_model):
                self.assertEqual([self.made(database, as_model) for _ in range(2)], [1, 1])
                self.assertEqual(
                    [self.made(database, as_model, version=1) for _ in range(2)], [1, 0]
                )


SCORER = """
import sqlite3
database = sqlite3.connect(":memory:")  # It works only in the thread that made it.
def grade(reply, case):
    return database.execute("select ? = ?", [reply, case["expected"]]).fetchone()[0]
"""
GATES = [(), ("--fail-if", "worse"), ("--fail-if", "unproven"), ("--fail-if", "no-ship")]
GATES += [("--min-score", 80)]


class ReportAndRun(KitTest):
    def setUp(self):
        super().setUp()
        self.write("own.py", SCORER)
        rows = [[n, f"case {n}", "no" if n % 10 == 0 else "yes"] for n in range(30)]
        self.table([["id", "q", "expected"], *rows])

    def decided(self, ran):
        """All but the counts of the calls that this very command made."""
        data = ran.json
        del data["calls"]["made"], data["calls"]["reused"], data["reused_dates"]
        return ran.status, data

    def test_report_gives_the_json_and_the_status_of_the_run(self):
        rng = random.Random(35)
        for number in range(16):
            skills = {"old": rng.random(), "new": rng.choice([0, 0.5, 1])}

            def respond(request, skills=skills, number=number):
                side = "new" if HARM in request.prompt else "old"
                luck = random.Random(f"{number} {request.prompt}").random()
                return "no" if (request.number % 10 == 0) == (luck < skills[side]) else "yes"

            self.server.respond = rng.choice([respond, respond, lambda request: "yes"])
            command, gate = rng.choice(["run", "run", "blame"]), rng.choice(GATES)
            flags = rng.choice([(), ("--stop-early",), ("--margin", 30), ("--accept", "chance")])
            scorer = rng.choice([(), ("--score", "own.py:grade"), ("--score", "own.py:grade")])
            words = [command, "cases.csv", OLD, NEW, *self.endpoint, *scorer, *flags]
            with self.subTest(words[:1] + words[8:], gate=gate):
                # The gate of the first run may differ: the log must serve any gate all the same.
                log, first = f"{number}.jsonl", gate if "--stop-early" in flags else ()
                self.cli("paired_harness", *words, *first, "--log", log)
                reports = [self.report(log, *gate, *more) for more in ((), (*scorer, *flags))]
                ran = self.cli("paired_harness", *words, *gate, "--log", log, "--format", "json")
                date = {"date": ran.json["date"]}
                for report in reports:
                    status, data = self.decided(report)
                    self.assertEqual((status, data | date), self.decided(ran))

    def test_a_hold_that_cannot_be_worked_out_fails_the_gate(self):
        self.server.respond = lambda request: "yes"
        self.harness("--score", "own.py:grade", "--log", "log", cases="cases.csv", prompts=["{q}"])
        self.assertEqual(self.report("log", "--min-score", 80).status, 1)
        lines = Path("log").read_text().splitlines(keepends=True)
        last_reply = max(n for n, line in enumerate(lines) if '"type":"reply"' in line)
        scores = [n for n, line in enumerate(lines) if '"type":"score"' in line]
        self.write("log", "".join(lines[: max(last_reply, scores[29]) + 1]))  # As 1fdd892 left it.
        ran = self.report("log", "--min-score", 80, form="text")
        self.assertEqual(ran.status, 1)
        self.assertIn("with the --score that", ran.prose)
