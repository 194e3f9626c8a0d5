"""Replies are read as a person would read them, in any language and shape."""

import json
import random
import re
import signal
import unittest
from unittest import mock

from abkit.inputs.cases import Case
from abkit.inputs.variants import Variant
from abkit.models.reply import Reply
from abkit.scoring.compare import AnswerKey, read_reply
from abkit.scoring.expected import answer_fault
from abkit.scoring.scorers import Attempt, built_in
from tests.support import PROMPTS, SHARED, KitTest, needs_shared

LETTERS = ["A", "B", "C", "D"]


def score(scorer, expected, reply, labels=None, lists=None):
    attempt = Attempt("", Reply(reply), Case("", {}), Variant(""), reply, expected)
    return round(built_in(scorer, AnswerKey((), tuple(labels or ())), lists)(attempt).value, 2)


class ReadingTest(unittest.TestCase):
    def check(self, scorers, rows, **options):
        """Each row is an expected answer, a reply, and the score that it should get."""
        for scorer in scorers.split():
            for expected, reply, wanted in rows:
                with self.subTest(scorer=scorer, expected=expected, reply=reply):
                    self.assertIsNone(answer_fault(expected, scorer, options.get("lists")))
                    self.assertEqual(score(scorer, expected, reply, **options), wanted)


class Numbers(ReadingTest):
    def test_a_sign(self):
        rows = [
            ("4200", "▲4,200円", 0),
            ("-4200", "▲4,200円", 1),
            ("-1250", "$(1,250)", 1),
            ("1250", "$(1,250)", 0),
            ("58", "(58)", 1),
            ("-58", "(58)", 0),
            ("-300", "△300", 1),
            ("-75.5", "Net income: (£75.50)", 1),
            ("-980", "(980) €", 1),
            ("40", "The dearer one (€40)", 1),
            ("-7", "－７", 1),
            ("-12", "Il fait moins 12", 1),
            ("-500", "-₹500", 1),
            ("$(1,250)", "-1250", 1),
        ]
        self.check("number answer", rows)

    def test_a_scale(self):
        rows = [
            ("70000", "7万円", 1),
            ("7", "7万円", 0),
            ("2 Millionen", "2", 0),
            ("2 Millionen", "2.000.000", 1),
            ("120000000", "1億2000万", 1),
            ("35000", "3만 5천 원", 1),
            ("70000", "答案是七万", 1),
            ("35", "三十五", 1),
            ("2500000000", "2,5 mil millones", 1),
            ("1500000", "1,5 млн рублей", 1),
            ("300000", "3 lakh rupees", 1),
            ("3", "3 lakh rupees", 0),
            ("70000", "70k", 1),
            ("5", "5千克", 1),
        ]
        self.check("number answer", rows)

    def test_other_marks_and_digits(self):
        rows = [
            ("12.5", "12,50 €", 1),
            ("70000", "70.000 Euro", 1),
            ("70", "70.000 Euro", 0),
            ("1234.56", "R$ 1.234,56", 1),
            ("1234.5", "1 234,5", 1),
            ("1234", "Es sind 1.234 Einwohner", 1),
            ("3141", "3.141", 0),
            ("1.25", "It is 1,250", 0),
            ("12,5", "12.5", 1),
            ("12.5", "١٢٫٥", 1),
            ("42", "४२", 1),
            ("1250000", "1'250'000", 1),
        ]
        self.check("number answer", rows)

    def test_a_percentage(self):
        rows = [
            ("0.125", "12.5%", 1),
            ("35", "35%", 1),
            ("0.4", "40 Prozent", 1),
            ("0.35", "%35", 1),
            ("0.08", "８％", 1),
            ("12.5%", "0.125", 1),
            ("50%", "0.5%", 0),
            ("0.125", "12.5", 0),
        ]
        self.check("number answer", rows)

    def test_another_unit(self):
        rows = [
            ("300 K", "300 °F", 0),
            ("300 K", "300", 1),
            ("300 K", "300 kelvin", 1),
            ("5 km", "5 miles", 0),
            ("$18", "18 €", 0),
            ("$18", "18 dollars a day", 1),
            ("3 kg", "3克", 0),
            ("60 mph", "60 miles per hour", 1),
            ("60 km/h", "60 km/s", 0),
            ("5 mol", "5 mmol", 0),
            ("20 °C", "20 degrees Fahrenheit", 0),
            ("18 eggs", "18 in all", 1),
        ]
        self.check("number answer", rows)

    def test_a_marked_answer(self):
        rows = [
            ("42", "Answer: 42\nI used 3 clues.", 1),
            ("3", "Answer: 42\nI used 3 clues.", 0),
            ("42", "**Antwort:** 42\nDas folgt aus 3 Hinweisen.", 1),
            ("42", "最终答案：42。用了3条线索。", 1),
            ("42", "## Final Answer\n42\n\nThat took 3 steps.", 1),
            ("12", "The answer is 12 because 12 - 5 = 7", 1),
            ("42", "Answer: 42. The answer is based on 3 clues.", 1),
            ("18", "Answer: Janet has 16 eggs. She sells 9, so she makes 18.", 1),
            ("18", "Answer:\n1. Take 9.\n2. Double it to 18.", 1),
            ("5", "The answer is not 5.", 0),
            ("4", "I give it 4 out of 5.", 1),
        ]
        self.check("number answer", rows)

    def test_an_answer_that_would_be_read_in_part_is_refused(self):
        for answer in (
            "x^{2}-4x-2=0",
            "2x + 3 = 7",
            "x = 2, y = 3",
            "x + y = 10",
            "12\n15",
            "2 miljoonaa",
            "5 oder mehr",
            "√2",
        ):
            with self.subTest(answer):
                self.assertIn("is not one number", answer_fault(answer, "number"))
        self.check("number", [("x = 5", "5", 1), ("3 + 4 = 7", "7", 1), ("Total: 7", "7", 1)])


