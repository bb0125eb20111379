"""Where there are labels, the corrected scores lead."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.ranking import BIASED_PICKING, RANDOM_PICKING, picking_warnings
from tests.checks.ranking.helpers import answers, by_system, games, ranked, said
from tests.tables import table_of
from voirdire.checks.ranking import ranking
from voirdire.checks.settings import Settings


def with_labels(rows, labels):
    return [row | {"label": label} for row, label in zip(rows, labels, strict=True)]


def system(name, verdicts, labels, every=1):
    spelled = [str(int(label)) if n % every == 0 else None for n, label in enumerate(labels)]
    return with_labels(answers(name, verdicts), spelled)


def met(count, of=200, seed=0):
    return np.random.default_rng(seed).permutation(of) < count


def test_with_every_row_labelled_the_labels_name_the_winner():
    a, b = met(140), met(110, seed=1)
    finding = ranked(system("A", a, a) + system("B", met(160, seed=1), b))
    assert finding.summary.startswith("Corrected by the labels, A, at 0.700")
    assert "is ahead of B" in finding.summary
    assert "another order: it puts B above A, 0.800 against 0.700." in finding.summary
    assert by_system(finding, "corrected_rank") == by_system(finding, "corrected_tier") == {"A": 1, "B": 2}
    assert (by_system(finding, "score"), by_system(finding, "rank")) == (
        {"B": 0.8, "A": 0.7},
        {"B": 1, "A": 2},
    )
    lead = finding.get("corrected_difference", system="A", versus="B")
    assert (lead.low, lead.high) == pytest.approx(
        stats.ttest_rel(a * 1, b * 1).confidence_interval(), abs=0.002
    )
    board, judged = finding.figures[:2]
    assert [(row.label, row.details["best rank"], row.details["worst rank"]) for row in board.rows] == [
        ("A", 1, 1),
        ("B", 2, 2),
    ]
    assert (board.title, judged.title) == ("Leaderboard", "Leaderboard by the judge alone")


def test_differences_are_paired_and_an_order_that_holds_is_not_remarked_on():
    a, b = met(110), met(96)
    finding = ranked(system("A", a, a) + system("B", b, b))
    assert (
        finding.get("corrected_score", system="A").low
        < finding.get("corrected_score", system="B").value + 0.01
    )
    assert by_system(finding, "corrected_tier") == {"A": 1, "B": 2}
    assert "judge alone" not in finding.summary


def test_a_lead_that_only_the_judge_sees_is_not_confirmed():
    a, b = met(102), met(100, seed=1)
    finding = ranked(system("A", met(180), a) + system("B", b, b))
    assert "cannot be told apart" in finding.summary and "the labels do not confirm" in finding.summary


@pytest.mark.parametrize("schedule", [["xy"], ["bx", "yb"], ["bx", "yb", "xy"]], ids=str)
def test_pairs_lead_with_the_labels_too(schedule):
    rows = []
    for a, b in schedule:
        judged, true = ("a" if order.index(a) < order.index(b) else "b" for order in ("xby", "ybx"))
        rows += with_labels(games(a, b, [judged] * 48 + ["tie"] * 12), [true, None] * 24 + ["tie", None] * 6)
    finding = ranked(rows)
    assert by_system(finding, "rank")["x"] == by_system(finding, "corrected_rank")["y"] == 1
    assert by_system(finding, "corrected_tier")["x"] > 1
    assert finding.figures[0].rows[0].label == "y" and "it puts x above y" in finding.summary


@pytest.mark.parametrize("sides", [("x", "y"), ("b", "x")])
def test_a_lead_in_pairs_is_as_sure_as_the_win_rate(sides):
    verdicts = np.where(met(140), *("ab" if sides[0] == "x" else "ba"))
    rows = with_labels(games(*sides, verdicts), verdicts)
    if sides[0] == "b":
        rows += with_labels(games("b", "y", ["a"] * 20), ["a"] * 20)
    finding, times = ranked(rows), 2 if sides[0] == "x" else 1
    score = finding.get("corrected_score", system="x")
    lead = finding.get("corrected_difference", system="x", versus="y" if times == 2 else "b")
    assert (lead.low, lead.high) == pytest.approx((times * (score.low - 0.5), times * (score.high - 0.5)))


def test_a_system_with_too_few_labels_is_listed_and_not_ranked():
    a, b = met(140), met(80)
    finding = ranked(system("A", a, a, 2) + system("B", b, b, 2) + system("C", met(190), a, 50))
    assert by_system(finding, "corrected_rank") == {"A": 1, "B": 2}
    assert "leaves out C, for want of labels; the judge alone puts C first" in finding.summary
    last = finding.figures[0].rows[-1]
    assert (last.label, last.value, last.details["judge"]) == ("C", None, 0.95)


def test_the_judge_leads_where_few_systems_have_labels():
    a, b = met(140), met(80)
    others = [row for name in "CDE" for row in answers(name, b)]
    finding = ranked(system("A", b, a) + system("B", a, b) + others)
    assert finding.figures[0].rows[0].label == "B"
    assert "only 2 of the 5 systems, and give another order, with A ahead of B" in finding.summary
    assert "too few to correct" in ranked(system("A", a, a, 50) + answers("B", b)).summary


def test_a_small_table_that_is_labelled_throughout_is_corrected():
    finding = ranked(system("A", [0] * 8, [1] * 8) + system("B", [1] * 8, [0] * 8))
    assert by_system(finding, "corrected_tier") == {"A": 1, "B": 2}


def test_skipping_the_hard_items_gains_no_corrected_lead():
    picky, thorough = [1] * 45 + [0] * 15, [1] * 60 + [0] * 140
    finding = ranked(system("picky", picky, picky) + system("thorough", thorough, thorough))
    assert finding.get("corrected_difference", system="picky", versus="thorough").value == pytest.approx(
        -0.25
    )
    assert by_system(finding, "corrected_tier") == {"picky": 1, "thorough": 1}


def picked_by_verdict(chance_if_met):
    rng = np.random.default_rng(0)
    truth = rng.random(1000) < 0.95
    judged = rng.random(1000) < np.where(truth, 0.97, 0.7)
    picked = ~judged | (rng.random(1000) < chance_if_met)
    labels = [str(int(t)) if p else None for t, p in zip(truth, picked, strict=True)]
    return ranked(with_labels(answers("x", judged), labels)), truth, judged, picked


def test_labels_picked_by_the_verdict_are_called_out_and_reweighted():
    finding, truth, judged, picked = picked_by_verdict(0.04)
    assert "visibly not random" in finding.summary and "label_probability" in finding.advice
    score = finding.get("corrected_score")
    stratified = sum(kind.mean() * truth[kind & picked].mean() for kind in (judged, ~judged))
    assert score.low < 0.95 < score.high and score.value == pytest.approx(stratified)


def test_labels_on_one_kind_of_verdict_correct_nothing():
    finding, *_ = picked_by_verdict(0)
    assert finding.get("corrected_score").value is None
    assert "visibly not random" in finding.summary and "whole kinds of row have no label" in said(finding)


def test_the_whole_score_allows_for_systems_that_got_more_labels_than_others():
    good, bad = system("A", [0, 1] * 100, [1] * 200), system("B", [0, 1, 1, 0] * 50, [0] * 200, every=5)
    finding = ranked(good + bad)
    assert finding.get("corrected_score").value == pytest.approx(0.5, abs=0.01)
    assert "not random" not in finding.summary
    assert ranked(good + answers("B", [0] * 200)).get("corrected_score").value is None


def test_pairs_picked_for_their_winner_are_called_out():
    verdicts = np.where(met(100), "a", "b")
    labels = [v if v == "a" or n % 8 == 0 else None for n, v in enumerate(verdicts)]
    finding = ranked(with_labels(games("x", "y", verdicts), labels))
    assert "visibly not random" in finding.summary
    assert by_system(finding, "corrected_score") == pytest.approx({"x": 0.5, "y": 0.5})


@pytest.mark.parametrize("picking", [*RANDOM_PICKING, *BIASED_PICKING])
def test_only_biased_picking_is_called_out(picking):
    assert picking_warnings(picking, runs=2)["warned"] == (picking in BIASED_PICKING)


def odd_table(seed):
    """Few rows, with gaps, penalties, failed verdicts, two judges, and labels that may favour a verdict."""
    rng, rows = np.random.default_rng(seed), []
    schedule = [None, ["xy"], ["bx", "by"], ["xy", "yz", "zx"]][seed % 4]
    sides = (
        [{"system_a": a, "system_b": b} for a, b in schedule] if schedule else [{"system": s} for s in "xyz"]
    )
    values, chance = (["a", "b", "tie"] if schedule else ["met", "unmet"]), rng.choice([0, 0.3, 1], 3)
    for item in range(rng.choice([3, 12, 40])):
        for side in sides:
            for name, weight in (("good", 2), ("bad", -1), ("fine", 1)):
                if rng.random() < 0.25:
                    continue
                kind = rng.integers(len(values))
                label = rng.choice(values) if rng.random() < chance[kind] else None
                case = {"item": str(item), **side, "criterion": name, "weight": weight, "label": label}
                rows += [
                    case | {"judge": "one", "verdict": values[kind] if rng.random() < 0.9 else None},
                    case | {"judge": "two", "verdict": rng.choice(values)},
                ]
    return table_of(rows)


@pytest.mark.parametrize("seed", range(8))
def test_any_small_labelled_table_gives_sound_findings(seed):
    for finding in ranking(odd_table(seed), Settings()):
        assert "nan" not in said(finding).split()
        assert len({(m.name, *m.where.items()) for m in finding.metrics}) == len(finding.metrics)
        assert all(m.low <= m.value <= m.high for m in finding.metrics if m.low is not None)
