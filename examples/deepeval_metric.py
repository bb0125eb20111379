"""A Grader as a DeepEval metric.

A case with no score raises. With `ErrorConfig(ignore_errors=True)`, DeepEval records the error and goes on.
"""

from deepeval.metrics import BaseMetric
from deepeval.test_case import LLMTestCase

import voirdire

# Outside the metric, which DeepEval copies for each case.
grader = voirdire.Grader("judge.toml", rubric=["Gives a date.", {"criterion": "Is rude.", "weight": -2}])


class RubricMetric(BaseMetric):
    def __init__(self, threshold: float = 0.5):
        self.threshold = threshold

    def measure(self, test_case: LLMTestCase, *_, **__) -> float:
        output, reference = test_case.actual_output, test_case.expected_output
        return self._keep(grader.grade(output, prompt=test_case.input, reference=reference))

    async def a_measure(self, test_case: LLMTestCase, *_, **__) -> float:
        output, reference = test_case.actual_output, test_case.expected_output
        return self._keep(await grader.agrade(output, prompt=test_case.input, reference=reference))

    def _keep(self, grade: voirdire.Grade) -> float:
        self.score, self.reason, self.error = grade.score, grade.explanation, grade.error
        self.success = grade.score is not None and grade.score >= self.threshold
        return grade.require_score()

    def is_successful(self) -> bool:
        return self.error is None and bool(self.success)

    @property
    def __name__(self) -> str:
        return "Rubric"
