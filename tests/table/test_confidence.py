import polars as pl
import pytest

import voirdire
from voirdire.table.view import cases_at


def table_of(cells, **more):
    rows = {"item": range(len(cells)), "response": "r", "verdict": "met", "confidence": cells}
    return voirdire.load(pl.DataFrame(rows | more))


def reread(table, tmp_path):
    return voirdire.load(table.save(tmp_path / "saved.csv")[0])


@pytest.mark.parametrize("cells", [["0.85", "1", None], ["85%", "100 %", "n/a"], ["85", "100", ""]])
def test_confidence_is_read_kept_and_passed_through(cells, tmp_path):
    table = table_of(cells)
    assert cases_at(table, [0])[0].extra["confidence"] == cells[0]
    for each in (table, reread(table, tmp_path), table.without_text()):
        assert each.graded("recorded")["confidence"].to_list() == [0.85, 1, None]
    assert not table.warnings


@pytest.mark.parametrize(("cells", "warned"), [(["high", "low"], False), (["5", "1", "4"], True)])
def test_words_and_ratings_only_pass_through(cells, warned, tmp_path):
    for table in (table_of(cells), reread(table_of(cells), tmp_path)):
        assert "confidence" not in table.verdicts.columns
        assert table.cases["confidence"].to_list() == cells
        assert any("row 1" in text or "row 2" in text for text in table.warnings) == warned


def test_a_confidence_out_of_range_is_named_and_left_out():
    table = table_of(["0.9"] * 6 + ["1.7"])
    assert table.verdicts["confidence"].to_list() == [0.9] * 6 + [None]
    assert '"1.7"' in table.warnings[0] and "row 7" in table.warnings[0]


@pytest.mark.parametrize("own", [None, 0.6])
def test_a_column_of_the_cases_does_not_become_a_later_judges(own, tmp_path):
    table = table_of(["0.9", "0.8"], verdict=None)
    new = pl.DataFrame({"case": [0, 1], "judge": "live", "trial": 0, "verdict": 1.0})
    again = reread(table.with_verdicts(new.with_columns(confidence=pl.lit(own, pl.Float64))), tmp_path)
    assert again.cases["confidence"].to_list() == ["0.9", "0.8"]
    assert again.verdicts.to_dict(as_series=False).get("confidence") == (own and [own, own])


@pytest.mark.parametrize("heading", ["Confidence", "judge_confidence", "Confidence (%)"])
def test_the_heading_may_be_spelled_otherwise(heading, tmp_path):
    table = voirdire.load(
        [{"item": 1, "verdict": "met", heading: 85}, {"item": 2, "verdict": "met", heading: 60}]
    )
    for each in (table, reread(table, tmp_path)):
        assert each.verdicts["confidence"].to_list() == [0.85, 0.6] and heading in each.extras


def test_in_a_wide_file_a_confidence_is_that_of_the_judge_in_its_heading():
    rows = {"item": [1, 2], "gpt": "pass", "llama": "fail", "gpt_confidence": [0.7, 0.8], "confidence": 0.9}
    table = voirdire.load(pl.DataFrame(rows), columns={"judges": "gpt,llama"})
    assert table.graded("gpt")["confidence"].to_list() == [0.7, 0.8]
    assert table.graded("llama")["confidence"].count() == 0
