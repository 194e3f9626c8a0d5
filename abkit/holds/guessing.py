"""Do the replies earn their scores, or do they pass by guessing or by fooling the scorer?"""

import re
from collections.abc import Sequence
from itertools import chain, pairwise

from abkit.analysis.difference import sums_of
from abkit.holds.hold import (
    EVERY_GATE,
    FLOOR,
    Answer,
    Claim,
    Hold,
    Holds,
    Marked,
    Suspect,
    overturned,
)
from abkit.inputs.experiment import Names, input_columns
from abkit.inputs.variants import text_of
from abkit.scoring.compare import mentions
from abkit.scoring.expected import answers_of
from abkit.scoring.find import readable
from abkit.scoring.scorers import Attempt, Score, leaf_names
from abkit.scoring.table import NotLogged, ScoreTable, on_check, skills_of
from abkit.scoring.vocabulary import SOMETIMES_OR, in_any_language
from abkit.scoring.words import NUMBER, bare, words_of
from abkit.stats import ONE_SIDED, Sums, mean, paired_z
from abkit.text import as_text, listing, one_line

NO_SKILL = 0.02  # None at all, and not just too few cases to show it.

WHOLE_REPLY_SCORERS = ("exact", "loose", "json", "fields", "tools")  # No hedge passes them.
OR = "|".join(re.escape(bare(word)) for word in in_any_language(lambda words: words.or_words))
MAYBE_OR = "|".join(SOMETIMES_OR)
NEAR = 200  # Characters on each side of an answer in which a rival is looked for.

STRICTER = Answer("If not, use a stricter --score, such as exact.")


def by_chance(claim: Claim) -> Holds:
    """Hold a gain that comes from guessing, as with a constant answer or a list of all answers."""
    table = claim.table
    is_asked = claim.wins_or_is_gated and not claim.by_people
    skills = skills_of(table, claim.names, claim.check) if is_asked else None
    if not skills:
        return
    gains = [None if a is None or b is None else b - a for a, b in zip(*skills, strict=True)]
    before, skill, gain = (sums_of(table, leads) for leads in (*skills, gains))
    if not gain.n:
        return
    gates = overturned(claim, sums_of(table, claim.leads[: len(gains)]), gain)
    if skill.mean < NO_SKILL:
        gates += EVERY_GATE if claim.wins else [FLOOR] if claim.floor is not None else []
        if "unproven" in claim.gates and paired_z(before) > ONE_SIDED:
            gates.append("unproven")
    is_doubtful = paired_z(skill) < ONE_SIDED or paired_z(gain) < -1
    if gates or (claim.wins and is_doubtful):
        variant, sampled = claim.pairing.variant, range(len(gains))
        new = mean(table.means(variant, on_check(claim.check), sampled))
        attempt = table.reader.attempts(variant, min(sampled, key=lambda n: gains[n] or 0))[0]
        said = f"[{attempt.case.title}] {one_line(readable(attempt.reply), 60)!r}"
        more = f" For example, it said {said}."
        yield guessing(variant, new - skill.mean, gates, more)


def guessing(name: str, luck: float, gates: Sequence[str], more: str = "") -> Hold:
    return Hold(
        "chance",
        f"Is the prompt {name!r} only guessing?",
        f"The replies of {name} would still score {luck:.0%} if each were given to "
        f"some other question.{more}",
        [
            Answer("If it lists many answers at once, use a stricter --score, such as exact."),
            Answer("If it keeps giving the commonest answer, add cases that have other answers."),
        ],
        "If it is not guessing",
        gates,
    )


def guessing_alone(table: ScoreTable, name: str) -> Holds:
    """A prompt that runs alone must not reach its floor by one stock answer."""
    skills = skills_of(table, (name, name))
    skill = sums_of(table, skills[1]) if skills else Sums()
    if skill.n and skill.mean < NO_SKILL:
        yield guessing(name, mean(table.means(name)) - skill.mean, [FLOOR])


def baseline_has_no_skill(claim: Claim) -> Holds:
    """Hold a tie with a baseline that does no better than chance.

    On cases that neither prompt can do, or under a wrong scorer, any two are equal.
    """
    table, (baseline, variant) = claim.table, claim.names
    if not claim.rules.saves or table.relative or not claim.pairing.whole.n:
        return
    skills = skills_of(table, claim.names)
    skill = sums_of(table, skills[0]) if skills else Sums.of(table.means(baseline))
    if skill.n and paired_z(skill, claim.rules.margin / 100) < ONE_SIDED:
        cure = "If not, check the scorer, or use easier cases."
        if claim.pairing.difference().verdict == "better":
            cure = f"If not, drop --goal, and ship {variant} for its gain."
        yield Hold(
            "baseline",
            "Can these cases tell a good prompt from a bad one?",
            f"The baseline, {baseline}, scores about as well as guessing would. "
            "So even a useless replacement could look just as good.",
            [Answer(cure)],
            "If they can",
        )


def unless_unlogged(holds: Holds) -> Holds:
    """Pass on these holds. If they cannot be worked out, that is itself a hold."""
    try:
        yield from holds
    except NotLogged:
        yield Hold(
            "chance",
            "Could the prompt have passed by guessing?",
            "To test that, the kit has to run your own scorer, and this command does not name it.",
            [Answer("Repeat this command with the --score that the run had.")],
            "If you would rather not check",
            EVERY_GATE,
        )


