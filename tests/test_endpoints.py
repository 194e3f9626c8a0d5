"""Servers, keys and the shapes of replies and errors."""

import email.utils
import json
import os
import shutil
import socket
import time
import unittest
from pathlib import Path
from unittest import mock

from ab_input import InputError
from abkit.models.reply import CallError, Response
from abkit.models.response import read_response
from abkit.models.server import with_environment
from tests.support import NOW, PROMPTS, SHARED, KitTest, certified, chat, error, needs_shared

KEY = "sk-very/secret+0123456789"


def responses(*parts, **extra):
    message = {"type": "message", "content": list(parts)}
    return {
        "status": "completed",
        "error": None,
        "output": [{"type": "reasoning"}, message],
    } | extra


class Settings(KitTest):
    def test_families_and_defaults(self):
        ollama, openai = "http://localhost:11434/v1", "https://api.openai.com/v1"
        mc = {"MC_BASE_URL": "mc", "MC_MODEL": "a", "MC_API_KEY": "k"}
        for environment, flags, expected in [
            (mc | {"OPENAI_API_KEY": "k"}, {}, ("mc", "a", "MC_API_KEY")),
            (mc | {"LLM_API_KEY": "k"}, {"model": "b"}, ("mc", "b", "MC_API_KEY")),
            (mc | {"LLM_ENDPOINT": "llm", "LLM_MODEL": "b"}, {}, ("llm", "b", None)),
            (mc, {"base_url": "own"}, ("own", "a", None)),
            (mc | {"LLM_API_KEY": "k"}, {"base_url": "own"}, ("own", "a", "LLM_API_KEY")),
            ({"OPENAI_API_KEY": "k"}, {"model": "b"}, (openai, "b", "OPENAI_API_KEY")),
            ({"OPENAI_API_KEY": "k"}, {"base_url": "own"}, ("own", None, None)),
            ({"LLM_MODEL": "b", "LLM_API_KEY": "k"}, {}, (ollama, "b", None)),
            ({}, {"model": "b"}, (ollama, "b", None)),
        ]:
            with mock.patch.dict(os.environ, environment):
                found = with_environment(flags)
            self.assertEqual(tuple(map(found.get, ("base_url", "model", "api_key_env"))), expected)

    def test_another_providers_key_never_goes_to_a_default_url(self):
        os.environ["OPENAI_API_KEY"] = KEY
        self.assertRaises(InputError, with_environment, {"model": "m", "api_key_env": "OTHER"})

    def test_a_url_may_end_in_the_path_and_only_what_was_asked_for_is_sent(self):
        for ending in ("", "/", "/chat/completions"):
            os.environ.update(
                MC_BASE_URL=self.server.url + ending, MC_MODEL="m", MC_API_KEY=KEY + "\n"
            )
            self.cli("paired_harness", "run", self.cases(1), *PROMPTS)
            request = self.requests.pop()
            self.assertEqual(request.path, "/v1/chat/completions")
            self.assertEqual(set(request.body), {"model", "messages", "temperature"})
            self.assertEqual(request.headers["Authorization"], f"Bearer {KEY}")
            self.assertRegex(request.headers["User-Agent"], "^prompt-ab/")

    def test_a_prompt_file_with_its_own_url_gets_only_the_key_that_it_names(self):
        other = self.serve(lambda request: "yes")
        os.environ.update(LLM_API_KEY=KEY, OTHER_KEY="another-key")
        for line, header in (("", None), ('api_key_env = "OTHER_KEY"', "Bearer another-key")):
            self.write("p.toml", f'template = "new {{q}}"\nbase_url = "{other.url}"\n{line}')
            self.harness(prompts=["old {q}", "p.toml"], n=1)
            self.assertEqual(other.requests[-1].headers["Authorization"], header)

    def test_azure(self):
        os.environ["LLM_API_KEY"] = KEY
        self.harness("--base-url", f"{self.server.url}/deployments/d?api-version=2026-01-01", n=1)
        request = self.requests[0]
        self.assertEqual(request.path, "/v1/deployments/d/chat/completions?api-version=2026-01-01")
        self.assertEqual(
            (request.headers["api-key"], request.headers["Authorization"]), (KEY, None)
        )

    def test_loopback_skips_the_proxy(self):
        proxy = self.serve(lambda request: "no")
        os.environ["http_proxy"] = proxy.url.removesuffix("/v1")
        self.harness(n=1)
        self.assertEqual((len(proxy.requests), len(self.requests)), (0, 2))

    def test_the_responses_api(self):
        self.server.respond = lambda request: responses({"type": "output_text", "text": "yes"})
        settings = 'system = "s"\nreasoning_effort = "low"\nschema = \'{"type": "object"}\''
        self.write("p.toml", f'template = "{{q}}"\n{settings}')
        ran = self.harness("--api", "responses", "--max-tokens", 20, prompts=["p.toml"] * 2, n=1)
        schema = {
            "type": "json_schema",
            "name": "reply",
            "schema": {"type": "object"},
            "strict": False,
        }
        expected = {
            "model": "m",
            "temperature": 0,
            "instructions": "s",
            "input": "case 0",
            "store": False,
            "max_output_tokens": 20,
            "reasoning": {"effort": "low"},
            "text": {"format": schema},
        }
        self.assertEqual(
            (self.requests[0].path, self.requests[0].body), ("/v1/responses", expected)
        )
        self.assertEqual(ran.json["variants"][0]["mean"], 1)

    @unittest.skipUnless(shutil.which("openssl"), "needs openssl to make a certificate")
    def test_https(self):
        self.server = self.serve(lambda request: "yes", certified())
        args = ("paired_harness", "run", self.cases(3), *PROMPTS, *self.endpoint)
        untrusted = self.finish(self.spawn(*args))
        self.assertEqual((untrusted.status, self.requests), (2, []))
        self.assertIn("SSL_CERT_FILE", untrusted.err)
        trusted = self.finish(self.spawn(*args, env=os.environ | {"SSL_CERT_FILE": "cert.pem"}))
        self.assertEqual((trusted.status, len(self.requests)), (0, 6))


