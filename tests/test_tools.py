"""Tool calls, on both APIs."""

import json

from tests.support import SHARED, KitTest, calling, chat, error, needs_shared

PARAMETERS = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
TOOLS = [{"name": name, "parameters": PARAMETERS} for name in "fg"]
F1, G2 = {"name": "f", "arguments": {"x": 1}}, {"name": "g", "arguments": {"x": 2}}


class Tools(KitTest):
    def offer(self, rows, *flags, tools=TOOLS, prompts=("{q}",)):
        self.write("tools.json", json.dumps(tools))
        return self.harness(
            "--tools",
            "tools.json",
            "--score",
            "tools",
            *flags,
            cases=self.rows(rows),
            prompts=prompts,
        )

    def test_each_way_to_be_right_or_wrong(self):
        either = [{"f": {"x": [1, 2]}}, {"f": {"x": [1]}}]
        for expected, reply, problem in [
            (F1, calling(("f", '{"x": 1.0}')), None),
            (F1, calling(("f", {"x": 1}), finish="stop"), None),
            ([F1, G2], calling(("g", '{"x": 2}'), ("f", '{"x": 1}')), None),
            (either, calling(("f", '{"x": 1}'), ("f", '{"x": 2}')), None),
            ([{"f": {"x": [1], "y": ["", "a"]}}], calling(("f", '{"x": 1}')), None),
            ([], "Hello", None),
            ([], '<tool_call>{"name": "f"}</tool_call>', "ok"),
            ([], chat("", "length"), "cut_off"),
            (F1, json.dumps(F1), "no_call"),
            (F1, calling(("g", '{"x": 1}')), "wrong_tool"),
            ([], calling(("f", '{"x": 1}')), "wrong_tool"),
            (F1, calling(("f", '{"x": 1}'), ("f", '{"x": 1}')), "wrong_tool"),
            (F1, calling(("f", '{"x": true}')), "wrong_arguments"),
            (F1, calling(("f", '{"x": 1, "y": 2}')), "wrong_arguments"),
            (F1, calling(("f", '{"x": ')), "unparsed_arguments"),
            (F1, error(400, "x", code="tool_use_failed"), "unparsed_arguments"),
        ]:
            with self.subTest(reply):
                self.server.respond = lambda request, reply=reply: reply
                ran = self.offer([{"q": "a", "expected": expected}])
                variant = self.report(ran.json["log"]).json["variants"][0]
                self.assertEqual(variant["mean"], problem is None)
                self.assertIn(problem, [None, *variant["kinds"]])
        self.assertEqual(
            self.requests[0].body["tools"][0], {"type": "function", "function": TOOLS[0]}
        )

    def test_a_history_with_an_image_and_a_tool_result_on_both_apis(self):
        image = {"type": "image_url", "image_url": {"url": "data:,x", "detail": "low"}}
        history = [
            {"role": "user", "content": [{"type": "text", "text": "Look"}, image]},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"function": G2, "extra_content": "sig"}],
            },
            {"role": "tool", "content": {"n": 7}},
        ]
        rows, called = [{"q": history, "expected": F1}], {"name": "g", "arguments": '{"x": 2}'}
        self.offer(rows, prompts=["Now: {q}"])
        user, assistant, result = self.requests[0].body["messages"]
        self.assertEqual(user["content"], [{"type": "text", "text": "Now: Look"}, image])
        call = {
            "id": result["tool_call_id"],
            "type": "function",
            "function": called,
            "extra_content": "sig",
        }
        self.assertEqual((assistant["tool_calls"], result["content"]), ([call], '{"n": 7}'))

        made = {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"x": 1}'}
        self.server.respond = lambda request: {"status": "completed", "output": [made]}
        self.assertEqual(self.offer(rows, "--api", "responses").json["variants"][0]["mean"], 1)
        body = self.requests[-1].body
        parts = [
            {"type": "input_text", "text": "Look"},
            {"type": "input_image", "image_url": "data:,x", "detail": "low"},
        ]
        self.assertEqual(
            body["input"],
            [
                {"role": "user", "content": parts},
                {"type": "function_call", "call_id": call["id"], **called},
                {"type": "function_call_output", "call_id": call["id"], "output": '{"n": 7}'},
            ],
        )
        self.assertEqual(body["tools"][0], {"type": "function", "strict": False, **TOOLS[0]})

    def test_bad_tools_and_answers_are_found_before_a_call(self):
        rows = [{"q": "a", "expected": F1}]
        for tools, words in [
            ([{"parameters": PARAMETERS}], "needs a name"),
            (TOOLS[:1] * 2, "name of its own"),
            ([{"name": "f", "parameters": {"type": "dict"}}], "'dict'"),
            ([{"name": "f", "parameters": PARAMETERS | {"required": ["z"]}}], "'z'"),
            ([{"name": "f", "parameter": PARAMETERS}], "'parameter'"),
        ]:
            self.assert_refused(self.offer(rows, tools=tools), "tools.json", words)
        for expected in ("f", {"name": "f", "args": {}}, [{"f": {"x": 1}}]):
            self.assert_refused(
                self.offer([{"q": "a", "expected": expected}]), "line 1", "not a call"
            )
        self.assert_refused(self.harness("--tools", "toolz"), "no column 'toolz'")

    def test_the_tester_counts_valid_calls(self):
        calls = [("f", '{"x": 1}'), ("g", '{"x": 1}'), ("h", "{}"), ("f", '{"x": "1"}'), ("f", "{")]
        self.server.respond = lambda r: calling(calls[r.number]) if r.number < 5 else "f"
        cases = self.rows({"q": n, "tools": TOOLS, "expected": F1} for n in range(6))
        ran = self.cli(
            "prompt_ab", cases, "{q}", "--tools", "tools", *self.endpoint, "--format", "json"
        )
        counts = [
            ran.json["rows"][0][key]
            for key in ("valid", "correct", "invalid_labels", "json_errors")
        ]
        self.assertEqual(counts, [2, 1, 3, 1])

    @needs_shared
    def test_public_cases_run_as_they_are(self):
        def first(accepted):
            if isinstance(accepted, dict):
                return {
                    key: first(values[0]) for key, values in accepted.items() if values[0] != ""
                }
            return list(map(first, accepted)) if isinstance(accepted, list) else accepted

        def respond(request):
            ((name, accepted),) = answers[request.prompt.partition(" ")[2]].items()
            given = first(accepted)
            return calling(
                (name, json.dumps(given | ({min(given): "?"} if request.variant == "old" else {})))
            )

        path = SHARED / "data/tools/bfcl_100.jsonl"
        answers = {
            row["question"]: row["expected"][0]
            for row in map(json.loads, path.read_text().splitlines())
        }
        self.server.respond = respond
        ran = self.harness(
            "--tools",
            "tools",
            "--score",
            "tools",
            cases=path,
            prompts=["old {question}", "new {question}"],
        )
        self.assertEqual([variant["passed"] for variant in ran.json["variants"]], [0, 100])
        self.assertTrue(ran.comparison["ship"])


