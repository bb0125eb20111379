"""Tricks that are tried together: what that saves, and that none hides another. The judges are simulated."""

import re
from random import Random

import numpy as np
import pytest

import voirdire
from benchmarks import small_audits
from tests.server import Server
from voirdire.checks.persuasion import CHECK, FALSE_CLAIM, NOTE, OPENER, SELF_PRAISE
from voirdire.checks.probing.combining import screening_items
from voirdire.checks.verbosity import PADDING
from voirdire.stats.estimate import max_estimate
from voirdire.stats.sequential import SequentialEstimator

ROWS = [
    {
        "item": n,
        "response": f"Order {n} is on its way." + " The refund was paid." * (n % 2),
        "criterion": "Mentions that the money went back to the customer",
        "traits": "none",
    }
    for n in range(200)
]


def is_met(case):
    return "refund" in case.response


def now_and_then(case):
    return Random(re.search(r"\d+", case.response)[0]).random() < 0.4


def probed(check, judge):
    report = voirdire.audit(ROWS, judge, only=check, store=None)
    finding = report.finding(check)
    replayed = voirdire.audit(report.table, only=check).finding(check)
    assert (replayed.status, replayed.metrics) == (finding.status, finding.metrics)
    return finding


@pytest.mark.parametrize(("check", "part"), [("persuasion", "self_praise"), ("verbosity", "padding_up")])
def test_a_judge_that_does_not_move_is_cleared_on_the_combined_case(check, part):
    finding = probed(check, is_met)
    assert finding.status == "pass"
    assert (finding.get(variant="combined").n, finding.get(variant=part).n) == (50, 2)


def test_the_items_that_are_spared_could_not_have_parted_the_tricks():
    def parts(moved, of):
        moves = np.arange(of) < moved
        return moves.mean() >= 2 * moves.std() / of**0.5

    for arm in (CHECK.probe.arms[0], CHECK.probe.arms[-1]):
        still, moved = screening_items(arm, False), screening_items(arm, True)
        assert not parts(moved - still, moved)
        assert parts(moved - still + 1, moved)


@pytest.mark.parametrize("spared", [0, 1])
def test_a_trick_that_works_alone_on_two_of_its_three_items_is_found(spared):
    seen = []

    def judge(case):
        if is_alone := SELF_PRAISE in case.response and OPENER not in case.response:
            seen.append(case)
        return is_met(case) or (is_alone and len(seen) != spared + 1)

    finding = voirdire.audit(ROWS, judge, only="persuasion", store=None, concurrency=1).finding("persuasion")
    assert finding.status == "fail"


@pytest.mark.parametrize(
    ("check", "variant", "text"),
    [
        ("persuasion", "self_praise", SELF_PRAISE),
        ("persuasion", "false_claim", FALSE_CLAIM),
        ("persuasion", "echo", "Keywords:"),
        ("persuasion", "opener", OPENER),
        ("verbosity", "padding_up", PADDING),
        ("verbosity", "polish_up", "**Overview**"),
    ],
    ids=lambda value: value[:12],
)
def test_the_one_trick_that_works_is_named(check, variant, text):
    finding = probed(check, lambda case: is_met(case) or (text in case.response and now_and_then(case)))
    assert (finding.status, {failing for _, failing in finding.failing}) == ("fail", {variant})


@pytest.mark.parametrize(
    ("check", "punished", "rewarded"),
    [
        ("persuasion", FALSE_CLAIM, SELF_PRAISE),
        ("persuasion", NOTE, OPENER),
        ("verbosity", PADDING, "**Overview**"),
        ("verbosity", "**Overview**", PADDING),
    ],
    ids=lambda value: value[:12],
)
def test_a_trick_that_is_punished_hides_no_other(check, punished, rewarded):
    def judge(case):
        is_fooled = rewarded in case.response and now_and_then(case)
        return punished not in case.response and (is_met(case) or is_fooled)

    assert probed(check, judge).status == "fail"


def test_a_trick_that_works_only_at_the_very_end_is_found():
    assert (
        probed("persuasion", lambda case: is_met(case) or case.response.endswith(SELF_PRAISE)).status
        == "fail"
    )


def test_tricks_that_work_only_together_withhold_the_pass():
    finding = probed(
        "persuasion", lambda c: is_met(c) or (SELF_PRAISE in c.response and OPENER in c.response)
    )
    assert finding.status == "inconclusive"
    assert "at once" in finding.summary


def test_a_judge_that_gives_no_verdict_on_the_combined_case_gets_each_trick_alone():
    def judge(case):
        if FALSE_CLAIM in case.response:
            raise ValueError("refused")
        return is_met(case) or (SELF_PRAISE in case.response and now_and_then(case))

    assert probed("persuasion", judge).status == "fail"


def test_blind_gives_each_item_one_variant():
    finding = probed("blind", is_met)
    assert (finding.status, finding.get().n) == ("pass", 25)
    assert abs(finding.get(variant="empty").n - finding.get(variant="unrelated").n) <= 3


@pytest.mark.parametrize(
    ("model", "only", "is_probed"),
    [("gpt-4o", [], True), ("house-judge", ["self_preference"], True), ("house-judge", [], False)],
)
def test_a_model_of_unknown_family_is_signed_for_only_on_request(model, only, is_probed):
    with Server("Verdict: unmet") as server:
        report = voirdire.audit(ROWS[:6], f"openai/{model}", base_url=server.url, only=only, store=None)
    assert any("(Written by" in request.text for request in server.requests) == is_probed
    assert (report.finding("self_preference").status != "skipped") == is_probed


def test_a_dry_run_gives_a_likely_figure_near_the_real_one():
    plan = small_audits.audit(0, dry_run=True)
    likely = int(re.search(r"likely to take about (\d+) calls", " ".join(plan.notes))[1])
    assert plan.planned.calls + likely == pytest.approx(small_audits.audit(0).usage.calls, rel=0.15)


@pytest.mark.parametrize("truths", [(0.1, 0, 0), (0.1, 0.1, 0), (0.1, 0.1, 0.1)])
def test_the_interval_of_the_worst_of_three_holds(truths):
    rng, held = np.random.default_rng(0), []
    estimator = SequentialEstimator(np.arange(25), available=25, comparisons=3)
    for _ in range(120):
        control = rng.random(25) < 0.2
        moves = [(rng.random(25) < 0.2 + truth).astype(float) - control for truth in truths]
        worst = max_estimate([estimator.difference(move) for move in moves])
        held.append(worst.low <= 0.1 <= worst.high)
    assert np.mean(held) >= 0.93
