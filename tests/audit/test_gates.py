"""A gate speaks of the judge that was named, and exit status 1 of a gate alone."""

import random
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import voirdire

ROWS = [{"item": n, "response": f"{'Refund' if n % 2 else 'Go away'} {n}", "label": n % 2} for n in range(80)]
RIGHT = "def grade(case):\n    return 'Refund' in case.response\n"


def test_verdicts_of_another_judge_of_the_same_name_are_graded_again(cli):
    pl.DataFrame(ROWS).write_csv("rows.csv")
    Path("j.py").write_text(RIGHT)
    assert cli("grade", "rows.csv", "--judge", "j.py:grade", "--out", "graded.csv").status == 0
    gate = [
        "audit",
        "graded.csv",
        "--judge",
        "j.py:grade",
        "--only",
        "agreement",
        "--fail-on",
        "fail",
        "--json",
    ]
    same = cli(*gate)
    assert (same.status, same.json["usage"]["calls"]) == (0, 0)
    Path("j.py").write_text("def grade(case):\n    return True\n")
    other = cli(*gate)
    assert (other.status, other.json["usage"]["calls"]) == (1, 80)
    assert "80 verdicts" in other.json["warnings"][0] and "fingerprint" in other.json["warnings"][0]


def audited(recorded, judge, seed=0):
    judge.__name__ = "mine"
    rows = [
        {"item": n, "response": str(n), "judge": "mine", "verdict": said} for n, said in enumerate(recorded)
    ]
    return voirdire.audit(rows, judge, only="coverage", seed=seed, store=None, concurrency=1)


@pytest.mark.parametrize(
    ("recorded", "judge"),
    [
        ([n % 2 for n in range(200)], lambda case: True),
        ([n % 25 > 0 for n in range(200)], lambda case: True),
        ([n % 2 for n in range(200)], lambda case: int(case.response) % 2 or int(case.response) % 3 == 0),
        ([n % 2 for n in range(200)], lambda case: 1 / 0),
        ([1, 0], lambda case: case.response == "1"),
    ],
)
def test_without_a_fingerprint_a_fresh_sample_finds_another_judge(recorded, judge):
    assert any("asked afresh" in warning for warning in audited(recorded, judge).warnings)


@pytest.mark.parametrize(("met", "error"), [(0.5, 0), (0.5, 0.15), (0.95, 0.03)])
def test_a_noisy_simulated_judge_is_seldom_taken_for_another(met, error):
    rng = random.Random(1)
    truth = [rng.random() < met for _ in range(120)]

    def judge(case):
        return truth[int(case.response)] != (rng.random() < error)

    recorded = [[fact != (rng.random() < error) for fact in truth] for _ in range(20)]
    reports = [audited(each, judge, seed) for seed, each in enumerate(recorded)]
    kept = [report for report in reports if not report.warnings]
    assert len(kept) >= 18 and all(30 <= report.usage.calls <= 80 for report in kept)


def test_two_closures_are_not_taken_for_one_judge():
    def judge_saying(word):
        return lambda case: word in case.response

    graded = voirdire.grade(ROWS, judge_saying("Refund"))
    assert voirdire.audit(graded, judge_saying("Refund"), only="agreement").findings[0].status == "pass"
    assert voirdire.audit(graded, judge_saying(""), only="agreement").trips("fail")


@pytest.mark.parametrize("check", ["agreement", "position"])
@pytest.mark.parametrize("gate", ["fail", "inconclusive"])
def test_a_named_check_that_could_not_run_trips_the_gate(cli, check, gate):
    Path("v.csv").write_text("item,verdict\n1,met\n2,unmet\n")
    ran = cli("audit", "v.csv", "--only", f"coverage,{check}", "--fail-on", gate)
    assert ran.status == 1 and f"{check} could not run" in ran.err
    assert voirdire.Report.read("voirdire-report").trips(gate)
    assert (
        cli("audit", "v.csv", "--only", check).status
        == cli("audit", "v.csv", "--fail-on", "fail").status
        == 0
    )


def test_an_internal_error_is_not_a_tripped_gate(cli, monkeypatch):
    monkeypatch.setattr("voirdire.commands.audit.audit", lambda *given: 1 / 0)
    ran = cli("audit", "any.csv", "--fail-on", "fail")
    assert ran.status == 4 and "ZeroDivisionError" in ran.err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_failed_write_is_not_a_tripped_gate():
    Path("v.csv").write_text("item,verdict\n1,met\n2,unmet\n")
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "voirdire", "audit", "v.csv", "--json", "--only", "coverage"]
        ran = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert ran.returncode == 2 and "No space left" in ran.stderr and "Traceback" not in ran.stderr
