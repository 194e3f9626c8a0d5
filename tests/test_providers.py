"""What particular providers send and expect."""

import json
import os
import ssl
from pathlib import Path
from unittest import mock
from urllib.parse import quote

from ab_client import CallError, Client
from tests.support import KitTest, chat, error

KEY = "sk-very/secret+0123456789"


class Faults(KitTest):
    def test_whose_fault_an_answer_is(self):
        silent = {"choices": [{"message": {"content": None}}], "usage": {"completion_tokens": 0}}
        flagged = "Invalid prompt: it was flagged as potentially violating our usage policy"
        for answer, kind in [
            (chat("ye", "abort"), "error"),
            (silent, "error"),
            ({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, "filtered"),
            (error(400, "x", code="context_length_exceeded"), "too_long"),
            (error(400, "This model's maximum context length is 16384 tokens."), "too_long"),
            (error(500, "x", type="exceed_context_size_error"), "too_long"),
            (error(400, flagged, code="invalid_prompt"), "filtered"),
            (error(400, "Bad parameter", code="invalid_prompt"), "error"),
            (error(400, "x", code="tool_use_failed", failed_generation=""), "failed_json"),
            (error(403, "x", metadata={"reasons": ["r"], "flagged_input": "i"}), "filtered"),
            (error(403, "x", metadata={"patterns": ["p"]}), "filtered"),
            (error(400, "x", metadata={"error_type": "refusal"}), "filtered"),
            (error(400, "moderation service unavailable"), "error"),
            (error(400, "Cannot process: my prompt is too long, invalid api key"), "error"),
        ]:
            with self.subTest(answer):
                self.server.respond = lambda r, answer=answer: answer if r.index % 4 == 0 else "yes"
                prompts = ["{q} my prompt is too long, invalid api key"]
                ran = self.harness("--concurrency", 1, "--retries", 0, prompts=prompts, n=4)
                self.assertEqual(ran.json["variants"][0]["kinds"], {"ok": 3, kind: 1})

    def test_errors_that_stop_the_run_say_what_to_change(self):
        for answer, status, words in [
            (error(403, "Key limit exceeded (monthly limit)"), 3, "key's own spending cap"),
            (error(403, "This model is not available in your region"), 2, "the key is fine"),
            (
                error(400, "max_tokens is too large: 20000. This model supports at most 16384"),
                2,
                "lower --max-tokens",
            ),
            (error(400, "maximum context length is 16384 tokens"), 2, "lower --max-tokens"),
        ]:
            self.requests.clear()
            self.server.respond = lambda request, answer=answer: answer
            ran = self.harness("--concurrency", 1, "--max-tokens", 20000)
            self.assertEqual((ran.status, len(self.requests)), (status, 1))
            self.assertIn(words, ran.err)

    def test_upstream_cost_counts_only_with_the_users_own_key(self):
        for own_key, cost in ((True, 0.75), (False, 0.25)):
            usage = {
                "cost": 0.25,
                "is_byok": own_key,
                "cost_details": {"upstream_inference_cost": 0.5},
            }
            self.server.respond = lambda request, usage=usage: chat("yes", usage=usage)
            self.assertEqual(self.harness(n=1).json["variants"][0]["cost"], cost)

    def test_a_certificate_that_only_newer_pythons_reject(self):
        refusal = ssl.SSLCertVerificationError("Basic Constraints of CA cert not marked critical")
        opening = mock.patch("http.client.HTTPConnection.connect", side_effect=refusal)
        with opening as exchange, self.assertRaisesRegex(CallError, "3.13.*reissue"):
            Client("m", self.server.url).generate("hi")
        exchange.assert_called_once()


class Requests(KitTest):
    def test_a_schema_is_strict_only_if_every_object_in_it_is(self):
        inner = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
        self.server.respond = lambda request: '{"a": [{"n": "one"}]}'
        for closed in (True, False):
            items = inner | {"additionalProperties": not closed}
            schema = {
                "properties": {"a": {"items": items}},
                "required": ["a"],
                "additionalProperties": False,
            }
            self.write("p.toml", f"template = '{{q}}'\nschema = '{json.dumps(schema)}'")
            ran = self.harness("--score", "json", prompts=["p.toml"], cases=self.rows([{"q": 1}]))
            self.assertEqual(
                self.requests[-1].body["response_format"]["json_schema"]["strict"], closed
            )
            self.assertEqual(
                [ran.json["variants"][0][k] for k in ("mean", "kinds")], [0, {"off_schema": 1}]
            )

    def test_params_merge_with_what_the_kit_sends(self):
        self.write(
            "p.toml",
            'template = "{q}"\nschema = {type = "string"}\n[params.text]\nverbosity = "low"',
        )
        self.harness("--api", "responses", prompts=["p.toml"], n=1)
        self.assertEqual(set(self.requests[0].body["text"]), {"format", "verbosity"})

    def test_settings_adapt_the_same_way_whatever_the_order(self):
        def respond(request):
            refused = request.body["reasoning_effort"] == "low" and "temperature" in request.body
            return error(400, "temperature is not supported") if refused else "yes"

        self.server.respond = respond
        prompts = [
            self.write(f"{e}.toml", f'template = "{{q}}"\nreasoning_effort = "{e}"')
            for e in ("none", "low")
        ]
        for seed in range(4):
            self.requests.clear()
            ran = self.harness("--seed", seed, "--concurrency", 1, prompts=prompts, n=3)
            sent = [r.body["reasoning_effort"] for r in self.requests if "temperature" in r.body]
            self.assertEqual(
                (sorted(sent), ran.comparison["pairs"]), (["low", "none", "none", "none"], 3)
            )
            self.assertIn("reasoning_effort low refuses temperature", ran.json["warnings"][0])

    def test_an_extra_header_is_treated_like_a_key(self):
        os.environ["GATE"] = f"Bearer {KEY}"
        other = self.serve(lambda request: "yes")
        self.write("p.toml", f'template = "new {{q}}"\nbase_url = "{other.url}"')
        for echo in (KEY, quote(KEY, safe=""), quote(quote(KEY)), KEY.replace("/", "\\/")):
            self.server.respond = lambda r, echo=echo: error(500, echo) if r.number else echo
            ran = self.harness(
                "--header",
                "X-Gate=GATE",
                "--retries",
                0,
                "--log",
                "log",
                prompts=["{q}", "p.toml"],
                n=2,
            )
            self.assertNotIn("0123456789", ran.out + ran.err + Path("log").read_text())
            os.remove("log")
        self.assertEqual(self.requests[0].headers["X-Gate"], f"Bearer {KEY}")
        self.assertIsNone(other.requests[0].headers["X-Gate"])
        self.requests.clear()
        for header in (f"X-Gate={KEY}", "X-Gate=sk0123456789", KEY):
            self.assert_refused(ran := self.harness("--header", header), "header")
            self.assertNotIn("0123456789", ran.err)


class Connections(KitTest):
    def setUp(self):
        super().setUp()
        self.server.protocol = "HTTP/1.1"

    def test_each_call_has_a_connection_and_is_sent_once(self):
        self.server.respond = lambda request: (lambda out: None) if request.index == 2 else "yes"
        ran = self.harness("--retries", 0, "--concurrency", 1, prompts=["{q}"], n=3)
        self.assertEqual((len(self.requests), self.server.connections), (3, 3))
        self.assertEqual(ran.json["variants"][0]["errors"], 1)

    def test_a_late_reply_is_never_taken_for_the_next(self):
        def respond(request):
            if request.index == 2:
                self.wait_for(lambda: len(self.requests) > 2)
            return "late" if request.index == 2 else "yes"

        self.server.respond = respond
        ran = self.harness(
            "--timeout", 0.5, "--retries", 1, "--concurrency", 1, prompts=["{q}"], n=3
        )
        self.assertEqual(ran.json["variants"][0]["mean"], 1)

    def test_a_proxy_gets_the_whole_url_and_its_own_password(self):
        target = self.serve(lambda request: "no")
        os.environ["http_proxy"] = self.server.url.removesuffix("/v1").replace("//", "//me:pw@")
        with mock.patch("abkit.calls.http.is_loopback", return_value=False):
            self.harness("--base-url", target.url, "--concurrency", 1, n=2)
        self.assertEqual({r.path for r in self.requests}, {target.url + "/chat/completions"})
        self.assertEqual(self.requests[-1].headers["Proxy-Authorization"], "Basic bWU6cHc=")
        self.assertEqual((self.server.connections, target.requests), (4, []))
