import pytest

from tests.tables import table_of
from voirdire.errors import InputError


def scales(rows):
    table = table_of(
        [dict(zip(("item", "system", "criterion", "verdict"), row, strict=True)) for row in rows]
    )
    return dict(table.cases.select("criterion", "scale").rows())


@pytest.mark.parametrize(
    ("own", "overall", "right"),
    [
        ((0, 1), (0, 10), ("binary", "0-10")),
        ((2, 5), (1, 9), ("1-5", "1-10")),
        ((2, 9), (1, 9), ("1-10", "1-10")),
    ],
)
def test_each_items_own_criteria_do_not_borrow_the_overall_scale(own, overall, right):
    found = scales(
        row
        for i in range(20)
        for s in (0, 1)
        for row in ((i, s, f"c{i}", own[s]), (i, s, "overall", overall[s]))
    )
    assert (found["c3"], found["overall"]) == right


def test_an_items_hard_criterion_stays_on_the_scale_of_the_others():
    found = scales((i, s, f"c{i}", 1 + s % (3 if i == 0 else 10)) for i in range(5) for s in range(60))
    assert set(found.values()) == {"1-10"}


def test_a_small_sheet_keeps_its_scales_apart():
    rows = (row for i in range(10) for row in ((i, 0, "tone", 1 + i % 5), (i, 0, "depth", 40 + 6 * i)))
    assert scales(rows) == {"tone": "1-5", "depth": "0-100"}


def test_short_scales_are_not_pooled_with_one_to_five():
    rows = (row for i in range(60) for row in ((i, 0, "tone", 1 + i % 5), (i, 0, "facts", i % 3)))
    assert scales(rows) == {"tone": "1-5", "facts": "0-2"}


@pytest.mark.parametrize(
    ("verdicts", "scale", "nulls"),
    [
        ([1, 2, 3, 4, 5] * 30 + [7], "1-5", 1),
        ([1, 2, 3, 4, 5, -1] * 10, "1-5", 10),
        ([0, 1] * 75 + [2], "binary", 1),
        ([1, 2, 3, 4] * 30 + [5, 5, 5, 6, 8], "1-10", 0),
        ([-1, 1] * 20, "-1 to 1", 0),
    ],
)
def test_stray_values_and_failure_codes_do_not_widen_the_scale(verdicts, scale, nulls):
    table = table_of({"verdict": verdicts})
    assert (str(*table.scales), table.verdicts["verdict"].null_count()) == (scale, nulls)


def test_a_scale_cell_holds_for_its_own_criterion_only():
    table = table_of(
        {"criterion_id": list("abab"), "scale": ["1-5", None, None, None], "verdict": [4, 1, 1, 0]}
    )
    assert table.cases["scale"].to_list() == ["1-5", "binary", "1-5", "binary"]


def test_a_judge_on_another_scale_is_named():
    (warning,) = table_of({"verdict": [1, 3, 4, 5] * 5, "label": ["pass", "fail"] * 10}).warnings
    assert warning.startswith('"recorded" gives scores, and the labels are met or unmet')
    rows = [
        {"item": i, "judge": j, "verdict": (1 + i % 5) * k}
        for i in range(20)
        for j, k in (("x", 1), ("y", 20))
    ]
    (warning,) = table_of(rows).warnings
    assert warning.startswith('No verdict of "x" is above 5 on the inferred scale 0-100')


def test_a_number_on_an_exchanged_pair_is_not_left_unmirrored():
    pair = {
        "item": [1, 1],
        "system_a": ["x", "y"],
        "system_b": ["y", "x"],
        "trial": [0, 1],
        "verdict": [0.9, 0.1],
    }
    with pytest.raises(InputError, match=r"row 2: .* cannot be mirrored"):
        table_of(pair, scale="0-1")


def test_keys_with_exchanged_parts_are_different_cases():
    rows = {"item": ["1", "2", "3", "4"], "system": ["2", "1", "3", "4"], "verdict": [1, 0, 1, 0]}
    assert table_of(rows).cases.height == 4