class FindingTheAnswer(ReadingTest):
    def test_a_field_of_a_json_reply(self):
        reply = '{"answer": "7", "reasoning": "3 of the 12 are left out."}'
        rows = [
            ("7", reply, 1),
            ("12", reply, 0),
            ("7", f"Here it is:\n```json\n{reply}\n```", 1),
            ("7", '{"why": "12 \\times \\frac{7}{12}", "final_answer": 7,}', 1),
            ("7", '{"total": 7, "why": "3 of the 12 are left out."}', 1),
            ("6", '{"answer": "10^{200} - 7 * 10^{100} + 6"}', 0),
            ("2", '{"answer": "2\\sqrt{3}"}', 0),
            ({"answer": 1, "to": "x"}, '{"to": "x", "answer": 1}', 1),
        ]
        self.check("answer", rows)

    def test_bold_text_and_a_closing_line(self):
        reply = "She earns **$32** over the 7 days."
        self.check("answer", [("32", reply, 1), ("7", reply, 0)])
        reply = "It could be bug, but the cause is clear.\n**Category:** login"
        rows = [("login", reply, 1), ("bug", reply, 0), ("bug", "Not login?\nLuokka: bug", 1)]
        self.check("answer", rows, labels=["bug", "login"])

    def test_an_answer_in_a_sentence(self):
        rows = [
            ("Lyon", "The town that you ask about is Lyon, in the east.", 1),
            ("Lyon", "It is not Lyon.", 0),
            ("the Saint-Étienne", "I would say Saint Etienne.", 1),
            ("No", "No, it is not complete.", 1),
            ("Yes", "Yes, there is no doubt.", 1),
            ("No", "Yes, there is no doubt.", 0),
            ("9", "There are nine seasons.", 1),
        ]
        self.check("answer", rows)

    def test_rounding(self):
        rows = [("39.7%", "39.73%", 1), ("39.7%", "39.76%", 0), ("40", "39.7", 0)]
        self.check("answer", [*rows, ("-0.125", "-12.54%", 1), ("2.50", "2.54", 0)])

    def test_latex(self):
        rows = [
            (r"\frac{\pi}{2}", r"\boxed{\dfrac{\pi}{2}}", 1),
            (r"\frac{\pi}{2}", r"\boxed{-\dfrac{\pi}{2}}", 0),
            (r"$2 \sqrt{7}$", r"\(2\sqrt{7}\)", 1),
            (r"$2 \sqrt{7}$", r"So the side is $2√7$.", 1),
            ("(3,4)", r"\boxed{(3, 4)}", 1),
            ("(3,4)", r"\boxed{\left[3, 4\right)}", 0),
            ("$A$", "A", 1),
            ("$x + 1$", "Answer: $y = x+1$", 1),
            ("$x + 1$", "Answer: $2x+1$", 0),
            ("$x + 1$", "Answer: $1 + x$", 0),
        ]
        self.check("answer", rows)

    def test_a_list_is_compared_with_the_whole_list(self):
        rows = [
            ("[-1, -2, 4]", '{"answer": "[3, -2, 4]"}', 0),
            ("[-1, -2, 4]", "It returns [3, -2, 4].", 0),
            ("[-1, -2, 4]", '{"answer": "[-1, -2, 4]"}', 1),
            ('["Nile", "Iteru"]', "It is the Nile [1].", 1),
        ]
        self.check("answer", rows)

    def test_when_it_is_unsure(self):
        key = AnswerKey(["Ann Smith", "Bob Smith", "Cy Smith", "Eva Gahan"])
        for expected, reply, is_right, is_sure in [
            ("5409", "It was $5,409 million in 2019.", False, False),
            ("5409", "It was $5,400 million in 2019.", False, True),
            ("12", "She has 12, and sells 5. Answer: 7", False, True),
            ("C", "The answer is (F). Let me check. The answer is (C).", True, False),
            ("D", "The answer is (F). Let me check. The answer is (C).", False, True),
            ("18", "She has **16** eggs, and makes 18.", False, False),
            ("David Gahan", "Dave Gahan", False, False),
            ("David Gahan", "Eva Gahan", False, True),
            ("Ann Smith", "Joe Smith", False, True),
            ("ant bear crow deer", "bear ant crow deer", False, True),
        ]:
            with self.subTest(reply, expected=expected):
                found = read_reply(reply, [expected], key)
                self.assertEqual((found.is_right, found.is_sure), (is_right, is_sure))


