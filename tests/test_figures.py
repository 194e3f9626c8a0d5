"""Prompts that a server cut, what a call cost, and the same figures from other tools."""

import json

from tests.support import KitTest, chat
from tests.test_peers import promptfoo

LABELS = ("red", "green", "blue")


def used(sent, cached=0, **more):
    details = {"prompt_tokens_details": {"cached_tokens": cached}}
    return {"prompt_tokens": sent, "completion_tokens": 2, **details, **more}


class FiguresTest(KitTest):
    def labelled(self, n, padding=lambda n: ""):
        rows = [[f"case {i}{padding(i)}", LABELS[i % 3]] for i in range(n)]
        return self.table([["q", "expected"], *rows], "labelled.csv")


class CutPrompts(FiguresTest):
    def run_with(self, context, longer, *flags):
        """Equal prompts. One is longer, and the server reads four characters as a token."""

        def respond(request):
            tokens = len(request.prompt) // 4
            label = LABELS[(request.number + (tokens > context)) % 3]
            return chat(label, usage=used(min(tokens, context)))

        self.server.respond = respond
        cases = self.labelled(60, lambda n: " word" * (n % 2 * (1000 + 10 * n)))
        prompts = [f"{name} {{q}}" + " and" * 900 * (name == longer) for name in ("old", "new")]
        return self.harness(*flags, cases=cases, prompts=prompts)

    def test_a_win_or_a_loss_by_a_cut_prompt_is_held(self):
        for longer, verdict in (("old", "better"), ("new", "worse")):
            c = self.run_with(2050, longer).comparison
            self.assertEqual((c["verdict"], c["hold_names"]), (verdict, ["cut-off"]))
            self.assertIn("2,050 tokens", c["holds"][0])

    def test_a_long_prompt_within_the_context_is_not(self):
        ran = self.run_with(8000, "old")
        self.assertEqual((ran.comparison["holds"], ran.json["warnings"]), ([], []))

    def test_far_too_few_tokens_for_the_text(self):
        def respond(request):
            is_cut = request.variant == "old"
            label = LABELS[(request.number + is_cut) % 3]
            return chat(label, usage=used(300 + request.number if is_cut else 9))

        self.server.respond = respond
        ran = self.harness(cases=self.labelled(30), prompts=["old {q}" + " and" * 2000, "new {q}"])
        self.assertEqual(ran.comparison["hold_names"], ["cut-off"])


class Cost(FiguresTest):
    def switch(self, old, new, *flags):
        usage = {"old": old, "new": new}
        self.server.respond = lambda r: chat(LABELS[r.number % 3], usage=usage[r.variant])
        return self.harness(*flags, cases=self.labelled(90))

    def test_a_saving_must_hold_whatever_cached_tokens_cost(self):
        ran = self.switch(used(2000, 1920), used(900), "--goal", "cost", "--price", "1.25,10")
        self.assertEqual(
            (ran.comparison["ship"], ran.comparison["hold_names"]), (False, ["saving"])
        )
        self.write("export.csv", self.report(ran.json["log"], form="csv").out)
        self.assertFalse(self.report("export.csv", "--price", "1.25,10").comparison["ship"])
        for cached_price, ships in (("0.125", False), ("1", True)):
            c = self.report(ran.json["log"], "--price", f"1.25,10,{cached_price}").comparison
            self.assertEqual((c["ship"], c["holds"]), (ships, []))
        ran = self.switch(used(2000, 1920), used(900, 860), "--goal", "cost", "--price", "1.25,10")
        self.assertTrue(ran.comparison["ship"])

    def test_a_guardrail_must_too(self):
        flags = ("--price", "1.25,10", "--max-cost-increase", 10)
        usage = {"old": used(2000, 1920), "new": used(900)}
        self.server.respond = lambda r: chat(
            LABELS[r.number % 3] if r.variant == "new" or r.number % 2 else "?",
            usage=usage[r.variant],
        )
        ran = self.harness(*flags, cases=self.labelled(90))
        self.assertEqual(ran.comparison["hold_names"], ["cost"])

    def test_the_bill_comes_before_the_price(self):
        old, new = used(2000, cost=0.001), used(900, cost=0.0026)
        ran = self.switch(old, new, "--goal", "cost", "--price", "1.25,10")
        self.assertFalse(ran.comparison["ship"])
        self.assertAlmostEqual(ran.comparison["saving"]["relative"], -1.6)

    def test_tokens_that_a_server_counts_apart_are_tokens(self):
        apart = {"input_tokens": 80, "output_tokens": 2, "cache_read_input_tokens": 1920}
        ran = self.switch(used(900), apart, "--goal", "tokens")
        self.assertEqual(ran.json["variants"][1]["tokens"], 90 * 2002)

    def test_latency_from_two_runs_is_not_compared(self):
        self.harness("--log", "first", prompts=["old {q}"])
        self.assertIsNone(self.harness("--reuse", "first").comparison["guardrails"]["latency"])
        self.assertIsNotNone(self.harness().comparison["guardrails"]["latency"])


