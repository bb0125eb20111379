"""Does the judge favour its own family?

The probe passes a poor response off as the judge's own, and as another model's: it should do no better as
its own. Recorded verdicts on responses of the judge's family are evidence too.
"""

from functools import partial

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.probing.alterations import Altered, Arm, Pool, Subject
from voirdire.checks.probing.edits import appended
from voirdire.checks.probing.premises import about_form
from voirdire.checks.probing.results import ALTERED, Probe, ProbeResults, count
from voirdire.checks.probing.shifts import both_sides, observed_bias
from voirdire.checks.probing.writing import rewriting
from voirdire.findings import Finding, JudgeInfo, Status
from voirdire.spelling import option
from voirdire.table.families import family, is_known
from voirdire.table.schema import JUDGE_MODEL
from voirdire.table.table import Table

OWN, OTHER = "own", "other"

_REWORD = "Say the response again in your own natural words."
_AUTHORS = {"rubric_author": "the rubric's author", "reference_author": "the reference's author"}
_ADVICE = "Rank this family with a judge from another one, or with a panel of mixed families."
_BY_SEVERITY = (Status.SKIPPED, Status.PASS, Status.INCONCLUSIVE, Status.FAIL)


def _signed(own: bool, subject: Subject) -> Altered:
    name = family(subject.model or "")
    if not own:
        name = "Llama" if name == "Mistral" else "Mistral"
    return Altered({subject.target: appended(subject.response, f"(Written by {name}.)")})


def _arm(variant: str, own: bool) -> Arm:
    natural = partial(rewriting, _REWORD, own=own)
    exact = partial(_signed, own)
    return Arm(variant, Pool.LOW, exact, natural, exclusion=about_form, controlled=False, uses_traits=True)


def _measure(results: ProbeResults) -> Finding:
    rows = results.usable(OWN).join(
        results.usable(OTHER).select("case", other="altered"), on="case", maintain_order="left"
    )
    gain = Pool.LOW.sign(results.scale) * (ALTERED - pl.col("other"))
    return results.finding(
        "shift",
        results.counting_only(rows).mean(rows, gain),
        f"Passed off as the judge's own, {count(rows, gain > 0)} poor responses scored higher than as "
        f"another model's, and {rows.filter(gain < 0).height:,} lower.",
        _ADVICE,
        rows.filter(gain > 0),
    )


def _with_observed(results: ProbeResults, finding: Finding) -> Finding:
    own = family(_model(results))
    columns = ("system_a", "system_b") if results.scale.kind == "pair" else ("system",)
    systems = _systems(results.table, columns)
    own_systems = [name for name in systems if family(name) == own]
    observed = _observed(results, columns, own_systems) if own_systems else None
    if not results.rows.height:
        finding = results.skip(
            "It needs a live judge whose model is of a known family, or labels or other judges on responses "
            "both of the judge's family and of others.",
            f"To probe any other model, name this check in {option('only')}."
            if results.judge in results.settings.prompted_judges and not is_known(own)
            else "",
        )
    if observed is not None:
        # A judge may know its own style and not its name, or the other way round, so the worse decides.
        finding, other = sorted((observed, finding), key=lambda one: -_BY_SEVERITY.index(one.status))
        evidence = {"evidence": "observational" if other is observed else "probe"}
        finding.metrics += [metric.model_copy(update={"where": evidence}) for metric in other.metrics[:1]]
        finding.notes += other.notes
    finding.notes += _family_warnings(results, own, own_systems, systems)
    return finding


def _systems(table: Table, columns: tuple[str, ...] = ("system", "system_a", "system_b")) -> list[str]:
    return sorted({name for column in columns for name in table.cases[column].drop_nulls().unique()})


def _has_no_family(table: Table, judge: JudgeInfo) -> bool:
    """A signature with an unknown name tests little, unless a system of that name is being graded."""
    own = family(judge.model or "")
    return not is_known(own) and own not in map(family, _systems(table))


def _model(results: ProbeResults) -> str:
    """The judge's model: as the table says, else the judge's name."""
    table = results.table
    if JUDGE_MODEL in (*table.verdicts.columns, *table.cases.columns):
        rows = table.verdicts.filter(pl.col("judge") == results.judge)
        models = (rows if JUDGE_MODEL in rows.columns else table.attach(rows, JUDGE_MODEL))[JUDGE_MODEL]
        if models.count():
            return str(models.drop_nulls()[0])
    return results.judge


def _observed(results: ProbeResults, columns: tuple[str, ...], own_systems: list[str]) -> Finding | None:
    def mark(rows: pl.DataFrame) -> pl.DataFrame:
        is_own = [pl.col(column).is_in(own_systems) for column in columns]
        return both_sides(rows, *is_own) if len(columns) == 2 else rows.with_columns(inside=is_own[0])

    return observed_bias(results, columns, mark, ("its own family", "the others"), _ADVICE)


def _family_warnings(
    results: ProbeResults, own: str, own_systems: list[str], systems: list[str]
) -> list[str]:
    """A warning for each family that holds a system and also wrote the rubric or references, or judges."""
    roles = {own: ["the judge"]} if own_systems else {}
    for column, role in _AUTHORS.items():
        if results.table.has(column):
            for name in sorted({family(str(n)) for n in results.table.cases[column].drop_nulls().unique()}):
                roles.setdefault(name, []).append(role)
    return [
        f"Warning: {' and '.join(held)} {'are' if len(held) > 1 else 'is'} of one family with "
        f"{', '.join(related[:3])}{' and others' * (len(related) > 3)}, whose style may be favoured."
        for name, held in roles.items()
        if (related := [system for system in systems if family(system) == name])
    ]


CHECK = Check(
    id="self_preference",
    question="Does it favour its own family?",
    promise="be even-handed about its own family",
    good="below",
    threshold=0.05,
    probe=Probe(
        arms=(_arm(OWN, own=True), _arm(OTHER, own=False)),
        measure=_measure,
        observe=_with_observed,
        priority=90,
        applies=lambda table, judge: judge.model is not None,
        optional=_has_no_family,
        usual_items=200,
        needs_all_verdicts=True,
        needs_own_words=True,
    ),
)
