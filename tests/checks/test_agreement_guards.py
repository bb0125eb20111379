"""The guards on `agreement`, with simulated judges."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import balanced_accuracy_score

from benchmarks import guards
from tests.tables import table_of
from voirdire.checks.agreement import agreement
from voirdire.checks.settings import Settings


def only(rows, labels=None, **settings):
    (finding,) = agreement(table_of(rows, labels), Settings(**settings))
    return finding


def simulated(setup, **changes):
    return setup(np.random.default_rng(0), **changes)


@pytest.mark.parametrize("name", [name for name in guards.SOUND if not name.startswith(("30", "the same"))])
def test_a_sound_judge_keeps_its_status(name):
    alone, real = guards.audited(guards.SOUND[name], 0)
    assert real == alone


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("one answer for each criterion", "fail", "never sees the response and gives one answer for each"),
        ("the same, with 3% slips", "fail", "never sees the response"),
        ("pairs, always a, which wins 90%", "fail", "always gives the same answer"),
        ("silent on half of a rare class", "inconclusive", 'cases labelled "unmet", against 0 of the other'),
        ("1-5, a point too high", "inconclusive", "points too high"),
    ],
)
def test_a_useless_judge_with_a_passing_metric_is_told_its_fault(name, status, words):
    finding = only(simulated(guards.USELESS[name]))
    assert finding.get().value > finding.threshold
    assert (finding.status, finding.more_items) == (status, None)
    assert words in finding.summary and finding.advice


def test_scores_that_know_only_the_criterias_levels_never_pass_and_mostly_fail():
    # By luck, a few samples in a hundred are clearly above chance within criteria, and are only withheld.
    setup = guards.USELESS["1-5, knows only the criteria's levels"]
    alone, real = zip(*(guards.audited(setup, seed) for seed in range(3)), strict=True)
    assert set(alone) == {"pass"} and "pass" not in real and real.count("fail") >= 2


def test_the_baseline_is_the_best_of_all_fixed_answers():
    rows = simulated(guards.binary, rates=(0.9, 0.6, 0.75, 0.3))
    best = max(
        balanced_accuracy_score(rows["label"], np.tile(answers, guards.ITEMS))
        for answers in product((0, 1), repeat=4)
    )
    assert only(rows).get("baseline").value == pytest.approx(best)


def test_with_no_shared_criteria_the_baseline_is_chance():
    finding = only(simulated(guards.binary, own=True))
    assert (finding.get("baseline").value, finding.get("within_criterion").value) == (0.5, None)


def test_labels_that_follow_from_the_criterion_alone_prove_nothing():
    finding = only(simulated(guards.binary, rates=(0, 1), error=0))
    assert (finding.get().value, finding.status) == (1, "inconclusive")
    assert "No pass: it is not clearly better" in finding.summary


def test_a_judge_that_seldom_reads_gets_no_pass_though_it_beats_the_baseline():
    rows = simulated(guards.binary, rates=(0.9, 0.1) * 8, reads=0.15, error=0)
    finding = only(rows)
    assert finding.get().value > finding.get("baseline").value
    assert (finding.status, "mostly from giving the usual answer" in finding.summary) == (
        "inconclusive",
        True,
    )


@pytest.mark.parametrize(
    ("orders", "baseline", "status"),
    [(["ab"], 1, "inconclusive"), (["ba"], 1, "inconclusive"), (["ab", "ba"], 0, "pass")],
)
def test_chosen_and_rejected_pairs_need_both_orders(orders, baseline, status):
    pair = {"system_a": "chosen", "system_b": "rejected", "verdict": "a", "label": "a"}
    finding = only([{"item": item, "order": order, **pair} for item in range(60) for order in orders])
    assert (finding.get("baseline").value, finding.status) == (baseline, status)
    assert ("both orders" in finding.advice) == (status != "pass")


def test_annotators_who_agree_no_better_within_criteria_spare_the_judge_a_fail():
    rows = simulated(guards.scores, reads=False, error=0)
    labels = pl.concat(
        guards.scores(np.random.default_rng(seed)).drop("verdict").with_columns(annotator=seed)
        for seed in (1, 2)
    )
    finding = only(rows.drop("label"), labels)
    assert (finding.status, "the annotators reach only" in finding.summary) == ("inconclusive", True)


def test_nulls_on_the_lowest_scores_withhold_the_pass():
    rows = simulated(guards.scores, means=(3,), error=0.2)
    finding = only(rows.with_columns(pl.when(pl.col("label") > 2).then("verdict")))
    assert (finding.status, "lowest quarter of the scale" in finding.summary) == ("inconclusive", True)
    assert finding.get("nulls_as_wrong").value < 0.6 < finding.get().low


def test_many_nulls_that_fall_evenly_are_left_to_coverage():
    finding = only(simulated(guards.binary, rates=(0.5,) * 3, nulls=(0.3, 0.3)))
    assert finding.get("nulls_as_wrong").high < 0.8 and finding.status == "pass"


def test_scores_squeezed_into_the_middle_get_no_pass():
    label = np.arange(150) % 10 + 1
    finding = only({"item": range(150), "scale": "1-10", "label": label, "verdict": 5 + (label > 5)})
    assert (finding.status, finding.get("leniency").value) == ("inconclusive", pytest.approx(0))
    assert "most of its scores lie from 5 to 6" in finding.summary


@pytest.mark.parametrize(("setup", "verdict"), [(guards.binary, 1.0), (guards.scores, 5.0)])
def test_a_weak_criterion_is_named_beside_a_pass(setup, verdict):
    rows = setup(np.random.default_rng(0), (0.3, 0.5, 0.5, 0.6, 0.8) if verdict == 1 else (2, 2, 3, 3, 4))
    finding = only(rows.with_columns(verdict=pl.when(criterion="c4").then(verdict).otherwise("verdict")))
    assert (finding.status, finding.get("weak_criteria").value) == ("pass", 1)
    assert 'It is weak on "c4"' in finding.summary
