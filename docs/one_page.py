"""Is one prompt really better than another? The whole method, on one page.

    export LLM_ENDPOINT=http://127.0.0.1:8080/v1 LLM_MODEL=your-model LLM_API_KEY=your-key
    python one_page.py cases.csv 'Answer: {question}' 'In one word: {question}'

The CSV has a column for each {field}, and the right answer under `expected`. A prompt is a
template, or a file of one. This page has none of the kit's holds, so it never says to ship.
Part of prompt-ab. MIT licence.
"""

import csv
import http.client
import json
import math
import os
import random
import re
import statistics
import sys
import urllib.request

Z = statistics.NormalDist().inv_cdf(0.975)  # About 1.96: 95% of a bell curve lies within it.


def ask(prompt: str) -> str | None:
    """The model's reply, or None if the call failed. An outage is not a wrong answer."""
    url = os.environ["LLM_ENDPOINT"].rstrip("/").removesuffix("/chat/completions")
    messages = [{"role": "user", "content": prompt}]
    body = {"model": os.environ["LLM_MODEL"], "messages": messages, "temperature": 0}
    headers = {"Content-Type": "application/json", "User-Agent": "prompt-ab"}
    try:
        request = urllib.request.Request(f"{url}/chat/completions", headers=headers)
        if key := os.environ.get("LLM_API_KEY", "").strip():  # It must not follow a redirect.
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        with urllib.request.urlopen(request, json.dumps(body).encode(), timeout=120) as response:
            return str(json.load(response)["choices"][0]["message"]["content"] or "")
    except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError) as error:
        # Not the error's own words, which could repeat the key.
        print(f"A call failed: {getattr(error, 'code', type(error).__name__)}", file=sys.stderr)
        return None


def fill(template: str, case: dict[str, str]) -> str:
    """Put the case into the template. Other braces, such as a JSON example, stay as they are."""
    return re.sub(r"\{([^{}]+)\}", lambda field: case.get(field[1], field[0]), template)


def plain(text: str) -> str:
    """Spaces at the ends and letter case do not matter. Everything else does."""
    return text.strip().casefold()


def parses(reply: str) -> bool:
    try:
        json.loads(reply)
    except ValueError:
        return False
    return True


def wilson(passes: int, n: int) -> tuple[float, float]:
    """The true rates that could have given this count. It stays honest at 0% and at 100%."""
    centre = passes + Z**2 / 2
    reach = Z * math.sqrt(passes * (n - passes) / n + Z**2 / 4)
    return max(0, (centre - reach) / (n + Z**2)), min(1, (centre + reach) / (n + Z**2))


def paired_t(differences: list[int]) -> float | None:
    """The mean difference, counted in standard errors. It needs differences that vary."""
    if len(set(differences)) < 2:
        return None
    standard_error = statistics.stdev(differences) / math.sqrt(len(differences))
    return statistics.mean(differences) / standard_error


def surprise(wins: int, losses: int, n: int, truth: float) -> float:
    """How far the result lies from a supposed true difference, in standard errors (Tango).

    Unlike t, it takes the variance that the differences would have if that were the truth.
    So it does not grow certain just because the prompts seldom disagree.
    """
    if truth < 0:
        return surprise(losses, wins, n, -truth)
    won, lost = wins / n, losses / n
    k = (2 - won + lost) * truth - won - lost
    variance = (math.sqrt(k**2 + 8 * lost * truth * (1 - truth)) - k) / 2 + truth * (1 - truth)
    if variance <= 0:
        return 0 if won - lost == truth else math.inf
    return abs(won - lost - truth) / math.sqrt(variance / n)


def paired_interval(wins: int, losses: int, n: int) -> tuple[float, float]:
    """Every true difference at which the result would be no surprise."""
    ends = []
    for outside in (-1.0, 1.0):
        inside = (wins - losses) / n
        for _ in range(50):  # Halve the gap between a plausible value and an implausible one.
            middle = (inside + outside) / 2
            if surprise(wins, losses, n, middle) <= Z:
                inside = middle
            else:
                outside = middle
        ends.append(inside)
    return ends[0], ends[1]


