"""Error rates and savings, measured through the kit's own loop. The tests run a few of each.

python -m tests.simulations [RUNS [PART_OF_A_TITLE]]
"""

import contextlib
import csv
import io
import json
import math
import random
import re
import sys
import tempfile
from itertools import product
from pathlib import Path
from unittest import mock

from abkit.history import falls_in
from abkit.stats import Level
from paired_harness import blame, compare, report
from paired_harness import main as harness
from tests.support import SHARED


def weighed(header, rows, **options):
    with tempfile.TemporaryDirectory() as folder:
        with open(path := Path(folder, "results.csv"), "w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return report(path, **options).to_dict()


def related_cases(rng, unit):
    """Equal prompts on 30 passages of 10 questions. Is there a false verdict?"""
    rows = []
    for passage in range(30):
        text = f"Passage {passage}. " + "It goes on for a while. " * 5
        for name in "ab":
            chance = rng.betavariate(0.3, 0.3)
            rows += [
                [f"{passage}.{n}", name, int(rng.random() < chance), text, f"Question {n}?"]
                for n in range(10)
            ]
    data = weighed(["id", "variant", "score", "passage", "question"], rows, unit=unit)
    return data["comparisons"][0]["verdict"] in ("better", "worse")


def graded_verdict(differences):
    rows = []
    for n, difference in enumerate(differences):
        rows += [[n, "a", max(0, -difference)], [n, "b", max(0, difference)]]
    return weighed(["id", "variant", "score"], rows)["comparisons"][0]["verdict"]


def false_wins_by_enumeration(cases, gain):
    """B gains a little on each case, and fails wholly just often enough to cancel that."""
    rare, chance = gain / (1 + gain), 0.0
    for failures in range(cases):
        if graded_verdict([-1] * failures + [gain] * (cases - failures)) != "better":
            break
        chance += math.comb(cases, failures) * rare**failures * (1 - rare) ** (cases - failures)
    return chance


def worst_graded():
    """The highest rate of false wins, and the cases and the gain that give it."""
    sizes = (10, 12, 15, 20, 25, 30, 40, 50, 60, 80, 100, 150, 200, 400)
    settings = product(sizes, (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.33, 0.5, 0.75))
    return max((false_wins_by_enumeration(*setting), setting) for setting in settings)


def graded_power(rng, cases, gain, deviation):
    differences = [max(-1, min(1, rng.gauss(gain, deviation))) for _ in range(cases)]
    return graded_verdict(round(difference, 6) for difference in differences) == "better"


def ten_extensions(rng):
    """Equal prompts, on one log that grows from 50 cases to 500. Does any look ship?"""
    cases = [{"id": n, "q": n, "expected": "yes"} for n in range(500)]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        options = {"log": Path(folder, "log"), "concurrency": 1, "version": 1}
        for limit in range(50, 501, 50):
            result = compare(
                cases,
                ["a {q}", "b {q}"],
                lambda _: rng.choice(["yes", "no"]),
                limit=limit,
                **options,
            )
            if result.to_dict()["comparisons"][0]["ship"]:
                return True
    return False


def race(rng, spread):
    """Ten variants on 300 cases of mixed difficulty. The share of calls, and is there a win?"""
    skills = rng.sample([0.45 + spread * n / 9 for n in range(10)], 10)
    rows = []
    for case in range(300):
        shared = rng.random()  # Half of the time, a variant finds a case as hard as the others do.
        rows += [
            [case, v, int(rng.choice([shared, rng.random()]) < s)] for v, s in enumerate(skills)
        ]
    data = weighed(["id", "variant", "score"], rows, pick_best=True)
    won = any(c["verdict"] == "better" and c["stopped"] != "dropped" for c in data["comparisons"])
    regret = max(skills) - skills[int(data["best"])]
    return data["calls"]["needed"] / data["calls"]["planned"], won, regret


def steady_scores(rng):
    """14 nights of one prompt on 100 cases, with nothing changed. Is a fall found?"""
    nights = [{str(n): float(rng.random() < 0.7) for n in range(100)} for _ in range(14)]
    return bool(falls_in(nights, Level(0.05, 13), 0.05))


def steady_fortnight(rng):
    """14 nightly logs of two prompts with fixed true rates. Is there a fall, or any alarm?"""
    cases = [{"id": n, "q": n, "expected": "yes"} for n in range(60)]

    def model(prompt):
        return "yes" if rng.random() < (0.6 if prompt.startswith("a") else 0.75) else "no"

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        logs = [str(Path(folder, f"{night}.jsonl")) for night in range(14)]
        for log in logs:
            compare(cases, ["a {q}", "b {q}"], model, log=log, concurrency=1, version=1)
        with contextlib.redirect_stdout(printed := io.StringIO()):
            harness(["report", *logs])
    return " fell " in printed.getvalue(), not printed.getvalue().startswith("No ")


def early_stop(rng):
    """The share of calls, when the gain is the 10 points that `plan` was asked about."""
    pairs = rng.choices([(0, 1), (1, 0), (1, 1)], [15, 5, 80], k=188)
    rows = [
        [n, name, score]
        for n, pair in enumerate(pairs)
        for name, score in zip("ab", pair, strict=True)
    ]
    calls = weighed(["id", "variant", "score"], rows, stop_early=True)["calls"]
    return calls["needed"] / calls["planned"]


def real_gain(rng, cases, shares, cut_off=0.0):
    """A prompt that is right 80% of the time against one at 60%. Its comparison."""
    rows = []
    for n in range(cases):
        answer, hard = rng.choices(range(len(shares)), shares)[0], rng.random()
        for name, skill in (("a", 0.6), ("b", 0.8)):
            knows = rng.choice([hard, rng.random()]) < skill
            said = answer if knows else rng.choice([k for k in range(len(shares)) if k != answer])
            reply = ["The", "cut_off"] if rng.random() < cut_off else [f"label{said}", "ok"]
            rows.append([n, name, *reply, f"label{answer}"])
    return weighed(["id", "variant", "output", "status", "expected"], rows)["comparisons"][0]


def held_gain(rng, name, *setting):
    """Is a real win held by this rule?"""
    while (c := real_gain(rng, *setting))["verdict"] != "better":
        pass
    return name in c["hold_names"]


def gain_in_one_form(rng, cases, shape):
    """80% against 60% under the default scorer, where no reply is right in another form."""
    rows = []
    for n in range(cases):
        answer, hard = shape(rng), rng.random()
        for name, skill in (("a", 0.6), ("b", 0.8)):
            said = answer
            if rng.choice([hard, rng.random()]) >= skill:
                while said == answer:
                    said = shape(rng)
            rows.append([n, name, said, answer])
    return weighed(["id", "variant", "output", "expected"], rows)["comparisons"][0]


def gain_among_sentences(rng, cases, share):
    """The same gain, where this share of each prompt's replies come inside a sentence."""
    rows = []
    for n in range(cases):
        answer, hard = f"town{n}", rng.random()
        for name, skill in (("a", 0.6), ("b", 0.8)):
            said = answer if rng.choice([hard, rng.random()]) < skill else f"village{n}"
            rows.append([n, name, f"It is {said}." if rng.random() < share else said, answer])
    return weighed(["id", "variant", "output", "expected"], rows)["comparisons"][0]


FIRST_NAMES = re.findall(
    r"\w+",
    "Anna Boris Chen Dara Emil Farah Greta Hugo Ines Jonas Kemal Lena "
    "Marco Nadia Oskar Priya Quinn Rosa Sven Tomas",
)
SURNAMES = re.findall(
    r"\w+",
    "Adler Bauer Costa Dubois Evans Fischer Garcia Haddad Ivanov Jensen "
    "Kowalski Larsen Moreau Novak Okafor Petrov Rossi Silva Tanaka Weber",
)
SHAPES = {
    "labels": lambda rng: rng.choice(["spam", "not spam", "unsure"]),
    "numbers": lambda rng: str(rng.randrange(100)),
    "JSON": lambda rng: json.dumps({"id": rng.randrange(9), "ok": rng.random() < 0.5}),
    "orderings": lambda rng: " ".join(rng.sample(["ant", "bee", "cat", "dog", "eel", "fox"], 6)),
    "names": lambda rng: f"{rng.choice(FIRST_NAMES)} {rng.choice(SURNAMES)}",
    "dates": lambda rng: f"202{rng.randrange(6)}-0{rng.randrange(1, 10)}-{rng.randrange(10, 29)}",
    "ids": lambda rng: f"ORD-{rng.randrange(1000, 9999)}",
}
if SHARED.is_dir():
    BANKING = json.loads((SHARED / "data/cases/banking77_categories.json").read_text())
    SHAPES["banking77's labels"] = lambda rng: rng.choice(BANKING)


def is_held(rng, gain, *setting):
    """Is a real win held for the reading of its replies, or as an outage?"""
    while (c := gain(rng, *setting))["verdict"] != "better":
        pass
    return bool({"reading", "stock-text"} & set(c["hold_names"]))


def harmful_switch(rng, cases, disagree, stop_early):
    """A cheaper variant that is worse by exactly the margin. Does it ship?"""
    shares = [disagree / 2 + 0.025, disagree / 2 - 0.025, 1 - disagree]
    rows = []
    for n, (a, b) in enumerate(rng.choices([(1, 0), (0, 1), (1, 1)], shares, k=cases)):
        rows += [[n, "a", a, 1], [n, "b", b, 0.1]]
    data = weighed(["id", "variant", "score", "cost"], rows, goal="cost", stop_early=stop_early)
    return data["comparisons"][0]["ship"]


def merged(rng, loss):
    """100 cases of which 4% flip by chance, under the gate of the pull-request recipe."""
    shares = [0.02 + loss, 0.02, 0.96 - loss]
    pairs = rng.choices([(1, 0), (0, 1), (1, 1)], shares, k=100)
    rows = [[n, name, pair[side]] for n, pair in enumerate(pairs) for side, name in enumerate("ab")]
    data = weighed(["id", "variant", "score"], rows, fail_if="unproven", margin=10)
    return not data["gates"][0]["failing"]


def ten_edits(rng):
    """Equal prompts: ten edits on dev, and the best of them confirmed on test. Does it ship?"""
    cases = [{"id": n, "q": n, "expected": "yes"} for n in range(120)]

    def run(edit, split):
        options = {"model": lambda _: rng.choice(["yes", "no"]), "concurrency": 1, "split": split}
        return compare(cases, ["a {q}", f"b{edit} {{q}}"], **options).to_dict()["comparisons"][0]

    with contextlib.redirect_stderr(io.StringIO()):
        return run(max(range(10), key=lambda edit: run(edit, "dev")["difference"]), "test")["ship"]


def coverage(rng, votes, ratings):
    """80 pairs drawn from a real comparison. Do the two intervals hold people's preference?"""
    rows = [
        [n, judge, person if n < ratings else ""]
        for n, (judge, person) in enumerate(rng.choices(votes, k=80))
    ]
    c = weighed(["id", "preference", "rating"], rows)["comparisons"][0]
    truth = sum(person for _, person in votes) / len(votes)
    return [ends["low"] <= truth <= ends["high"] for ends in (c, c["preference"]["judge"])]


def rated_differences(rng, cases, share, wins, judge):
    """Does the interval cover the truth, when 30 of the differing pairs are rated?

    The variant wins `wins` of the pairs that differ, a fifth tie, and a judge is right so often.
    """
    rows, votes = [], {}
    for n in range(cases):
        differs = rng.random() < share
        votes[n] = rng.choices([1, 0, -1], [wins, 0.2, 0.8 - wins])[0]
        rows += [[n, "a", f"a{n}", n], [n, "b", f"{'b' if differs else 'a'}{n}", n]]
    says = {n: v if rng.random() < (judge or 0) else rng.choice([1, -1]) for n, v in votes.items()}

    def winner(text, opinions, names):
        first, n = re.findall(r"(?m)^(?:  \| )?([ab])(\d+)$", text)[-2]
        return names[opinions[int(n)] * (1 if first == "a" else -1) + 1]

    def ask(prompt):
        return json.dumps({"winner": winner(prompt, says, ["first", "tie", "second"])})

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with open("t.csv", "w", newline="") as file:
            csv.writer(file).writerows([["id", "variant", "output", "input"], *rows])
        rater = mock.Mock(readline=lambda: winner(screen.getvalue()[-300:], votes, "1t2"))
        with mock.patch.multiple(
            sys, stdin=rater, stdout=(screen := io.StringIO()), stderr=io.StringIO()
        ):
            if judge:
                report("t.csv", score="prefer", judge_model=ask, concurrency=1)
            harness(["rate", "t.csv"])
        c = report("t.csv").to_dict()["comparisons"][0]
    return c["low"] <= share * (2 * wins - 0.8) <= c["high"], c["verdict"] == "better"


def blamed_edits(rng):
    """One edit costs 7 points and another gains 12, partly on the same cases. A few cases waver.

    Gives: whether the harm was found, the further calls, and whether an idle edit was named.
    """
    edits = 8
    harmful, helpful = rng.sample(range(edits), 2)
    shares = {"breaks": 5.5, "mends": 10.5, "both": 1.5, "wavers": 2.5, "right": 55, "wrong": 25}
    kinds = rng.choices(list(shares), list(shares.values()), k=300)

    def model(prompt):
        kind = kinds[int(prompt.split()[-1])]
        has = ["changed" in line for line in prompt.splitlines()]
        chances = {"breaks": not has[harmful], "mends": has[helpful], "wavers": 0.5, "right": 1}
        chances["both"] = has[helpful] and not has[harmful]
        return "yes" if rng.random() < chances.get(kind, 0) else "no"

    old, new = (
        "".join(f"Rule {n} of these is {state} here\n" for n in range(edits)) + "Case {n}"
        for state in ("kept", "changed")
    )
    cases = [{"n": n, "expected": "yes"} for n in range(300)]
    with contextlib.redirect_stderr(io.StringIO()):
        data = blame(
            cases, old, new, model=model, concurrency=1, seed=rng.randrange(10**6)
        ).to_dict()
    verdicts = [edit["verdict"] for edit in data["edits"]]
    idle = [verdict for n, verdict in enumerate(verdicts) if n not in (harmful, helpful)]
    return verdicts[harmful] == "harms", data["calls"]["made"] - 600, set(idle) != {"unclear"}


def real_votes():
    comparisons = {}
    for row in map(
        json.loads, (SHARED / "data/preference/all_pairs_labels.jsonl").read_text().splitlines()
    ):
        if None not in (both := (row["judge_a_first"], row["judge_b_first"])):
            comparisons.setdefault(row["pair"], []).append((sum(both) / 2, row["human"]))
    return list(comparisons.values())


def means(simulate, runs):
    rng = random.Random(1)
    results = [simulate(rng) for _ in range(runs)]
    columns = zip(*results, strict=True) if isinstance(results[0], list | tuple) else [results]
    return [round(sum(column) / runs, 4) for column in columns]


def main(runs=1000, only=""):
    simulations = {
        "False verdicts on related cases": lambda rng: related_cases(rng, None),
        "The same with --unit none": lambda rng: related_cases(rng, "none"),
        "Race over 30 points: calls, wins, regret": lambda rng: race(rng, 0.3),
        "Race of equals: calls, false wins, regret": lambda rng: race(rng, 0),
        "A steady fortnight: a fall, any alarm": steady_fortnight,
        "Blame among 8 edits: harm found, further calls, false blame": blamed_edits,
        "Calls with --stop-early": early_stop,
        "False ships in ten extensions": ten_extensions,
        "False ships after ten edits on dev": ten_edits,
    }
    for setting in product((150, 600), (0.06, 0.2), (False, True)):
        title = f"Switches that ship though worse: cases, disagreeing, early = {setting}"
        simulations[title] = lambda rng, setting=setting: harmful_switch(rng, *setting)
    for loss in (0, 0.03, 0.05, 0.1):
        simulations[f"Merged with a loss of {loss}"] = lambda rng, loss=loss: merged(rng, loss)
    for cases in (60, 200, 600):
        for share in (0.02, 0.1):
            title = f"Real wins held by the recount: {cases} cases, {share:.0%} cut off"
            simulations[title] = lambda rng, s=(cases, [1] * 3, share): held_gain(
                rng, "cut-off", *s
            )
    for cases, shares in product((60, 200), ([1, 1], [1] * 10, [9, 1])):
        title = f"Real wins held by the swap: {cases} cases, labels as {shares}"
        simulations[title] = lambda rng, s=(cases, shares): held_gain(rng, "chance", *s)
    for setting in [(50, 0.1, 0.2), (100, 0.1, 0.3), (300, 0.05, 0.25)]:
        title = f"Power on graded scores: cases, gain, deviation = {setting}"
        simulations[title] = lambda rng, setting=setting: graded_power(rng, *setting)
    for name, shape in SHAPES.items():
        title = f"Real wins held for their reading: 60 cases of {name}"
        simulations[title] = lambda rng, s=shape: is_held(rng, gain_in_one_form, 60, s)
    for setting in product((60, 200), (0.02, 0.1)):
        title = f"Real wins held for their reading: cases, share in a sentence = {setting}"
        simulations[title] = lambda rng, s=setting: is_held(rng, gain_among_sentences, *s)
    for setting in product([300], (0.1, 0.3, 0.9), (0.4, 0.65), (None, 0.7)):
        title = "Rated differences: coverage, wins; cases, share, wins, judge = " + str(setting)
        simulations[title] = lambda rng, setting=setting: rated_differences(rng, *setting)
    for n in (10, 30, 50) if SHARED.is_dir() else ():
        votes = real_votes()
        simulations[f"Coverage with {n} ratings, and the judge's"] = lambda rng, n=n, votes=votes: (
            coverage(rng, rng.choice(votes), n)
        )
    if only in (title := "False wins on the worst graded data, by enumeration"):
        print(f"{title}: {worst_graded()}", flush=True)
    for title, simulate in simulations.items():
        if only in title:
            print(f"{title}: {means(simulate, int(runs))}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
