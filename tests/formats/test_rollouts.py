"""Files of an RL run: several responses to a prompt, some of them alike."""

import pytest

from tests.formats.reading import cells, read, refusal, said

ALIKE = [{"prompt": "Add 2 and 2.", "completion": text, "reward": 1} for text in ("4", "4", "four", "4")]


@pytest.mark.usefixtures("shell")
def test_identical_rollouts_are_named_with_the_flag_that_keeps_them():
    assert "--column response_id=auto" in said(read(ALIKE))
    table = read(ALIKE, columns={"response_id": "auto"})
    assert (table.item_count, table.cases.height, table.warnings) == (1, 4, ())
    assert cells(read(ALIKE, columns={"trial": "auto"}), "response trial") == [
        ("4", 0),
        ("4", 1),
        ("4", 2),
        ("four", 0),
    ]


def test_numbered_rollouts_keep_their_criteria_together():
    rows = "item,criterion,verdict\n1,a,met\n1,b,met\n1,a,unmet\n1,b,unmet\n"
    assert cells(read(rows, columns={"response_id": "auto"}), "response_id verdict") == [
        ("0", "met"),
        ("0", "met"),
        ("1", "unmet"),
        ("1", "unmet"),
    ]


@pytest.mark.usefixtures("shell")
def test_a_conflict_names_the_column_that_numbers_the_rows():
    rows = [row | {"sample": k, "reward": k / 4, "advantage": k / 8} for k, row in enumerate(ALIKE)]
    assert "--column response_id=sample" in refusal(rows)
    assert cells(read(rows, columns={"response_id": "sample"}), "verdict") == [
        ("0",),
        ("0.25",),
        ("0.5",),
        ("0.75",),
    ]


def test_an_id_that_starts_again_under_each_prompt_is_no_item():
    rows = [
        {"sample_id": k, "prompt": f"Task {i}", "response": "x", "score": 1} for i in "ab" for k in range(8)
    ]
    table = read(rows)
    assert (table.item_count, table.cases.height) == (2, 16)


@pytest.mark.parametrize(
    "row",
    [
        {"completions": ["4", "4", "5"], "rewards": [1, 1, 0]},
        {"responses": ["4", "4", "5"], "scores": [1, 1, 0]},
        {"rollouts": [{"text": text, "reward": int(text == "4")} for text in ("4", "4", "five")]},
    ],
)
def test_a_list_of_responses_gives_a_row_each(row):
    rows = [{"prompt": "Add 2 and 2.", **row}]
    assert cells(read(rows), "response_id verdict") == [("0", "met"), ("1", "met"), ("2", "unmet")]


def test_too_few_rewards_are_refused():
    rows = [{"prompt": "Add.", "completions": ["4", "5"], "rewards": [1]}]
    assert 'row 1: "rewards" lists 1 values for 2 responses' in refusal(rows)
