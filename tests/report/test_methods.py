import pytest

import voirdire
from tests.server import Server
from voirdire import Report

ROWS = [
    {"item": i, "response": f"Answer {i}.", "criterion": "Is right.", "verdict": i % 2, "label": i % 2}
    for i in range(60)
]


def test_it_tells_what_this_run_did_and_no_more(tmp_path):
    rows = [row | {"verdict": None} if row["item"] < 3 else row for row in ROWS]
    report = voirdire.audit(rows, only="agreement", out=tmp_path)
    said, agreement = report.methods, report.finding("agreement").get()
    assert "60 cases on 60 items" in said and "Unusable verdicts numbered 3 of 60." in said
    assert f"(balanced accuracy 1.000, interval {agreement.low:.3f} to 1.000, needing at least 0.80)" in said
    assert not any(word in said for word in ("Probes", "random", "weighted", "human", "stopped", "corrected"))
    assert Report.read(tmp_path).methods == said
    assert "60 cases on 60 items" in (tmp_path / "report.html").read_text()


def test_it_owns_up_to_a_sample_no_labels_and_a_spent_budget():
    rows = [{key: row[key] for key in ("item", "response", "criterion")} for row in ROWS]
    said = voirdire.audit(rows, lambda case: True, sample=40, max_calls=35, seed=3, store=None).methods
    for part in (
        "(seed 3)",
        "40 items, drawn at random from 60",
        "no reference labels",
        "Probes",
        "stopped early",
    ):
        assert part in said


def test_it_owns_up_to_a_cutoff():
    rows = [row | {"verdict": 0.2 + 0.5 * row["label"] + row["item"] / 1000} for row in ROWS]
    fitted, given = (voirdire.audit(rows, only="agreement", cutoff=each).methods for each in (None, 0.6))
    assert "fitted to the labels" in fitted and "cross-validated by item" in fitted
    assert "at a cut-off of 0.6." in given and "fitted" not in given


def test_it_owns_up_to_reweighted_labels():
    rows = [
        {"item": i, "verdict": i % 2, "label": i % 2 if i % 2 or i % 20 == 0 else None} for i in range(400)
    ]
    assert "were reweighted" in voirdire.audit(rows, only="ranking").methods


@pytest.mark.parametrize(("shorten", "how"), [("split", "in parts"), ("middle", "after shortening")])
def test_it_owns_up_to_responses_that_did_not_fit(shorten, how):
    rows = [ROWS[0], ROWS[1] | {"response": "It rains again today.\n\n" * 300}]
    with Server("Verdict: met") as server:
        judge = voirdire.JudgeSpec(model="m", base_url=server.url, max_input_tokens=900, shorten=shorten)
        said = voirdire.audit([row | {"verdict": None} for row in rows], judge, only="coverage").methods
    assert f"For 1 verdict, the response was too long and was graded {how}." in said


def test_it_claims_no_judge_where_there_was_none():
    rows = [row | {"verdict": None} for row in ROWS]
    assert voirdire.audit(rows).methods == ""
    # With this many criteria, `leakage` runs on the labels alone.
    rows = [row | {"criterion": f"Names fact {row['item']}."} for row in rows]
    assert voirdire.audit(rows).methods.startswith("We audited the labels ")


def test_a_comparison_has_one_too():
    old = [row | {"label": None} for row in ROWS]
    report = voirdire.compare(old, [row | {"verdict": 1, "response": "Better."} for row in old], sample=50)
    for part in ("50 items, drawn at random from 60", "no reference labels", report.findings[0].summary):
        assert part in report.methods
    assert "corrected with" not in report.methods and "at once" not in report.methods