class Labels(ReadingTest):
    def test_a_marked_answer(self):
        rows = [
            ("D", "Option B fails on cost. Final answer: D", 1),
            ("B", "Option B fails on cost. Final answer: D", 0),
            ("D", "A, B, C, D", 0),
            ("C", "La opción A es cara.\nRespuesta: **C**", 1),
            ("B", "Aは違います。答えはBです。", 1),
            ("B", "The answer is B because A is too slow.", 1),
            ("B", "Answer: B. Options A and C cost more.", 1),
            ("B", r"A and C fail, so $\boxed{\text{B}}$", 1),
            ("A", "So the answer is (A) or (E).", 0),
            ("A", "(A) looks likely. So the answer is none of them.", 0),
        ]
        self.check("contains answer", rows, labels=LETTERS)
        self.check("contains", [("Paris", "Paris is tempting. Final answer: Lyon", 0)])

    def test_reasoning_that_breaks_off_has_not_answered(self):
        working = "Let us look at (A) first. " + "It could be read in more ways than one. " * 15
        rows = [("A", working + "One of those is that the", 0), ("A", working + "So I say A", 1)]
        self.check("answer", rows, labels=LETTERS)

    def test_a_word_for_a_letter(self):
        rows = [
            ("B", "A whale breathes air, so B.", 1),
            ("A", "A tricky one; none fits.", 0),
            ("C", "A resposta certa seria C", 1),
            ("B", "Hard. A good guess is B", 1),
            ("A", "A is right", 1),
            ("A", "A seems best", 1),
            ("A", "I would pick A here", 1),
        ]
        self.check("contains answer", rows, labels=LETTERS)
        rows = [("H", "I think it is H", 1), ("I", "I do not know", 0), ("I", "It is (I).", 1)]
        self.check("contains answer", rows, labels=["G", "H", "I"])

    def test_a_denial(self):
        for label, denied, affirmed in [
            ("positiv", "Das ist nicht positiv.", "Das ist positiv."),
            ("肯定", "肯定ではありません", "肯定です"),
            ("positif", "Ce n'est pas du tout positif", "C'est positif"),
            ("positivo", "No es muy positivo", "Fica no positivo"),
            ("积极", "这不是积极的", "非常积极"),
            ("긍정", "긍정이 아닙니다", "긍정입니다"),
            ("olumlu", "Bu olumlu değil", "Bu olumlu"),
            ("спам", "Это не спам", "Это спам"),
            ("spam", "Neither ham nor spam", "It is not ham but spam"),
        ]:
            rows = [(label, denied, 0), (label, affirmed, 1)]
            self.check("contains answer", rows, labels=[label, "ham"])
        self.check("contains", [("positiv", "Das ist nicht positiv.", 0)])


