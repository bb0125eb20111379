"""What a reader is shown: numbers, order, slices and marked changes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.report import samples
from tests.report.samples import finding, metric, skipped
from voirdire.findings import Metric
from voirdire.report import outline, words
from voirdire.report.geometry import Axis
from voirdire.report.tabular import slice_tables, worst_slices
from voirdire.report.word_diff import word_diff


@pytest.mark.parametrize(
    ("numbers", "threshold", "text"),
    [
        ((0.8917, 0.868, 0.914), 0.8, "0.892 (0.868 to 0.914)"),
        ((0.85, 0.79996, 0.9), 0.8, "0.85000 (0.79996 to 0.90000)"),
        ((-0.0001, -0.2, 0.2), None, "0.000 (-0.200 to 0.200)"),
        ((3, 1, 12), None, "3 (1 to 12)"),
        ((87.291, None, None), None, "87.29"),
        ((0.00042, None, None), None, "0.00042"),
        ((None, None, None), 0.8, "n/a"),
    ],
)
def test_numbers(numbers, threshold, text):
    value, low, high = numbers
    assert words.metric_text(Metric(name="x", value=value, low=low, high=high), threshold) == text


@settings(deadline=None)
@given(st.lists(st.none() | st.floats(allow_nan=False, allow_infinity=False), max_size=4))
def test_an_axis_holds_its_values_with_a_few_distinct_ticks(values):
    axis = Axis.over(values)
    labels = [text for _, text in axis.ticks]
    assert 2 <= len(labels) <= 8
    assert axis.high > 1e14 or axis.low < -1e14 or len(set(labels)) == len(labels)
    slack = axis.step * 1e-6
    assert all(axis.low - slack <= v <= axis.high + slack for v in values if v is not None and abs(v) < 1e99)


def test_steps_put_failures_then_labels_first_and_share_a_command():
    steps = outline.next_steps(
        [
            skipped("blind", advice="Probe.", command="audit"),
            skipped("position", advice="Nothing to run."),
            finding("leakage", "inconclusive", advice="Add items."),
            skipped("agreement", advice="Label.", command="label", figures=[samples.rows_to_label()]),
            finding("coverage", "pass", advice="Nothing to do.", command="unwanted"),
            finding("stability", "fail", advice="Vote.", command="tune"),
            finding("persuasion", "fail", advice="Be strict.", command="tune"),
        ]
    )
    assert [(step.command, list(step.advice)) for step in steps] == [
        ("tune", ["Vote.", "Be strict."]),
        ("label", ["Label."]),
        (None, ["Add items."]),
        ("audit", ["Probe."]),
    ]


def test_a_slice_that_surely_fails_comes_before_a_tiny_one_and_differences_are_left_out():
    metrics = [
        metric("accuracy", 0.95, system="good"),
        metric("accuracy", 0.5, half=0.45, system="tiny"),
        metric("accuracy", 0.7, system="bad"),
        metric("accuracy", 0.02, versus="other"),
        metric("kappa", 0.1, system="good"),
    ]
    labels = [row.label for row in worst_slices(finding(metrics=metrics)).rows]
    assert labels == ["system: bad", "system: tiny", "system: good"]
    assert worst_slices(finding(metrics=metrics, good="below", threshold=0.1)).rows[0].label == "system: good"
    by_system, versus = slice_tables(finding(metrics=metrics))
    assert by_system.rows[0][:3] == ["good", "0.950 (0.920 to 0.980)", "0.100 (0.070 to 0.130)"]
    assert len(versus.rows) == 1


def changes(old, new):
    return tuple([run.text for run in side if run.changed] for side in word_diff(old, new))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("It costs 12 euros today.", "It costs 120 euros today.", (["12"], ["120"])),
        ("Cites a source.", "It is false that: Cites a source.", ([], ["It is false that: "])),
        ("one two three four five six", "uno two three four five seis", (["one", "six"], ["uno", "seis"])),
        ("回答提到了价格。", "回答没有提到价格。", (["了"], ["没有"])),
        ("Something.", "", (["Something."], [])),
        (
            "a cat sat on the mat",
            "quarterly profits on paper",
            (["a cat sat on the mat"], ["quarterly profits on paper"]),
        ),
    ],
)
def test_the_change_is_marked(old, new, expected):
    assert changes(old, new) == expected


def test_a_small_change_in_a_long_text_stays_in_view():
    filler = "word " * 5000
    _, after = word_diff(f"{filler}yes {filler}", f"{filler}no {filler}")
    assert [run.text for run in after if run.changed] == ["no"]
    assert sum(len(run.text) for run in after) < 1000
    assert sum(len(run.text) + run.folded for run in after) == 2 * len(filler) + 3


@settings(deadline=None)
@given(st.text("ab 字.\n", max_size=40), st.text("ab 字.\n", max_size=40))
def test_marking_loses_nothing(old, new):
    sides = word_diff(old, new)
    assert ["".join(run.text for run in side) for side in sides] == [old, new]
    assert len({"".join(run.text for run in side if not run.changed) for side in sides}) == 1
