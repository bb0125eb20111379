"""What the ranking says, and leaves unsaid, where the data can support little."""

import numpy as np
import pytest

from tests.checks.ranking.helpers import answers, by_system, games, ranked, said


@pytest.mark.parametrize(
    "rows",
    [
        answers("x", [1], criterion="c") + answers("x", [0], criterion="d"),
        answers("x", [1], response="long one") + answers("y", [0], response="short"),
        games("x", "y", ["a"]),
        games("x", "y", ["a"]) + games("y", "z", ["a"]) + games("x", "z", ["b"]),
    ],
    ids=["one system", "two systems", "head to head", "Bradley-Terry"],
)
def test_one_item_gives_scores_with_no_interval_and_nothing_that_compares_items(rows):
    finding = ranked(rows)
    assert all(m.low is None for m in finding.metrics if m.name != "rank")
    scores = by_system(finding, "score")
    assert scores and None not in scores.values() and " to " not in finding.summary
    assert not {"upset_rate", "explained_variance", "length_slope"} & {m.name for m in finding.metrics}


def test_sides_with_no_name_are_not_systems():
    unnamed = games(None, None, ["a", "b", "a"], response_a="one", response_b="two")
    finding = ranked(unnamed)
    assert (finding.status, finding.summary) == ("skipped", "The pairs name no systems.")
    assert by_system(ranked(unnamed + games("x", "y", ["a", "a"])), "score") == {"x": 1, "y": 0}


@pytest.mark.parametrize("items", [2, 12])
def test_no_labels_are_asked_for_when_every_row_has_one(items):
    finding = ranked(answers("x", np.arange(items) % 2, label="met", response="text"))
    assert (finding.advice, finding.next_step) == ("", None)
    assert "Even with" not in said(finding)


def test_a_width_that_labels_cannot_reach_is_a_note_and_not_advice():
    finding = ranked(answers("x", [0, 1] * 6, label="met") + answers("x", [0, 1] * 6, start=12))
    assert "Even with" in " ".join(finding.notes) and "Even with" not in finding.advice


def test_many_rows_that_agree_on_few_items_leave_the_corrected_score_open():
    rows = [row for n in range(20) for row in answers("x", [1] * 12, criterion=f"c{n}", label="met")]
    finding = ranked(rows)
    assert finding.get("corrected_score").low == pytest.approx(finding.get("score").low, abs=0.02)


def test_the_items_to_tell_two_apart_do_not_carry_the_t_of_a_tiny_sample():
    # A lead of 0.5 with a standard deviation of 0.71 is clear after about ten items.
    assert "about 19 items" in ranked(answers("x", [1, 1]) + answers("y", [0, 1])).advice
