"""Case files and prompt files as people save them."""

import csv
import json
import os
import re
from unittest import mock

from abkit.inputs import tables
from abkit.inputs.cases import load_cases
from tests.support import SHARED, KitTest, needs_shared


class FileTest(KitTest):
    def setUp(self):
        super().setUp()
        self.server.respond = lambda request: "yes"

    def read(self, content, *flags, name="cases.csv", field="q"):
        """The cases as the log holds them after a run."""
        prompts = [f"{{{field}}}", f"Say {{{field}}}"]
        ran = self.harness(*flags, cases=self.write(name, content), prompts=prompts)
        self.assertEqual(ran.status, 0, ran.err)
        cases = self.records(ran.json["log"], "case")
        return sorted(tuple(case["fields"].values()) for case in cases)

    def refused(self, content, *words, name="cases.csv"):
        self.assert_refused(self.harness(cases=self.write(name, content)), name, *words)


class Tables(FileTest):
    def test_the_ways_that_a_table_is_saved_give_the_same_cases(self):
        for text in [
            "\ufeffq,expected\nÁlava,1\n東京,2",
            "q,expected\r\nÁlava,1\r\n東京,2\r\n",
            "q,expected\rÁlava,1\r東京,2\r",
            "q;expected\nÁlava;1\n東京;2\n;\n;\n",
            "q\texpected\nÁlava\t1\n\n  \n東京\t2\n",
            "Our cases, March\n\nExported,today,by,me\nq,expected\nÁlava,1\n東京,2\n",
            "sep=;\nQ ;EXPECTED\nÁlava;1\n東京;2\n",
            'q, expected\nÁlava, "1"\n東京, 2\n',
            ",q,expected,\n0,Álava,1,\n1,東京,2,\n",
        ]:
            with self.subTest(text):
                self.assertEqual(self.read(text), [("Álava", "1"), ("東京", "2")])

    def test_the_ways_that_json_is_saved_give_the_same_cases(self):
        rows = [{"q": "a\u2028b", "expected": 1}, {"Q": "c", "Expected": 2}]
        lines = [json.dumps(row, ensure_ascii=False) for row in rows]
        indented = "\n".join(json.dumps(row, indent=2) for row in rows)
        for text in (
            "\n".join(lines),
            "\ufeff" + "\r\n\r\n".join(lines),
            json.dumps(rows),
            indented,
        ):
            self.assertEqual(self.read(text, name="cases.JSONL"), [("a\u2028b", 1), ("c", 2)])

    def test_cells_stay_as_they_are(self):
        self.assertEqual(
            self.read("q;expected\nHalf of 5, please;2,5"), [("Half of 5, please", "2,5")]
        )
        self.assertEqual(self.read('q,expected\n"red\n\nblue",2'), [("red\n\nblue", "2")])
        typed = self.read("q,expected\na,00420\nb,NULL\nc,1.10")
        self.assertEqual([answer for _, answer in typed], ["00420", "NULL", "1.10"])
        self.assertEqual(len(self.read(f"q,expected\n{'x' * 200_000},1")[0][0]), 200_000)
        single = self.read("input\nhint\nmint", "--score", "json", field="input")
        self.assertEqual(single, [("hint",), ("mint",)])

    def test_broken_tables_name_the_line(self):
        self.refused("q,expected\nok,1\nMetres in 2 km,2,000", "line 3", "quotes")
        self.refused("q,expected,\nMetres in 2 km,2,000", "line 2")
        self.refused("q,expected\nshort", "line 2")
        self.refused('q,expected\nok,1\n"open,1\nnext,2', "line 3", "unclosed")
        self.refused("q,expected,Q\na,b,c", "line 1", "twice")
        self.refused("q,expected\na,1\nb, ", "line 3", "blank")
        self.refused("id,q,expected\n1,a,1\n1,b,1", "line 3", "line 2")
        self.refused("q,expected\na,1\nq,expected\nb,2", "line 3", "header")
        self.refused("q,expected\n", "no cases")
        self.refused("", "no cases")
        self.refused(b"PK", "CSV", name="cases.xlsx")

    def test_broken_json_names_the_line(self):
        good = '{"q": "a", "expected": 1}\n'
        self.refused(good + '{"q": "b",}', "line 2", name="c.jsonl")
        self.refused(good + '{"expected": 1}', "line 2", "{q}", name="c.jsonl")
        self.refused(good + '{"q": 1, "q": 2}', "line 2", "twice", name="c.jsonl")
        self.refused('["a"]', "item 1", "object", name="c.json")

    def test_another_encoding_is_named_and_never_guessed(self):
        for encoding in ("cp1252", "utf-16"):
            self.requests.clear()
            data = "q,expected\nÁlava,1".encode(encoding)
            self.refused(data, "UTF-8", "--encoding")
            self.assertEqual(self.read(data, "--encoding", encoding), [("Álava", "1")])

    def test_the_locale_changes_nothing(self):
        self.write("c.csv", "q,expected\nÁlava ✓,no ✓\n")
        self.server.respond = lambda request: "✓" if request.variant == "b" else "no ✓"
        narrow = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
        env = os.environ | narrow | {"PYTHONIOENCODING": "cp1252"}
        args = ("run", "c.csv", "a {q}", "b {q}", *self.endpoint)
        ran = self.finish(self.spawn("paired_harness", *args, env=env))
        self.assertEqual((ran.status, self.requests[0].prompt[2:]), (0, "Álava ✓"), ran.err)
        self.assertIn("no ?", ran.out)

    def test_a_tsv_with_quotes_but_no_quoting(self):
        text = (
            'id\tq\texpected\n1\t"Come in, she said\tx\n2\tand then\ty\n3\tstay"\tx\n4\t"a '
            '""b"""\tx'
        )
        questions = [case[1] for case in self.read(text, name="c.tsv")]
        self.assertEqual(questions, ['"Come in, she said', "and then", 'stay"', 'a "b"'])

    def test_the_shape_of_a_file_is_read_or_named(self):
        rows = [{"q": "a", "expected": 1}, {"q": "b", "expected": 2}]
        for shape, words in [
            ({"train": rows, "test": rows}, "several lists of rows (train, test)"),
            ({"q": ["a", "b"], "expected": [1, 2]}, "keyed by column"),
            ({"k1": rows[0], "k2": rows[1]}, "keyed by column or by id"),
        ]:
            self.refused(json.dumps(shape), words, name="c.json")
        self.refused("Hello, world,yes\nBye,no", "no header row")
        self.refused("q,expected\na,1".encode("utf-16-le"), "--encoding")
        self.refused("q," + ",".join(f"c{n}" for n in range(99)) + "\n" + "a," * 99, "88 more")
        wrapped = json.dumps({"note": "x", "examples": rows})
        self.assertEqual(self.read(wrapped, name="c.json"), [("a", 1), ("b", 2)])

    def test_all_of_a_files_problems_come_at_once(self):
        text = "id,q,expected\n1,a,\n2,b,1,2\n3,c,1\n3,d,1\n"
        ran = self.harness(cases=self.write("c.csv", text))
        self.assertEqual(re.findall(r"(?m)^error: c.csv, line (\d)", ran.err), ["2", "3", "5"])
        ran = self.harness(cases=self.write("c.jsonl", '{"q": }\n' * 50))
        self.assertEqual((ran.status, len(ran.err.splitlines()), self.requests), (2, 10, []))

    def test_limits(self):
        for depth in (150, 100_000):
            self.refused('{"q": ' + "[" * depth + "]" * depth + "}", "nested", name="c.json")
        with mock.patch.object(tables, "MAX_FILE_BYTES", 10):
            self.refused("q,expected\na,1\n", "limit")

    def test_duplicates_are_kept_called_and_warned_of(self):
        ran = self.harness(cases=self.write("c.csv", "q,expected\na,yes\na,yes\nb,yes"))
        self.assertIn("Duplicate cases: 1", ran.err)
        self.assertEqual((ran.comparison["pairs"], len(self.requests)), (3, 6))

    def test_warnings_know_columns_whose_names_have_punctuation(self):
        cases = self.write("c.csv", "Why?,Answer (right)\na,yes\nb,yes\nc,yes")
        prompts = ["{Why?}", "{Why?} {Answer (right)}"]
        ran = self.harness("--expected", "Answer (right)", cases=cases, prompts=prompts)
        leak = "Prompt B contains {Answer (right)}, the expected answer."
        self.assertEqual(ran.json["warnings"], [leak])

    @needs_shared
    def test_public_case_files_load(self):
        for path in (SHARED / "data/csv-spectrum/csvs").iterdir():
            expected = json.loads((path.parent.parent / f"json/{path.stem}.json").read_bytes())
            self.assertEqual(
                [case.fields for case in load_cases(path, [], None, [], lambda case: case)],
                expected,
                path,
            )
        for path in (SHARED / "data/cases").glob("*.[cj]s*[vl]"):
            with open(path, encoding="utf-8-sig", newline="") as file:
                rows = list(
                    csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file)
                )
            self.assertEqual(
                [case.fields for case in load_cases(path, [], None, [], lambda case: case)],
                rows,
                path,
            )

    def test_two_lists_of_one_name_are_not_taken_for_one(self):
        rows = {"rows": [{"q": "a", "expected": "yes"}]}
        both = json.dumps({"train": rows, "test": rows})
        self.refused(both, "train.rows, test.rows", name="cases.json")


