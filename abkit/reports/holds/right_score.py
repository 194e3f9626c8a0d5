"""Does the score measure what you want?"""

from abkit.analysis.holds.hold import RightScore
from abkit.console import shell_words
from abkit.reports.document import Answer, Question
from abkit.reports.holds.parts import Held, Wording, outcome
from abkit.reports.phrases import kit_command
from abkit.scoring.score import Reading, Way
from abkit.scoring.table import ScoreTable
from abkit.text import as_text, count, one_line

STRICTER = Answer("If not, use a stricter --score, or --extract the one answer.")
RARER = Answer("If so, add cases that have the rarer answers, or use a stricter --score.")


def as_flag(reading: Reading) -> str:
    """What the user would do to have the replies read so."""
    if reading.way is Way.WHOLE_REPLY:
        return "the whole reply, where nothing could be extracted"
    return f"{reading.way.value} {shell_words([reading.choice]) if reading.choice else ''}".strip()


def whose_replies(held: Held) -> str:
    hold = held.hold
    some = f"{count(hold.count, 'reply')} of {hold.variant}"
    other = held.variant if hold.variant == held.baseline else held.baseline
    return f"{some} and {hold.total - hold.count:,} of {other}" if hold.total > hold.count else some


def said_for(held: Held) -> str:
    assert held.hold.sample
    expected = one_line(as_text(held.hold.sample.case.get(held.table.marking.expected)), 40)
    return f"At {held.case}, {held.hold.variant} said {one_line(held.text, 60)!r} for {expected!r}."


def form(held: Held) -> Question:
    assert held.hold.otherwise and held.hold.reading
    return Question(
        "Does a right answer count if it is not written exactly as expected?",
        f"That is why {whose_replies(held)} fail. {said_for(held)}",
        [
            Answer(f"If it counts, {outcome(held.hold.otherwise)}.", as_flag(held.hold.reading)),
            Answer(f"If not, {held.as_scored}.", "--score exact"),
        ],
    )


def near_miss(held: Held) -> Question:
    return Question(
        "Are some of the failed replies really right?",
        f"{whose_replies(held)} fail though they have every word of the answer, "
        f"and they could change the verdict. {said_for(held)}",
        [
            Answer(
                "If so, score only the reply's final answer, or --extract it.", "--score answer"
            ),
            Answer(f"If not, {held.as_scored}.", "--score exact"),
        ],
    )


def lists(held: Held) -> Question:
    assert held.hold.otherwise
    return Question(
        "Where the expected answer is a list, does a reply need all of its items?",
        f"It matters for {whose_replies(held)}. {said_for(held)}",
        [
            Answer(f"If it needs all, {outcome(held.hold.otherwise)}.", "--lists all"),
            Answer(f"If any one will do, {held.as_scored}.", "--lists any"),
        ],
    )


def missed(held: Held) -> Question:
    return Question(
        "Should an answer count if your pattern does not match it?",
        f"On {held.cases} --extract found nothing in a reply that has the answer, "
        f"as at {held.example}.{held.without_them}",
        [Answer("If it should, widen --extract to fit both prompts."), held.accepting("If not")],
    )


def unread(held: Held) -> Question:
    hold, marking = held.hold, held.table.marking
    steps = [f"--extract '{marking.extract}'"] if marking.extract else []
    if key := held.table.experiment.variant(hold.variant).json_key:
        steps.append(f"--json-key {key}")
    how = " and ".join(steps) or f"--score {marking.name}"
    return Question(
        f"Does {how} fit the replies?",
        f"It found no answer in {hold.count:,} of {hold.variant}'s {hold.total:,} replies, "
        "so they all scored 0.",
        [
            Answer("If not, read a reply with --details, and correct it."),
            held.accepting("If it does"),
        ],
    )


def only_tool_calls(held: Held) -> Question:
    hold = held.hold
    return Question(
        "Did you mean to score tool calls?",
        f"{hold.count:,} of {hold.variant}'s {hold.total:,} replies are tool calls with no text, "
        "so they scored 0.",
        [
            Answer("If so, they can be scored with no new calls.", "--score tools"),
            held.accepting("If not"),
        ],
    )


def turned_away(held: Held) -> Question:
    hold = held.hold
    return Question(
        f"Can this model take {hold.variant}'s requests?",
        f"{hold.count:,} of its {hold.total:,} requests got no answer; "
        f"the server's word for most is {hold.subjects[0].replace('_', ' ')!r}.",
        [
            Answer("If not, change the model or its settings."),
            held.accepting("If the prompt is to blame"),
        ],
    )


def all_zero(held: Held) -> Question:
    return Question(
        "Are the scorer and the expected answers right?",
        "Every reply scored 0, so the prompts cannot be told apart.",
        [
            Answer("If not, compare a reply with its answer, and correct them."),
            held.accepting("If they are"),
        ],
    )


def no_rival(held: Held) -> Question:
    return Question(
        "Which prompt should it be compared with?",
        "A preference takes two prompts, and this run has one.",
        [Answer("Add a second prompt.")],
    )


def guessing(held: Held) -> Question:
    hold = held.hold
    fact = f"Its replies also score {hold.figure:.0%} against other cases' answers"
    if hold.sample:
        fact += f", and {held.baseline}'s {hold.against:.0%}. One of them is {held.example}"
    return Question(
        f"Is {hold.variant} only guessing?", f"{fact}.", [RARER, held.accepting("If not")]
    )


