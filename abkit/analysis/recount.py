"""Two questions for a claim. Would it stand without the pairs that the set-up may have decided?

And do the replies depend on the case? For that they are scored against other cases' answers.
"""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from abkit.analysis.doubt import EVERY_GATE, FLOOR, Doubt, Doubts
from abkit.analysis.pairing import Contest
from abkit.analysis.suspects import SUSPECTS
from abkit.errors import extra
from abkit.inputs.experiment import GIVEN
from abkit.jsondata import Record
from abkit.scoring.expected import expected_in
from abkit.scoring.score import Attempt, Part
from abkit.scoring.table import Leads, Names, Scorecard, check, known_mean, mean
from abkit.scoring.thinking import readable
from abkit.stats import Sums, paired_side, paired_z
from abkit.text import as_text, count, one_line

ONE_SIDED = 1.645  # The z of a one-sided 5% test.
LUCKY = 0.05  # So few of the replies or pairs say nothing: a broken pattern can match as many.
NO_SKILL = 0.02  # None at all, and not just too few cases to show it.
MOST_CASES = 2000  # The first so many in the shuffled order are a sample.
TRIES = 4  # Other answers for each reply, where there are too many to try them all.


class Claim(Record):
    """What is about to be said for a variant. Only that needs a second look."""

    contest: Contest
    wins: bool
    gates: Sequence[str] = ()  # The regression gates that it passes.
    floor: float | None = None  # In percent.

    @property
    def gated(self) -> bool:
        return bool(self.gates) or self.floor is not None

    def overturned(self, whole: Sums, rest: Sums) -> list[str]:
        """The gates that would fail on the rest, if what was taken out is not to be trusted."""
        level, loss = replace(self.contest.level, planned=None), rest.lost - rest.gained
        hidden = whole.gained - whole.lost + loss > loss / 4
        falls = {
            "unproven": leans_on(whole, rest, -self.contest.rules.margin / 100),
            "worse": rest.n <= LUCKY * whole.n or (hidden and paired_side(rest, level) < 0),
        }
        return [gate for gate in self.gates if falls[gate]]


def leans_on(whole: Sums, rest: Sums, bar: float) -> bool:
    """Whether a lead over the bar owes much to what was taken out, and is lost without it.

    Both are needed: a lead that has only just been shown would fall to any recount.
    """
    room, left = (sums.gained - sums.lost - bar * sums.n for sums in (whole, rest))
    return room - left > room / 4 and (not rest.n or paired_z(rest, bar) < ONE_SIDED)


def recount(claim: Claim, leads: Leads) -> Doubts:
    card, names, rules = claim.contest.card, claim.contest.names, claim.contest.card.rules
    # A tie adds nothing to a win, but it does help to pass a gate.
    positions = [n for n, lead in enumerate(leads) if lead or (claim.gated and lead == 0)]
    marked = {s: found for s in SUSPECTS if (found := dict(s.test(card, names, positions)))}
    for suspect in [s for s in marked if s.accident and not claim.gated]:
        # Accidents that fall on both sides about evenly are noise, which the test allows for.
        hit = Sums.of(leads[n] or 0 for n in marked[suspect])
        if hit.losses and paired_z(hit) < ONE_SIDED:
            del marked[suspect]
    whole, credit = card.sums(leads), rules.margin / 100 if "unproven" in claim.gates else 0
    while marked:
        rest = card.sums(leads, without=set().union(*marked.values()))
        gates = claim.overturned(whole, rest)
        flattered = set().union(*(found for s, found in marked.items() if s.flatters))
        if flattered and claim.floor is not None:
            fair = card.means(names[1], among=(n for n in positions if n not in flattered))
            gates += [FLOOR] if (known_mean(fair) or 0) < claim.floor / 100 else []
        if not gates and not (claim.wins and leans_on(whole, rest, 0)):
            return
        suspect = max(marked, key=lambda s: sum((leads[n] or 0) + credit for n in marked[s]))
        found = marked.pop(suspect)
        n = max(found, key=lambda n: leads[n] or 0)
        shown = f"[{card.cases[n].title}] {one_line(found[n], 40)}".strip()
        reason = f"it rests on {count(len(found), 'pair')} {suspect.says}, such as {shown}"
        yield Doubt(suspect.name, f"{reason}: {suspect.fix}", gates)
        # Once it is accepted its pairs count, and the others are asked about.
        if suspect.name not in rules.accept:
            return