class Keys(KitTest):
    def assert_hidden(self, ran):
        logs = "".join(path.read_text() for path in Path().glob("runs/*"))
        self.assertNotIn("0123456789", ran.out + ran.err + logs)

    def test_a_key_that_the_server_echoes(self):
        os.environ["LLM_API_KEY"] = KEY
        long_echo = "x" * 275 + KEY  # The cut in a long message must not leave half of the key.
        for answer in (KEY, chat("a", model=KEY), error(401, KEY), error(500, long_echo)):
            self.server.respond = lambda request, answer=answer: answer
            self.assert_hidden(self.harness(n=2, form="html"))

    def test_a_placeholder_key_is_not_cut_out_of_replies(self):
        os.environ["LLM_API_KEY"] = "anything"
        self.server.respond = lambda request: "anything"
        ran = self.harness(cases=self.table([["q", "expected"], ["a", "anything"]]))
        self.assertEqual(ran.json["variants"][0]["mean"], 1)

    def test_a_key_in_the_path(self):
        os.environ["CREDENTIAL"] = "abc0123456789"
        self.server.respond = lambda request: error(402, "no", {})
        flags = ("--base-url", f"{self.server.url}/abc0123456789", "--api-key-env", "CREDENTIAL")
        self.assert_hidden(self.harness(*flags))

    def test_a_key_in_the_url(self):
        self.server.respond = lambda request: error(429, f"per day limit at {request.path}")
        ran = self.harness("--base-url", f"{self.server.url}?key=abc0123456789", n=2)
        self.assertIn("key=abc0123456789", self.requests[0].path)
        self.assertIn("To continue", ran.err)
        self.assert_hidden(ran)

    def test_a_key_in_the_wrong_place(self):
        for flags in [
            ("--api-key", KEY),
            ("--api-key-env", KEY),
            ("--base-url", f"http://me:{KEY}@127.0.0.1/v1"),
            ("--base-url", f"{self.server.url}?key=a {KEY}"),
        ]:
            self.assert_refused(ran := self.harness(*flags))
            self.assert_hidden(ran)
        os.environ["LLM_API_KEY"] = KEY + "\u200b"
        self.assert_refused(ran := self.harness(), "LLM_API_KEY", "invisible")
        self.assert_hidden(ran)

    def test_a_redirect_is_shown_and_not_followed(self):
        other = self.serve(lambda request: "yes")
        self.server.respond = lambda request: (307, "", {"Location": other.url})
        ran = self.harness()
        self.assertEqual((ran.status, other.requests), (2, []))
        self.assertIn(other.url, ran.err)