def lack_of_skill(claim: Claim) -> Holds:
    return unless_unlogged(chain(by_chance(claim), baseline_has_no_skill(claim)))


RULES = [lack_of_skill]


def echoes(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark the cases where the variant's reply passes, and is mostly its own prompt."""
    columns = input_columns(table.experiment)
    passing = table.replies_where(lambda s: s.value and s.length > 20, names[1:], positions)
    for position, attempt in passing:
        asked = " ".join(as_text(attempt.case.get(column)) for column in columns)
        if is_echo(attempt, asked):
            yield position, readable(attempt.reply)


def is_echo(attempt: Attempt, asked: str) -> bool:
    """Say whether a reply mostly repeats its input. A quoted sentence, or working, does not."""
    said, answers = words_of(attempt.answer or ""), answers_of(attempt.expected)
    if len(said) < 6 + max((len(words_of(answer)) for answer in answers), default=0):
        return False
    wording = text_of(attempt.variant)
    prompt, ours = f"{wording} {asked}", set(pairwise(said))
    sources = (word_pairs(asked), word_pairs(wording))
    is_copied = any(len(ours & source) > max(3, 0.6 * len(source)) for source in sources)
    gives_it_away = not answers or any(mentions(prompt, answer) for answer in answers)
    return is_copied and gives_it_away and len(ours & word_pairs(prompt)) > len(ours) / 2


def word_pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(words_of(text)))


def hedges(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark the cases where the variant offers several answers, and the scorer takes one."""
    if table.marking.name in WHOLE_REPLY_SCORERS:
        return
    passing = table.replies_where(lambda s: s.value and s.length > 2, names[1:], positions)
    for position, attempt in passing:
        if is_hedge(attempt, table.scorer.key.bare_answers):
            yield position, readable(attempt.reply)
    if not table.relative:
        yield from second_guesses(table, names, positions)


def is_hedge(attempt: Attempt, all_answers: set[str]) -> bool:
    """Say whether the right answer stands beside another, after "or" or in a list."""
    right = [bare(answer) for answer in answers_of(attempt.expected)]
    text = bare(attempt.answer or "")
    if text in right:
        return False
    for answer in right:
        before, found, after = f" {text} ".rpartition(f" {answer} ")
        before, after = before[-NEAR:] + " ", after[:NEAR]
        if not found:
            continue
        if NUMBER.fullmatch(answer):
            is_joined = stands_by_or(before, after, r"-?[\d.]+", f"{OR}|{MAYBE_OR}")
        else:
            is_listed = neighbours(before, after) & all_answers - set(right)
            is_joined = bool(is_listed) or stands_by_or(before, after, r"\w+", OR)
        if is_joined:
            return True
    return False


def stands_by_or(before: str, after: str, other: str, or_words: str) -> bool:
    joint = rf"(?:(?:{or_words}) )+"
    return bool(re.search(rf" {other} {joint}$", before) or re.match(rf"{joint}{other}", after))


def neighbours(before: str, after: str) -> set[str]:
    """Return the one to five words on each side, past any slash or dash."""
    gap = rf"(?:(?:[/|-]|{MAYBE_OR}) )*"
    left, right = re.sub(rf" {gap}$", "", before).split(), re.sub(rf"^{gap}", "", after).split()
    return {" ".join(words) for size in range(1, 6) for words in (left[-size:], right[:size])}


def second_guesses(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Mark the cases where the variant keeps the baseline's wrong guess, and adds the right one."""
    for position, old in table.replies_where(is_a_wrong_guess, names[:1], positions):
        guess = bare((old.answer or "")[:60])
        if re.search(r"\d", guess) or any(mentions(one, guess) for one in answers_of(old.expected)):
            continue
        for _, new in table.replies_where(lambda score: score.value == 1, names[1:], [position]):
            if mentions(new.answer or "", guess):
                yield position, new.answer or ""


def is_a_wrong_guess(score: Score) -> bool:
    return score.value == 0 and 3 < score.length < 60


def padding(table: ScoreTable, names: Names, positions: list[int]) -> Marked:
    """Under `fields`, mark the cases where only the variant has keys that the answer lacks."""
    if not table.marking.uses("fields"):
        return
    for position in positions:
        old, new = (invented_keys(table.reader.attempts(name, position)) for name in names)
        if new - old:
            yield position, listing(sorted(new - old))


def invented_keys(attempts: list[Attempt]) -> set[str]:
    return {key for one in attempts for key in leaf_names(one.answer) - leaf_names(one.expected)}


SUSPECTS = [
    Suspect(
        "echo",
        echoes,
        "Should a reply pass by repeating the prompt?",
        "On {cases} {variant} copies its input and passes. At {case} it said {quote}.",
        STRICTER,
        "If it should",
        flatters=True,
    ),
    Suspect(
        "hedge",
        hedges,
        "Should a reply pass if it offers several answers?",
        "On {cases} {variant} offers more than one and passes, as at {case} {quote}.",
        STRICTER,
        "If it should",
        flatters=True,
    ),
    Suspect(
        "padding",
        padding,
        "May a reply have fields that the expected answer lacks?",
        "On {cases} {variant} adds fields to its JSON. At {case} it added {quote}.",
        Answer("If not, add a check that compares the whole JSON object.", "--check all=json"),
        "If it may",
        flatters=True,
    ),
]


NAMES = ["chance", "baseline", *(suspect.name for suspect in SUSPECTS)]
