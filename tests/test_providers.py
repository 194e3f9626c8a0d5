"""What particular providers send and expect."""

import gzip
import json
import os
import ssl
from pathlib import Path
from unittest import mock
from urllib.parse import quote

from ab_client import CallError, Client
from abkit.inputs.variants import Variant
from abkit.models.reply import Response
from abkit.models.response import read_response
from abkit.models.server import secret_headers
from tests.support import SHARED, KitTest, chat, error, needs_shared

KEY = "sk-very/secret+0123456789"
INNER = json.dumps({"error": {"message": "no", "code": "context_length_exceeded"}})
OVER_THE_CONTEXT = [
    "prompt too long; exceeded max context length by 7 tokens",
    "The decoder prompt (length 9000) is longer than the maximum model length of 4096.",
    "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576).",
    "This model's maximum prompt length is 131072 but the request contains 200000 tokens.",
    "Trying to keep the first 9000 tokens when context the overflows. However, the model is "
    "loaded with context length of only 4096 tokens",
    "Input is too long for requested model.",
    "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193.",
    "Please reduce the length of the messages or completion.",
]


def as_recorded(recording):
    """What the kit reads in a recorded response, under the recording's own names."""
    body = recording["body"]
    response = Response(
        recording["status"], {}, body if isinstance(body, str) else json.dumps(body)
    )
    try:
        reply = read_response(response, None)
    except CallError as failure:
        return {"error": failure.kind}
    calls = reply.tool_calls or []
    return {
        "text": reply.text,
        "finish": reply.kind,
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "cached_tokens": reply.cached_tokens,
        "cost": reply.cost,
        "tool": [{"name": call.name, "arguments": json.loads(call.arguments)} for call in calls],
    }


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
            (error(400, "Content Exists Risk"), "filtered"),
            (error(400, "x", code="bio_policy"), "filtered"),
            (error(400, "Sorry: max_tokens or model output limit was reached."), "cut_off"),
            (error(400, "Provider returned error", metadata={"raw": INNER}), "too_long"),
            (error(400, "Too many messages per minute exceeded the rate limit"), "error"),
            (error(400, "The input string is too long", param="tools[0].name"), "error"),
            (error(400, "context deadline exceeded"), "error"),
            *((error(400, words), "too_long") for words in OVER_THE_CONTEXT),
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
            (error(402, "This requires more credits, or fewer max_tokens."), 3, "--max-tokens"),
            (error(403, "Your team has used all available credits"), 3, "credit is spent"),
            (error(404, "Provider returned error", metadata={"raw": "Gone away"}), 2, "Gone away"),
            (lambda out: out.write(b"HTTP/1.0 200\r\n\r\n" + gzip.compress(b"{}")), 2, "gzip"),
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

    def test_a_wait_of_zero_is_no_hint(self):
        for headers, wait in [
            ({"retry-after-ms": "0", "retry-after": "1"}, 1),
            ({"retry-after": "0"}, None),
        ]:
            with self.assertRaises(CallError) as caught:
                read_response(Response(429, headers, "{}"), None)
            self.assertEqual((caught.exception.kind, caught.exception.wait), ("transient", wait))

    def test_a_word_in_a_message_drops_no_setting(self):
        for answer in (
            error(400, "Invalid schema for function 'get_temperature'"),
            error(400, "'temperature' is not a valid type", param="tools[0].parameters"),
        ):
            self.server.respond = lambda request, answer=answer: answer
            self.assertNotIn("refuses", self.harness("--concurrency", 1).err)
            self.assertEqual({request.body.get("temperature") for request in self.requests}, {0})

    @needs_shared
    def test_recorded_replies_of_hosted_providers(self):
        for line in (SHARED / "wire/hosted.jsonl").read_text("utf-8").splitlines():
            recording = json.loads(line)
            with self.subTest(recording["name"]):
                got = as_recorded(recording)
                for key, wanted in recording["want"].items():
                    self.assertAlmostEqual(got[key], wanted, msg=key)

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
    def test_a_url_that_ends_in_responses_means_that_api(self):
        self.harness("--base-url", f"{self.server.url}/responses", n=1)
        self.assertEqual(
            (self.requests[0].path, "input" in self.requests[0].body), ("/v1/responses", True)
        )

    def test_only_azures_model_hosts_get_its_header(self):
        os.environ["KEY"] = KEY
        for host, header in [
            ("vm.eastus.cloudapp.azure.com", "Authorization"),
            ("mine.openai.azure.com", "api-key"),
            ("mine.services.ai.azure.com", "api-key"),
        ]:
            variant = Variant("a", base_url=f"https://{host}/v1", api_key_env="KEY")
            self.assertEqual(list(secret_headers(variant)), [header])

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
        with mock.patch("abkit.models.server.is_loopback", return_value=False):
            self.harness("--base-url", target.url, "--concurrency", 1, n=2)
        self.assertEqual({r.path for r in self.requests}, {target.url + "/chat/completions"})
        self.assertEqual(self.requests[-1].headers["Proxy-Authorization"], "Basic bWU6cHc=")
        self.assertEqual((self.server.connections, target.requests), (4, []))