def both_constant(held: Held) -> Question:
    hold = held.hold
    return Question(
        "Do the prompts say the same whatever they are asked?",
        f"Both say {one_line(hold.subjects[0], 40)!r} in {hold.count:,} of "
        f"{count(hold.total, 'pair')}, so their agreement shows little.",
        [
            Answer("If so, check the server and the prompts, or add other kinds of case."),
            held.accepting("If that is the right reply"),
        ],
    )


def echo(held: Held) -> Question:
    return Question(
        "Should a reply pass by repeating the prompt?",
        f"On {held.cases} {held.variant} passes so, as at {held.example}.{held.without_them}",
        [STRICTER, held.accepting("If it should")],
    )


def hedge(held: Held) -> Question:
    return Question(
        "Should a reply pass if it offers several answers?",
        f"On {held.cases} {held.variant} passes so, as at {held.example}.{held.without_them}",
        [STRICTER, held.accepting("If it should")],
    )


def padding(held: Held) -> Question:
    return Question(
        "May a reply have fields that the expected answer lacks?",
        f"On {held.cases} only {held.variant} adds some, as at {held.example}.{held.without_them}",
        [
            Answer("If not, check the whole object too.", "--check all=json"),
            held.accepting("If it may"),
        ],
    )


def no_skill(held: Held) -> Question:
    mend = "If not, check the scorer, or use cases that it can do."
    if held.hold.otherwise and held.hold.otherwise.verdict == "better":
        mend = f"If not, drop --goal, and ship {held.variant} for its gain."
    return Question(
        "Could these cases show a loss?",
        f"{held.baseline} itself scores only {held.hold.figure * 100:.1f} points more than "
        "guessing would, so almost anything looks as good.",
        [Answer(mend), held.accepting("If they could")],
    )


def rating_command(table: ScoreTable) -> str:
    """The command by which a person rates these pairs."""
    rules = table.rules
    words = ["rate", str(table.store.path or "FILE")]
    if rules.baseline:
        words += ["--baseline", rules.baseline]
    if rules.singly or (rules.unit and not rules.unit_was_found):
        words += ["--unit", rules.unit or "none"]
    is_unlogged = table.experiment.past.recorded and not table.store.path
    return kit_command(*words) + (" (run with --log FILE first)" if is_unlogged else "")


def judge_only(held: Held) -> Question:
    rate = Answer(
        f"To find out, rate {count(held.hold.count, 'pair')} yourself.", rating_command(held.table)
    )
    return Question(
        "Would people agree with the judge?",
        "Only a model has compared the replies, and people often disagree with one.",
        [rate, held.accepting("If you trust the judge")],
    )


def poor_judge(held: Held) -> Question:
    fact = "It said the same of every reply."
    if held.hold.cause is RightScore.JUDGE_BY_ORDER:
        fact = (
            f"In {held.hold.figure:.0%} of the pairs it changed its mind when the two replies "
            "changed places."
        )
    other = Answer("If not, use another --judge-model, or rate the replies yourself.")
    return Question(
        "Can this judge tell the replies apart?", fact, [other, held.accepting("If it can")]
    )


def judge_overruled(held: Held) -> Question:
    return Question(
        "Should the judge's score still pass --min-score?",
        f"People's ratings show {held.variant} to be worse, "
        "and that floor is on the judge's score.",
        [Answer("If not, drop --min-score."), held.accepting("If it should")],
    )


def ratings_against(held: Held) -> Question:
    rate = Answer(
        f"To find out, rate {count(held.hold.count, 'more pair')}.", rating_command(held.table)
    )
    return Question(
        f"Do people prefer {held.baseline}?",
        f"The ratings so far are against {held.variant}, but they are too few to decide.",
        [rate, held.accepting("If you set them aside")],
    )


def carried(held: Held) -> Question:
    assert held.hold.carried
    reason = held.hold.carried.reason.rstrip(".")
    return Question(
        "Can these scores be taken as they are?",
        f"They came with this doubt: {reason}.",
        [
            Answer("If not, mend that, or report on the log that they came from."),
            held.accepting("If they can"),
        ],
    )


WORDS: Wording = {
    RightScore.FORM: form,
    RightScore.NEAR_MISS: near_miss,
    RightScore.LIST: lists,
    RightScore.MISSED: missed,
    RightScore.UNREAD: unread,
    RightScore.ONLY_TOOL_CALLS: only_tool_calls,
    RightScore.ALL_TURNED_AWAY: turned_away,
    RightScore.ALL_ZERO: all_zero,
    RightScore.NO_RIVAL: no_rival,
    RightScore.CHANCE: guessing,
    RightScore.GUESSING: guessing,
    RightScore.BOTH_CONSTANT: both_constant,
    RightScore.ECHO: echo,
    RightScore.HEDGE: hedge,
    RightScore.PADDING: padding,
    RightScore.NO_SKILL: no_skill,
    RightScore.JUDGE_ONLY: judge_only,
    RightScore.JUDGE_CONSTANT: poor_judge,
    RightScore.JUDGE_BY_ORDER: poor_judge,
    RightScore.JUDGE_OVERRULED: judge_overruled,
    RightScore.RATINGS_AGAINST: ratings_against,
    RightScore.CARRIED: carried,
}
