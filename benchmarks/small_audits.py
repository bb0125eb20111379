"""What a whole audit of a sound simulated judge costs in calls, and how many findings it leaves open.

python -m benchmarks.small_audits [--seeds 100] [--items 150] [--criteria 1] [--baseline 0b1212e]

The judge errs at random on 3% of its calls, and 70% of the rows are met. `--baseline` first runs the same
audits with the source of that commit.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from random import Random
from statistics import median

import voirdire

_NEGATION = "It is not the case that the following is true: "


def audit(seed: int, items: int = 150, criteria: int = 1, **options: object) -> voirdire.Report:
    random, rows = Random(seed), []
    for item in range(items):
        facts = {
            f"Depot {item}-{n} shipped {random.randint(100, 999)} crates.": random.random() < 0.7
            for n in range(criteria)
        }
        filler = "The roads were clear. " * random.randint(1, 9)
        response = f"Bulletin {item}. {filler}{' '.join(fact for fact in facts if facts[fact])}"
        case = {"item": item, "prompt": f"Write bulletin {item}.", "response": response}
        rows += [case | {"criterion": f"States: {fact}", "label": int(met)} for fact, met in facts.items()]

    def simulated(case: voirdire.Case) -> tuple[bool, str]:
        fact = case.criterion.partition("States: ")[2]
        is_there = fact in case.response
        is_met = is_there != case.criterion.startswith(_NEGATION)
        return is_met != (random.random() < 0.03), f'"{fact}"' if is_there else "It is not there."

    return voirdire.audit(rows, simulated, store=None, concurrency=1, **options)


def measure(seeds: range, items: int, criteria: int) -> None:
    calls, decided = [], 0
    left: Counter[str] = Counter()
    failed: Counter[str] = Counter()
    for seed in seeds:
        report = audit(seed, items, criteria)
        calls.append(report.usage.calls)
        decided += sum(finding.status in ("pass", "fail", "inconclusive") for finding in report.findings)
        left.update(finding.check for finding in report.findings if finding.status == "inconclusive")
        failed.update(finding.check for finding in report.findings if finding.status == "fail")
    plan = audit(seeds[0], items, criteria, dry_run=True)
    foreseen = re.findall(r"about ([\d,]+) (?:judge )?calls", " ".join(plan.notes))
    print(
        f"voirdire {voirdire.__version__}: a median of {median(calls):,.0f} calls ({min(calls):,} to "
        f"{max(calls):,}); inconclusive: {left.total() / decided:.1%} of {decided:,} findings {dict(left)}; "
        f"fails: {dict(failed)}. A dry run foresees {plan.planned.calls:,} calls, and for probes "
        f"{' and at most '.join(foreseen)}.",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--items", type=int, default=150)
    parser.add_argument("--criteria", type=int, default=1)
    parser.add_argument("--baseline", metavar="COMMIT")
    given = parser.parse_args()
    if given.baseline:
        with tempfile.TemporaryDirectory() as folder:
            source = subprocess.run(
                ["git", "archive", given.baseline, "src"], check=True, capture_output=True
            )
            subprocess.run(["tar", "-xC", folder], input=source.stdout, check=True)
            same = [sys.executable, __file__, *sys.argv[1:], "--baseline="]
            subprocess.run(same, env=os.environ | {"PYTHONPATH": f"{folder}/src"}, check=True)
    measure(range(given.first_seed, given.first_seed + given.seeds), given.items, given.criteria)
