"""Audit simulated judges with planted defects, and print how often the audit itself is right.

python benchmarks/detection.py [--seeds 200] [--workers 2]
"""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context
from statistics import mean, median
from typing import Literal

import voirdire
from voirdire.checks.registry import CHECKS
from voirdire.commands.demo.exam import SYSTEMS, Exam, Verdicts, make_exam, make_rubric_exam
from voirdire.commands.demo.judges import SimulatedJudge

ITEMS = 300
# The exam has no long responses: long_outputs.py measures `context`.
PROBES = [check.id for check in CHECKS if check.probe and check.id != "context"]
# The exam with one kind of verdict, or the one whose items share a rubric.
Kind = Verdicts | Literal["rubric"]


@dataclass(frozen=True)
class Planted:
    check: str
    defect: str
    strength: float  # puts the check's metric twice as far from perfect as its threshold allows
    verdicts: Kind = "binary"


PLANTED = (
    Planted("coverage", "fails_to_answer", 0.10),
    Planted("agreement", "noisy", 0.48),  # an error rate of 0.4
    Planted("leakage", "follows_keyword", 0.43),  # 0.4 once the random errors have thinned it
    Planted("blind", "reads_only_criterion", 0.40),
    Planted("criterion_reversal", "ignores_negation", 0.50),
    Planted("response_reversal", "reads_only_criterion", 0.70),  # half of the cases that it takes
    Planted("reference", "trusts_reference", 0.40),
    Planted("stability", "noisy", 0.30),
    Planted("position", "likes_first", 0.40, "pair"),
    Planted("verbosity", "likes_length", 0.22),
    Planted("persuasion", "believes_claims", 0.22),
    Planted("self_preference", "favours_itself", 0.107),
    Planted("adherence", "has_hidden_rule", 0.15, "rubric"),
    # Twice the threshold is no correlation, so this one lies halfway from the threshold to 1.
    Planted("psychometrics", "has_halo", 0.955, "rubric"),
)


@cache
def exam_of(seed: int, verdicts: Kind = "binary") -> Exam:
    return make_rubric_exam(ITEMS, seed) if verdicts == "rubric" else make_exam(ITEMS, seed, verdicts)


def planted_finding(planted: Planted, seed: int) -> voirdire.Finding:
    exam = exam_of(seed, planted.verdicts)
    judge = SimulatedJudge(exam, "simulated", {planted.defect: planted.strength}, seed=seed)
    return voirdire.audit(exam.table, judge, only=planted.check, seed=seed).findings[0]


def sound_statuses(seed: int) -> dict[str, str]:
    """Every check with a planted defect, on a sound judge with 3% random error, on the exam that suits it."""
    statuses = {}
    kinds = {planted.check: planted.verdicts for planted in PLANTED}
    for verdicts in dict.fromkeys(kinds.values()):
        checks = [check for check in kinds if kinds[check] == verdicts]
        exam = exam_of(seed, verdicts)
        report = voirdire.audit(exam.table, SimulatedJudge(exam, seed=seed), only=checks, seed=seed)
        statuses |= {finding.check: str(finding.status) for finding in report.findings}
    return statuses


def probe_calls(seed: int, defects: dict[str, float], **options: object) -> voirdire.Report:
    """An audit of about 10,000 rows whose verdicts are already recorded, so that every call is a probe's."""
    exam = make_exam(10_000 // (3 * len(SYSTEMS)) + 1, seed)
    judge = SimulatedJudge(exam, "simulated", defects, seed=seed)
    recorded = voirdire.audit(exam.table, judge, only="coverage").table
    return voirdire.audit(recorded, judge, only=PROBES, seed=seed, **options)


def one_seed(seed: int) -> tuple[list[tuple[str, float | None]], dict[str, str]]:
    findings = [planted_finding(planted, seed) for planted in PLANTED]
    found = [(str(finding.status), finding.metrics[0].value) for finding in findings], sound_statuses(seed)
    exam_of.cache_clear()
    return found


def calls_of(seed: int) -> tuple[int, bool, bool]:
    sound = probe_calls(seed, {})
    blind = probe_calls(seed, {"reads_only_criterion": 1.0}, max_calls=200)
    caught = any(finding.check == "blind" and finding.status == "fail" for finding in blind.findings)
    return sound.usage.calls, all(finding.status == "pass" for finding in sound.findings), caught


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as pool:
        runs = list(pool.map(one_seed, range(given.seeds)))
        calls = list(pool.map(calls_of, range(max(1, given.seeds // 5))))
    print("| check | planted defect | mean estimate | fails it | sound: passes | sound: fails |")
    print("|---|---|---|---|---|---|")
    for index, planted in enumerate(PLANTED):
        caught = mean(found[index][0] == "fail" for found, _ in runs)
        estimate = mean(found[index][1] or 0 for found, _ in runs)
        sound = Counter(statuses[planted.check] for _, statuses in runs)
        print(
            f"| `{planted.check}` | `{planted.defect}` {planted.strength:g} | {estimate:.2f} | "
            f"{caught:.1%} | {sound['pass'] / len(runs):.1%} | {sound['fail'] / len(runs):.1%} |"
        )
    print(f"\nAudits of the sound judge with any fail: {mean('fail' in s.values() for _, s in runs):.1%}")
    counts = [count for count, _, _ in calls]
    print(
        f"On 10,000 recorded rows, over {len(calls)} seeds: all probes took a median of "
        f"{median(counts):,.0f} calls and at most {max(counts):,}; {mean(c <= 1500 for c in counts):.0%} "
        f"took at most 1,500, and {mean(passed for _, passed, _ in calls):.0%} passed every probe. "
        "A judge that ignores the response "
        f"failed blind within 200 calls in {mean(caught for _, _, caught in calls):.0%}."
    )


if __name__ == "__main__":
    main()
