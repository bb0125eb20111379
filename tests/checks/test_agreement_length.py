import json

import numpy as np
import polars as pl
import pytest

import voirdire
from voirdire.checks.agreement.length import add_length_trends
from voirdire.checks.agreement.metrics import GRADED, against_labels
from voirdire.findings import Finding, Status


def runs(seed, right, met=lambda share: 0.5 + 0 * share, items=200):
    """Simulated verdicts on runs of 1 to 20 steps. `right` and `met` give chances, from a run's size."""
    rng = np.random.default_rng(seed)
    steps = rng.integers(1, 21, items)
    label = rng.random(items) < met(steps / 20)
    correct = rng.random(items) < right(steps / 20, label)
    step = [
        {"role": "assistant", "content": 'It said {"role": "assistant"}'},
        {"role": "tool", "content": "ok"},
    ]
    responses = [json.dumps(step * count) for count in steps]
    return pl.DataFrame(
        {"item": range(items), "response": responses, "label": label, "verdict": label == correct}
    )


def trends(frame):
    table = voirdire.load(frame)
    ((judge, scale),) = table.judges_and_scales()
    finding = Finding(check="agreement", status=Status.INFO, summary="")
    rows = against_labels(table.graded(judge, scale).select(GRADED), scale)
    add_length_trends(finding, table, rows, scale, 0)
    return finding


def test_a_fall_is_plotted_measured_and_said():
    frame = runs(0, lambda share, _: 1 - 0.4 * share, items=1500)
    finding = voirdire.audit(frame, only=["agreement"]).finding("agreement")
    figure = next(figure for figure in finding.figures if figure.title == "Accuracy by steps")
    assert figure.rows[0].label.startswith("1 to") and figure.rows[-1].label.endswith("to 20")
    assert finding.get("steps_trend").value == pytest.approx(-0.38, abs=0.08)
    assert sum("falls with" in note for note in finding.notes) == 2


def test_a_lenient_judge_gets_no_sentence_because_long_runs_fail_more_often():
    lenient = runs(0, lambda _, label: np.where(label, 0.98, 0.5), lambda share: 0.9 - 0.8 * share, 1500)
    finding = trends(lenient)
    assert len(finding.figures) == 2 and not finding.notes


def test_plain_text_has_no_steps_and_one_length_has_no_plot():
    frame = runs(0, lambda *_: 0.8)
    plain = frame.with_columns(response="Text " + pl.col("response"))
    assert [figure.title for figure in trends(plain).figures] == ["Accuracy by length"]
    assert not trends(frame.with_columns(response=pl.format("Text {}", "item"))).figures


def test_scores_have_a_trend_too():
    frame = runs(0, lambda share, _: 1 - 0.6 * share).with_columns(
        pl.col("label", "verdict").cast(pl.Int8) * 3 + 1, scale=pl.lit("1-5")
    )
    assert "Its accuracy falls with length" in trends(frame).notes[0]