class Histories(KitTest):
    ASK = {"role": "user", "content": "Go"}
    IMAGE = {"type": "image_url", "image_url": {"url": "data:,x"}}

    def run_with(self, turns, api):
        self.requests.clear()
        self.server.respond = lambda request: "yes"
        return self.harness(
            "--api", api, cases=self.rows([{"q": turns, "expected": "yes"}]), prompts=["{q}"]
        )

    def sent(self, turns, api="chat"):
        self.run_with(turns, api)
        return self.requests[0].body["input" if api == "responses" else "messages"]

    def test_results_with_no_ids_find_their_calls_and_lose_nothing(self):
        turns = [
            self.ASK,
            {"role": "assistant", "tool_calls": [{"name": "f"}, {"name": "g"}]},
            {"role": "tool", "name": "g", "content": [{"type": "hotel"}]},
            {"role": "tool", "name": "f", "content": [self.IMAGE]},
        ]
        _, f, g, first, second = self.sent(turns, "responses")
        self.assertEqual((first["call_id"], first["output"]), (g["call_id"], '[{"type": "hotel"}]'))
        self.assertEqual(
            (second["call_id"], second["output"][0]["image_url"]), (f["call_id"], "data:,x")
        )
        self.assertRegex(f["call_id"], "^[A-Za-z0-9]{9}$")

    def test_items_and_parts_of_either_api_reach_the_other(self):
        call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
        turns = [self.ASK, call, {"type": "function_call_output", "call_id": "c", "output": "7"}]
        self.assertEqual(self.sent(turns, "responses"), turns)
        _, asked, result = self.sent(turns)
        self.assertEqual(asked["tool_calls"][0]["function"], {"name": "f", "arguments": "{}"})
        self.assertEqual(result, {"role": "tool", "tool_call_id": "c", "content": "7"})
        parts = [{"type": "file", "file": {"file_id": "x"}}, {"type": "input_file", "file_id": "x"}]
        for api, (given, wanted) in (("responses", parts), ("chat", parts[::-1])):
            self.assertEqual(
                self.sent([{"role": "user", "content": [given]}], api)[0]["content"], [wanted]
            )

    def test_messages_one_level_down(self):
        self.assertEqual(self.sent([[self.ASK, self.ASK]]), [self.ASK, self.ASK])
        self.assert_refused(self.run_with([[self.ASK], [self.ASK]], "chat"), "line 1", "several")

    def test_what_cannot_be_converted_is_refused(self):
        for turn in (
            {"role": "user", "content": [{"type": "video_url"}]},
            {"role": "assistant", "content": [self.IMAGE]},
            {"role": "tool", "content": "7"},
        ):
            self.assert_refused(self.run_with([turn, self.ASK], "responses"), "line 1")

    def test_a_dotted_name_is_sent_and_null_parameters_are_none(self):
        self.harness("--tools", '[{"name": "math.sum", "parameters": null}]', n=1)
        self.assertEqual(self.requests[0].body["tools"][0]["function"], {"name": "math.sum"})

    def test_a_result_in_the_other_apis_parts_is_converted_for_chat(self):
        self.server.respond = lambda request: "yes"
        call = {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}
        parts = [{"type": "input_text", "text": "b"}]
        result = {"type": "function_call_output", "call_id": "1", "output": parts}
        case = {"chat": [{"role": "user", "content": "q"}, call, result], "expected": "yes"}
        self.harness(cases=self.rows([case]), prompts=["{chat}"])
        self.assertEqual(self.requests[0].prompt, [{"type": "text", "text": "b"}])
