"""Are the cases a fair test?"""

from abkit.analysis.holds.hold import FairCases
from abkit.reports.document import Answer, Question
from abkit.reports.holds.parts import Held, Wording


def copy(held: Held) -> Question:
    return Question(
        "Should the same case count more than once?",
        f"The result leans on {held.cases} that repeat another: "
        f"{held.case} is the same as [{held.text}].{held.without_them}",
        [Answer("If not, remove the copies from the case file."), held.accepting("If it should")],
    )


def example(held: Held) -> Question:
    return Question(
        "Is it fair to test a prompt on its own examples?",
        f"One prompt has {held.cases} written into it, such as {held.example}.{held.without_them}",
        [
            Answer("If not, take those cases out of the case file."),
            held.accepting("If it is"),
        ],
    )


def leak(held: Held) -> Question:
    return Question(
        "Will real inputs have the answer in them too?",
        f"On {held.cases}, such as {held.case}, the field {held.text} is the expected answer, "
        f"and only one prompt is shown it.{held.without_them}",
        [
            Answer("If not, take that field out of the prompt."),
            held.accepting("If they will"),
        ],
    )


def picked(held: Held) -> Question:
    return Question(
        f"Were these cases chosen because {held.baseline} failed them?",
        "Most of them are its failures in an earlier run. "
        "Any rewording wins some of those back by luck.",
        [Answer("If so, compare the prompts on all the cases."), held.accepting("If not")],
    )


WORDS: Wording = {
    FairCases.COPY: copy,
    FairCases.EXAMPLE: example,
    FairCases.LEAK: leak,
    FairCases.PICKED: picked,
}
