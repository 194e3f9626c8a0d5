"""Whatever is done to a file or a reply, the kit gives a result or a clear error."""

import json
import os
import random
from pathlib import Path

from tests.support import ROOT, KitTest, calling, chat, error
from tests.test_peers import inspect, promptfoo
from tests.test_tools import F1, TOOLS

ROUNDS = int(os.environ.get("PROMPT_AB_ROUNDS", 40))
BYTES = [
    b"",
    b'"',
    b"{",
    b"}",
    b"[",
    b",",
    b"\t",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"\\",
    b"{{",
    b"=",
    b"9" * 5000,
]
VALUES = [
    None,
    True,
    -1,
    0,
    1e400,
    10**400,
    0.5,
    "",
    "x",
    "\ud83d",
    [],
    [[]],
    [None],
    {},
    {"a": {}},
    [{"role": 1}],
]


def mangled_bytes(rng, data):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        data = data[:at] + rng.choice(BYTES) + data[at + rng.choice([0, 1, 9, 10**6]) :]
    return data


def mangled_value(rng, value):
    """One part of a JSON value is replaced or removed."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
        return rng.choice(VALUES)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = mangled_value(rng, value[key])
    return value


def mangled(rng, data):
    if not data.startswith(b"{") or rng.random() < 0.3:
        return mangled_bytes(rng, data)
    lines = data.splitlines()
    at = rng.choice([0, rng.randrange(len(lines))])
    lines[at] = json.dumps(mangled_value(rng, json.loads(lines[at]))).encode()
    return b"\n".join(lines) + b"\n"


class Mangled(KitTest):
    def survives(self, name, command, sound_says='"comparisons"'):
        original, rng = Path(name).read_bytes(), random.Random(name)
        sound = command("json")  # Or a kit that refuses everything would pass.
        self.assertIn(sound_says, sound.out + sound.err)
        for _ in range(ROUNDS):
            self.write(name, data := mangled(rng, original))
            with self.subTest(data=data[:1500]):
                ran = command(rng.choice(["text", "json", "html", "csv"]))
                self.assertEqual("error: " in ran.err, ran.status == 2, ran)
        self.write(name, original)

    def test_case_files_and_prompt_files(self):
        self.server.respond = lambda request: "1"
        turns = [{"role": "user", "content": [{"type": "text", "text": "u"}]}]
        turns += [
            {"role": "assistant", "tool_calls": [{"function": F1}]},
            {"role": "tool", "content": "7"},
        ]
        self.rows([{"id": n, "q": turns, "expected": F1, "tools": TOOLS} for n in range(2)])
        self.write("c.csv", 'id,q,expected\n1,"a, b",3/4\n2,c,"1,000"\n')
        self.write(
            "p.toml",
            'template = "{q}"\nschema = {type = "object"}\nprice = [1, 2]\n[params]\nn = 1',
        )
        self.write("p.json", '{"messages": [{"role": "user", "content": "{{ q }} {id}"}]}')
        self.write(
            "e.toml",
            'cases = "c.csv"\nprompts = ["p.toml", "p.json"]\nscore = "number"\nchecks.a = '
            '"max-words:3"',
        )

        def experiment(form):
            return self.cli("paired_harness", "run", "e.toml", *self.endpoint, "--format", form)

        for name in ("c.csv", "p.toml", "p.json", "e.toml"):
            self.survives(name, experiment)
        for api in ("chat", "responses"):
            flags = ("--tools", "tools", "--score", "tools", "--api", api)
            self.survives(
                "cases.jsonl",
                lambda form, flags=flags: self.harness(*flags, cases="cases.jsonl", form=form),
            )

    def test_logs_and_other_tools_results(self):
        self.server.respond = lambda request: "yes"
        self.harness("--log", "log", "--check", "a=f1", "--by", "kind", n=2)
        self.harness("--log", "again", n=2)
        self.write("judged", (ROOT / "tests/samples/run-format-1.jsonl").read_bytes())
        self.write("live", (ROOT / "tests/samples/live-format-1.jsonl").read_bytes())
        self.write("export.csv", self.report("log", form="csv").out)
        self.rows([promptfoo(n, p) for n in range(2) for p in (0, 1)], "foo.jsonl")
        for name in "ab":
            self.rows([inspect(name, "C")], f"{name}.json")
        for files in (
            ["log"],
            ["judged"],
            ["export.csv"],
            ["foo.jsonl"],
            ["a.json", "b.json"],
            ["log", "again", "--pair"],
        ):
            self.survives(files[0], lambda form, files=files: self.report(*files, form=form))
        self.survives("log", lambda form: self.harness("--log", "log", n=3, form=form))
        self.survives("live", lambda form: self.cli("ab_live", "live", "--format", form))

    def test_server_replies(self):
        output = [{"type": "message", "content": [{"type": "output_text", "text": "yes"}]}]
        status, refusal, headers = error(400, "x", code="c", metadata={"headers": {"a": "b"}})
        for body in (
            chat("yes"),
            calling(("f", "{}")),
            {"status": "completed", "output": output},
            refusal,
        ):
            self.rows([body], "body")
            code = status if body is refusal else 200
            self.server.respond = lambda r, code=code: (
                code,
                Path("body").read_text("latin-1"),
                headers,
            )
            said = "HTTP 400: x" if body is refusal else '"scored": 1'
            self.survives("body", lambda form: self.harness("--retries", 0, n=1, form=form), said)