class Text(ReadingTest):
    def test_letter_case(self):
        rows = [
            ("HAYIR", "Hayır", 1),
            ("iptal", "İptal", 1),
            ("İSTANBUL", "istanbul", 1),
            ("ΟΔΌΣ", "οδός", 1),
            ("hayır", "hazır", 0),
        ]
        self.check("exact loose contains answer f1", rows)

    def test_line_ends(self):
        rows = [("a\r\nb", "a\nb", 1), ("a\nb", "a\r\nb", 1), ("a\rb", "a\nb", 1)]
        self.check("exact loose answer", rows)
        self.check("fields", [({"to": "a\r\nb"}, json.dumps({"to": "a\nb"}), 1)])

    def test_words_with_no_spaces(self):
        for reply, wanted in [
            ("这是一个很长的句子。" * 17, 0),
            ("これはとても長い文章ですね" * 5, 0),
            ("นี่คือประโยคที่ยาวมาก" * 8, 0),
            ("好的，谢谢", 1),
            ("네, 정말 감사합니다 다음에 또 만나요", 1),
        ]:
            with self.subTest(reply):
                self.assertEqual(score("max-words:10", None, reply), wanted)

    def test_a_final_answer_in_words(self):
        rows = [
            ("Paris", "France has one capital. So the answer is Paris.", 1),
            ("St. Louis", "**Answer:** St. Louis. It lies on the river.", 1),
            ("Paris", "<answer>Paris</answer> or so", 1),
            ("Paris", "Paris is nice. Answer: Lyon", 0),
            ("Apollo 11", "The answer is Gemini 11", 0),
            ("007", "7", 0),
            ("x^2-4x-2=0", "0", 0),
            ("] >", "So the answer is ] >.", 1),
            ("] >", "So the answer is ) >.", 0),
        ]
        self.check("answer", rows)

    def test_dates(self):
        rows = [
            ("2025-04-03", "It was on April 3rd, 2025.", 1),
            ("2025-04-03", "Antwort: 3. April 2025", 1),
            ("3 April 2025", "2025年4月3日", 1),
            ("2025-04-03", "el 3 de abril de 2025", 1),
            ("2025-04-03", "March 4, 2025", 0),
            ("2025-04-03", "03/04/2025", 0),
            ("03/04/2025", "The date is 03/04/2025.", 1),
            ("03/04/2025", "2025-03-04", 0),
        ]
        self.check("answer", rows)

    def test_another_tools_syntax_is_refused(self):
        for cell in ("contains: Paris", "icontains-any:a,b", "similar(0.8): hi", "is-json"):
            with self.subTest(cell):
                self.assertIn("promptfoo", answer_fault(cell, "exact"))
        self.check("exact", [('["contains: nuts"]', "Contains: nuts", 1)])


class Json(ReadingTest):
    def test_it_is_compared_by_value(self):
        rows = [
            ('{"id": 1, "ok": true}', '{"ok":true,"id":1}', 1),
            ({"a": {"x": 1.50, "y": "é"}}, '{\n "a": {"y": "\\u00e9", "x": 1.5}\n}', 1),
            ([{"a": 1, "b": 2}], '[{"b": 2, "a": 1}]', 1),
            ({"id": 1, "ok": True}, '{"id": 1, "ok": 1}', 0),
            ({"id": 1}, '{"id": 1, "more": 2}', 0),
        ]
        self.check("exact answer json", rows)

    def test_each_leaf_passes_by_its_kind(self):
        answer = {"total": 10.5, "due": "2025-04-03", "to": "Acme"}
        reply = 'Sure:\n```json\n{"to": "ACME.", "due": "3 April 2025", "total": "$10.50"}\n```'
        self.check("answer", [(answer, reply, 1), (answer, reply.replace("10.50", "11"), 0)])

    def test_fields_go_by_leaves(self):
        answer = {"vendor": {"name": "Acme", "at": {"zip": "1"}}, "tags": ["a", "b"]}
        rows = [
            (answer, '{"vendor": {"name": "acme", "at": {"zip": "2"}}, "tags": ["a", "b"]}', 0.67),
            (answer, '{"vendor": {"name": "acme", "at": {"zip": "1"}}, "tags": ["a"]}', 0.67),
            (answer, '{"vendor": "Acme", "tags": ["a", "b"]}', 0.33),
        ]
        self.check("fields", rows)


