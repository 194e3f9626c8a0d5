"""What is sent is what the user meant, or the run is refused before any call."""

import json
from pathlib import Path

from tests.support import KitTest

CHAT = [{"role": "user", "content": "Help me"}, {"role": "assistant", "content": "Go away"}]
TRANSCRIPT = "user: Help me\n\nassistant: Go away"


class Conversations(KitTest):
    def sent(self, template, row, *flags):
        self.server.respond = lambda request: "yes"
        ran = self.harness(*flags, cases=self.rows([row]), prompts=[template])
        self.assertEqual(ran.status, 0, ran.err)
        return [turn["content"] for turn in self.requests[-1].body["messages"]]

    def test_a_chat_to_be_judged_goes_whole(self):
        for column, flags in (("expected", ()), ("rude", ("--expected", "rude"))):
            with self.subTest(column):
                sent = self.sent("Was it rude? {chat}", {"chat": CHAT, column: "yes"}, *flags)
                self.assertEqual(sent, [f"Was it rude? {TRANSCRIPT}"])

    def test_so_it_does_for_the_tester_and_for_a_check_of_form(self):
        sent = self.sent("Sum up: {chat}", {"chat": CHAT}, "--score", "max-words:9")
        self.assertEqual(sent, [f"Sum up: {TRANSCRIPT}"])
        self.cli("prompt_ab", "cases.jsonl", "Rude? {chat}", "--labels", "yes,no", *self.endpoint)
        self.assertEqual(self.requests[-1].prompt, f"Rude? {TRANSCRIPT}")

    def test_a_history_beside_a_question_is_a_transcript_and_never_the_answer(self):
        template, row = "So far: {history} Next: {question}", {"history": CHAT, "question": "Why?"}
        self.assert_refused(self.harness(cases=self.rows([row]), prompts=[template]), "'expected'")
        sent = self.sent(template, row | {"expected": "yes"})
        self.assertEqual(sent, [f"So far: {TRANSCRIPT} Next: Why?"])

    def test_the_closing_turn_is_left_out_if_it_is_the_answer_or_the_field_stands_alone(self):
        for template, row, flags, wanted in [
            ("Kindly: {chat}", {}, (), "Kindly: Help me"),
            ("Kindly: {chat}", {}, ("--expected", "chat[1].content"), "Kindly: Help me"),
            ("Kindly: {chat}", {"expected": "Go away"}, (), "Kindly: Help me"),
            ("{chat}", {"expected": "yes"}, (), "Help me"),
        ]:
            with self.subTest(template, row=row, flags=flags):
                self.assertEqual(self.sent(template, {"chat": CHAT} | row, *flags), [wanted])

    def test_a_near_shape_is_refused(self):
        gemini = [{"role": role, "parts": [{"text": "Hi"}]} for role in ("user", "model")]
        for chat in (
            [{"type": kind, "content": "Hi"} for kind in ("human", "ai", "tool", "ai")],
            [{"lc": 1, "id": ["langchain", "HumanMessage"], "kwargs": {"content": "Hi"}}],
            {"systemInstruction": {"parts": [{"text": "Be kind"}]}, "contents": gemini},
        ):
            with self.subTest(chat):
                cases = self.rows([{"chat": chat, "expected": "yes"}])
                self.assert_refused(self.harness(cases=cases, prompts=["{chat}"]), "conversation")


class PromptFiles(KitTest):
    def test_another_tools_file_is_refused_by_its_name(self):
        messages = [{"role": "user", "content": "{{q}}"}]
        for name, text in [
            ("p.yml", "messages:\n  - role: user\n    content: '{{q}}'\ntestData:\n  - q: 1"),
            ("p.prompty", "---\nname: p\n---\nuser:\n{{q}}"),
            ("p.md", "---\nmodel: big\n---\nAnswer {q}"),
            ("p.json", json.dumps({"messages": messages, "testData": [{"expected": "yes"}]})),
            ("q.json", json.dumps([{"role": "placeholder", "content": "{kind}"}, *messages])),
            ("r.json", json.dumps(["{{kind}}", *messages])),
        ]:
            with self.subTest(name):
                self.assert_refused(self.harness(prompts=[self.write(name, text)]), name, ".toml")

    def test_a_text_file_is_sent_as_typed(self):
        self.harness(prompts=[self.write("p.txt", "---\nmodel: big\n---\n{q}")], n=1)
        self.assertEqual(self.requests[0].prompt, "---\nmodel: big\n---\ncase 0")

    def test_an_escape_that_toml_would_swallow_is_refused(self):
        for word in (r"\boxed{}", r"\frac", r"\times", r"\right"):
            prompt = self.write("p.toml", f'template = """{{q}} Use {word}."""')
            self.assert_refused(self.harness(prompts=[prompt]), word[:3], "single quotes")

    def test_a_reference_to_a_file_is_refused(self):
        cases = self.rows([{"q": "file://docs/a.txt", "expected": "yes"}])
        self.assert_refused(self.harness(cases=cases), "line 1", "file://docs/a.txt")

    def test_a_field_in_a_rubric_is_refused(self):
        ran = self.harness("--score", "judge", "--rubric", "It mentions {{kind}}.")
        self.assert_refused(ran, "{kind}", "--judge-sees")

    def test_a_field_one_level_down_is_named(self):
        cases = self.rows([{"input": {"question": "Why?"}, "expected": "yes"}])
        self.assert_refused(self.harness(cases=cases, prompts=["{{question}}"]), "{input.question}")

    def test_a_function_is_said_not_to_call_the_model(self):
        self.write("prompts.py", "def old(case): return 'Say yes'")
        ran = self.harness(prompts=["prompts.py:old"], n=2)
        self.assertIn("The model that you named is not called", ran.json["warnings"][0])


class FirstMistakes(KitTest):
    def first_run(self, *flags, prompts=("v1/prompt.txt", "v2/prompt.txt")):
        for path in map(Path, prompts):
            path.parent.mkdir(exist_ok=True)
            path.write_text(f"Route it to a team, as in {path.parent}.")
        cases = self.table([["ticket", "team"], ["My card was charged twice", "billing"]])
        return self.harness(*flags, cases=cases, prompts=prompts)

    def test_system_prompts_are_offered_the_two_flags_that_they_need(self):
        ran = self.first_run()
        self.assertEqual((ran.status, self.requests), (2, []))
        self.assertRegex(ran.err, r"the prompt 'prompt' uses no column.* --template .\{ticket\}")
        self.assertIn("add --expected team", ran.err)

    def test_two_files_of_one_name_are_told_apart(self):
        ran = self.first_run("--template", "{ticket}", "--expected", "team")
        self.assertRegex(ran.err, r"v2.prompt.txt is called 'prompt-2'")
