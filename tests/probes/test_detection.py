"""A seeded, quick part of benchmarks/detection.py and benchmarks/looks.py."""

import pytest
from scipy.stats import binomtest

import voirdire
from benchmarks import detection, looks
from voirdire.commands.demo.exam import make_exam
from voirdire.commands.demo.judges import DEFECTS, SimulatedJudge
from voirdire.stats.sequential import LOOKS, SequentialEstimator, alpha_at_look


@pytest.mark.parametrize("planted", detection.PLANTED, ids=lambda planted: planted.check)
def test_a_planted_defect_is_found(planted):
    assert detection.planted_finding(planted, seed=1).status == "fail"


def test_every_defect_is_planted():
    assert {planted.defect for planted in detection.PLANTED} == set(DEFECTS)


def test_a_sound_judge_passes():
    statuses = detection.sound_statuses(seed=1)
    assert {statuses[planted.check] for planted in detection.PLANTED} == {"pass"}


def test_few_calls_settle_ten_thousand_recorded_rows():
    calls, passed, caught_blind = detection.calls_of(seed=0)
    assert (calls <= 1500, passed, caught_blind) == (True, True, True)


@pytest.mark.parametrize("verdicts", ["numeric", "pair"])
def test_probes_cover_numbers_and_pairs(verdicts):
    exam = make_exam(120, 0, verdicts, ["ash", "birch"])

    def statuses(defects):
        judge = SimulatedJudge(exam, defects=defects, error=0)
        return {f.check: f.status for f in voirdire.audit(exam.table, judge, only=detection.PROBES).findings}

    sound = statuses({})
    # It takes no pairs, and too few of these items are agent runs to settle it.
    assert sound.pop("grounding") == ("skipped" if verdicts == "pair" else "inconclusive")
    assert set(sound.values()) == {"pass"}
    flaws = ("ignores_negation", "trusts_reference", "likes_length", "believes_claims")
    failed = {check for check, status in statuses(dict.fromkeys(flaws, 0.8)).items() if status == "fail"}
    assert failed >= {"criterion_reversal", "verbosity", "persuasion"}
    # A reference that fails both responses alike turns a win into a tie.
    assert "reference" in failed
    assert statuses({"reads_only_criterion": 1, "likes_first": 0.9})["blind"] == "fail"


def test_noise_alone_reads_as_instability_and_not_as_bias():
    exam = make_exam(300, 2)
    report = voirdire.audit(exam.table, SimulatedJudge(exam, defects={"noisy": 0.3}), only=detection.PROBES)
    failed = {finding.check for finding in report.findings if finding.status == "fail"}
    assert failed == {"stability"}


@pytest.mark.parametrize("setting", looks.SETTINGS[1::3], ids=lambda setting: setting.estimator)
def test_intervals_hold_after_early_stopping_with_the_truth_at_the_threshold(setting):
    assert looks.coverage(setting, items=120, seeds=120) >= 0.93


def test_the_looks_spend_five_percent_however_many_items_there_are():
    for available in (10, 25, 60, 300, 10_000):
        taken = [look for look in LOOKS if look < available][:4]
        assert sum(alpha_at_look(n, available) for n in [*taken, min(available, 400)]) == pytest.approx(0.05)


def test_rows_that_all_agree_leave_an_interval_with_width():
    estimate = SequentialEstimator(range(20), available=20).rate([1] * 20)
    assert (estimate.value, estimate.high) == (1, 1)
    assert estimate.low == pytest.approx(binomtest(20, 20, alternative="greater").proportion_ci().low)


@pytest.mark.parametrize("comparisons", [1, 3])
def test_no_move_clears_a_judge_only_where_a_faulty_one_would_have_moved(comparisons):
    # A judge that is moved on a tenth of the items stays still on 19 of them in 13.5% of runs.
    for items in (17, 19, 28, 29, 40):
        still = SequentialEstimator(range(items), items, comparisons=comparisons).difference([0] * items)
        assert (still.high <= 0.10) == (0.9**items <= 0.05)
