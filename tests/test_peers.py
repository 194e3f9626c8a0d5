"""Other tools' results. The small samples here have their shapes, and made-up content."""

import json
import os
import sys
import zipfile

from tests.support import SHARED, KitTest, needs_shared


def promptfoo(case, prompt, provider="p", **more):
    return {
        "promptIdx": prompt,
        "testIdx": case,
        "prompt": {"label": "same"},
        "provider": {"id": provider},
        "vars": {"q": case},
        "response": {"output": "x"},
        "score": prompt,
        "namedScores": {"tone": 1 - prompt, "words": 40},
        "error": "also set on a wrong answer",
    } | more


def inspect(style, value):
    scores = {"match": {"value": value}, "rubric": {"value": {"kind": 1, "brief": "P"}}}
    samples = [
        {"id": n, "input": n, "target": "x", "output": {"completion": "x"}, "scores": scores}
        for n in range(9)
    ]
    samples[0] |= {"error": {"message": "500"}, "scores": {}}
    return {"eval": {"task": "t", "task_args": {"style": style}, "model": "m"}, "samples": samples}


class Peers(KitTest):
    def totals(self, ran):
        return [(v["name"], v["passed"], v["scored"], v["errors"]) for v in ran.json["variants"]]

    def test_promptfoo_with_two_providers_and_named_scores(self):
        rows = [promptfoo(n, p, f"model{p}") for n in range(12) for p in (1, 0)]
        rows[0] |= {"failureReason": 2, "score": 0}
        for name in (
            self.rows(rows, "lines.txt"),
            self.rows([{"results": {"results": rows}}], "r.json"),
        ):
            ran = self.report(name)
            self.assertEqual(self.totals(ran), [("model0", 0, 12, 0), ("model1", 11, 11, 1)])
            self.assertIn("'tone' fell", ran.comparison["holds"][0])
        self.assertIn("The baseline is model0", self.report("r.json", form="text").out)
        other = self.rows([promptfoo(0, 0, vars={"q": "another question"})], "other.jsonl")
        self.assert_refused(self.report("r.json", other), "other.jsonl", "another")

    def test_promptfoos_own_pass_mark_is_a_check(self):
        rows = [
            promptfoo(n, p, score=0.5 + 0.4 * p, success=not p or n % 2 == 0, namedScores={})
            for n in range(40)
            for p in (0, 1)
        ]
        c = self.report(self.rows(rows)).comparison
        self.assertEqual((c["verdict"], c["hold_names"]), ("better", ["check"]))

    def test_promptfoo_with_no_assertion_passes_no_gate(self):
        rows = [
            promptfoo(n, p, score=1, namedScores={}, testCase={"vars": {"q": n}, "assert": []})
            for n in range(200)
            for p in (0, 1)
        ]
        ran = self.report(self.rows(rows), "--fail-if", "unproven")
        self.assertEqual((ran.status, ran.comparison["hold_names"]), (1, ["no-answer"]))

    def test_promptfoo_conversations_that_share_a_follow_up(self):
        for apart in (
            lambda n: {"testCase": {"metadata": {"conversationId": n}, "assert": [{}]}},
            lambda n: {"prompt": {"label": "same", "raw": f"Story {n}. Why?"}},
        ):
            rows = [
                promptfoo(n, p, vars={"q": "Why?"}) | apart(n) for n in range(20) for p in (0, 1)
            ]
            self.assertEqual(self.report(self.rows(rows)).comparison["pairs"], 20)

    def test_inspects_other_reducers_are_held(self):
        for reducer, holds in (("max", ["reading"]), ("mean", [])):
            for style, grade in (("a", "I"), ("b", "C")):
                log = inspect(style, grade)
                log["eval"]["config"] = {"epochs": 2, "epochs_reducer": [reducer]}
                log["samples"].pop(0)
                self.rows([log], f"{style}.json")
            self.assertEqual(self.report("a.json", "b.json").comparison["hold_names"], holds)

    def test_a_new_scorer_reads_lm_evals_raw_reply(self):
        line = {"doc_id": 0, "target": "7", "resps": [["So 7."]], "filtered_resps": ["[invalid]"]}
        files = [self.rows([line], f"samples_{name}.jsonl") for name in "ab"]
        self.assertEqual(self.report(*files, "--score", "number").json["variants"][0]["mean"], 1)

    def test_inspect_logs_that_differ_only_in_their_arguments(self):
        os.mkdir("logs")
        self.rows([inspect("a", "I")], "logs/1.json")
        log = inspect("b", "C")
        with zipfile.ZipFile("logs/2.eval", "w") as archive:
            for sample in log.pop("samples"):
                archive.writestr(f"samples/{sample['id']}.json", json.dumps(sample))
            archive.writestr("header.json", json.dumps(log))
        ran = self.report("logs")
        self.assertEqual(self.totals(ran), [("style=a", 0, 8, 1), ("style=b", 8, 8, 1)])
        self.assertEqual(ran.json["variants"][0]["checks"], {"rubric.kind": 1, "rubric.brief": 0.5})
        self.assertEqual(self.report("logs", "--baseline", "b").comparison["difference"], -1)
        self.assertEqual(self.report("logs", "--score", "exact").comparison["ties"], 8)

    def test_lm_eval_filters_are_checks_and_folders_name_the_models(self):
        for model, right in (("small", 0), ("large", 1)):
            os.makedirs(f"out/{model}")
            line = {"filtered_resps": ["x"], "metrics": ["perplexity", "acc"], "perplexity": -9.5}
            lines = [
                line | {"doc_id": n, "filter": f, "acc": right}
                for f in ("strict", "lax")
                for n in range(5)
            ]
            self.rows(lines, f"out/{model}/samples_t_2026-0{right + 1}-01T10-00-00.jsonl")
            self.rows(
                [{"results": {"t": {}}, "configs": {"t": {}}}], f"out/{model}/results_2026.json"
            )
        ran = self.report("out")
        self.assertEqual(self.totals(ran), [("small", 0, 5, 0), ("large", 5, 5, 0)])
        self.assertEqual(ran.json["variants"][1]["checks"], {"acc (lax)": 1})
        self.assert_refused(self.report("out/small/results_2026.json"), "--log_samples")
        self.assert_refused(self.report("out/small"), "fewer than two variants")

    def test_no_other_score_stands_in_for_the_first(self):
        for name, quality, form in (("old", 9, "I"), ("new", 1, "C"), ("failed", None, "C")):
            log = inspect(name, form)
            for sample in log["samples"][1:]:
                sample["scores"] = {"quality": {"value": quality}, "form": {"value": form}}
            self.rows([log], f"{name}.json")
        self.assert_refused(self.report("old.json", "new.json"), "quality", "--score", "form")
        chosen = self.report("old.json", "new.json", "--score", "form").json
        self.assertEqual(chosen["comparisons"][0]["difference"], 1)
        self.assertIn("form decides", chosen["warnings"][0])
        self.rows([inspect("old", "I")], "old.json")
        self.rows([inspect("new", None)], "new.json")
        self.assertEqual(self.report("old.json", "new.json").comparison["verdict"], "incomplete")
        rows = [
            promptfoo(n, p, score=1.2 - p * 1.2, success=not p) for n in range(9) for p in (0, 1)
        ]
        self.assertEqual(self.report(self.rows(rows)).comparison["verdict"], "worse")
        for name, wer in (("a", 0.1), ("b", 0.9)):
            line = {"doc_id": 0, "filtered_resps": ["x"], "metrics": ["wer"], "wer": wer}
            self.rows([line], f"{name}.jsonl")
        self.assert_refused(self.report("a.jsonl", "b.jsonl"), "more is better")

    def test_a_graders_outage_a_cancelled_run_and_repeats_win_nothing(self):
        down = {"componentResults": [{"metadata": {"graderError": True}}]}
        rows = [promptfoo(n, p, gradingResult={} if p else down) for n in range(9) for p in (0, 1)]
        self.assertEqual(self.report(self.rows(rows)).comparison["verdict"], "incomplete")
        rows = [promptfoo(n, p, vars={"q": n % 3}) for n in range(30) for p in (0, 1)]
        self.assertEqual(self.report(self.rows(rows)).comparison["pairs"], 3)
        for name, value in (("a", "I"), ("b", "C")):
            log = inspect(name, value) | {"status": "cancelled"}
            log["eval"]["dataset"] = {"sample_ids": list(range(40))}
            self.rows([log], f"{name}.json")
        self.assertEqual(self.report("a.json", "b.json").comparison["left_out"], 32)

    def test_tables_of_one_variant_each(self):
        files = [
            self.table([["id", "score"], [1, n]], f"{name}.csv")
            for n, name in enumerate(("v1", "v2"))
        ]
        self.assertEqual(self.totals(self.report(*files)), [("v1", 0, 1, 0), ("v2", 1, 1, 0)])

    @needs_shared
    def test_files_that_the_tools_wrote(self):
        folder = SHARED / "data/peers"
        once, twice = [(6, 12, 0), (9, 11, 1)], [(12, 24, 0), (18, 22, 2)]
        for patterns, totals in [
            *(
                ([f"promptfoo/{name}"], once)
                for name in ("results.json", "results.jsonl", "nolabels.json")
            ),
            (["promptfoo/repeat2.jsonl"], twice),
            (["inspect"], once),
            (["inspect-epochs"], twice),
            *(
                ([f"lm-eval/*plain{x}_2*", f"lm-eval/*careful{x}_2*"], [(6, 12, 0), (9, 12, 0)])
                for x in ("", "_x2")
            ),
            *[(["inspect-eval"], once)] * (sys.version_info >= (3, 14)),
        ]:
            ran = self.report(*(path for pattern in patterns for path in folder.glob(pattern)))
            self.assertEqual([total[1:] for total in self.totals(ran)], totals, patterns)
            self.assertAlmostEqual(ran.comparison["difference"], 3 / ran.comparison["pairs"])
        if sys.version_info < (3, 14):
            self.assert_refused(self.report(folder / "inspect-eval"), "inspect log convert")
