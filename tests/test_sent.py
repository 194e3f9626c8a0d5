"""What is sent is what the user meant, or the run is refused before any call."""

import json
import os
from pathlib import Path

from ab_input import InputError
from paired_harness import compare
from tests.support import KitTest

KEY = "sk-proj-Zm9vYmFy0123456789"
URL = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"
IMAGE = {"type": "image_url", "image_url": {"url": URL}}


def text(words):
    return {"type": "text", "text": words}


class SentTest(KitTest):
    def setUp(self):
        super().setUp()
        self.server.respond = lambda request: "yes"

    def sent(self):
        """Each request as its list of roles and contents, in a fixed order."""
        turns = (request.body["messages"] for request in self.requests)
        found = sorted(([(t["role"], t["content"]) for t in each] for each in turns), key=str)
        self.requests.clear()
        return found

    def ask(self, row, *flags, prompt="{q}"):
        return self.harness(*flags, cases=self.rows([row]), prompts=[prompt])


class SystemPrompts(SentTest):
    def test_system_and_template_come_from_files_beside_the_prompt(self):
        os.mkdir("lab")
        self.write("lab/sys old.txt", "Be brief.\r\n")
        self.write("lab/user.md", "Q: {q}\n")
        prompt = self.write("lab/old.toml", 'system = "sys old.txt"\ntemplate = "user.md"')
        self.harness(prompts=[prompt], n=1)
        self.assertEqual(self.sent(), [[("system", "Be brief."), ("user", "Q: case 0")]])

    def test_an_experiment_names_files_beside_itself(self):
        os.mkdir("lab")
        os.replace(self.cases(1), "lab/cases.csv")
        self.write("lab/s.txt", "Be brief.")
        self.write("lab/e.toml", 'cases = "cases.csv"\nsystem = "s.txt"\nprompts = ["{q}"]')
        self.cli("paired_harness", "run", "lab/e.toml", *self.endpoint)
        self.assertEqual(self.sent(), [[("system", "Be brief."), ("user", "case 0")]])

    def test_a_name_that_is_no_file_is_refused(self):
        for name in ("sys_old.txt", "prompts/system", "my prompt.md", "old.j2"):
            prompt = self.write("p.toml", f'system = "{name}"\ntemplate = "{{q}}"')
            self.assert_refused(self.harness(prompts=[prompt]), name, "no such file")

    def test_prompts_with_no_field_are_system_prompts_under_a_template(self):
        prompts = [
            self.write("old.txt", 'Answer as {"a": 1}.'),
            self.write("new.toml", 'system = "Be warm."'),
            "Be brief, please.",
        ]
        self.harness("--template", "Q: {q}", prompts=prompts, n=1)
        systems = ['Answer as {"a": 1}.', "Be brief, please.", "Be warm."]
        self.assertEqual(self.sent(), [[("system", s), ("user", "Q: case 0")] for s in systems])
        self.assert_refused(self.harness(prompts=["old.txt"]), "--template")
        self.assert_refused(self.harness("--template", "{q}"), "none would use --template")

    def test_toml_under_another_name(self):
        for name, settings in [
            ("old.txt", 'template = "Label {q}"\ntemperature = 0.2'),
            ("old.toml.bak", "# mine\nmax_tokens = 5\nsystem = '''Be brief, {q}'''"),
        ]:
            self.assert_refused(self.harness(prompts=[self.write(name, settings)]), name, "TOML")


class Shapes(SentTest):
    def test_an_image_is_sent_as_a_part(self):
        for cell in ([IMAGE], json.dumps([IMAGE]), str([IMAGE]), IMAGE, URL):
            with self.subTest(cell):
                self.ask({"q": cell, "expected": "yes"}, prompt="Look: {q} Is it red?")
                parts = [text("Look: "), IMAGE, text(" Is it red?")]
                self.assertEqual(self.sent(), [[("user", parts)]])

    def test_an_image_that_would_be_dropped_or_sent_as_text_is_refused(self):
        said = {"role": "user", "content": "<image>What is it?"}
        anthropic = {"type": "image", "source": {"type": "base64", "data": URL[22:]}}
        for row in [
            {"q": [said], "images": ["cat.png"]},
            {"q": [said | {"images": [URL[22:]]}]},
            {"q": [anthropic]},
            {"q": URL[22:]},
            {"q": {"caption": "a cat", "picture": URL}},
        ]:
            with self.subTest(row):
                self.assert_refused(self.ask(row | {"expected": "yes"}), "line 1", "image")

    def test_a_judge_and_a_function_are_never_sent_an_image_as_text(self):
        row = {"q": [{"role": "user", "content": [text("What is it?"), IMAGE]}]}
        self.assert_refused(self.ask(row, "--score", "judge"), "--judge-sees")
        with self.assertRaisesRegex(InputError, "text alone"):
            compare([row | {"expected": "yes"}], ["{q}"], model=str)

    def test_other_shapes_of_conversation_are_sent_as_turns_without_the_answer(self):
        said = [("human", "Hi"), ("gpt", "Hello"), ("human", "Well?"), ("gpt", "yes")]
        sharegpt = [{"from": who, "value": words} for who, words in said]
        gemini = {"human": "user", "gpt": "model"}
        for cell in [
            sharegpt,
            str(sharegpt).replace("}, {", "}\n {"),
            {"conversations": sharegpt},
            [{"role": gemini[who], "parts": [{"text": words}]} for who, words in said],
            [{"type": who.replace("gpt", "ai"), "data": {"content": words}} for who, words in said],
            [list(turn) for turn in said],
        ]:
            with self.subTest(cell):
                self.assertEqual(self.ask({"q": cell}).json["variants"][0]["mean"], 1)
                turns = [("user", "Hi"), ("assistant", "Hello"), ("user", "Well?")]
                self.assertEqual(self.sent(), [turns])
        called = [sharegpt[0], {"from": "function_call", "value": "{}"}, *sharegpt[2:]]
        self.assert_refused(self.ask({"q": called}), "function_call")

    def test_values_as_pandas_saves_them(self):
        for cell, field in [
            ("['red', 'blue']", "{choices[0]}"),
            ("['red' 'blue']", "{choices[0]}"),
            ("{'text': ['red'], 'ok': True}", "{choices.text[0]}"),
        ]:
            cases = self.table([["choices", "expected"], [cell, "yes"]])
            self.harness(cases=cases, prompts=[field])
            self.assertEqual(self.sent(), [[("user", "red")]])


class MisplacedKeys(SentTest):
    def test_they_are_refused_and_not_shown(self):
        runs = [self.harness("--api-key-header", KEY), self.harness("--json-key", KEY)]
        runs.append(self.harness("--api-key-header", "a1b2c30123456789"))
        for line in (f'api_key = "{KEY}"', 'headers.Authorization = "0123456789"', f'u = "{KEY}"'):
            prompt = self.write("p.toml", f'template = "{{q}}"\n[params]\n{line}')
            runs.append(self.harness(prompts=[prompt]))
        for ran in runs:
            self.assertEqual((ran.status, self.requests), (2, []))
            self.assertNotIn("0123456789", ran.out + ran.err)
        self.assertFalse(Path("runs").exists())
