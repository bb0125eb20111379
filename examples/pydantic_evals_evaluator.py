"""A Grader as a pydantic-evals evaluator. A case with no score is listed in its `evaluator_failures`."""

from dataclasses import dataclass

from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext

import voirdire

grader = voirdire.Grader("judge.toml", rubric=["Gives a date.", {"criterion": "Is rude.", "weight": -2}])


@dataclass
class Rubric(Evaluator):
    async def evaluate(self, ctx: EvaluatorContext) -> EvaluationReason:
        grade = await grader.agrade(ctx.output, prompt=ctx.inputs, reference=ctx.expected_output)
        return EvaluationReason(value=grade.require_score(), reason=grade.explanation)
