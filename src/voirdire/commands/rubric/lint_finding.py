"""The `rubric_lint` finding."""

from collections import Counter
from collections.abc import Sequence

from voirdire.commands.rubric import words
from voirdire.commands.rubric.faults import CODES, Fault
from voirdire.commands.rubric.necessity import Rating
from voirdire.findings import Finding, Listing, Metric, Status
from voirdire.table.rubric import Rubric
from voirdire.text import counted

CHECK = "rubric_lint"
WARNINGS = "Warnings"


def rubric_lint(
    rubric: Rubric, faults: Sequence[Fault], ratings: Sequence[Rating] = (), threshold: float = 0.0
) -> Finding:
    """Every criterion is read, so the rate has no interval. It fails with more warnings than `threshold`."""
    faults = sorted(faults, key=lambda fault: list(CODES).index(fault.code))
    flagged, size = len({id(fault.criterion) for fault in faults}), len(rubric)
    by_code = Counter(
        code for code, _ in dict.fromkeys((fault.code, id(fault.criterion)) for fault in faults)
    )
    kinds = ", ".join(f"{count:,} {code}" for code, count in by_code.items())
    means = [
        Metric(name=name, value=sum(getattr(each, name) for each in ratings) / len(ratings), n=len(ratings))
        for name in (("necessity", "rigidity") if ratings else ())
    ]
    return Finding(
        check=CHECK,
        status=Status.FAIL if flagged / size > threshold else Status.PASS,
        metric="warning_rate",
        threshold=threshold,
        good="below",
        summary=f"{counted(len(faults), 'warning')} on {flagged:,} of {words.criteria(size)} ({kinds})."
        if faults
        else f"No warning on {words.criteria(size)}.",
        advice="Rewrite the criteria that you agree are at fault. Silence a code with --ignore CODE."
        if faults
        else "",
        notes=["The rules are patterns in English and Chinese. They miss faults, and can be wrong."],
        metrics=[
            Metric(name="warning_rate", value=flagged / size, n=size),
            *(
                Metric(name="warning_rate", value=n / size, n=size, where={"code": c})
                for c, n in by_code.items()
            ),
            *means,
        ],
        figures=[*(_listings(faults, by_code) if faults else []), *([_ratings(ratings)] if ratings else [])],
    )


def _listings(faults: Sequence[Fault], by_code: Counter[str]) -> list[Listing]:
    return [
        Listing(
            title="Warnings by code",
            columns=["code", "criteria", "meaning"],
            rows=[[code, count, CODES[code]] for code, count in by_code.items()],
        ),
        Listing(
            title=WARNINGS,
            columns=["code", "item", "place", "criterion", "reason", "rewrite"],
            rows=[
                [f.code, f.criterion.item, f.criterion.place or None, f.criterion.text, f.reason, f.rewrite]
                for f in faults
            ],
        ),
    ]


def _ratings(ratings: Sequence[Rating]) -> Listing:
    return Listing(
        title="Necessity and rigidity",
        caption="A model's ratings from 1 to 5, against the instruction. Their accuracy is not known.",
        columns=["item", "criterion", "necessity", "rigidity"],
        rows=[[each.criterion.item, each.criterion.text, each.necessity, each.rigidity] for each in ratings],
    )
