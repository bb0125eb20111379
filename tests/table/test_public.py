"""What `Table` and `Case` promise to Python users."""

from dataclasses import replace
from pathlib import Path

import pytest

import voirdire
from tests.formats.tools.helpers import HARBOUR
from tests.tables import table_of
from voirdire import Case, InputError
from voirdire.table.view import cases_at


def scores(header, lines, columns, **options):
    table = table_of([dict(zip(header.split(), line, strict=True)) for line in lines], **options)
    return table.scores().select(columns.split()).rows()


def test_scores_average_trials_and_count_nulls():
    lines = [
        ("1", "kind", 3, "p", 0, "met", None),
        ("1", "kind", 3, "p", 1, "unmet", None),
        ("1", "short", 1, "p", 0, "met", None),
        ("1", "short", 1, "p", 1, None, "refused"),
        ("1", "rude", -2, "p", 0, "met", None),
        ("1", "overall", 1, "p", 0, "met", None),
        ("1", "overall", 1, "q", 0, "met", None),
        ("2", "kind", 3, "p", 0, None, "refused"),
        ("3", "kind", 3, "p", 0, None, "not_asked"),
    ]
    assert scores(
        "item criterion weight judge trial verdict error", lines, "item judge score verdicts nulls"
    ) == [
        ("1", "p", (1.5 + 1 - 2) / 4, 4, 1),
        ("1", "q", 1, 1, 0),
        ("2", "p", None, 0, 1),
    ]


def test_scores_keep_scales_apart():
    lines = [("1", "kind", "binary", "met"), ("1", "depth", "1-5", "2")]
    assert scores("item criterion scale verdict", lines, "scale score") == [("binary", 1), ("1-5", 0.25)]


def test_a_pair_gives_each_side_its_share_of_the_win():
    lines = [("1", "x", "y", "ab", "a>>b"), ("1", "x", "y", "ba", "b"), ("2", "x", "y", "ab", None)]
    assert scores("item system_a system_b order verdict", lines, "system opponent side score games") == [
        ("x", "y", "a", 0.75, 4),
        ("y", "x", "b", 0.25, 4),
        ("x", "y", "a", None, 0),
        ("y", "x", "b", None, 0),
    ]


def test_a_penalty_counts_against_the_side_that_it_is_truer_of():
    lines = [("1", "x", "y", "kind", 1, "a"), ("1", "x", "y", "rude", -3, "a")]
    assert scores("item system_a system_b criterion weight verdict", lines, "score") == [(0.25,), (0.75,)]


def test_an_ungraded_table_has_no_scores():
    found = voirdire.load([{"prompt": "q", "response": "r"}]).scores()
    assert (found.height, found.columns[:6]) == (
        0,
        ["item", "system", "response_id", "judge", "scale", "score"],
    )


def test_save_writes_what_convert_does(cli):
    written = voirdire.load(HARBOUR).save("ours/table.csv")
    assert cli("convert", HARBOUR, "--out", "theirs/table.csv").status == 0
    assert written[0] == Path("ours/table.csv") and len(written) > 1
    assert {p.name: p.read_bytes() for p in written} == {
        p.name: p.read_bytes() for p in Path("theirs").iterdir()
    }


def test_save_spares_the_file_that_was_read():
    Path("data.csv").write_text("item,verdict\n1,met\n")
    with pytest.raises(InputError, match="also an input"):
        voirdire.load("data.csv").save("data.csv")


def test_an_annotator_plurality_needs_no_majority():
    votes = ["a", "a", "b", "tie"]
    table = table_of([{"item": "1", "annotator": who, "label": vote} for who, vote in enumerate(votes)])
    assert table.consensus["label"].to_list() == [1]


CHATS = [
    {"prompt": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}], "response": "r", "topic": "t"}
    | {"criterion": criterion}
    for criterion in ("Is kind.", "Is short.")
]


def edit(case):
    case.messages[0]["content"][0]["text"] = "edited"
    case.messages.append({"role": "user", "content": "Grade it."})
    case.extra["topic"] = "edited"


def is_untouched(case):
    return len(case.messages) == 2 and "edited" not in repr(case)


def test_editing_a_case_changes_no_other():
    table = voirdire.load(CHATS)
    first, second = cases_at(table, [0, 1])
    copies = [first.swapped(), replace(first, response="s"), Case(messages=first.messages, extra=first.extra)]
    edit(first)
    assert not is_untouched(first)
    assert all(map(is_untouched, [second, *copies, *cases_at(table, [0])]))


@pytest.mark.parametrize("trials", [1, 3])
def test_a_judge_that_edits_its_case_alters_no_later_call(trials):
    def judge(case):
        untouched = is_untouched(case)
        edit(case)
        return untouched

    report = voirdire.grade(CHATS, judge, trials=trials, store=None)
    assert report.table.verdicts["verdict"].to_list() == [1] * 2 * trials
