import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests.tables import table_of
from voirdire.checks.reward import reward
from voirdire.checks.settings import Settings


def rollouts(item, scores, **more):
    return [
        {"item": item, "response_id": str(n), "verdict": score, "scale": "0-10", **more}
        for n, score in enumerate(scores)
    ]


def finding_of(rows):
    (finding,) = reward(table_of(rows), Settings())
    return finding


def test_a_repeat_that_changes_signs():
    rows = rollouts("i", [1, 2, 8, 9], trial=0) + rollouts("i", [9, 2, 8, 1], trial=1)
    rows += rollouts("j", [5, 5, 5, 5], trial=0) + rollouts("j", [4, 5, 5, 6], trial=1)
    rows += rollouts("k", [1, 3], trial=0) + rollouts("k", [6, 8], trial=1)
    finding = finding_of(rows)
    assert finding.get().value == finding.get("advantage_flip_rate", versus="repeat").value == 0.4
    assert finding.get("advantage_reversal_rate", versus="repeat").value == 0.2
    assert finding.get("score_change_rate", versus="repeat").value == 0.6
    assert finding.get("tied_group_rate").value == pytest.approx(1 / 6)
    assert "4 of 10 advantages" in finding.summary
    assert finding.examples[0].note == "Scored 0.10, below its group's mean; on a repeat 0.90, above it."


def test_labels_count_only_for_rollouts_that_are_labelled_throughout():
    rows = [
        row | {"label": label}
        for criterion, labels in (("one", [9, 1, 5]), ("two", [9, 1, None]))
        for row, label in zip(rollouts("i", [2, 4, 10], criterion=criterion), labels, strict=True)
    ]
    found = finding_of(rows).get("advantage_flip_rate", versus="labels")
    assert (found.value, found.n) == (1, 2)


def test_controls_are_repeats_where_they_cover_a_whole_group():
    table = table_of(rollouts("i", [1, 9]) + rollouts("j", [1, 5, 9]))
    controls = pl.DataFrame({"case": [0, 1, 2, 3], "verdict": [9.0, 1.0, 1.0, 5.0]}).with_columns(
        judge=pl.lit("recorded"), probe=pl.lit("control"), trial=0
    )
    (finding,) = reward(table.with_probes(controls), Settings())
    assert (finding.get().value, finding.get().n) == (1, 2)


def test_length_is_compared_within_groups_only():
    rng, rows, each = np.random.default_rng(0), [], []
    for item in range(30):
        # Across items the longer responses score higher, and within an item lower.
        lengths = 100 * item + rng.permutation(5) + 1
        scores = item / 4 + 1.5 - (lengths % 100) / 5 + rng.uniform(0, 0.5, 5)
        rows += [r | {"response": "x" * n} for r, n in zip(rollouts(str(item), scores), lengths, strict=True)]
        each.append(stats.spearmanr(lengths, scores).statistic)
    finding = finding_of(rows)
    assert finding.get("length_correlation").value == pytest.approx(np.mean(each))
    assert finding.get("length_correlation").high < 0
    assert finding.get("advantage_flip_rate").value is None


def test_failed_penalties_are_counted():
    rows = rollouts("i", [5, 5], criterion="good", weight=1) + rollouts(
        "i", [10, None], criterion="bad", weight=-1
    )
    finding = finding_of(rows)
    assert (finding.get("failed_penalties").value, finding.get("failed_penalties").n) == (1, 2)
    assert finding.get("tied_group_rate").value == 0
    assert finding.examples[0].criterion == "bad"


@pytest.mark.parametrize(
    ("rows", "missing"),
    [
        (rollouts("i", [1], system="x") + rollouts("i", [2], system="y"), "two or more scored rollouts"),
        ([{"item": "i", "system_a": "x", "system_b": "y", "verdict": "a"}], "on pairs"),
    ],
)
def test_skipped_without_rollouts(rows, missing):
    finding = finding_of(rows)
    assert finding.status == "skipped"
    assert missing in finding.summary


def test_the_rollouts_paired_in_large_groups_are_not_the_same_places_in_each():
    rows = [
        row | {"label": label}
        for item in range(200)
        # Only the last of 64 rollouts is misranked, against all the others.
        for row, label in zip(
            rollouts(item, [*np.linspace(1, 9, 63), 0]), np.linspace(0, 10, 64), strict=True
        )
    ]
    assert finding_of(rows).get("misranked_rate").value == pytest.approx(2 / 64, abs=0.006)
