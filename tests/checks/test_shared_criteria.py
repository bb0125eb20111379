"""Which criteria are the same across items."""

import numpy as np
import pytest

from tests.tables import table_of
from voirdire.checks.criteria import criteria
from voirdire.checks.psychometrics import psychometrics
from voirdire.checks.ranking import ranking
from voirdire.checks.settings import Settings
from voirdire.checks.slices import criterion_names


def graded(ids, text=lambda item, own: None, items=30):
    rng = np.random.default_rng(0)
    return table_of(
        [
            {
                "item": item,
                "system": system,
                "criterion_id": own,
                "criterion": text(item, own),
                "verdict": met,
            }
            for item in range(items)
            for system, met in zip("xyz", rng.integers(2, size=3).tolist(), strict=True)
            for own in ids
        ]
    )


@pytest.mark.parametrize(
    "ids",
    [
        "0 1 2",
        "c1 c2 c3",
        "a b c",
        "i ii iii",
        "1.1 1.2 2a",
        "check_1 check_2 Check_10",
        "标准1 标准2 标准3",
        "R7",
    ],
)
def test_an_id_that_only_numbers_holds_within_its_item(ids):
    assert criterion_names(graded(ids.split(), items=4)).n_unique() == 4 * len(ids.split())


@pytest.mark.parametrize("ids", ["coherence fluency", "1_tone 2_facts", "bleu4 top5", "连贯 美", "overall"])
def test_a_name_given_as_the_id_is_shared(ids):
    assert set(criterion_names(graded(ids.split(), items=4))) == set(ids.split())


def test_the_text_decides_where_there_is_one():
    assert criterion_names(graded(["0", "1"], lambda item, own: f"Does {own}.")).n_unique() == 2
    some = graded(["tone"], lambda item, own: f"Sounds like {item}." if item < 2 else None, items=5)
    assert criterion_names(some).n_unique() == 5


@pytest.mark.parametrize(("ids", "shared"), [("0 1 2", False), ("tone facts form", True)])
def test_the_checks_agree_on_what_is_shared(ids, shared):
    table = graded(ids.split())
    (counted,), (correlated,), (ranked,) = (
        check(table, Settings()) for check in (criteria, psychometrics, ranking)
    )
    assert counted.get("always_met").n == (3 if shared else 90)
    assert (correlated.status != "skipped") == shared
    assert any("criterion" in metric.where for metric in ranked.metrics) == shared


def test_listings_hold_every_row_with_ids_and_whole_texts():
    table = graded([f"c{n}" for n in range(8)], lambda item, own: f"{item} {own}\n" + "word " * 100 + "end")
    (finding,) = criteria(table, Settings())
    (listing,) = finding.figures
    assert len(listing.rows) == finding.get("always_met").value + finding.get("never_met").value > 25
    for row in (dict(zip(listing.columns, row, strict=True)) for row in listing.rows):
        assert row["criterion"] == f"{row['item']} {row['criterion id']}\n" + "word " * 100 + "end"