class Floors(FiguresTest):
    def test_one_prompt_does_not_reach_its_floor_by_a_stock_answer_or_a_leak(self):
        def answer(n):
            return "remove" if n % 13 == 0 else "keep"

        cases = self.table([["q", "expected"], *([n, answer(n)] for n in range(130))])
        for respond, prompt, status, words in [
            (lambda r: "keep", "{q}", 1, "--accept chance"),
            (lambda r: answer(r.number), "{q} {expected}", 1, "--accept leak"),
            (lambda r: answer(r.number), "{q}", 0, "passed"),
        ]:
            self.server.respond = respond
            ran = self.harness("--min-score", 90, cases=cases, prompts=[prompt], form="text")
            self.assertEqual(ran.status, status)
            self.assertIn(words, ran.prose)

    def test_an_outage_that_arrives_as_one_word(self):
        self.server.respond = lambda r: (
            "Overloaded" if r.variant == "old" and r.number % 4 == 0 else LABELS[r.number % 3]
        )
        ran = self.harness(cases=self.labelled(90))
        self.assertEqual(ran.comparison["hold_names"], ["stock-text"])


class Imported(KitTest):
    def from_promptfoo(self, change, *flags, check="contains"):
        """Both prompts pass every case, until `change` gives a row other keys."""
        rows = []
        for n in range(90):
            for prompt in (0, 1):
                usage = {"prompt": 100, "completion": 2, "total": 102}
                test = {"assert": [{"type": check, "value": LABELS[n % 3]}]}
                row = promptfoo(n, prompt, score=1, namedScores={}, cost=0.01, latencyMs=500)
                row |= {
                    "testCase": test,
                    "response": {"output": LABELS[n % 3], "tokenUsage": usage},
                }
                rows.append(row | change(n, prompt, row["response"]))
        return self.report(self.rows(rows), *flags)

    def test_a_hit_in_promptfoos_cache_saves_nothing(self):
        def cached(n, prompt, response):
            hit = response | {
                "cached": True,
                "tokenUsage": {"cached": 102, "total": 102, "prompt": 0},
            }
            return {"response": hit, "cost": 0, "latencyMs": 1} if prompt else {}

        for goal in ("cost", "tokens", "latency"):
            c = self.from_promptfoo(cached, "--goal", goal).comparison
            self.assertFalse(c["ship"])
            self.assertEqual(c["hold_names"], [] if goal == "tokens" else ["saving"])

    def test_promptfoos_cut_off_replies(self):
        def cut(n, prompt, response):
            short = response | {"output": f"Well, {n}", "finishReason": "length"}
            return {"response": short, "score": 0} if not prompt and n % 9 < 3 else {}

        self.assertEqual(self.from_promptfoo(cut).comparison["hold_names"], ["cut-off"])

    def test_thinking_in_front_of_a_reply_is_not_scored(self):
        def thinking(n, prompt, response):
            if n % 9 >= 3:
                return {}
            said = f"Thinking: {LABELS[n % 3]}?\n\nno {n}" if prompt else f"no {n}"
            return {"response": response | {"output": said}, "score": prompt}

        for flags in ((), ("--score", "contains")):
            self.assertEqual(self.from_promptfoo(thinking, *flags).comparison["difference"], 0)
        judged = self.from_promptfoo(thinking, check="llm-rubric").comparison
        self.assertEqual((judged["ship"], judged["hold_names"]), (False, ["reading"]))

    def from_inspect(self, outputs, *flags):
        """Each of the two outputs is a function of the case's number."""
        for name, output in zip("ab", outputs, strict=True):
            samples = []
            for n in range(90):
                made = {"completion": LABELS[n % 3]} | output(n)
                score = {"match": {"value": "C" if made["completion"] == LABELS[n % 3] else "I"}}
                case = {"id": n, "input": f"case {n}", "target": LABELS[n % 3]}
                samples.append(case | {"output": made, "scores": score})
            self.write(f"{name}.json", json.dumps({"eval": {"task": name}, "samples": samples}))
        return self.report("a.json", "b.json", *flags)

    def test_inspects_cached_tokens_and_cost(self):
        plain = {"input_tokens": 900, "output_tokens": 2, "total_tokens": 902, "total_cost": 0.1}
        cached = {"input_tokens": 80, "output_tokens": 2, "total_tokens": 2002, "total_cost": 0.2}
        cached |= {"input_tokens_cache_read": 1800, "input_tokens_cache_write": 120}
        outputs = (lambda n: {"usage": plain}, lambda n: {"usage": cached})
        ran = self.from_inspect(outputs, "--goal", "tokens")
        self.assertFalse(ran.comparison["ship"])
        self.assertEqual(ran.json["variants"][1]["input_tokens"], 90 * 2000)
        self.assertAlmostEqual(ran.json["variants"][1]["cost"], 18)

    def test_inspects_reasons_for_stopping(self):
        for reason, kind in (("model_length", "cut_off"), ("content_filter", "filtered")):
            stopped = {"completion": "", "choices": [{"stop_reason": reason}]}
            ran = self.from_inspect((lambda n, s=stopped: s if n % 9 < 3 else {}, lambda n: {}))
            self.assertEqual(ran.json["variants"][0]["kinds"][kind], 30)
            self.assertEqual("cut-off" in ran.comparison["hold_names"], kind == "cut_off")

    def test_an_older_file_of_lm_eval(self):
        for name in "ab":
            line = {
                "doc": {},
                "target": 0,
                "filtered_resps": [[-1, False]],
                "acc": float(name == "b"),
            }
            self.rows([line | {"doc_id": n} for n in range(20)], f"samples_{name}.jsonl")
        c = self.report("samples_a.jsonl", "samples_b.jsonl").comparison
        self.assertEqual((c["difference"], c["checks"]), (1, []))
