import voirdire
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
