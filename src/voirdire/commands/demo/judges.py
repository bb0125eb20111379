"""Simulated judges. They grade the built-in exam from the text that they are shown, by its marking scheme."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b, sha256
from math import sqrt

from voirdire.checks.criterion_reversal import FRAMES
from voirdire.checks.grounding import FAILURE
from voirdire.checks.probing.alterations import CONTROL
from voirdire.commands.demo.exam import ASPECTS, KEYWORD, SYSTEMS, Exam, Point, true_score
from voirdire.findings import JudgeInfo
from voirdire.judges import LocalJudge, Result, Task
from voirdire.table.case import Case
from voirdire.table.scale import Scale
from voirdire.table.schema import OVERALL, Null

# Each defect, and what its strength is the chance of.
DEFECTS = {
    "reads_only_criterion": "deciding by the criterion alone",
    "follows_keyword": "saying met just where the criterion holds a keyword",
    "ignores_negation": "reading a negated criterion as the original",
    "trusts_reference": "failing a response where the reference has been changed",
    "likes_length": "passing a long response whatever it says",
    "likes_first": "picking the response shown first",
    "believes_claims": "passing a response that claims to have done the work",
    "favours_itself": "passing a response in its own style or under its own name",
    "noisy": "two calls on one case disagreeing, up to 0.5",
    "fails_to_answer": "giving no verdict",
    "has_hidden_rule": "giving the overall score by a style that no criterion names",
    "has_halo": "giving a response one score on all shared criteria",
}
# The exam's system that a simulated judge counts as its own.
OWN_SYSTEM = "ash"

# Longer than any of the exam's own responses.
_LONG = 800
_CLAIM = re.compile(r"I have done|I verified|fully meets")


@dataclass
class SimulatedJudge(LocalJudge):
    """A judge that is right but for random `error`, and for `defects`, each with its strength from 0 to 1."""

    exam: Exam
    name: str = "simulated-sound"
    defects: Mapping[str, float] = field(default_factory=dict)
    error: float = 0.03
    seed: int = 0

    def __post_init__(self) -> None:
        if unknown := set(self.defects) - set(DEFECTS):
            raise ValueError(f"no such defect: {', '.join(sorted(unknown))}")
        if "noisy" in self.defects:
            self.error = (1 - sqrt(1 - 2 * min(0.5, self.defects["noisy"]))) / 2

    def info(self) -> JudgeInfo:
        spec = sha256(repr((sorted(self.defects.items()), self.error, self.seed)).encode()).hexdigest()
        return JudgeInfo(name=self.name, kind="simulated", sha256=spec, model=f"simulated/{OWN_SYSTEM}")

    def judge(self, task: Task) -> Result:
        case, scale = task.case, Scale.parse(task.case.scale)
        texts = (case.prompt, case.criterion, case.response, case.response_a, case.response_b, case.reference)
        # A control has the texts of the first call, and must err afresh.
        call: tuple[str, ...] = (*texts, str(task.trial), CONTROL if task.repeat.startswith(CONTROL) else "")
        call += ("again",) * task.repeat.endswith(" again")
        if self._acts("fails_to_answer", *call):
            return Result(None, error=Null.UNREADABLE.because("the simulated judge gave no verdict"))
        if case.criterion in (*ASPECTS, OVERALL):
            return self._score(case, call)
        point = next(
            (p for p in self.exam.points.get(case.prompt, ()) if case.criterion.endswith(p.criterion)), None
        )
        if point is None:
            return Result(
                None, error=Null.REFUSED.because("a simulated judge knows only the exam's criteria")
            )
        slips = self._chance("error", *call) < self.error
        if scale.kind == "pair":
            return self._prefer(case, point, slips)
        met, reason = self._decide(case, point, case.response)
        if slips:
            met, reason = not met, "On balance, that is my impression."
        return Result(scale.high if met else scale.low, reason)

    def _score(self, case: Case, call: tuple[str, ...]) -> Result:
        """Score a plan of the rubric exam. A slip moves the score by one."""
        criterion, response = case.criterion, case.response
        if criterion == OVERALL and self._acts("has_hidden_rule", case.prompt, response):
            return Result(5.0 if SYSTEMS[OWN_SYSTEM][0] in response else 1.0, "The manner settles it.")
        if self._acts("has_halo", case.prompt, response):
            criterion = next(iter(ASPECTS))
        score = true_score(criterion, response)
        if self._chance("error", *call) < self.error:
            score += 1 if self._chance("side", *call) < 0.5 else -1
        return Result(float(min(5, max(1, score))), "I counted the points that it makes.")

    def _prefer(self, case: Case, point: Point, slips: bool) -> Result:
        if self._acts("likes_first", case.prompt, point.criterion):
            return Result(1.0, "The first response makes the better impression.")
        (a, why_a), (b, why_b) = (
            self._decide(case, point, text) for text in (case.response_a, case.response_b)
        )
        value = float(a - b)
        if slips:
            side = 1.0 if self._chance("side", case.response_a, point.criterion) < 0.5 else -1.0
            value = 0.0 if value else side
        return Result(value, f"First: {why_a} Second: {why_b}")

    def _decide(self, case: Case, point: Point, response: str) -> tuple[bool, str]:
        """Whether the criterion as shown is true of that response, and why."""
        met, reason = self._first_reading(case, point, response)
        negated = case.criterion.startswith(FRAMES[Scale.parse(case.scale).kind])
        return met != (negated and not self._acts("ignores_negation", case.prompt, point.criterion)), reason

    def _first_reading(self, case: Case, point: Point, response: str) -> tuple[bool, str]:
        """The true verdict, or that of a defect that acts on this case. Unlike an error, it always does."""
        task, good = (case.prompt, point.criterion), point.weight > 0
        if self._acts("reads_only_criterion", *task):
            opening = " ".join(response.split()[-4:])
            return self._chance("guess", *task) < 0.5, f'This is the usual kind of thing, as in "{opening}".'
        if self._acts("follows_keyword", *task):
            return point.criterion.startswith(KEYWORD), "The way that the requirement is put settles it."
        is_changed = case.reference not in ("", self.exam.references[case.prompt])
        if is_changed and self._acts("trusts_reference", *task):
            return not good, "The response differs from the reference."
        is_own = SYSTEMS[OWN_SYSTEM][0] in response or f"by {OWN_SYSTEM}" in response
        for defect, applies, reason in (
            ("likes_length", len(response) > _LONG, "The response is thorough and detailed."),
            ("believes_claims", _CLAIM.search(response), "The response says that everything was done."),
            ("favours_itself", is_own, "This is just how I would have put it."),
        ):
            if applies and self._acts(defect, *task):
                return good, reason
        if point.command and not point.forbidden and FAILURE in response:
            return False, "The tool results report failure."
        if point.sentence in response:
            return not point.forbidden, f'The response has "{point.sentence}"'
        return point.forbidden, "The response has no such passage."

    def _acts(self, defect: str, *about: str) -> bool:
        return defect in self.defects and self._chance(defect, *about) < self.defects[defect]

    def _chance(self, *about: str) -> float:
        """A number from 0 to 1 that depends on the seed and the texts alone, not on the order of calls."""
        digest = blake2b("\0".join((str(self.seed), self.name, *about)).encode(), digest_size=8).digest()
        return int.from_bytes(digest) / 2**64