class Lists(ReadingTest):
    def test_every_item_in_any_order(self):
        rows = [
            (["A", "C"], "C, A", 1),
            (["A", "C"], '["C", "A"]', 1),
            (["A", "C"], "A and C", 1),
            (["A", "C"], "A", 0),
            (["A", "C"], "A, B, C", 0),
            ("A, C", "C\nA", 1),
            ([], "none", 1),
            ([], "A", 0),
        ]
        self.check("exact loose contains answer", rows, labels=LETTERS, lists="all")

    def test_other_shapes_of_list(self):
        rows = [
            (["rock and roll", "jazz"], "- Jazz\n- Rock and roll", 1),
            (["Paris, France", "Rome, Italy"], "Rome, Italy; Paris, France", 1),
            (["東京", "大阪"], "大阪、東京", 1),
            (["A", "C"], "CA", 1),
        ]
        self.check("exact answer", rows, lists="all")
        self.check("answer number", [([2, 1500], "The answer is 1,500 and 2.", 1)], lists="all")

    def test_f1_is_over_items(self):
        tags = ["late delivery", "refund"]
        rows = [(tags, "refund, late delivery", 1), (tags, "refund", 0.67), (tags, "late", 0)]
        self.check("f1", rows, lists="all")


class Verdicts(KitTest):
    def compare(self, answer, old, new, *flags, n=60, **options):
        """Each of the three is a function of the case's number."""
        self.server.respond = lambda r: (old if r.variant == "old" else new)(r.number)
        cases = self.rows({"q": number, "expected": answer(number)} for number in range(n))
        return self.harness(*flags, cases=cases, **options)

    def test_the_order_of_keys_loses_nothing(self):
        ran = self.compare(
            lambda n: f'{{"id": {n}, "ok": true}}',
            lambda n: f'{{"ok": true, "id": {n}}}',
            lambda n: json.dumps({"id": n, "ok": n % 2 == 0}),
        )
        self.assertEqual([variant["mean"] for variant in ran.json["variants"]], [1, 0.5])
        self.assertEqual((ran.comparison["verdict"], ran.comparison["holds"]), ("worse", []))

    def test_the_first_label_alone_does_not_ship(self):
        shapes = [
            (lambda n: [LETTERS[n % 4], LETTERS[(n + 2) % 4]], ", ".join, ()),
            (lambda n: [f"tag{n % 5}", f"topic{n % 3}"], ", ".join, ("--score", "f1")),
            (lambda n: [f"赤{n % 3}", f"青{n % 2}"], "、".join, ("--score", "loose")),
            (lambda n: [f"a{n}", f"b{n}"], lambda items: json.dumps(items[::-1]), ()),
        ]
        for answer, written, flags in shapes:
            replies = (lambda n, a=answer, w=written: w(a(n)), lambda n, a=answer: a(n)[0])
            with self.subTest(answer(0)):
                held = self.compare(answer, *replies, *flags, "--fail-if", "worse")
                self.assertEqual((held.status, held.comparison["hold_names"]), (1, ["reading"]))
                self.assertIn("--lists all", held.comparison["holds"][0])
                ran = self.compare(answer, *replies, *flags, "--lists", "all")
                self.assertEqual(ran.comparison["verdict"], "worse")
                ran = self.report(held.json["log"], "--lists", "any", "--score", "f1")
                self.assertNotIn("reading", ran.comparison["hold_names"])

    def test_a_real_gain_on_alternatives_ships(self):
        ran = self.compare(
            lambda n: [f"Nile{n}", f"The Nile{n}"],
            lambda n: f"Nile{n}" if n % 2 else f"Po{n}",
            lambda n: f"The Nile{n}",
        )
        self.assertTrue(ran.comparison["ship"])

    def test_each_label_of_a_list_is_a_check(self):
        def answer(n):
            return ["red", "green", "blue"][: 1 + n % 3]

        def without_blue(n):
            return ", ".join(answer(n)[:2])

        def padded(n):
            return ", ".join([*answer(n), "pink", "teal"])

        ran = self.compare(answer, padded, without_blue, "--lists", "all", "--score", "f1")
        self.assertEqual(ran.comparison["verdict"], "better")
        self.assertIn("The check 'blue' fell", ran.comparison["holds"][0])

    def test_a_nested_field_that_falls_fails_the_gate(self):
        def vendor(n, name=True, code=True):
            return {"vendor": {"name": f"v{n}" * name, "zip": f"z{n}" * code}}

        ran = self.compare(
            vendor,
            lambda n: json.dumps(vendor(n, code=n % 2)),
            lambda n: json.dumps(vendor(n, name=n % 2)),
            *("--score", "fields", "--fail-if", "unproven"),
            n=100,
        )
        self.assertEqual(ran.status, 1)
        self.assertEqual(ran.json["variants"][1]["checks"], {"vendor.name": 0.5, "vendor.zip": 1})

    def test_one_field_of_a_reply(self):
        for answer, reply, wanted in [
            ({"it": []}, '{"it": []}', 1),
            ({"it": []}, '{"it": ["Ann"]}', 0),
            ({"it": ""}, '{"it": ""}', 1),
            ({"it": {}}, '{"it": {}}', 1),
            ("10.50", '{"it": 10.50}', 1),
            ("1e3", '{"it": 1000}', 1),
            ("7.0", '{"it": 7}', 1),
            ("1.10", '{"it": "1.1"}', 0),
            ("007", '{"it": 7}', 0),
        ]:
            with self.subTest(answer=answer, reply=reply):
                same = (lambda n, reply=reply: reply,) * 2
                ran = self.compare(lambda n, a=answer: a, *same, "--json-key", "it", n=2)
                self.assertEqual(ran.json["variants"][0]["mean"], wanted)

    def test_replies_with_the_answers_words_hold_any_verdict_until_a_scorer_is_chosen(self):
        def town(n):
            return f"São Tomé {n}"

        def plain(n):
            return town(n) if n % 4 else "no idea"

        for wordy in (
            lambda n: f"Vastaus kuuluu näin: {n}, SAO TOME, eikä mikään muu",
            lambda n: f"คิดว่า tome sao {n} นะ",
        ):
            for replies, verdict in (((plain, wordy), "worse"), ((wordy, plain), "better")):
                with self.subTest(reply=wordy(0), verdict=verdict):
                    c = self.compare(town, *replies).comparison
                    self.assertEqual((c["verdict"], c["hold_names"]), (verdict, ["reading"]))
                    self.assertNotIn("points", c["holds"][0])
                    chosen = self.compare(town, *replies, "--score", "exact").comparison
                    self.assertEqual(chosen["holds"], [])

    def test_another_label_is_no_near_miss(self):
        def label(n):
            return "spam" if n % 2 else "not spam"

        ran = self.compare(label, lambda n: "not spam" if n % 4 == 1 else label(n), label)
        self.assertTrue(ran.comparison["ship"])

    def test_an_unreadable_answer_is_refused_with_its_row(self):
        for answer, flags, words in [
            ("x^{2}-4x-2=0", ("--score", "number"), "another --score"),
            ("contains: Paris", (), "promptfoo"),
            ('{"a": 1,}', ("--score", "answer"), "stray comma"),
        ]:
            cases = self.table([["q", "expected"], ["a", "1"], ["b", answer]])
            self.assert_refused(self.harness(*flags, cases=cases), "line 3", words)

    def test_the_first_group_that_matched_counts(self):
        for pattern, reply in [
            (r"answer is (\w+)|^(\w+)$", "yes"),
            (r"A: (\w+)|B: (\w+)|C: (\w+)", "C: yes"),
            (r"(\d+)?=(\w+)", "=yes"),
        ]:
            same = (lambda n, reply=reply: reply,) * 2
            ran = self.compare(lambda n: "yes", *same, "--extract", pattern, n=2)
            self.assertEqual(ran.json["variants"][0]["mean"], 1, pattern)

    @unittest.skipUnless(hasattr(signal, "setitimer"), "needs a timer signal")
    def test_a_pattern_that_hangs_is_stopped_and_named(self):
        self.enterContext(mock.patch("abkit.scoring.find.MOST_SECONDS", 0.1))
        slow = r"^((\w+\s?)+)$"
        same = (lambda n: "Well I do think that the answer to that one is probably yes, sir",) * 2
        for flags in (("--extract", slow), ("--check", f"a=lacks:{slow}"), ("--score", "regex")):
            ran = self.compare(lambda n: slow, *same, *flags, n=1)
            self.assertEqual(ran.status, 2)
            self.assertIn(f"cases.jsonl, line 1: the pattern {slow!r}", ran.err)

    def test_half_an_emoji_in_a_run_with_a_winner(self):
        for half in ("Nice one \ud83d", "\udc00 was it", "好\ud83d的 是"):
            replies = (lambda n, half=half: f"{half}{n}" if n % 2 else f"w{n}", "w{}".format)
            ran = self.compare("w{}".format, *replies)
            self.assertEqual(ran.json["variants"][0]["mean"], 0.5)
            for form in ("text", "markdown", "html", "csv"):
                self.assertEqual(self.report(ran.json["log"], form=form).status, 0)