def read(path: str, prompts: list[str]) -> tuple[list[dict[str, str]], list[str]]:
    """The cases and the templates. A mistake is found here, before any call is paid for."""
    with open(path, encoding="utf-8-sig", newline="") as file:
        cases = list(csv.DictReader(file, restval=""))
    if not cases or not all(case.get("expected", "").strip() for case in cases):
        raise ValueError(f"{path} needs commas, a column named expected, and an answer in each row")
    templates = []
    for prompt in prompts:
        template = prompt
        if os.path.isfile(prompt):
            with open(prompt, encoding="utf-8-sig") as file:
                template = file.read().rstrip("\n")
        fields = re.findall(r"\{(\w+)\}", template)
        if not fields or not all(field in cases[0] for field in fields):
            raise ValueError(f"{prompt!r} needs a {{field}}, and each must be a column of {path}")
        templates.append(template)
    return cases, templates


def show_rate(title: str, results: list[bool]) -> None:
    passes, n = sum(results), len(results)
    low, high = wilson(passes, n)
    print(f"  {title:<12} {passes}/{n} = {passes / n:.1%} (95% Wilson {low:.1%} to {high:.1%})")


def compare(cases: list[dict[str, str]], templates: list[str]) -> None:
    # Shuffle, so that a server that slows down or changes midway favours no kind of case.
    random.shuffle(cases)

    # Pair: both prompts answer each case, in random order. A pair counts only if it is whole.
    answers, pairs = [], []
    for case in cases:
        replies = {side: ask(fill(templates[side], case)) for side in random.sample([0, 1], 2)}
        first, second = replies[0], replies[1]
        if first is not None and second is not None:
            answers.append(plain(case["expected"]))
            pairs.append((first, second))
    print(f"{len(pairs)} pairs; {len(cases) - len(pairs)} left out for a failed call.")
    if not pairs:
        sys.exit("No pair is whole. Check LLM_ENDPOINT, LLM_MODEL and LLM_API_KEY.")

    # Score each prompt by itself: is its reply right, is it one of the labels, and is it JSON?
    labels, passed = {plain(case["expected"]) for case in cases}, []
    for side, name in enumerate("AB"):
        said = [pair[side] for pair in pairs]
        passed.append([plain(reply) == answer for reply, answer in zip(said, answers, strict=True)])
        print(f"Prompt {name}")
        show_rate("passes", passed[side])
        show_rate("valid label", [plain(reply) in labels for reply in said])
        show_rate("JSON parses", [parses(reply) for reply in said])

    # Subtract within each pair. Whatever makes a case hard for both prompts cancels out.
    differences = [b - a for a, b in zip(*passed, strict=True)]
    wins, losses, n = differences.count(1), differences.count(-1), len(differences)
    t = paired_t(differences)
    low, high = paired_interval(wins, losses, n)
    print(f"B fixed {wins} and broke {losses}; t = {'undefined' if t is None else f'{t:.2f}'}.")
    print(f"B minus A: {(wins - losses) / n:+.1%} (95% interval {low:+.1%} to {high:+.1%}).")
    if low <= 0 <= high:
        print("The interval includes zero, so this could be chance.")
    else:
        print("The interval excludes zero. Read the replies to see why they differ.")


def main() -> None:
    if len(sys.argv) != 4 or not all(map(os.environ.get, ["LLM_ENDPOINT", "LLM_MODEL"])):
        sys.exit("Set LLM_ENDPOINT and LLM_MODEL, and run: one_page.py CASES.csv PROMPT PROMPT")
    try:
        cases, templates = read(sys.argv[1], sys.argv[2:])
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"error: {error}")
    compare(cases, templates)


if __name__ == "__main__":
    main()
