import pytest

from tests.tables import table_of
from voirdire.checks.coverage import coverage
from voirdire.checks.settings import Settings


def graded(errors, **columns):
    """A row for each entry of `errors`; None is a usable verdict."""
    rows = {
        "item": range(len(errors)),
        "verdict": [None if error else "met" for error in errors],
        "error": errors,
    }
    return table_of(rows | columns)


def test_it_passes_when_none_is_missing_however_few_rows():
    (finding,) = coverage(graded([None] * 5), Settings())
    assert (finding.status, finding.get().value, finding.more_items) == ("pass", 1, None)
    assert finding.get().low < 0.95


def test_nulls_are_counted_by_reason_with_advice_and_examples():
    errors = [None] * 70 + ["cut_off: stopped at 16 tokens"] * 20 + ["too_long"] * 9 + ["my own words"]
    (finding,) = coverage(graded(errors), Settings())
    assert (finding.status, finding.get().value) == ("fail", pytest.approx(0.7))
    assert "70 of 100 rows (20 cut off, 9 too long, 1 failed)" in finding.summary
    assert finding.get("unusable", reason="too_long").value == 9
    assert "max_tokens" in finding.advice
    assert [example.note for example in finding.examples[:3]] == ["cut_off", "too_long", "failed"]
    assert finding.examples[0].rationale == "cut_off: stopped at 16 tokens"


def test_rows_that_were_not_asked_are_no_fault_of_the_judge():
    (finding,) = coverage(graded([None] * 10 + ["not_asked"] * 90), Settings())
    assert (finding.status, finding.get().n, finding.get("not_asked").value) == ("pass", 10, 90)
    assert coverage(graded([None, "not_asked"], judge=["one", "two"]), Settings())[1].status == "skipped"


def test_it_names_the_slice_where_nulls_gather():
    errors = ["too_long" if row >= 260 else None for row in range(300)]
    table = graded(errors, response=["x" * (row + 1) for row in range(300)], category=["a", "b"] * 150)
    (finding,) = coverage(table, Settings())
    assert finding.notes == ['Unusable verdicts gather in length "long": 40 of 100 rows.']
    assert finding.get(length="long").value == pytest.approx(0.6)


def test_a_table_with_no_verdicts_is_skipped():
    (finding,) = coverage(table_of({"item": [1], "response": ["x"]}), Settings())
    assert (finding.status, finding.next_step.to_shell()) == (
        "skipped",
        "voirdire audit FILE --judge YOUR_JUDGE",
    )


def test_one_item_is_not_said_to_be_settled_by_a_second():
    rows = [{"item": "i", "criterion": f"c{n}", "verdict": "met" if n % 2 else None} for n in range(40)]
    (finding,) = coverage(table_of(rows), Settings(thresholds={"coverage": 0.85}))
    assert (finding.status, finding.more_items) == ("inconclusive", 9)