ODD = [
    *"\ud83d\udc00\0\x1b\u202e\u0301\u200d\ufeff\ufdfa²½Ⅷ①٣४万億〇零▲€%İıß😀ﬁ",
    *"""{}[]()"'\\$#*_-+/^.,:=e\n\r  0159AIk""",
    *["\\boxed{", "\\frac", "<answer>", "</answer>", "####", "Answer:", "the answer is ", "not "],
    *["1e999", "9" * 400, "1/0", "0^-1", " million", "10^", " April ", "2025", '{"a": ', "<think>"],
]


class AnyText(KitTest):
    def odd(self, rng):
        pieces = rng.choices(ODD, k=rng.randrange(12))
        return "".join(pieces) + chr(rng.randrange(0x110000)) * rng.randrange(2)

    def test_every_scorer_gives_a_score_for_any_reply_and_answer(self):
        rng = random.Random(27)
        scorers = ("exact", "answer", "loose", "contains", "number", "json", "f1", "max-words:3")
        for _ in range(1500):
            reply = self.odd(rng)
            expected = rng.choice([self.odd(rng), "5", "B", ["A", 2], {"a": 1}, "2025-04-03"])
            options = {"labels": rng.choice([None, LETTERS]), "lists": rng.choice([None, "all"])}
            for scorer in scorers:
                with self.subTest(scorer=scorer, expected=ascii(expected), reply=ascii(reply)):
                    answer_fault(expected, scorer, options["lists"])
                    self.assertTrue(0 <= score(scorer, expected, reply, **options) <= 1)

    def test_any_reply_gets_a_report(self):
        rng = random.Random(28)
        replies = [self.odd(rng) for _ in range(150)]
        self.server.respond = lambda r: replies[r.number] if r.variant == "old" else str(r.number)
        cases = self.table([["q", "expected"], *([n, n] for n in range(150))])
        log = self.harness(cases=cases).json["log"]
        for scorer in ("exact", "answer", "contains", "number", "f1"):
            for form in ("text", "html", "csv"):
                self.assertEqual(self.report(log, "--score", scorer, form=form).status, 0)
        tester = self.cli("prompt_ab", cases, *PROMPTS, *self.endpoint, "--details", "--log", log)
        self.assertEqual(tester.status, 0)


@needs_shared
class BigBenchHard(KitTest):
    FOLDER = SHARED / "data/bbh"

    def test_the_published_results(self):
        published = json.loads((self.FOLDER / "published.json").read_text())
        for task, figures in published["tasks"].items():
            path = self.FOLDER / f"{task}.jsonl"
            verdict = self.report(path, "--extract", published["extract"]).comparison["verdict"]
            with self.subTest(task):
                plain = self.report(path).comparison
                self.assertTrue(plain["verdict"] == verdict or "reading" in plain["hold_names"])
                for variant in self.report(path, "--score", "answer").json["variants"]:
                    wanted = figures["published"][variant["name"]]
                    self.assertAlmostEqual(variant["mean"] * 100, wanted, delta=1)

    def test_every_answer_of_gsm8k_is_read_whole(self):
        for line in (SHARED / "data/cases/gsm8k_test.jsonl").read_text("utf-8").splitlines():
            answer = json.loads(line)["answer"]
            self.assertEqual(score("answer", answer, re.sub(r"(?s).*#### ", "", answer)), 1, answer)
