"""Rankings that rest on different criteria, or on the choice of judge."""

import sys

import numpy as np
import pytest

from tests.checks.ranking.helpers import answers, by_system, games, ranked, said
from tests.tables import table_of
from voirdire.checks.ranking import ranking
from voirdire.checks.settings import Settings
from voirdire.report.report import Report
from voirdire.report.terminal import Terminal

ITEMS = np.arange(60)
FULL = answers("full", ITEMS < 54, criterion="polite") + answers("full", ITEMS < 6, criterion="cites")
SKIPPER = answers("skipper", ITEMS < 42, criterion="polite")


@pytest.mark.parametrize("failed", [False, True], ids=["no rows", "no usable verdict"])
def test_a_system_that_lacks_a_criterion_is_compared_on_the_rest(failed):
    nulls = [row | {"verdict": None} for row in answers("skipper", ITEMS * 0, criterion="cites")]
    finding = ranked(FULL + SKIPPER + nulls * failed)
    assert 'skipper lacks 50% of the criteria that others have, such as "cites"' in finding.summary
    assert "full is ahead of skipper, 0.900 against 0.700" in finding.summary
    assert by_system(finding, "common_score") == pytest.approx({"full": 0.9, "skipper": 0.7})
    assert by_system(finding, "lacking_criteria") == {"skipper": 60, "full": 0}
    assert by_system(finding, "tier") == {"full": 1, "skipper": 2}
    assert by_system(finding, "own_criteria_score") == pytest.approx({"full": 0.5, "skipper": 0.7})


def test_one_absent_row_is_a_note_and_absent_items_are_no_lack():
    cites = answers("skipper", ITEMS < 6, criterion="cites")
    finding = ranked(FULL + SKIPPER + cites[1:])
    assert "lacks" not in finding.summary and "lacks most: 1 of the 120" in said(finding)
    assert "lacks" not in said(ranked(FULL + SKIPPER[:30] + cites[:30]))


def test_systems_with_no_criterion_in_common():
    finding = ranked(answers("x", ITEMS < 9, criterion="tone") + answers("y", ITEMS < 50, criterion="facts"))
    assert "No criteria are left" in finding.summary


def test_a_challenger_that_lacks_a_criterion():
    rows = games("baseline", "x", ["b"] * 20, criterion="tone") + games(
        "baseline", "x", ["a"] * 20, criterion="facts"
    )
    assert "y lacks 50%" in ranked(rows + games("baseline", "y", ["b"] * 20, criterion="tone")).summary


def judged_by_two(**met):
    """Of 200 items, how many each system meets in the eyes of the judges `one` and `two`."""
    rows = [
        row
        for seed, (name, counts) in enumerate(met.items())
        for judge, count in zip(("one", "two"), counts, strict=True)
        for row in answers(name, np.random.default_rng(seed).permutation(200) < count, judge=judge)
    ]
    return ranking(table_of(rows), Settings())


@pytest.mark.parametrize(
    ("x", "y", "warning"),
    [
        ((150, 100), (100, 150), "scores"),
        ((150, 100), (100, 104), "one has x clearly ahead of y, and two scores y higher"),
        ((190, 104), (100, 100), "one has x clearly ahead of y, and two cannot tell them apart"),
        ((130, 112), (100, 100), None),
        ((104, 100), (100, 104), None),
        ((150, 190), (60, 100), None),
    ],
    ids=["opposed", "reversed", "no lead", "less sure", "both unsure", "more lenient"],
)
def test_a_conclusion_that_depends_on_the_judge(x, y, warning):
    for finding, other in zip(judged_by_two(x=x, y=y), ("two", "one"), strict=True):
        assert finding.get("contested_pairs", versus=other).value == bool(warning)
        assert ("depends on the judge" in finding.summary) == bool(warning)
        assert (warning or "") in finding.summary


def test_one_score_that_depends_on_the_judge():
    assert "depends on the judge: two gives 0.500" in judged_by_two(x=(180, 100))[0].summary
    assert "depends" not in judged_by_two(x=(110, 100))[0].summary


def test_the_terminal_shows_the_warning_among_many_findings(capsys):
    Terminal(sys.stdout).show(Report(findings=judged_by_two(x=(150, 100), y=(100, 150)) * 5))
    assert "depends on the judge" in " ".join(capsys.readouterr().out.split())
