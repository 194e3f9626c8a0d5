"""Does the score measure what you want?"""

from dataclasses import replace

from abkit.analysis.holds.hold import RightScore
from abkit.analysis.holds.reading import UNSURE
from abkit.reports.document import Answer, Question
from abkit.reports.holds.parts import Held, Wording, outcome
from abkit.reports.phrases import kit_command
from abkit.scoring.score import ALL_ITEMS, ANY_ITEM, BY_ANSWER
from abkit.scoring.table import ScoreTable
from abkit.text import as_text, count, one_line

STRICTER = Answer("If not, use a stricter --score, such as exact.")
RARER = Answer("If so, add cases that have the rarer answers, or use a stricter --score.")


def whose_replies(held: Held) -> str:
    hold = held.hold
    some = f"{count(hold.count, 'reply')} from {hold.variant}"
    other = held.variant if hold.variant == held.baseline else held.baseline
    return (
        f"{some} and {hold.total - hold.count:,} from {other}" if hold.total > hold.count else some
    )


def said_for(held: Held, most: int = 1) -> str:
    sentences = []
    for sample in [*held.hold.samples, held.hold.sample][:most]:
        if sample:
            expected = one_line(as_text(sample.case.get(held.table.marking.expected)), 40)
            said = f"{held.hold.variant} said {ending(sample.text)!r}"
            sentences.append(f"At [{sample.case.title}], {said}, and {expected!r} was expected.")
    return " ".join(sentences)


def with_flag(held: Held, condition: str, flag: str) -> Answer:
    """Offer a flag with the figures that it gives. A run that stops early would stop elsewhere."""
    if held.table.rules.adaptive:
        return Answer(f"{condition}, score the replies again.", flag)
    return Answer(f"{condition}, {outcome(held.hold.readings[flag])}.", flag)


def ending(text: str) -> str:
    """That is where a long reply has its answer."""
    text = one_line(text)
    return text if len(text) <= 60 else "..." + text[-57:]


def form(held: Held) -> Question:
    counted = with_flag(held, "If it counts", BY_ANSWER)
    if UNSURE in held.hold.readings:
        also = "That would be held too, since the kit is unsure of many replies."
        counted = replace(counted, text=f"{counted.text} {also}")
    return Question(
        "Does a right answer count if it is not written exactly as expected?",
        f"{whose_replies(held)} may have failed only for that. {said_for(held)}",
        [counted, Answer(f"If not, {held.as_scored}.", "--score exact")],
    )


def unsure(held: Held) -> Question:
    other = f"If they are all scored the other way, {outcome(held.hold.readings[UNSURE])}."
    mark = "To be sure, make both prompts end with a line such as 'Answer: ...', and run again."
    return Question(
        "Were these replies read rightly?",
        f"The kit is unsure of {whose_replies(held)}. {other} {said_for(held, most=3)}",
        [
            Answer(mark),
            Answer(
                "Or have the replies read by a model (--score judge) or by you (--score people)."
            ),
            held.accepting("If you have read them and agree with their scores"),
        ],
    )


def lists(held: Held) -> Question:
    answers = [
        with_flag(held, "If it needs all", ALL_ITEMS),
        with_flag(held, "If any one is enough", ANY_ITEM),
    ]
    if held.table.scorer.key.has_tags:
        answers.append(held.accepting("If the answer is one text, and no list"))
    return Question(
        "Where the expected answer is a list, does a reply need all of its items?",
        f"It matters for {whose_replies(held)}. {said_for(held)}",
        answers,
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
            Answer("If not, read a reply with --details, and correct that flag."),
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
    fact = "Every reply scored 0."
    if held.hold.sample and held.hold.sample.case.get(held.table.marking.expected) is not None:
        fact += f" {said_for(held)}"
    mend = Answer("If some are right, choose another --score, or correct the expected answers.")
    return Question(
        "Is every reply really wrong?", fact, [mend, held.accepting("If all are wrong")]
    )


def no_rival(held: Held) -> Question:
    return Question(
        "Which prompt should it be compared with?",
        "A preference takes two prompts, and this run has one.",
        [Answer("Add a second prompt.")],
    )


def guessing(held: Held) -> Question:
    hold = held.hold
    fact = (
        f"If its replies are dealt out to the cases at random, they still score {hold.figure:.0%}"
    )
    if hold.sample:
        fact += (
            f" ({held.baseline}'s score {hold.against:.0%}). For example, it said {held.example}"
        )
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
        f"On {held.cases} {held.variant} does that and passes, "
        f"as at {held.example}.{held.without_them}",
        [STRICTER, held.accepting("If it should")],
    )


def hedge(held: Held) -> Question:
    return Question(
        "Should a reply pass if it offers several answers?",
        f"On {held.cases} {held.variant} does that and passes, "
        f"as at {held.example}.{held.without_them}",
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
    mend = "If not, check the scorer, or use easier cases."
    if held.hold.otherwise and held.hold.otherwise.verdict == "better":
        mend = f"If not, drop --goal, and ship {held.variant} for its gain."
    return Question(
        "Would a worse prompt score any lower on these cases?",
        f"The baseline, {held.baseline}, is not shown to do much better than guessing, "
        "so almost anything looks as good.",
        [Answer(mend), held.accepting("If it would")],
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
        [rate, held.accepting("To go by the judge instead")],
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
        [rate, held.accepting("To ignore the ratings instead")],
    )


def carried(held: Held) -> Question:
    assert held.hold.carried
    reason = held.hold.carried.reason.rstrip(".")
    return Question(
        "Do these scores tell the whole story?",
        f"They were copied from other results, with this warning: {reason}.",
        [
            Answer("If not, run report on the original log by itself, or do as it says."),
            held.accepting("If they do"),
        ],
    )


WORDS: Wording = {
    RightScore.FORM: form,
    RightScore.UNSURE: unsure,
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