class Shapes(KitTest):
    def first_reply(self, answer, *flags):
        self.server.respond = lambda request: answer
        ran = self.harness("--concurrency", 1, "--retries", 0, *flags, n=1)
        log = max(Path("runs").iterdir(), key=lambda path: path.stat().st_mtime_ns)
        reply = self.records(log, "reply")[0]
        log.unlink()
        return ran, reply

    def test_replies(self):
        thought, text = {"type": "thinking", "thinking": []}, {"type": "text", "text": "yes"}
        said = {"type": "output_text", "text": "yes"}
        phases = [
            {"type": "message", "phase": phase, "content": [said | {"text": phase}]}
            for phase in ("commentary", "final_answer")
        ]
        capped = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        for answer, kind, expected in [
            (chat([thought, text]), "ok", "yes"),
            ({"choices": [{"message": {"content": None, "reasoning": "yes"}}]}, "ok", ""),
            (chat("yes", "end_turn", usage=None), "ok", "yes"),
            (chat("\ud83d"), "ok", "\ud83d"),
            ((200, "\n\n" + json.dumps(chat("yes")), {}), "ok", "yes"),
            (chat(None, "model_length"), "cut_off", ""),
            (chat("y", "content_filter"), "filtered", "y"),
            (responses(output=phases), "ok", "final_answer"),
            (responses(said, **capped), "cut_off", "yes"),
            (responses({"type": "refusal", "refusal": "No."}), "refusal", "No."),
            (error(400, "x", code="content_filter"), "filtered", ""),
            (error(403, "This model requires moderation"), "filtered", ""),
            (
                error(400, "x", code="json_validate_failed", failed_generation="{"),
                "failed_json",
                "{",
            ),
            ({"error": "Model is overloaded"}, "error", ""),
            (error(429, "free-models-per-min; pay for more requests per day"), "error", ""),
            (chat("ye", "error"), "error", ""),
            (chat("ye", "insufficient_system_resource"), "error", ""),
            ({"choices": [{"message": {"content": "ye"}, "error": {"code": 502}}]}, "error", ""),
            (responses(status="failed", error={"code": "server_error"}), "error", ""),
            ({"choices": []}, "error", ""),
            ((200, "", {}), "error", ""),
            ((200, "[" * 100_000, {}), "error", ""),
        ]:
            with self.subTest(str(answer)[:90]):
                ran, reply = self.first_reply(answer)
                self.assertEqual((reply["kind"], reply["text"]), (kind, expected))
                self.assertEqual(ran.status, 3 if kind == "error" else 0)

    def test_thinking_that_only_the_total_counts_is_billed(self):
        usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 112}
        self.assertEqual(self.first_reply(chat("a", usage=usage))[1]["output_tokens"], 102)

    def test_fatal_errors_stop_at_once_and_say_what_to_change(self):
        daily = [{"violations": [{"quotaId": "RequestsPerDayPerProject"}], "retryDelay": "40s"}]
        for answer, status, words in [
            (error(401, "no"), 2, "API key"),
            ((400, [{"error": {"message": "x", "reason": "API_KEY_INVALID"}}], {}), 2, "API key"),
            ((403, "error code: 1010", {}), 2, "key may be fine"),
            (error(404, "no such model"), 2, "model name"),
            ({"error": "Unexpected endpoint or method."}, 2, "base URL"),
            (error(402, "pay", {}), 3, "credit"),
            (error(429, "x", code="insufficient_quota"), 3, "credit"),
            (error(429, "quota", details=daily), 3, "daily"),
            (error(429, "tokens (TPD)"), 3, "daily"),
            ({"error": {"code": 429, "message": "free-models-per-day"}}, 3, "daily"),
            (error(429, "later", {"Retry-After": "3600"}), 3, "3600 s"),
        ]:
            with self.subTest(answer):
                self.requests.clear()
                self.server.respond = lambda r, answer=answer: answer if r.index > 1 else "yes"
                ran = self.harness("--concurrency", 1)
                self.assertEqual((ran.status, len(self.requests)), (status, 2))
                self.assertRegex(ran.err.splitlines()[1], f"{words}.*To continue: .*--log")

    def test_a_rejected_request_is_fatal_only_if_the_prompt_never_works(self):
        for answer in (
            error(413, "Request too large"),
            (422, {"detail": [{"input": "moderation"}]}, {}),
        ):
            self.requests.clear()
            self.server.respond = lambda request, answer=answer: answer
            self.assertEqual(self.harness("--concurrency", 1).status, 2)
            self.assertLessEqual(len(self.requests), 6)
        self.server.respond = lambda request: error(400, "odd") if request.number == 3 else "yes"
        self.assertEqual(self.harness().comparison["pairs"], 39)

    def test_an_unreachable_server(self):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            ran = self.harness("--base-url", f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        self.assertEqual((ran.status, len(ran.err.splitlines())), (2, 2))
        self.assertIn("cannot connect", ran.err)
        self.assertNotIn("To continue", ran.err)

    def test_wait_hints(self):
        soon = time.time() + 30
        reset = {"metadata": {"headers": {"X-RateLimit-Reset": str(int(soon * 1000))}}}
        for headers, fields, seconds in [
            ({"retry-after-ms": "30000", "retry-after": "1"}, {}, 30),
            ({"retry-after": "30.2"}, {}, 30),
            ({"retry-after": email.utils.formatdate(soon, usegmt=True)}, {}, 30),
            ({}, {"message": "quota and billing", "details": [{"retryDelay": "30.1s"}]}, 30),
            ({}, reset, 30),
            ({"retry-after": "-1"}, {}, None),
            ({"retry-after": "nan", "x-ratelimit-reset": "0"}, {}, None),
        ]:
            with self.assertRaises(CallError) as caught:
                read_response(Response(429, headers, json.dumps({"error": fields})), None)
            self.assertEqual(caught.exception.kind, "transient")
            self.assertAlmostEqual(caught.exception.wait, seconds, delta=seconds and 10)

    def test_a_dripping_or_endless_reply_is_cut_off(self):
        def endless(start, piece, pause):
            def write(out):
                out.write(start)
                for _ in range(400):
                    out.write(piece)
                    time.sleep(pause)

            return write

        ok = b"HTTP/1.1 200 OK\r\n"
        for answer, timeout, words in [
            (endless(ok + b"\r\n", b"\n", 0.01), 0.1, "no reply in 0.1 s"),
            (endless(ok + b"X-Slow: ", b"x", 0.01), 0.1, "no reply in 0.1 s"),
            (endless(ok + b"\r\n", b" " * 2**16, 0), 30, "limit of 8 MB"),
            (endless(ok + b"Content-Length: 999\r\n\r\n", b" ", 0), 30, "cut short"),
        ]:
            self.assertIn(words, self.first_reply(answer, "--timeout", timeout)[1]["error"])

    @needs_shared
    def test_raw_replies_of_real_servers(self):
        fatal = {"wrong_path", "json_schema_invalid", "ollama/no_v1", "ollama/wrong_model"}
        fatal |= {"llama.cpp/wrong_key", "loading_completions"}
        cut_off = {"length", "responses_length", "llama.cpp/no_v1", "ollama/context_overflow"}
        cut_off |= {"ollama/normal", "ollama/wrong_key"}
        paths = sorted((SHARED / "wire").glob("*/*.http"))
        self.assertGreater(len(paths), 20)
        for path in paths:
            names = {path.stem, f"{path.parent.name}/{path.stem}"}
            head, body = path.read_text().split("\n\n", 1)
            cap = 3 if "length" in path.stem else 24
            ran, reply = self.first_reply((int(head.split()[1]), body, NOW), "--max-tokens", cap)
            kind = "error" if names & fatal else "cut_off" if names & cut_off else "ok"
            kind = "too_long" if "llama.cpp/context_overflow" in names else kind
            self.assertEqual(reply["kind"], kind, path)
            self.assertEqual(bool(reply["text"]), kind in ("ok", "cut_off"), path)
            self.assertEqual("output_tokens" in reply, kind in ("ok", "cut_off"), path)


class Adapting(KitTest):
    def setUp(self):
        super().setUp()

        def respond(request):
            if "max_tokens" in request.body:
                return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
            if "temperature" in request.body:
                return error(400, "Unsupported value", param="temperature")
            return "yes"

        self.server.respond = respond

    def test_refused_defaults_are_changed_once_for_all_variants_and_reported(self):
        flags = ("--max-tokens", 9, "--concurrency", 1, "--retries", 0, "--log", "log")
        ran = self.harness(*flags, n=5)
        self.assertEqual((ran.comparison["pairs"], len(self.requests)), (5, 12))
        self.assertEqual({r.body["max_completion_tokens"] for r in self.requests[1:]}, {9})
        self.assertEqual(ran.err.count("refuses"), 2)
        self.assertEqual(len(self.report("log").json["warnings"]), 2)
        self.assertEqual(self.harness(*flags, n=6).json["calls"]["made"], 2)
        self.assertEqual(len(self.requests), 14)

    def test_a_setting_that_has_worked_is_never_dropped(self):
        self.server.respond = lambda r: (
            error(400, "bad case: temperature") if r.index == 5 else "yes"
        )
        self.harness("--concurrency", 1)
        self.assertEqual({request.body.get("temperature") for request in self.requests}, {0})

    def test_a_chosen_temperature_is_never_dropped(self):
        ran = self.harness("--temperature", 0)
        self.assertEqual(ran.status, 2)
        self.assertIn("leave the temperature unset", ran.err)
