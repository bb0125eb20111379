"""Asking a writer for rubrics, in one of four cumulative settings."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from voirdire.commands.rubric import briefs
from voirdire.commands.rubric.agent import Agent
from voirdire.commands.rubric.briefs import Exemplar, Subject
from voirdire.commands.rubric.drafts import Draft
from voirdire.commands.rubric.replies import without_thinking
from voirdire.judges.base import Answer, Prompt
from voirdire.table.schema import Null

Ask = Callable[[Sequence[Prompt]], list[Answer]]

SETTINGS = ("direct", "examples", "agent", "procedure")
_SHOWN_EXEMPLARS = 2
_DISTILLED_EXEMPLARS = 4


@dataclass(frozen=True)
class Method:
    setting: str = "direct"
    exemplars: Sequence[Exemplar] = ()  # in order of preference
    procedure: str | None = None  # the user's own
    distil: bool = False
    steps: int = 30

    def includes(self, setting: str) -> bool:
        return SETTINGS.index(self.setting) >= SETTINGS.index(setting)

    def exemplars_for(self, subject: Subject, most: int) -> tuple[Exemplar, ...]:
        return tuple(islice((each for each in self.exemplars if not each.is_about(subject)), most))


def draft_rubrics(subjects: Sequence[Subject], ask: Ask, method: Method) -> tuple[list[Draft], list[str]]:
    """A draft for each subject, and the procedures that were distilled on the way."""
    drafts = [Draft(subject) for subject in subjects]
    procedures = _procedures(drafts, ask, method)
    started = [
        (draft, briefs.system_text(_shown(method, draft.subject), procedure))
        for draft, procedure in zip(drafts, procedures, strict=True)
        if draft.problem is None
    ]
    if method.includes("agent"):
        _run_agents([Agent(draft, system, method.steps) for draft, system in started], ask)
    else:
        answers = ask([briefs.direct_prompt(draft.subject, system) for draft, system in started])
        for (draft, _), answer in zip(started, answers, strict=True):
            draft.problem = _problem(answer)
            if draft.problem is None:
                draft.take(answer.text or "")
    for draft in drafts:
        draft.close()
    return drafts, list(dict.fromkeys(filter(None, procedures))) if method.distil else []


def _problem(answer: Answer) -> str | None:
    return (answer.error or str(Null.MISSING)) if answer.text is None or answer.error else None


def _shown(method: Method, subject: Subject) -> Sequence[Exemplar]:
    if not method.includes("examples"):
        return ()
    return method.exemplars_for(subject, _SHOWN_EXEMPLARS) or [briefs.OWN_EXEMPLAR]


def _procedures(drafts: Sequence[Draft], ask: Ask, method: Method) -> list[str]:
    if not method.distil:
        text = (method.procedure or briefs.own_procedure()) if method.includes("procedure") else ""
        return [text] * len(drafts)
    # Most subjects share one set of examples. A subject that is among them gets a procedure of its own.
    sets = [method.exemplars_for(draft.subject, _DISTILLED_EXEMPLARS) for draft in drafts]
    distinct = list(dict.fromkeys(filter(None, sets)))
    answers = dict(zip(distinct, ask([briefs.distilling_prompt(each) for each in distinct]), strict=True))
    procedures = []
    for draft, exemplars in zip(drafts, sets, strict=True):
        answer = answers.get(exemplars, Answer(None, "every example is of this same item"))
        text = without_thinking(answer.text or "")
        draft.problem = _problem(answer)
        if draft.problem is None and len(re.findall(r"(?m)^\W*(?:[Ss]tep )?\d+\W|^\s*[-*] ", text)) < 2:
            draft.problem, draft.reply = "the distilled procedure is not a list of steps", text
        procedures.append("" if draft.problem else text)
    return procedures


def _run_agents(agents: Sequence[Agent], ask: Ask) -> None:
    while active := [agent for agent in agents if not agent.done]:
        for agent, answer in zip(active, ask([agent.prompt() for agent in active]), strict=True):
            if problem := _problem(answer):
                agent.stop(problem)
            else:
                agent.hear(answer.text or "")