class Prompts(FileTest):
    def sent(self, prompt, *flags, **fields):
        self.requests.clear()
        cases = self.write("c.json", json.dumps([fields | {"expected": "yes"}]))
        ran = self.harness(*flags, cases=cases, prompts=[prompt, prompt])
        self.assertEqual(ran.status, 0, ran.err)
        return self.requests[0]

    def test_only_fields_are_filled_and_only_once(self):
        for template, filled in [
            ('Use {"m":{"n":3}} for {text}', 'Use {"m":{"n":3}} for {other}'),
            ('{"a":{text}} {{text}} {{ text }}', '{"a":{other}} {other} {other}'),
            (r"\{text} \{name} {} {1} {a, b} {TEXT}", "{text} {name} {} {1} {a, b} {other}"),
            ("{best_answer} {Best Answer}", '[1, true, null, {"é": 2.5}] ' * 2),
        ]:
            fields = {"text": "{other}", "other": "x", "Best Answer": [1, True, None, {"é": 2.5}]}
            self.assertEqual(self.sent(template, **fields).prompt, filled.strip())

    def test_an_unknown_field_lists_the_columns_and_the_escape(self):
        ran = self.harness(prompts=["{q}", "{txet} {oops}"])
        self.assert_refused(ran, "{txet}, {oops}", "id, q, expected", r"\{txet}")
        self.assert_refused(self.harness(prompts=["{q}", self.write("p.txt", "Hi")]), "no column")

    def test_a_message_list_is_sent_as_messages(self):
        turns = [{"role": "system", "content": "s", "name": "n"}, {"role": "user", "content": "u"}]
        self.assertEqual(self.sent("{input}", input=turns).body["messages"], turns)
        wrapped = self.sent("Briefly: {input}", input=turns).body["messages"]
        self.assertEqual(wrapped, [turns[0], {"role": "user", "content": "Briefly: u"}])

    def test_a_closing_assistant_turn_is_never_sent(self):
        turns = [{"role": "user", "content": "u"}, {"role": "assistant", "content": "the answer"}]
        for value in (turns, json.dumps(turns)):
            sent = self.sent("{messages}", messages=value).body["messages"]
            self.assertEqual(sent, [{"role": "user", "content": "u"}])

    def test_other_tools_templates_are_filled_or_refused(self):
        user = {"name": "Bo", "pets": ["cat"]}
        self.assertEqual(self.sent("{{ user.name }} {user.pets[0]}", user=user).prompt, "Bo cat")
        self.write(
            "p.json", '[{"role": "system", "content": "s"}, {"role": "user", "content": "{{q}}"}]'
        )
        self.assertEqual(
            [m["content"] for m in self.sent("p.json", q='"x"').body["messages"]], ["s", '"x"']
        )
        self.assertEqual(
            self.sent(r"{q} {% if z %} \{{ q | upper }}", q="x").prompt,
            "x {% if z %} {{ q | upper }}",
        )
        self.requests.clear()
        for syntax in ("{% if kind %}", "{{ q | upper }}", "{{#each q}}", "{q!r}", "{{ q.size }}"):
            self.assert_refused(self.harness(prompts=["{q}", "{q} " + syntax]), syntax)
        self.assert_refused(
            self.harness(prompts=["{q}", self.write("e.txt", "")]), "e.txt is empty"
        )
        self.assertIn("joined by ---", self.harness(prompts=["{q}", "a {q}\n---\nb {q}"], n=1).err)

    def test_a_prompt_file_from_windows(self):
        self.write("p.txt", "\ufeffOne\r\n{q}\r\n")
        self.assertEqual(self.sent("p.txt", q="x").prompt, "One\nx")

    def test_a_toml_file_sets_the_request_and_beats_the_flags(self):
        self.write(
            "p.TOML",
            'Template = "{q}"\nsystem = "Be {tone}"\nmodel = "other"\ntemperature = 0.5\n'
            'reasoning_effort = "low"\nschema = {type = "object"}\n[params]\ntop_p = 0.9\n',
        )
        body = self.sent("p.TOML", "--temperature", 1, "--max-tokens", 9, q="x", tone="kind").body
        schema = {"name": "reply", "schema": {"type": "object"}, "strict": False}
        expected = {
            "model": "other",
            "temperature": 0.5,
            "messages": [
                {"role": "system", "content": "Be kind"},
                {"role": "user", "content": "x"},
            ],
            "max_tokens": 9,
            "reasoning_effort": "low",
            "response_format": {"type": "json_schema", "json_schema": schema},
            "top_p": 0.9,
        }
        self.assertEqual(body, expected)

    def test_a_schema_file_beside_the_prompt_file(self):
        os.mkdir("prompts")
        self.write("prompts/s.json", '{"type": "object"}')
        self.write("prompts/p.toml", 'template = "{q}"\nschema = "s.json"')
        sent = self.sent("prompts/p.toml", q="x").body["response_format"]["json_schema"]
        self.assertEqual(sent["schema"], {"type": "object"})

    def test_bad_toml(self):
        for text, word in [
            ("template = {q}", "line 1"),
            ('template =\u00a0"{q}"', "no-break space"),
            ('```toml\ntemplate = "{q}"\n```', "code fence"),
            ('template = "{q}"\ntemprature = 1', "temprature"),
            ('template = "{q}"\nmax_tokens = "9"', "max_tokens"),
            ('model = "m"', "template"),
            ('template = "{q}"\nschema = "{oops"', "schema"),
            ('template = "{q}"\napi = "soap"', "responses"),
            ('template = "{q}"\nparams = {stream = true}', "stream"),
        ]:
            ran = self.harness(prompts=["{q}", self.write("p.toml", text)])
            self.assert_refused(ran, "p.toml", word)

    def test_files_name_their_variants_and_two_changes_at_once_get_a_warning(self):
        self.write("old.txt", "old {q}")
        self.write("new.toml", 'template = "new {q}"\ntemperature = 1')
        ran = self.harness(prompts=["old.txt", "new.toml", "old.txt", "x {q}"], n=2)
        self.assertEqual([v["name"] for v in ran.json["variants"]], ["old", "new", "old-3", "D"])
        self.assertEqual(ran.err.count("in more than one thing (template, temperature)"), 1)

    def test_replacing_the_only_turn_is_refused(self):
        turns = [{"role": "system", "content": "s"}, {"role": "assistant", "content": "yes"}]
        self.write("p.toml", 'template = "{chat}"\nsystem = "new"\nreplace_system = true')
        ran = self.harness(cases=self.rows([{"chat": turns}]), prompts=["p.toml"])
        self.assert_refused(ran, "line 1", "no turn of the user's")
