"""A Grader as an Inspect scorer. A sample with no score is unscored, which Inspect's metrics leave out."""

from inspect_ai.scorer import Score, Target, mean, scorer, stderr
from inspect_ai.solver import TaskState

import voirdire

grader = voirdire.Grader("judge.toml", rubric=["Gives a date.", {"criterion": "Is rude.", "weight": -2}])


@scorer(metrics=[mean(), stderr()])
def rubric():
    async def score(state: TaskState, target: Target) -> Score:
        grade = await grader.agrade(state.output.completion, prompt=state.input_text, reference=target.text)
        if grade.score is None:
            return Score.unscored(explanation=grade.error)
        return Score(value=grade.score, explanation=grade.explanation, metadata=grade.verdicts)

    return score