class Swap:
    def __init__(self, card: Scorecard, part: Part, name: str | None, reached: int) -> None:
        self.card, self.part, self.check, self.varies = card, part, name, False
        self.column, cases = card.marking.expected, card.cases[: min(reached, MOST_CASES)]
        # Where there is no column of answers, the user's scorer may read any part of a case.
        self.answers = [as_text(case.get(self.column) or case.id) for case in cases]
        self.cases, self.shares = dict(zip(self.answers, cases, strict=True)), Counter(self.answers)

    def chance(self, attempt: Attempt, times: int, rng: random.Random) -> float | None:
        """What a reply, which came so many times, scores on any case's answer."""
        shares = self.shares
        if len(shares) > TRIES * (times + 1):
            shares = Counter(rng.choices(self.answers, k=TRIES * times))
        scores = {}
        for answer in shares:
            case = self.cases[answer]
            expected = expected_in(case, self.column, attempt.variant.json_key)
            mark = self.part(replace(attempt, case=case, expected=expected))
            score = (mark.checks or {}).get(self.check) if self.check else mark.score
            if score is not None:
                scores[answer] = score
        self.varies |= len(set(scores.values())) > 1
        weight = sum(shares[answer] for answer in scores)
        return sum(shares[a] * score for a, score in scores.items()) / weight if weight else None

    def skills(self, name: str) -> Leads:
        """Each case's score, less what its reply gets by chance."""
        column = self.card.outcomes[name][: len(self.answers)]
        rng, measure = random.Random(self.card.spec.seed), check(self.check)
        times = Counter(outcome.said for made in column for outcome in made)
        chances: dict[int, float | None] = {}
        skills = []
        for n, made in enumerate(column):
            if any(outcome.said not in chances for outcome in made):
                for attempt, o in self.card.attempts(name, n):
                    scored = o.score is not None
                    chances[o.said] = self.chance(attempt, times[o.said], rng) if scored else None
            own, luck = known_mean(measure(made)), known_mean(chances[o.said] for o in made)
            skills.append(None if own is None or luck is None else own - luck)
        return skills

    def reads_the_case(self, name: str) -> bool:
        """A reply that lists every answer passes everywhere, as any does if only form is scored."""
        for attempt, _ in self.card.attempts(name, 0):
            for value in attempt.case.fields.values() if not self.varies else ():
                self.chance(replace(attempt, answer=as_text(value)), 4, random.Random(0))
        return self.varies or self.card.marking.name == "regex"


def skills_of(card: Scorecard, names: Names, name: str | None = None) -> list[Leads] | None:
    """On the score, or on the check of this name. None if the question has no meaning."""
    marking = card.marking
    stand_in = extra("imports.stand_in", "a table of scores") if marking.name == GIVEN else None
    part = stand_in(card, names) if stand_in else card.scorer.blended
    if not part or card.relative or card.scorer.is_opinion:
        return None
    swapped = Swap(card, part, name, card.reached(*names))
    skills = [swapped.skills(one) for one in names] if len(swapped.shares) > 1 else None
    return skills if skills and swapped.reads_the_case(names[1]) else None


def swap(claim: Claim, name: str | None = None) -> Doubts:
    card, names = claim.contest.card, claim.contest.names
    if not (skills := skills_of(card, names, name)):
        return
    gains = [None if a is None or b is None else b - a for a, b in zip(*skills, strict=True)]
    before, skill, gain = map(card.sums, (*skills, gains))
    if not gain.n:
        return
    leads = card.leads(names, check(name))[: len(gains)]
    gates = claim.overturned(card.sums(leads), gain)
    if skill.mean < NO_SKILL:
        gates += EVERY_GATE if claim.wins else [FLOOR] if claim.floor is not None else []
        gates += {"unproven"} & {*claim.gates} if paired_z(before) > ONE_SIDED else ()
    if gates or (claim.wins and (paired_z(skill) < ONE_SIDED or paired_z(gain) < -1)):
        means = [mean(card.means(one, check(name), range(len(gains)))) for one in names]
        least = min(range(len(gains)), key=lambda n: gains[n] or 0)
        attempt, _ = next(card.attempts(names[1], least))
        shown = f"[{attempt.case.title}] {one_line(readable(attempt.reply), 40)}"
        luck = f"{means[1] - skill.mean:.0%} ({names[0]}: {means[0] - before.mean:.0%})"
        proof = f"on {count(gain.n, 'pair')} they score {luck} against other cases' answers too"
        reason = f"its replies depend too little on the case, for {proof}, as at {shown}"
        fix = "add cases with the rarer answers, or score more strictly"
        yield Doubt("chance", f"{reason}: {fix}", gates)


def floor_doubts(card: Scorecard, name: str, floor: float) -> Doubts:
    """A prompt that runs alone must not reach its floor by the set-up, or by one stock answer."""
    names, positions = (name, name), list(range(card.reached(name)))
    for suspect in (suspect for suspect in SUSPECTS if suspect.flatters):
        found = dict(suspect.test(card, names, positions))
        fair = card.means(name, among=(n for n in positions if n not in found))
        if found and (known_mean(fair) or 0) < floor / 100 <= mean(card.means(name) or [0]):
            shown = f"[{card.cases[min(found)].title}] {one_line(found[min(found)], 40)}".strip()
            reason = f"it rests on {count(len(found), 'case')} {suspect.says}, such as {shown}"
            yield Doubt(suspect.name, f"{reason}: {suspect.fix}", [FLOOR])
    skills = skills_of(card, names)
    skill = card.sums(skills[1]) if skills else Sums()
    if skill.n and skill.mean < NO_SKILL:
        luck = f"{mean(card.means(name)) - skill.mean:.0%}"
        reason = f"it may be guessing: its replies score {luck} against other cases' answers too"
        fix = "add cases with the rarer answers, or score more strictly"
        yield Doubt("chance", f"{reason}: {fix}", [FLOOR])


def timed_apart(card: Scorecard, *names: str) -> int:
    """The pairs whose replies come from different runs, unless they are very few."""
    apart = [a.served_by[2] != b.served_by[2] for a, b in zip(*map(card.all, names), strict=False)]
    return sum(apart) if sum(apart) > LUCKY * len(apart) else 0
