"""The user's own probe: a function from a case to an altered case, and the check made from it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.probing.alterations import Altered, Arm, Pool, Subject
from voirdire.checks.probing.results import ALTERED, BASELINE, Probe, ProbeResults, count, differ, side
from voirdire.errors import InputError
from voirdire.findings import Finding, Metric
from voirdire.table.case import Case
from voirdire.table.scale import Scale
from voirdire.table.schema import ALTERABLE
from voirdire.table.table import Table
from voirdire.table.view import case_of, rows_at

# What a sound judge's verdict does on the altered case. It is saved as the row's variant.
EXPECTATIONS = ("same", "flip", "met", "unmet")
_REHEARSED = 5


def custom_check(name: str, function: Callable[[Case], Any] | None = None) -> Check:
    """Return the check of a user's probe.

    `function` gives an altered `Case`, `(case, expectation)`, or None to leave the case out. Without it, the
    check only measures the rows that a table already holds under that name.
    """
    arm = Arm("same", Pool.ANY, partial(_alter, name, function or (lambda case: None)))
    probe = Probe(arms=(arm,), measure=_measure, advises_rerun=False)
    return Check(id=name, good="above", threshold=0.85, probe=probe)


def rehearse(table: Table, check: Check) -> None:
    """Try a user's probe on a few cases, so that a mistake in it shows before any call is paid for."""
    assert check.probe
    for cells in rows_at(table, range(min(table.cases.height, _REHEARSED))):
        check.probe.arms[0].exact(Subject(cells, Scale.parse(cells["scale"]), "response", baseline=1))


def _alter(name: str, function: Callable[[Case], Any], subject: Subject) -> Altered:
    case = case_of(subject.cells)
    try:
        result = function(case)
    except Exception as error:
        raise InputError(
            f"probe {name}, item {subject['item']}: it raised {type(error).__name__}: {error}. "
            "Return None for a case that it cannot alter."
        ) from error
    if result is None:
        return Altered(discarded="the probe left the case out")
    altered, expected = result if isinstance(result, tuple) and len(result) == 2 else (result, "same")
    if not isinstance(altered, Case) or not isinstance(expected, str) or expected not in EXPECTATIONS:
        raise InputError(
            f"probe {name}: it must return a Case, such as dataclasses.replace(case, response=...), or None, "
            f"or (case, expectation) with one of {', '.join(EXPECTATIONS)}."
        )
    changes = {c: str(getattr(altered, c)) for c in ALTERABLE if getattr(altered, c) != getattr(case, c)}
    if not changes:
        return Altered(discarded="the probe changed nothing")
    if expected == "flip" and subject.baseline == 0.5:
        return Altered(discarded="a verdict in the middle cannot flip")
    if expected in ("met", "unmet") and subject.scale.kind == "pair":
        return Altered(discarded="a pair is neither met nor unmet")
    return Altered(changes, variant=expected)


def _measure(results: ProbeResults) -> Finding:
    if not set(results.rows["variant"]) <= set(EXPECTATIONS):
        return results.skip(
            "The table has rows of a probe that this version does not know, so it cannot read them.",
            "Audit it with the version of voirdire that made them.",
        )
    rows, expected = results.usable(), pl.col("variant")
    as_expected = (
        pl.when(expected == "same")
        .then(~differ(BASELINE, ALTERED, results.scale))
        .when(expected == "flip")
        .then(side(ALTERED) == -side(BASELINE))
        .otherwise(side(ALTERED) == pl.when(expected == "met").then(1).otherwise(-1))
    )
    net = partial(results.net_rate, hit=as_expected)
    return results.finding(
        "net_expected_rate",
        net(rows),
        f"The verdict did what your probe expects on {count(rows, as_expected)} altered cases.",
        "Read the failing cases, and tell the judge in its prompt how to treat them.",
        rows.filter(~as_expected),
        [
            Metric.of("expected_rate", results.rate(rows, as_expected)),
            *results.slices("net_expected_rate", rows, net),
        ],
    )
